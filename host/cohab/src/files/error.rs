//! Why a file operation failed, before it is put in a guest's or the owner's terms.

use std::{env, io};

use rustix::io::Errno;

use crate::error::Error;

pub(crate) type FileResult<T> = Result<T, FileError>;

#[derive(Debug)]
pub(crate) enum FileError {
    /// An error that the kernel gave, or would give. It never stands for a limit of the sandbox.
    Os(Errno),
    /// A directory could not be made under `TMPDIR`.
    NoTempDir(Errno),
    /// A limit was reached. The owner gets `error`, and a guest gets `errno`.
    Limit { errno: Errno, error: Box<Error> },
}

impl FileError {
    /// The error number for a guest or, if the host is at fault, the error that ends the guest.
    /// A guest that went on would be graded on work that the host had spoiled.
    pub fn for_guest(self) -> Result<Errno, Error> {
        match self {
            Self::Os(errno) => {
                Error::from_shortage(errno, "work on the sandbox's files").map_or(Ok(errno), Err)
            }
            Self::NoTempDir(errno) => {
                let what = make_a_workspace();
                let other = || Error::Infrastructure(format!("cannot {what}: {errno}"));
                Err(Error::from_shortage(errno, &what).unwrap_or_else(other))
            }
            Self::Limit { error, .. } if error.is_infrastructure() => Err(*error),
            Self::Limit { errno, .. } => Ok(errno),
        }
    }

    /// The error for the owner. `context` says what could not be done.
    pub fn for_owner(self, context: impl Into<String>) -> Error {
        match self {
            Self::Os(errno) => Error::io(context, errno),
            Self::NoTempDir(errno) => {
                let context = format!("{}: cannot {}", context.into(), make_a_workspace());
                match Error::io(context, errno) {
                    shortage if shortage.is_infrastructure() => shortage,
                    other => Error::Infrastructure(other.to_string()),
                }
            }
            Self::Limit { error, .. } => *error,
        }
    }
}

pub(super) fn cannot_prepare(error: impl Into<FileError>) -> Error {
    error.into().for_owner("cannot prepare the sandbox's files")
}

fn make_a_workspace() -> String {
    format!("make a workspace in {}", env::temp_dir().display())
}

pub(super) fn errno_of(error: &io::Error) -> Errno {
    Errno::from_io_error(error).unwrap_or(Errno::IO)
}

impl From<Errno> for FileError {
    fn from(errno: Errno) -> Self {
        Self::Os(errno)
    }
}

impl From<io::Error> for FileError {
    fn from(error: io::Error) -> Self {
        Self::Os(errno_of(&error))
    }
}
