//! How a guest ended.

use crate::error::{Error, Result};
use crate::events::{Record, Status};

/// What a shell reports for a process that SIGKILL ended.
const KILLED: u8 = 137;

#[derive(Clone, Debug)]
pub(crate) enum ExitStatus {
    /// The guest chose to end, with this code.
    Exited(u8),
    /// Its launcher called `kill`.
    Killed,
    /// A trap, a limit, a deadline, a fault of the host, or the end of whatever it depended on.
    Error(Error),
}

impl ExitStatus {
    /// The status of a guest that others ended. `why` completes "… was stopped".
    pub(super) fn stopped(guest: &str, why: &str) -> Self {
        Error::Closed(format!("{guest} was stopped {why}")).into()
    }

    /// What a process's launcher is told.
    pub fn code(&self) -> Result<u8> {
        match self {
            Self::Exited(code) => Ok(*code),
            Self::Killed => Ok(KILLED),
            Self::Error(error) => Err(error.clone()),
        }
    }

    /// The error for a caller that needed an answer from the agent `guest`, which has ended.
    pub fn to_agent_error(&self, guest: &str) -> Error {
        match self.code() {
            Ok(code) => Error::trapped(guest, format_args!("exited with code {code}")),
            Err(error) => error,
        }
    }

    pub(super) fn record(&self) -> Record {
        let (status, error) = match self {
            Self::Exited(0) => (Status::Ok, None),
            Self::Exited(_) => (Status::Failed, None),
            Self::Killed => (Status::Stopped, None),
            Self::Error(error) => (status_of(error), Some(error.to_string())),
        };
        Record::Exit {
            status,
            exit_code: self.code().ok(),
            error,
        }
    }
}

impl From<Error> for ExitStatus {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

/// The word for `error` in an event's `status`.
pub(super) fn status_of(error: &Error) -> Status {
    match error {
        _ if error.is_infrastructure() => Status::Infrastructure,
        Error::TimedOut { .. } => Status::TimedOut,
        Error::Trapped { .. } | Error::Limit { .. } => Status::Trapped,
        Error::Closed(_) => Status::Stopped,
        _ => Status::Failed,
    }
}
