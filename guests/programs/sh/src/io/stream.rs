//! What inputs and outputs share.

use std::io;

use cohab_guest::bindings::cohab::sandbox::guests;
use wasip2::io::streams::{InputStream, OutputStream, StreamError};

use super::file;

pub const CHUNK: usize = 64 * 1024;

pub fn host_pipe() -> io::Result<(InputStream, OutputStream)> {
    guests::pipe().map_err(|error| io::Error::other(error.message()))
}

pub fn stream_error(error: StreamError) -> io::Error {
    match error {
        StreamError::Closed => io::ErrorKind::BrokenPipe.into(),
        StreamError::LastOperationFailed(cause) => {
            match wasip2::filesystem::types::filesystem_error_code(&cause) {
                Some(code) => file::to_io(code),
                None => io::Error::other(cause.to_debug_string()),
            }
        }
    }
}
