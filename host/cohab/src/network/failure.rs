//! Why a guest's use of the network failed.

use std::error::Error as StdError;
use std::io;

use rustix::io::Errno;
use tokio::task::JoinError;

use super::policy::Denial;
use crate::error::Error;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("{0}")]
    Denied(Denial),
    /// No guest listens on this loopback port, and the policy denies the same port on the host.
    #[error("nothing in the sandbox listens there, and the host's port is denied: {0}")]
    NotListening(Denial),
    #[error(transparent)]
    Limit(Error),
    /// The host is at fault, so this ends the guest instead of being shown to it.
    #[error(transparent)]
    Host(Error),
    #[error("the guest's turn on the network is over")]
    Suspended,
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
    /// The upstream proxy cannot be reached, or refuses.
    #[error("{0}")]
    Upstream(String),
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
    pub(super) fn of_host(message: impl Into<String>) -> Self {
        Self::Host(Error::Infrastructure(message.into()))
    }

    /// The host's failure, if `error` means a shortage. `what` completes "cannot …".
    pub(super) fn shortage(error: &io::Error, what: &str) -> Option<Self> {
        Error::from_shortage(Errno::from_io_error(error)?, what).map(Self::Host)
    }

    /// For an error in opening, binding or connecting a socket.
    pub(super) fn of_opening(error: io::Error) -> Self {
        Self::shortage(&error, "open a socket").unwrap_or(Self::Io(error))
    }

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

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error.is_infrastructure() {
            true => Self::Host(error),
            false => Self::Limit(error),
        }
    }
}

impl From<JoinError> for Failure {
    fn from(error: JoinError) -> Self {
        Self::of_host(format!("network work failed: {error}"))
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
