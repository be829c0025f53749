//! Gives each way of failing its own error code.

use std::io::ErrorKind;

use wasmtime_wasi_http::Error as BodyError;
use wasmtime_wasi_http::p2::bindings::http::types::{
    DnsErrorPayload, ErrorCode, TlsAlertReceivedPayload,
};

use crate::error::Error;
use crate::limits::Limit;
use crate::network::Failure;

/// Fails with the error that ends the guest, if the host is at fault.
pub(super) fn error_code(failure: Failure) -> Result<ErrorCode, Error> {
    tracing::debug!("a guest's HTTP request failed: {failure}");
    Ok(match failure {
        Failure::Host(error) => return Err(error),
        Failure::NotListening(_) => ErrorCode::ConnectionRefused,
        Failure::Denied(_) | Failure::Suspended => ErrorCode::HttpRequestDenied,
        Failure::Limit(Error::Limit {
            limit: Some(Limit::Connections),
            ..
        }) => ErrorCode::ConnectionLimitReached,
        // `InternalError` is the only code that carries a message, which can name the limit.
        Failure::Limit(error) => ErrorCode::InternalError(Some(error.to_string())),
        Failure::Upstream(cause) => ErrorCode::InternalError(Some(cause)),
        Failure::BadDestination => ErrorCode::HttpRequestUriInvalid,
        Failure::BadMethod => ErrorCode::HttpRequestMethodInvalid,
        Failure::RequestHeadTooLarge => ErrorCode::HttpRequestHeaderSectionSize(None),
        Failure::Unresolved(error) => ErrorCode::DnsError(DnsErrorPayload {
            rcode: Some(error.to_string()),
            info_code: None,
        }),
        Failure::LookupTimedOut => ErrorCode::DnsTimeout,
        Failure::ConnectTimedOut => ErrorCode::ConnectionTimeout,
        Failure::Io(error) => match error.kind() {
            ErrorKind::ConnectionRefused => ErrorCode::ConnectionRefused,
            ErrorKind::ConnectionReset | ErrorKind::ConnectionAborted | ErrorKind::BrokenPipe => {
                ErrorCode::ConnectionTerminated
            }
            ErrorKind::TimedOut => ErrorCode::ConnectionTimeout,
            ErrorKind::HostUnreachable
            | ErrorKind::NetworkUnreachable
            | ErrorKind::NetworkDown
            | ErrorKind::AddrNotAvailable => ErrorCode::DestinationIpUnroutable,
            _ => ErrorCode::InternalError(Some(error.to_string())),
        },
        Failure::Tls(
            rustls::Error::InvalidCertificate(_) | rustls::Error::NoCertificatesPresented,
        ) => ErrorCode::TlsCertificateError,
        Failure::Tls(rustls::Error::AlertReceived(alert)) => {
            ErrorCode::TlsAlertReceived(TlsAlertReceivedPayload {
                alert_id: Some(alert.into()),
                alert_message: Some(format!("{alert:?}")),
            })
        }
        Failure::Tls(_) => ErrorCode::TlsProtocolError,
        Failure::NoResponse => ErrorCode::HttpResponseTimeout,
        Failure::Stalled => ErrorCode::ConnectionReadTimeout,
        Failure::CutOff => ErrorCode::HttpResponseIncomplete,
        Failure::ResponseHeadTooLarge => ErrorCode::HttpResponseHeaderSectionSize(None),
        Failure::Protocol => ErrorCode::HttpProtocolError,
    })
}

/// A response's body needs nothing new of the host, so no fault of the host's arrives this way.
pub(super) fn body_error(failure: Failure) -> BodyError {
    let internal = |error: Error| ErrorCode::InternalError(Some(error.to_string()));
    error_code(failure).unwrap_or_else(internal).into()
}

/// The code of an error that `body_error` made.
pub(super) fn body_error_code(error: &BodyError) -> ErrorCode {
    match error {
        BodyError::ConnectionTerminated => ErrorCode::ConnectionTerminated,
        BodyError::ConnectionTimeout => ErrorCode::ConnectionTimeout,
        BodyError::ConnectionReadTimeout => ErrorCode::ConnectionReadTimeout,
        BodyError::HttpResponseIncomplete => ErrorCode::HttpResponseIncomplete,
        BodyError::HttpProtocolError => ErrorCode::HttpProtocolError,
        BodyError::TlsProtocolError | BodyError::TlsAlertReceived { .. } => {
            ErrorCode::TlsProtocolError
        }
        other => ErrorCode::InternalError(Some(other.to_string())),
    }
}
