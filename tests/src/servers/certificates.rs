//! A private certificate authority.

use std::path::Path;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use tempfile::NamedTempFile;
use tokio_rustls::TlsAcceptor;

/// Signs servers' certificates, and keeps its own in a PEM file.
pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    file: NamedTempFile,
}

impl Authority {
    /// An authority that nobody trusts yet.
    pub fn generate() -> Self {
        Self::with(CertificateParams::default())
    }

    /// An authority whose certificate has `params`.
    pub fn with(mut params: CertificateParams) -> Self {
        params
            .distinguished_name
            .push(DnType::CommonName, "cohab test authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, issuer.pem()).unwrap();
        Self { issuer, file }
    }

    /// The file to trust.
    pub fn file(&self) -> &Path {
        self.file.path()
    }

    /// The TLS side of a server called `name`.
    pub fn certify(&self, name: &str) -> TlsAcceptor {
        let key = KeyPair::generate().unwrap();
        let params = CertificateParams::new([name.to_owned()]).unwrap();
        let certificate = params.signed_by(&key, &self.issuer).unwrap();
        acceptor(certificate.into(), &key)
    }

    /// The TLS side of a server that presents the authority's own certificate.
    pub fn serve_own(&self) -> TlsAcceptor {
        acceptor(self.issuer.der().clone(), self.issuer.key())
    }
}

fn acceptor(certificate: CertificateDer<'static>, key: &KeyPair) -> TlsAcceptor {
    let key = PrivatePkcs8KeyDer::from(key.serialize_der());
    #[expect(deprecated, reason = "ring is the provider that the host builds with")]
    let config = ServerConfig::builder()
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key.into());
    Arc::new(config.unwrap()).into()
}
