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

fn exception(error: Error, stdio: Option<&Stdio>) -> PyErr {
    let message = error.to_string();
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
            // Python picks the subclass from the number, and shows the number itself.
            Some(errno) => {
                let message = message.replace(&format!(" (os error {errno})"), "");
                PyOSError::new_err((errno, message))
            }
            None => io::Error::new(cause.kind(), message).into(),
        },
        _ => CohabError::new_err(message),
    }
}
