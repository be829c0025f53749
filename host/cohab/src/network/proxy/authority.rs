//! One sandbox's certificate authority, with which the host intercepts its native guests' TLS. Its
//! key never leaves the host's memory.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::TlsAcceptor;

use super::variables::TrustFiles;
use crate::error::{Error, Result};
use crate::network::failure::Failure;
use crate::network::state::Network;
use crate::network::target::{Host, LOCALHOST};
use crate::network::trust::provider;

pub(crate) struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    pub(super) files: TrustFiles,
}

impl Authority {
    /// Makes an authority. Also returns the path and contents of each file that guests must be able
    /// to read in `dir`.
    pub async fn generate(
        network: &Network,
        dir: &Path,
    ) -> Result<(Self, Vec<(PathBuf, Vec<u8>)>)> {
        let mut params = CertificateParams::default();
        (params.distinguished_name).push(DnType::CommonName, "cohab sandbox authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        // Python 3.13 refuses an authority that does not state its usage.
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let issuer = new_key().and_then(|key| CertifiedIssuer::self_signed(params, key));
        let issuer = issuer.map_err(cannot_certify)?;

        // Guests need the system's roots only for tunnels, where they see a server's own
        // certificate.
        let with_system_roots = network.policy().allows_sockets();
        let trusted = network.trust.to_pem(with_system_roots).await?;
        let files = TrustFiles::in_dir(dir);
        let contents = files.contents(issuer.pem() + &trusted);
        Ok((Self { issuer, files }, contents))
    }

    /// The TLS side of a server that stands in for `host`.
    pub(super) fn acceptor(&self, host: &Host) -> Result<TlsAcceptor, Failure> {
        let mut names = vec![match host {
            Host::Name(name) => name.clone(),
            Host::Address(address) => address.to_string(),
        }];
        // A client that skips the proxy does not say which name for loopback it used.
        if host.is_loopback() {
            names.extend([LOCALHOST, "127.0.0.1", "::1"].map(String::from));
        }
        let mut params = CertificateParams::new(names).map_err(|_| Failure::BadDestination)?;
        (params.distinguished_name).push(DnType::CommonName, "cohab proxy");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = new_key().map_err(cannot_certify)?;
        let certificate = params.signed_by(&key, &self.issuer);
        let chain = vec![certificate.map_err(cannot_certify)?.into()];

        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(cannot_certify)?;
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        // Each connection has a configuration of its own, so no session could be resumed.
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config).into())
    }
}

/// rcgen's default, P-384, would add over a millisecond to each sandbox and each connection.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)
}

fn cannot_certify(cause: impl std::fmt::Display) -> Error {
    Error::Infrastructure(format!("cannot make a certificate for the proxy: {cause}"))
}
