use std::{fmt, io};

use crate::bindings::cohab::sandbox::types;

/// Why the host could not do what this guest asked. Displays as one sentence.
///
/// ```
/// let error = cohab_guest::Agent::find("judge").unwrap_err();
/// assert!(error.to_string().contains("judge"));
/// assert_eq!(std::io::Error::from(error).kind(), std::io::ErrorKind::NotFound);
/// ```
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// What sort of [`Error`] it was.
///
/// ```
/// use cohab_guest::{Command, ErrorKind};
///
/// let slow = Command::new("sh").args(["-c", "sleep 3600"]);
/// let error = slow.timeout(std::time::Duration::from_millis(10)).status().unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::TimedOut);
/// ```
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The sandbox or the other guest has ended.
    Closed,
    /// There is no such program or agent.
    NotFound,
    /// This guest may not do that.
    Denied,
    /// The request made no sense, such as a message for a process.
    Invalid,
    /// One of the sandbox's limits was reached.
    Limit,
    /// The other guest is itself waiting, directly or not, for this one.
    Deadlock,
    /// The other guest ran out of time.
    TimedOut,
    /// The other guest crashed.
    Trapped,
    /// An agent answered with an error, and lives on.
    Failed,
    /// A kind that this version of the SDK does not know.
    Other,
}

impl Error {
    /// What sort of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn broken_pipe(cause: impl fmt::Display) -> Self {
        Self {
            kind: ErrorKind::Closed,
            message: format!("a pipe failed: {cause}"),
        }
    }
}

impl From<types::Error> for Error {
    fn from(error: types::Error) -> Self {
        let kind = match error.kind().as_str() {
            "closed" => ErrorKind::Closed,
            "not-found" => ErrorKind::NotFound,
            "denied" => ErrorKind::Denied,
            "invalid" => ErrorKind::Invalid,
            "limit" => ErrorKind::Limit,
            "deadlock" => ErrorKind::Deadlock,
            "timed-out" => ErrorKind::TimedOut,
            "trapped" => ErrorKind::Trapped,
            "failed" => ErrorKind::Failed,
            _ => ErrorKind::Other,
        };
        Self {
            kind,
            message: error.message(),
        }
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match error.kind {
            ErrorKind::NotFound => io::ErrorKind::NotFound,
            ErrorKind::Denied => io::ErrorKind::PermissionDenied,
            ErrorKind::Invalid => io::ErrorKind::InvalidInput,
            ErrorKind::Deadlock => io::ErrorKind::Deadlock,
            ErrorKind::TimedOut => io::ErrorKind::TimedOut,
            _ => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
