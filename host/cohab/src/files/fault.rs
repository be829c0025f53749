//! Why a file operation failed, before it is put in a guest's or the owner's terms.

use std::io;

use rustix::io::Errno;

use crate::error::Error;

pub(crate) type Outcome<T> = Result<T, Fault>;

#[derive(Debug)]
pub(crate) enum Fault {
    Os(Errno),
    /// The owner gets `error`, and a guest `errno`.
    Limit {
        errno: Errno,
        error: Box<Error>,
    },
}

impl Fault {
    pub fn errno(&self) -> Errno {
        match self {
            Self::Os(errno) | Self::Limit { errno, .. } => *errno,
        }
    }

    /// The error for the owner. `context` says what could not be done.
    pub fn explain(self, context: impl Into<String>) -> Error {
        match self {
            Self::Os(errno) => Error::io(context, errno),
            Self::Limit { error, .. } => *error,
        }
    }
}

impl From<Errno> for Fault {
    fn from(errno: Errno) -> Self {
        Self::Os(errno)
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Os(Errno::from_io_error(&error).unwrap_or(Errno::IO))
    }
}
