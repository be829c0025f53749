//! The library's one error type.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;

use crate::limit_name::Limit;

/// The result of a cohab operation.
///
/// ```
/// let limit: cohab::Result<cohab::Limit> = "patience".parse();
/// assert_eq!(limit.unwrap_err().kind(), "invalid");
/// ```
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. Each variant displays as one sentence that names the cause.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let sandbox = cohab::Host::new()?.sandbox().create().await?;
/// let launch = sandbox.view().launch("sh").args(["-c", "sleep 60"]);
/// let error = launch.timeout(std::time::Duration::from_millis(10)).output().await.unwrap_err();
/// assert!(matches!(error, cohab::Error::TimedOut { .. }));
/// assert!(!error.is_infrastructure());
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The sandbox or the guest has ended, or is ending.
    #[error("{0}")]
    Closed(String),
    /// There is no such program, agent or secret.
    #[error("{0}")]
    NotFound(String),
    /// The caller lacks the right to do this.
    #[error("{0}")]
    Denied(String),
    /// A setting, an argument or a program is malformed.
    #[error("{0}")]
    Invalid(String),
    /// An agent answered with this error, and lives on. Or a step of a build exited with one.
    #[error("{0}")]
    Failed(String),
    /// A limit was reached.
    #[error("{message}")]
    #[non_exhaustive]
    Limit {
        /// The limit, or none for a capacity of the host itself.
        limit: Option<Limit>,
        /// What went over, and how to raise it.
        message: String,
    },
    /// The wait would have closed a cycle of guests.
    #[error("deadlock: {}", cycle.join(" waits for "))]
    #[non_exhaustive]
    Deadlock {
        /// The guests in the order that they wait, starting and ending with the caller.
        cycle: Vec<String>,
    },
    /// A guest, or a wait for the turn, ran out of time.
    #[error(
        "{what} timed out after {}; {}",
        humantime::format_duration(*after),
        Limit::Timeout.how_to_raise()
    )]
    #[non_exhaustive]
    TimedOut {
        /// The guest, or the wait.
        what: String,
        /// The timeout that applied.
        after: Duration,
    },
    /// A guest crashed.
    #[error("{guest} trapped: {reason}")]
    #[non_exhaustive]
    Trapped {
        /// The guest's name.
        guest: String,
        /// The kind of trap.
        reason: String,
        /// The guest's call stack, which may be empty.
        backtrace: String,
    },
    /// The sandbox's network policy is not the one that a borrower requires.
    #[error("the required network policy is {required}, but the sandbox's is {actual}")]
    #[non_exhaustive]
    Placement {
        /// The borrower's policy.
        required: String,
        /// The sandbox's policy.
        actual: String,
    },
    /// The sandbox cannot be closed or reset while it is in use, nor stored while a guest is writing.
    #[error("the sandbox is in use by {}", users.join(", "))]
    #[non_exhaustive]
    Busy {
        /// The live guests and file operations.
        users: Vec<String>,
    },
    /// The operating system refused.
    #[error("{context}: {cause}")]
    #[non_exhaustive]
    Io {
        /// What was being done, and to which file.
        context: String,
        /// The system's error.
        cause: Arc<io::Error>,
    },
    /// The host failed while a guest ran: its disk was full, it had no descriptors or memory left,
    /// or its own code panicked. This says nothing about the guest.
    #[error("infrastructure error: {0}")]
    Infrastructure(String),
}

