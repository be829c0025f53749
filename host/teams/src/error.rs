//! The crate's error. Every message passes through here, and comes out bounded.

use std::error::Error as StdError;
use std::fmt::Display;
use std::io;

use rustix::io::Errno;

use crate::text;

/// The most characters of each cause in a message. A cause may repeat any amount of input.
const LONGEST_CAUSE: usize = 600;
const INFRASTRUCTURE: &str = "infrastructure error: ";

/// The result of an operation on a team or a batch.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a team or a batch could not be read, run or recorded. An agent's failure is never an error.
///
/// ```
/// let text = format!("agents.a = {{ program = 'sh', after = ['{}'] }}", "b".repeat(100_000));
/// let error = cohab_teams::Team::parse(&text, "team.toml".as_ref()).unwrap_err();
/// assert!(error.to_string().starts_with("team.toml, line 1: there is no agent `bbb"));
/// assert!(error.to_string().len() < 1000);
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// What a caller may want to tell apart about an [`Error`].
///
/// ```
/// let full = std::io::Error::from(std::io::ErrorKind::StorageFull);
/// let error = cohab_teams::Error::from(anyhow::Error::from(full));
/// assert_eq!(error.kind(), cohab_teams::ErrorKind::Infrastructure);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The host is at fault, so the work should be run again and not scored.
    Infrastructure,
    /// A [`Stop`](crate::Stop) was requested.
    Interrupted,
    /// A program does not exist.
    NoSuchProgram,
    /// Anything else, such as a mistake in a file.
    Other,
}

impl Error {
    /// An error of this kind. A message that is too long loses its middle.
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self::labelled(kind, text::shorten(&format!("{message:#}"), LONGEST_CAUSE))
    }

    fn labelled(kind: ErrorKind, mut message: String) -> Self {
        if kind == ErrorKind::Infrastructure {
            message = format!(
                "{INFRASTRUCTURE}{}",
                message.replacen(INFRASTRUCTURE, "", 1)
            );
        }
        Self { kind, message }
    }

    /// The sort of failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The same error as a fault of the host, unless it is a stop.
    pub(crate) fn into_infrastructure(self) -> Self {
        match self.kind {
            ErrorKind::Interrupted => self,
            _ => Self::labelled(ErrorKind::Infrastructure, self.message),
        }
    }

    /// The same error, with more text after it.
    pub(crate) fn followed_by(mut self, text: impl Display) -> Self {
        self.message += &text.to_string();
        self
    }
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        let causes = error.chain().map(|cause| match cause.downcast_ref() {
            Some(Self { message, .. }) => message.clone(),
            None => text::shorten(&cause.to_string(), LONGEST_CAUSE),
        });
        Self::labelled(kind_of(&error), causes.collect::<Vec<_>>().join(": "))
    }
}

impl From<cohab::Error> for Error {
    fn from(error: cohab::Error) -> Self {
        anyhow::Error::from(error).into()
    }
}

pub(crate) fn is_infrastructure(error: &anyhow::Error) -> bool {
    kind_of(error) == ErrorKind::Infrastructure
}

fn kind_of(error: &anyhow::Error) -> ErrorKind {
    let kind = |cause: &(dyn StdError + 'static)| {
        if let Some(Error { kind, .. }) = cause.downcast_ref() {
            return Some(*kind);
        }
        let library = cause.downcast_ref::<cohab::Error>();
        let is_hosts = library.is_some_and(cohab::Error::is_infrastructure)
            || cause.downcast_ref().is_some_and(is_shortage);
        is_hosts.then_some(ErrorKind::Infrastructure)
    };
    error.chain().find_map(kind).unwrap_or(ErrorKind::Other)
}

fn is_shortage(error: &io::Error) -> bool {
    use io::ErrorKind::{OutOfMemory, QuotaExceeded, StorageFull};
    matches!(error.kind(), StorageFull | QuotaExceeded | OutOfMemory)
        || matches!(
            Errno::from_io_error(error),
            Some(Errno::MFILE | Errno::NFILE)
        )
}

/// The error for a failed write to a batch's or a run's records. Whatever the cause, it is the
/// host's fault and not the user's.
pub(crate) fn lost_write(path: &std::path::Path, what: &str, cause: io::Error) -> Error {
    let message = format!("cannot write {what}{}: {cause}", path.display());
    Error::new(ErrorKind::Infrastructure, message)
}
