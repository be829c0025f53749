//! Releases the locks before a pipe with no reader ends the program, as in `sqlite3 … | head`.

use std::ffi::c_int;
use std::slice;

use cohab_guest::bindings::cohab::sandbox::guests::duplicate_output;
use cohab_guest::program::exit;
use cohab_guest::wasip2::cli::stdout::get_stdout;
use cohab_guest::wasip2::io::streams::{OutputStream, StreamError};

use crate::locks;

const BROKEN_PIPE: u8 = 141;
const MOST_BYTES_AT_ONCE: usize = 4096;

thread_local! {
    // A failed write to stdout itself would end the program at once.
    static STDOUT: OutputStream = duplicate_output(&get_stdout());
}

unsafe extern "C" {
    fn __real_writev(fd: c_int, parts: *const libc::iovec, count: c_int) -> isize;
}

/// libc writes each `FILE` through this.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_writev(fd: c_int, parts: *const libc::iovec, count: c_int) -> isize {
    if fd != libc::STDOUT_FILENO {
        // SAFETY: the caller keeps to the contract of `writev`.
        return unsafe { __real_writev(fd, parts, count) };
    }
    // SAFETY: by that contract there are `count` parts.
    let parts = unsafe { slice::from_raw_parts(parts, count as usize) };
    let Some(part) = parts.iter().find(|part| part.iov_len > 0) else {
        return 0;
    };
    let length = part.iov_len.min(MOST_BYTES_AT_ONCE);
    // SAFETY: and each part has at least `iov_len` bytes.
    let bytes = unsafe { slice::from_raw_parts(part.iov_base.cast(), length) };
    let Err(error) = STDOUT.with(|stdout| stdout.blocking_write_and_flush(bytes)) else {
        return length as isize;
    };
    locks::release_all();
    exit(match error {
        StreamError::Closed => BROKEN_PIPE,
        StreamError::LastOperationFailed(cause) => {
            eprintln!("sqlite3: write error: {}", cause.to_debug_string());
            1
        }
    })
}
