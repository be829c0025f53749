//! curl's exit codes, and which of them each of the host's errors means.

use std::io;

use cohab_guest::http::{Error, ErrorCode};
use url::Url;

pub const UNSUPPORTED_PROTOCOL: u8 = 1;
pub const USAGE: u8 = 2;
pub const BAD_URL: u8 = 3;
pub const CANNOT_RESOLVE: u8 = 6;
pub const CANNOT_CONNECT: u8 = 7;
pub const WEIRD_REPLY: u8 = 8;
pub const PARTIAL_FILE: u8 = 18;
pub const HTTP_ERROR: u8 = 22;
pub const CANNOT_WRITE: u8 = 23;
pub const CANNOT_READ: u8 = 26;
pub const TIMED_OUT: u8 = 28;
pub const TLS_HANDSHAKE: u8 = 35;
pub const TOO_MANY_REDIRECTS: u8 = 47;
pub const EMPTY_REPLY: u8 = 52;
pub const CANNOT_SEND: u8 = 55;
pub const CANNOT_RECEIVE: u8 = 56;
pub const BAD_CERTIFICATE: u8 = 60;
pub const BAD_ENCODING: u8 = 61;

const LOOPBACK: [&str; 4] = ["localhost", "127.0.0.1", "[::1]", "0.0.0.0"];

#[derive(Debug)]
pub struct Failure {
    pub code: u8,
    pub message: String,
}

impl Failure {
    pub fn new(code: u8, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
        }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(USAGE, message)
    }

    /// An error before any response came.
    pub fn of_request(error: &Error, url: &Url) -> Self {
        use ErrorCode::*;
        let host = url.host_str().unwrap_or_default();
        let port = url.port_or_known_default().unwrap_or_default();
        let connecting = || format!("Failed to connect to {host} port {port}: {error}");
        let (code, message) = match error {
            Error::ForbiddenHeader(_) => (USAGE, format!("option -H: {error}")),
            Error::Source(_) => (CANNOT_READ, error.to_string()),
            Error::TimedOut
            | Error::Host(ConnectionReadTimeout | ConnectionWriteTimeout | HttpResponseTimeout) => {
                (TIMED_OUT, "Operation timed out".into())
            }
            Error::Host(ConnectionTimeout) => (TIMED_OUT, connecting()),
            Error::Host(DnsError(_) | DnsTimeout | DestinationNotFound) => {
                (CANNOT_RESOLVE, format!("Could not resolve host: {host}"))
            }
            // Usually a server in the sandbox has not started yet, and no network rule is missing.
            Error::Host(HttpRequestDenied) if LOOPBACK.contains(&host) => (
                CANNOT_CONNECT,
                format!(
                    "Failed to connect to {host} port {port}: nothing in the sandbox listens \
                     there, and the host's port is {error}"
                ),
            ),
            Error::Host(
                HttpRequestDenied
                | DestinationIpProhibited
                | DestinationIpUnroutable
                | DestinationUnavailable
                | ConnectionRefused
                | ConnectionLimitReached,
            ) => (CANNOT_CONNECT, connecting()),
            Error::Host(TlsCertificateError) => {
                (BAD_CERTIFICATE, format!("SSL certificate problem: {error}"))
            }
            Error::Host(TlsProtocolError | TlsAlertReceived(_)) => (TLS_HANDSHAKE, connecting()),
            Error::Host(HttpResponseIncomplete) => (EMPTY_REPLY, "Empty reply from server".into()),
            Error::Host(ConnectionTerminated | HttpResponseHeaderSectionSize(_)) => {
                (CANNOT_RECEIVE, format!("Recv failure: {error}"))
            }
            Error::Host(HttpRequestUriInvalid) => (BAD_URL, error.to_string()),
            Error::Host(HttpProtocolError) => (WEIRD_REPLY, format!("Weird server reply: {error}")),
            _ => (CANNOT_SEND, format!("Send failure: {error}")),
        };
        Self::new(code, message)
    }

    /// An error `received` bytes into a response's body.
    pub fn of_body(error: io::Error, received: u64) -> Self {
        use ErrorCode::*;
        let (code, what) = match error.downcast::<Error>() {
            Ok(Error::TimedOut | Error::Host(ConnectionReadTimeout | HttpResponseTimeout)) => {
                (TIMED_OUT, "Operation timed out".into())
            }
            Ok(Error::Host(HttpResponseIncomplete | HttpResponseBodySize(_))) => (
                PARTIAL_FILE,
                "transfer closed with outstanding data remaining".into(),
            ),
            Ok(error) => (CANNOT_RECEIVE, format!("Recv failure: {error}")),
            Err(error) => (
                BAD_ENCODING,
                format!("Error while processing content unencoding: {error}"),
            ),
        };
        Self::new(code, format!("{what} with {received} bytes received"))
    }
}

impl From<lexopt::Error> for Failure {
    fn from(error: lexopt::Error) -> Self {
        match error {
            lexopt::Error::MissingValue {
                option: Some(option),
            } => Self::usage(format!("option {option}: requires parameter")),
            other => Self::usage(other.to_string()),
        }
    }
}
