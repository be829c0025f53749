//! Why a guest's use of the network failed.

use std::error::Error as StdError;
use std::io;

use crate::error::Error;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("the network policy denies it")]
    Denied,
    #[error(transparent)]
    Limit(#[from] Error),
    #[error("the destination is malformed")]
    BadDestination,
    #[error("the method is not supported")]
    BadMethod,
    #[error("the request's headers are too large")]
    RequestHeadTooLarge,
    #[error("the name was not resolved: {0}")]
    Unresolved(io::Error),
    #[error("the lookup timed out")]
    LookupTimedOut,
    #[error("connecting or the handshake timed out")]
    ConnectTimedOut,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Tls(rustls::Error),
    #[error("no response came in time")]
    NoResponse,
    #[error("the response stalled")]
    Stalled,
    #[error("the connection closed before the response was complete")]
    CutOff,
    #[error("the response's headers are too large")]
    ResponseHeadTooLarge,
    #[error("the exchange broke the HTTP protocol")]
    Protocol,
}

impl Failure {
    /// For an error on a connection that may carry TLS and HTTP.
    pub(super) fn of_transport(error: &io::Error) -> Self {
        if let Some(tls) = error
            .get_ref()
            .and_then(|e| e.downcast_ref::<rustls::Error>())
        {
            return Self::Tls(tls.clone());
        }
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::CutOff,
            io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput => Self::Protocol,
            kind => Self::Io(kind.into()),
        }
    }
}

impl From<hyper::Error> for Failure {
    fn from(error: hyper::Error) -> Self {
        let mut causes = std::iter::successors(error.source(), |cause| (*cause).source());
        if let Some(cause) = causes.find_map(|cause| cause.downcast_ref::<io::Error>()) {
            Self::of_transport(cause)
        } else if error.is_parse_too_large() {
            Self::ResponseHeadTooLarge
        } else if error.is_incomplete_message() || error.is_canceled() || error.is_closed() {
            Self::CutOff
        } else {
            Self::Protocol
        }
    }
}
