//! Exit codes, and errors that carry one.

use std::io::ErrorKind;

pub const AGENT_FAILED: u8 = 1;
pub const TIMED_OUT: u8 = 124;
pub const OWN_ERROR: u8 = 125;
pub const NO_SUCH_PROGRAM: u8 = 127;
pub const TRAPPED: u8 = 134;

#[derive(Debug, thiserror::Error)]
#[error("{error:#}")]
struct Coded {
    code: u8,
    error: anyhow::Error,
}

/// Makes the command exit with `code` if `error` ends it.
pub fn with_code(code: u8, error: impl Into<anyhow::Error>) -> anyhow::Error {
    let error = error.into();
    Coded { code, error }.into()
}

pub fn code(error: &anyhow::Error) -> u8 {
    let coded = error.downcast_ref::<Coded>();
    coded.map_or(OWN_ERROR, |coded| coded.code)
}

/// An error from reading or compiling a program.
pub fn from_loading(error: cohab::Error) -> anyhow::Error {
    match error {
        cohab::Error::NotFound(_) => with_code(NO_SUCH_PROGRAM, error),
        _ => error.into(),
    }
}

/// An error from starting a guest or waiting for it.
pub fn from_guest(error: cohab::Error) -> anyhow::Error {
    match &error {
        cohab::Error::Failed(_) => with_code(AGENT_FAILED, error),
        cohab::Error::TimedOut { .. } => with_code(TIMED_OUT, error),
        cohab::Error::Trapped { backtrace, .. } if !backtrace.is_empty() => with_code(
            TRAPPED,
            anyhow::anyhow!("{error}\n{}", backtrace.trim_end()),
        ),
        _ if is_trap(&error) => with_code(TRAPPED, error),
        _ => error.into(),
    }
}

/// Whether the machine is out of disk or open files. That says nothing about a team, so it must
/// not be recorded as its result.
pub fn is_shortage(error: &anyhow::Error) -> bool {
    const ENFILE: i32 = 23;
    const EMFILE: i32 = 24;
    let Some(cohab::Error::Io { cause, .. }) = error.downcast_ref() else {
        return false;
    };
    matches!(
        cause.kind(),
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded
    ) || matches!(cause.raw_os_error(), Some(ENFILE | EMFILE))
}

/// Whether the guest crashed, or was ended for what it took.
pub fn is_trap(error: &cohab::Error) -> bool {
    use cohab::{Error, Limit};
    matches!(
        error,
        Error::Trapped { .. }
            | Error::Limit {
                limit: Some(Limit::Memory | Limit::TotalMemory | Limit::Handles),
                ..
            }
    )
}
