//! Distinguishes a host that has run out of a resource from a program that is at fault.

use std::error::Error as StdError;
use std::fmt::Display;
use std::io;

use rustix::io::Errno;

use crate::error::Error;

/// The infrastructure error that `error` or one of its causes amounts to, if any does.
/// `what` completes "cannot …".
pub(super) fn shortage(error: &wasmtime::Error, what: impl Display) -> Option<Error> {
    if error.is::<wasmtime::OutOfMemory>() {
        return Error::from_shortage(Errno::NOMEM, what);
    }
    Error::from_shortage(error.chain().find_map(errno)?, what)
}

/// As [`shortage`].
pub(super) fn io_shortage(error: &io::Error, what: impl Display) -> Option<Error> {
    Error::from_shortage(errno(error)?, what)
}

fn errno(cause: &(dyn StdError + 'static)) -> Option<Errno> {
    match cause.downcast_ref::<io::Error>() {
        Some(error) if error.kind() == io::ErrorKind::OutOfMemory => Some(Errno::NOMEM),
        Some(error) => Errno::from_io_error(error),
        None => cause.downcast_ref().copied(),
    }
}
