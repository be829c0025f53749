//! Why a jail or a command did not start. Each error displays as a whole message.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

/// Why a jail did not start.
///
/// ```
/// let error = cohab_jail::StartError::Unsupported;
/// assert!(error.to_string().contains("Linux"));
/// ```
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// This operating system or processor has no jail.
    #[error(
        "native programs need Linux on x86-64 or AArch64, and this is {} on {}",
        std::env::consts::OS,
        std::env::consts::ARCH
    )]
    Unsupported,
    /// The machine does not allow a jail.
    #[error("cannot run native programs: {cause}. {fix}")]
    Forbidden {
        /// What is in the way.
        cause: String,
        /// What its owner can do.
        fix: String,
    },
    /// The specification is wrong, or does not fit the image.
    #[error("{0}")]
    Invalid(String),
    /// A step failed.
    #[error("cannot start the jail: cannot {action}: {error}")]
    Io {
        /// The step.
        action: String,
        /// What the system said.
        error: io::Error,
    },
}

/// Why a command did not start.
///
/// ```
/// let error = cohab_jail::SpawnError::NotFound("gti".into());
/// assert_eq!(error.to_string(), "no such program: \"gti\"");
/// ```
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SpawnError {
    /// There is no such file, or no such name on `PATH`.
    #[error("no such program: {0:?}")]
    NotFound(OsString),
    /// The file is there, and the kernel would not run it.
    #[error("cannot execute {0:?}: {1}")]
    NotExecutable(OsString, io::Error),
    /// The working directory cannot be entered.
    #[error("cannot enter the directory {0:?}: {1}")]
    NoDirectory(PathBuf, io::Error),
    /// The jail has no such user or group.
    #[error("the image has no user or group {0:?}")]
    UnknownUser(String),
    /// The jail has no id for that user.
    #[error(
        "cannot run as the user {0:?}, because the jail has no id for it. Run cohab as root, or \
         install newuidmap and give your user a range in /etc/subuid and /etc/subgid"
    )]
    UserRefused(String),
    /// The jail has all the processes that it may.
    #[error("the sandbox has too many processes to start another")]
    TooManyProcesses,
    /// The command is malformed.
    #[error("{0}")]
    Invalid(String),
    /// The jail has shut down.
    #[error("the jail has ended")]
    JailEnded,
    /// The system ran short of something.
    #[error("cannot start the command: {0}")]
    Io(io::Error),
}

impl From<io::Error> for SpawnError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

#[cfg(jail)]
pub(crate) trait Context<T> {
    /// Says what failed, in words that follow "cannot".
    fn context(self, action: impl Into<String>) -> Result<T, StartError>;
}

#[cfg(jail)]
impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn context(self, action: impl Into<String>) -> Result<T, StartError> {
        self.map_err(|error| StartError::Io {
            action: action.into(),
            error: error.into(),
        })
    }
}
