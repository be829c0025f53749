//! Puts the jail's errors in the library's terms.

use cohab_jail::{Exit, SpawnError, StartError};

use crate::error::Error;
use crate::limits::Limit;
use crate::supervisor::{ExitStatus, Guest};

pub(super) fn from_start(error: StartError) -> Error {
    match error {
        StartError::Invalid(message) => Error::Invalid(message),
        error => Error::Infrastructure(error.to_string()),
    }
}

pub(super) fn from_spawn(guest: &Guest, error: SpawnError) -> Error {
    let message = error.to_string();
    match error {
        SpawnError::NotFound(_) => Error::NotFound(message),
        SpawnError::UserRefused(_) => Error::Denied(message),
        SpawnError::TooManyProcesses => over(guest, cohab_jail::Limit::Processes),
        SpawnError::JailEnded | SpawnError::Io(_) => Error::Infrastructure(message),
        _ => Error::Invalid(message),
    }
}

pub(super) fn from_exit(guest: &Guest, exit: Exit) -> ExitStatus {
    match exit {
        Exit::Code(code) => ExitStatus::Exited(code),
        // 128 plus the signal's number, as a shell reports it.
        Exit::Signal(signal) => ExitStatus::Exited(0x80 | signal as u8),
        Exit::Killed => ExitStatus::Killed,
        Exit::TimedOut => guest.timed_out().into(),
        Exit::Limit(limit) => over(guest, limit).into(),
        Exit::JailEnded => {
            Error::Infrastructure(format!("the jail ended while {} ran", guest.name)).into()
        }
    }
}

fn over(guest: &Guest, limit: cohab_jail::Limit) -> Error {
    let limits = &guest.shared.limits;
    let (limit, max) = match limit {
        cohab_jail::Limit::Memory if limits.total_memory < limits.memory => {
            (Limit::TotalMemory, limits.total_memory)
        }
        cohab_jail::Limit::Memory => (Limit::Memory, limits.memory),
        cohab_jail::Limit::Processes => (Limit::Processes, limits.processes),
        cohab_jail::Limit::Disk => (Limit::Disk, limits.disk),
    };
    Error::over(limit, max, &guest.name)
}
