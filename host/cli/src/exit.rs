//! Exit codes, and the message that goes with each.

use cohab_teams::{Error, ErrorKind, Status};

pub const AGENT_FAILED: u8 = 1;
pub const TIMED_OUT: u8 = 124;
pub const OWN_ERROR: u8 = 125;
pub const NO_SUCH_PROGRAM: u8 = 127;
pub const TRAPPED: u8 = 134;

/// How the command ends when it fails.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub code: u8,
    pub message: String,
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        error.downcast().unwrap_or_else(|error| {
            // The conversion limits the message's length, and marks a host fault as such.
            let error = Error::from(error);
            Self {
                code: match error.kind() {
                    ErrorKind::NoSuchProgram => NO_SUCH_PROGRAM,
                    _ => OWN_ERROR,
                },
                message: error.to_string(),
            }
        })
    }
}

/// An error from reading or compiling a program.
pub fn from_loading(error: cohab::Error) -> anyhow::Error {
    match error {
        cohab::Error::NotFound(_) => Error::new(ErrorKind::NoSuchProgram, error).into(),
        _ => error.into(),
    }
}

/// An error from starting a guest or waiting for it.
pub fn from_guest(error: cohab::Error) -> anyhow::Error {
    let code = match (Status::of(&error), &error) {
        (Status::TimedOut, _) => TIMED_OUT,
        (Status::Trapped, _) => TRAPPED,
        (_, cohab::Error::Failed(_)) => AGENT_FAILED,
        _ => return from_loading(error),
    };
    let message = match &error {
        cohab::Error::Trapped { backtrace, .. } if !backtrace.is_empty() => {
            format!("{error}\n{}", backtrace.trim_end())
        }
        _ => error.to_string(),
    };
    Failure { code, message }.into()
}
