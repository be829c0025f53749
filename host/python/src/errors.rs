//! Turns the library's errors into the exceptions of `cohab._errors`, without the GIL.

use std::io;

use cohab::{Error, Stdio};
use pyo3::exceptions::PyOSError;
use pyo3::{PyErr, PyResult, import_exception};

import_exception!(cohab._errors, AgentError);
import_exception!(cohab._errors, BusyError);
import_exception!(cohab._errors, ClosedError);
import_exception!(cohab._errors, CohabError);
import_exception!(cohab._errors, DeadlockError);
import_exception!(cohab._errors, DeniedError);
import_exception!(cohab._errors, ForkedProcessError);
import_exception!(cohab._errors, HostLimitError);
import_exception!(cohab._errors, HostOSError);
import_exception!(cohab._errors, InfrastructureError);
import_exception!(cohab._errors, InvalidError);
import_exception!(cohab._errors, LimitError);
import_exception!(cohab._errors, NotFoundError);
import_exception!(cohab._errors, PlacementError);
import_exception!(cohab._errors, TimedOutError);
import_exception!(cohab._errors, TrappedError);

pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;

    /// If the error is a guest's fault, the exception has what that guest wrote.
    fn or_raise_with(self, stdio: &Stdio) -> PyResult<T>;
}

impl<T> OrRaise<T> for cohab::Result<T> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| exception(error, None))
    }

    fn or_raise_with(self, stdio: &Stdio) -> PyResult<T> {
        self.map_err(|error| exception(error, Some(stdio)))
    }
}

pub fn exception(error: Error, stdio: Option<&Stdio>) -> PyErr {
    let message = error.to_string();
    let is_infrastructure = error.is_infrastructure();
    let written = || {
        let written = stdio.map(|stdio| (stdio.stdout(), stdio.stderr()));
        written.unwrap_or_default()
    };
    match error {
        Error::Closed(_) => ClosedError::new_err(message),
        Error::NotFound(_) => NotFoundError::new_err(message),
        Error::Denied(_) => DeniedError::new_err(message),
        Error::Invalid(_) => InvalidError::new_err(message),
        Error::Failed(_) => AgentError::new_err(message),
        Error::Limit { .. } if is_infrastructure => HostLimitError::new_err((message, written())),
        Error::Limit { limit, .. } => {
            LimitError::new_err((message, written(), limit.map(cohab::Limit::name)))
        }
        Error::TimedOut { .. } => TimedOutError::new_err((message, written())),
        Error::Trapped { backtrace, .. } => TrappedError::new_err((message, written(), backtrace)),
        Error::Deadlock { cycle, .. } => DeadlockError::new_err((message, cycle)),
        Error::Placement {
            required, actual, ..
        } => PlacementError::new_err((message, required, actual)),
        Error::Busy { users, .. } => BusyError::new_err((message, users)),
        Error::Io { cause, .. } => match cause.raw_os_error() {
            Some(errno) if is_infrastructure => HostOSError::new_err(os_error(errno, &message)),
            // Python picks the subclass from the number.
            Some(errno) => PyOSError::new_err(os_error(errno, &message)),
            None => io::Error::new(cause.kind(), message).into(),
        },
        _ if is_infrastructure => InfrastructureError::new_err(message),
        _ => CohabError::new_err(message),
    }
}

/// The system refused the binding something that it needs for itself. `what` completes "cannot …".
pub fn host_os_error(what: &str, cause: &io::Error) -> PyErr {
    let message = format!("cannot {what}: {cause}");
    match cause.raw_os_error() {
        Some(errno) => HostOSError::new_err(os_error(errno, &message)),
        None => HostOSError::new_err(message),
    }
}

/// The arguments of an `OSError`, which shows the number itself.
fn os_error(errno: i32, message: &str) -> (i32, String) {
    (errno, message.replace(&format!(" (os error {errno})"), ""))
}
