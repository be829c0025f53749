//! Hands requests to the sandbox's sender, and gives each way of failing its own error code.

use std::io::ErrorKind;

use http::{Request, Response};
use http_body_util::BodyExt;
use wasmtime_wasi_http::p2::bindings::http::types::{
    DnsErrorPayload, ErrorCode, TlsAlertReceivedPayload,
};
use wasmtime_wasi_http::{Error as HttpError, RequestOptions, WasiBody, WasiHttpHooks};

use crate::error::Error;
use crate::limits::Limit;
use crate::network::{Access, Failure, Timeouts};

type Task<T> = Box<dyn Future<Output = Result<T, HttpError>> + Send>;

pub(super) struct Sender {
    pub access: Access,
    /// Why the last request was not admitted. The hook has no way to say so at once, and a client
    /// that learns it later may first report only that it could not write its body.
    pub refusal: Option<ErrorCode>,
}

impl WasiHttpHooks for Sender {
    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Task<()>,
    ) -> Task<(Response<WasiBody>, Task<()>)> {
        let options = options.unwrap_or_default();
        let timeouts = Timeouts {
            connect: options.connect_timeout,
            first_byte: options.first_byte_timeout,
            between_bytes: options.between_bytes_timeout,
        };
        let exchange = self.access.send(request, timeouts).map_err(error_code);
        self.refusal = exchange.as_ref().err().cloned();
        Box::new(async move {
            let response = exchange?.await.map_err(error_code)?;
            let response =
                response.map(|body| body.map_err(|e| error_code(e).into()).boxed_unsync());
            // The body owns its connection, so nothing is left to drive.
            Ok((response, Box::new(async { Ok(()) }) as Task<()>))
        })
    }

    fn is_forbidden_header(&mut self, name: &http::HeaderName) -> bool {
        wasmtime_wasi_http::DEFAULT_FORBIDDEN_HEADERS.contains(name)
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        super::bodies::CHUNK
    }
}

fn error_code(failure: Failure) -> ErrorCode {
    tracing::debug!("a guest's HTTP request failed: {failure}");
    match failure {
        Failure::Denied => ErrorCode::HttpRequestDenied,
        Failure::Limit(Error::Limit {
            limit: Some(Limit::Connections),
            ..
        }) => ErrorCode::ConnectionLimitReached,
        // The one code that has room to name the limit.
        Failure::Limit(error) => ErrorCode::InternalError(Some(error.to_string())),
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
    }
}

/// The code of an error that `error_code` made for a response's body.
pub(super) fn body_error_code(error: &HttpError) -> ErrorCode {
    match error {
        HttpError::ConnectionTerminated => ErrorCode::ConnectionTerminated,
        HttpError::ConnectionTimeout => ErrorCode::ConnectionTimeout,
        HttpError::ConnectionReadTimeout => ErrorCode::ConnectionReadTimeout,
        HttpError::HttpResponseIncomplete => ErrorCode::HttpResponseIncomplete,
        HttpError::HttpProtocolError => ErrorCode::HttpProtocolError,
        HttpError::TlsProtocolError | HttpError::TlsAlertReceived { .. } => {
            ErrorCode::TlsProtocolError
        }
        other => ErrorCode::InternalError(Some(other.to_string())),
    }
}