impl Error {
    /// The variant's name as guests and event logs see it, such as `timed-out`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Closed(_) => "closed",
            Self::NotFound(_) => "not-found",
            Self::Denied(_) => "denied",
            Self::Invalid(_) => "invalid",
            Self::Failed(_) => "failed",
            Self::Limit { .. } => "limit",
            Self::Deadlock { .. } => "deadlock",
            Self::TimedOut { .. } => "timed-out",
            Self::Trapped { .. } => "trapped",
            Self::Placement { .. } => "placement",
            Self::Busy { .. } => "busy",
            Self::Io { .. } => "io",
            Self::Infrastructure(_) => "infrastructure",
        }
    }

    /// Whether the host is at fault, so that the work should be run again and not scored.
    ///
    /// That is [`Error::Infrastructure`], an [`Error::Limit`] on a capacity of the host, and an
    /// [`Error::Io`] for want of disk space, descriptors or memory.
    pub fn is_infrastructure(&self) -> bool {
        match self {
            Self::Infrastructure(_) | Self::Limit { limit: None, .. } => true,
            Self::Io { cause, .. } => Errno::from_io_error(cause).and_then(shortage).is_some(),
            _ => false,
        }
    }

    /// Whether this error also ends every guest that waits on the one that met it. A host at
    /// capacity does not, since a guest may carry on with fewer others.
    pub(crate) fn ends_callers(&self) -> bool {
        self.is_infrastructure() && !matches!(self, Self::Limit { .. })
    }

    /// The error that ends a guest if `errno`, which the kernel gave the host, means a shortage.
    /// `what` completes "cannot …".
    pub(crate) fn from_shortage(errno: Errno, what: impl std::fmt::Display) -> Option<Self> {
        let cause = shortage(errno)?;
        Some(Self::Infrastructure(format!("cannot {what}: {cause}")))
    }

    pub(crate) fn io(context: impl Into<String>, cause: impl Into<io::Error>) -> Self {
        Self::Io {
            context: context.into(),
            cause: Arc::new(cause.into()),
        }
    }

    pub(crate) fn from_store(error: cohab_images::Error) -> Self {
        use cohab_images::ErrorKind;
        let message = error.to_string();
        match error.kind() {
            ErrorKind::NotFound => Self::NotFound(message),
            ErrorKind::Denied => Self::Denied(message),
            ErrorKind::Unavailable | ErrorKind::Store => Self::Infrastructure(message),
            _ => Self::Invalid(message),
        }
    }

    /// Starts the message with `place`, and keeps the kind.
    pub(crate) fn within(mut self, place: impl std::fmt::Display) -> Self {
        match &mut self {
            Self::Closed(text)
            | Self::NotFound(text)
            | Self::Denied(text)
            | Self::Invalid(text)
            | Self::Failed(text)
            | Self::Infrastructure(text)
            | Self::Limit { message: text, .. }
            | Self::TimedOut { what: text, .. }
            | Self::Trapped { guest: text, .. }
            | Self::Io { context: text, .. } => *text = format!("{place}: {text}"),
            Self::Deadlock { .. } | Self::Placement { .. } | Self::Busy { .. } => {}
        }
        self
    }

    /// `subject` went over `limit`, whose value is `max`.
    pub(crate) fn over(limit: Limit, max: u64, subject: &str) -> Self {
        Self::Limit {
            limit: Some(limit),
            message: format!(
                "{subject} went over the `{}` limit of {}; {}",
                limit.name(),
                limit.display(max),
                limit.how_to_raise()
            ),
        }
    }

    pub(crate) fn trapped(guest: &str, reason: impl std::fmt::Display) -> Self {
        Self::Trapped {
            guest: guest.to_owned(),
            reason: reason.to_string(),
            backtrace: String::new(),
        }
    }

    /// The host itself is full.
    pub(crate) fn at_capacity(message: String) -> Self {
        Self::Limit {
            limit: None,
            message,
        }
    }
}

/// What the host has run out of, if that is what `errno` says.
fn shortage(errno: Errno) -> Option<&'static str> {
    match errno {
        Errno::NOSPC | Errno::DQUOT => Some("the host's disk is full"),
        Errno::MFILE | Errno::NFILE => Some("the host has no file descriptors left"),
        Errno::NOMEM | Errno::NOBUFS => Some("the host has no memory left"),
        _ => None,
    }
}

/// The start of a guest's text, short enough to quote in an error.
pub(crate) fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(128)]
}
