//! Whom a sandbox trusts over TLS: the system's roots and its own CA files.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustix::io::Errno;
use rustls::client::WebPkiServerVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;

use super::failure::Failure;
use super::self_signed::AcceptOwn;
use crate::error::{Error, Result};

const READ_ROOTS: &str = "read the root certificates";
const MAX_CA_FILE: u64 = 16 << 20;

struct SystemRoots {
    store: Arc<RootCertStore>,
    certificates: Vec<CertificateDer<'static>>,
}

/// Read once for the process, unless the host was too short of descriptors or memory to read them.
async fn system_roots() -> Result<&'static SystemRoots> {
    static ROOTS: OnceCell<SystemRoots> = OnceCell::const_new();
    let load = || async {
        let loaded = tokio::task::spawn_blocking(load_system_roots).await;
        loaded.map_err(|cause| Error::Infrastructure(format!("cannot {READ_ROOTS}: {cause}")))?
    };
    ROOTS.get_or_try_init(load).await
}

fn load_system_roots() -> Result<SystemRoots> {
    let found = rustls_native_certs::load_native_certs();
    for error in found.errors {
        if let rustls_native_certs::ErrorKind::Io { inner, .. } = &error.kind
            && let Some(errno) = Errno::from_io_error(inner)
            && let Some(shortage) = Error::from_shortage(errno, READ_ROOTS)
        {
            return Err(shortage);
        }
        tracing::warn!("some of the system's root certificates are unreadable: {error}");
    }
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(found.certs.iter().cloned());
    Ok(SystemRoots {
        store: Arc::new(store),
        certificates: found.certs,
    })
}

pub(super) fn provider() -> Arc<CryptoProvider> {
    #[expect(
        deprecated,
        reason = "the post-quantum provider is a large C library to build"
    )]
    Arc::new(rustls::crypto::ring::default_provider())
}

pub(super) struct Trust {
    own: Arc<[CertificateDer<'static>]>,
    /// One per sandbox, so that no TLS session is resumed across sandboxes.
    connector: OnceCell<TlsConnector>,
}

impl Trust {
    pub fn read(ca_files: &[PathBuf]) -> Result<Self> {
        let files = ca_files.iter().map(|path| read_certificates(path));
        Ok(Self {
            own: files.collect::<Result<Vec<_>>>()?.concat().into(),
            connector: OnceCell::new(),
        })
    }

    pub fn fork(&self) -> Self {
        Self {
            own: self.own.clone(),
            connector: OnceCell::new(),
        }
    }

    /// The sandbox's own certificates, and the system's too if asked, as a CA file.
    pub async fn to_pem(&self, with_system_roots: bool) -> Result<String> {
        let system = match with_system_roots {
            true => &system_roots().await?.certificates[..],
            false => &[],
        };
        let mut pem = String::new();
        for certificate in self.own.iter().chain(system) {
            pem += "-----BEGIN CERTIFICATE-----\n";
            for line in certificate.chunks(48) {
                STANDARD.encode_string(line, &mut pem);
                pem += "\n";
            }
            pem += "-----END CERTIFICATE-----\n";
        }
        Ok(pem)
    }

    pub async fn connector(&self) -> Result<&TlsConnector, Failure> {
        self.connector
            .get_or_try_init(|| self.make_connector())
            .await
    }

    async fn make_connector(&self) -> Result<TlsConnector, Failure> {
        let system = system_roots().await?;
        let mut roots = system.store.clone();
        if !self.own.is_empty() {
            Arc::make_mut(&mut roots).add_parsable_certificates(self.own.iter().cloned());
        }
        let provider = provider();
        let builder = ClientConfig::builder_with_provider(provider.clone());
        let builder = builder
            .with_safe_default_protocol_versions()
            .map_err(Failure::Tls)?;
        // With no roots, webpki refuses to build a verifier, so use the plain configuration.
        let builder = if roots.is_empty() {
            builder.with_root_certificates(roots)
        } else {
            let usual = WebPkiServerVerifier::builder_with_provider(roots, provider).build();
            let verifier = AcceptOwn {
                usual: usual.map_err(std::io::Error::other)?,
                own: self.own.clone(),
                system: &system.certificates,
            };
            builder
                .dangerous()
                .with_custom_certificate_verifier(Arc::new(verifier))
        };
        let mut config = builder.with_no_client_auth();
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Arc::new(config).into())
    }
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let malformed = |flaw: &str| Error::Invalid(format!("the CA file {} {flaw}", path.display()));
    let mut pem = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_CA_FILE + 1).read_to_end(&mut pem))
        .map_err(|cause| Error::io(format!("cannot read the CA file {}", path.display()), cause))?;
    if pem.len() as u64 > MAX_CA_FILE {
        return Err(malformed("is larger than 16 MiB"));
    }
    let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem);
    let mut certificates = Vec::new();
    for (certificate, number) in CertificateDer::pem_slice_iter(pem).zip(1..) {
        let usable = certificate
            .ok()
            .filter(|der| webpki::anchor_from_trusted_cert(der).is_ok());
        let damaged = || malformed(&format!("is damaged at certificate {number}"));
        certificates.push(usable.ok_or_else(damaged)?);
    }
    if certificates.is_empty() {
        return Err(malformed("holds no PEM certificate"));
    }
    Ok(certificates)
}
