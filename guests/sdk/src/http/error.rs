use std::{fmt, io};

use http::HeaderName;
use wasip2::http::types::ErrorCode;

/// Why a request or its response failed.
///
/// ```
/// use cohab_guest::http::{Client, Error, ErrorCode, Request};
///
/// let request = Request::get("/no/host").body(std::io::empty())?;
/// let result = Client::new().send(request);
/// assert!(matches!(result, Err(Error::Host(ErrorCode::HttpRequestUriInvalid))));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// What the host reported. `HttpRequestDenied` is the sandbox's network policy.
    Host(ErrorCode),
    /// The client's deadline passed.
    TimedOut,
    /// Only the host may set this header.
    ForbiddenHeader(HeaderName),
    /// The request's body could not be read.
    Source(io::Error),
}

/// For the calls that fail only when made twice, which this module never does.
pub(super) const ALREADY_TAKEN: Error = Error::Host(ErrorCode::InternalError(None));

impl From<ErrorCode> for Error {
    fn from(code: ErrorCode) -> Self {
        Self::Host(code)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use ErrorCode::*;
        let code = match self {
            Self::Host(code) => code,
            Self::TimedOut => return f.write_str("the request timed out"),
            Self::ForbiddenHeader(name) => return write!(f, "only the host may set `{name}`"),
            Self::Source(cause) => return write!(f, "cannot read the request's body: {cause}"),
        };
        f.write_str(match code {
            HttpRequestDenied | DestinationIpProhibited => "denied by the sandbox's network policy",
            DnsError(_) | DnsTimeout | DestinationNotFound => "the name could not be resolved",
            DestinationUnavailable | DestinationIpUnroutable => "the server is unreachable",
            ConnectionRefused => "the connection was refused",
            ConnectionTerminated => "the connection was dropped",
            ConnectionTimeout => "connecting timed out",
            ConnectionReadTimeout | ConnectionWriteTimeout | HttpResponseTimeout => {
                "the server was silent for too long"
            }
            ConnectionLimitReached => "the sandbox's limit on connections was reached",
            TlsCertificateError => "the server's certificate is not trusted",
            TlsProtocolError | TlsAlertReceived(_) => "the TLS handshake failed",
            HttpResponseIncomplete => "the response was cut off",
            HttpRequestHeaderSectionSize(_) => "the request's headers are too large",
            HttpResponseHeaderSectionSize(_) => "the response's headers are too large",
            HttpRequestBodySize(_) => "the request's body is not as long as its Content-Length",
            HttpRequestMethodInvalid => "the method is not supported",
            HttpProtocolError => "the server broke the HTTP protocol",
            HttpRequestUriInvalid => "the URL is not a valid http or https URL",
            InternalError(Some(cause)) => cause,
            other => return write!(f, "{other:?}"),
        })
    }
}

impl std::error::Error for Error {}
