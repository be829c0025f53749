//! Trust in a server whose own certificate is in a CA file or in `SSL_CERT_FILE`.
//!
//! `openssl req -x509` marks the certificate that it makes as an authority's, and webpki refuses
//! such a one from a server even if it is trusted. It also names the server only in its common name,
//! which webpki does not read. Local servers commonly have nothing else, and curl accepts both.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, Error, SignatureScheme};

#[derive(Debug)]
pub(super) struct AcceptOwn {
    pub usual: Arc<WebPkiServerVerifier>,
    pub own: Arc<[CertificateDer<'static>]>,
    pub system: &'static [CertificateDer<'static>],
}

/// Whether the certificate lists `name`, or lists none and has it as its common name.
fn verify_name(server: &CertificateDer<'_>, name: &ServerName<'_>) -> Result<(), Error> {
    let verdict = verify_server_name(&server.try_into()?, name);
    match &verdict {
        Err(Error::InvalidCertificate(CertificateError::NotValidForNameContext {
            presented,
            ..
        })) if presented.is_empty() && has_common_name(server, &name.to_str()) => Ok(()),
        _ => verdict,
    }
}

/// Searches the subject's DER for the common name's identifier, followed by a string type, a
/// one-byte length and `name`.
fn has_common_name(server: &CertificateDer<'_>, name: &str) -> bool {
    let is_it = |field: &[u8]| match field {
        [0x06, 0x03, 0x55, 0x04, 0x03, _, length, text @ ..] => {
            usize::from(*length) == name.len() && text.eq_ignore_ascii_case(name.as_bytes())
        }
        _ => false,
    };
    webpki::EndEntityCert::try_from(server)
        .is_ok_and(|parsed| parsed.subject().windows(7 + name.len()).any(is_it))
}

impl ServerCertVerifier for AcceptOwn {
    fn verify_server_cert(
        &self,
        server: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let verdict = (self.usual).verify_server_cert(server, chain, name, ocsp, now);
        // webpki has checked the dates by the time that it gives either error.
        let may_pass = match &verdict {
            Err(Error::InvalidCertificate(CertificateError::Other(cause))) => {
                cause.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity)
            }
            Err(Error::InvalidCertificate(CertificateError::NotValidForNameContext { .. })) => true,
            _ => false,
        };
        if may_pass && self.own.iter().chain(self.system).any(|it| it == server) {
            return verify_name(server, name).map(|()| ServerCertVerified::assertion());
        }
        verdict
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        server: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual
            .verify_tls12_signature(message, server, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        server: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual
            .verify_tls13_signature(message, server, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
