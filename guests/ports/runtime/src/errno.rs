use std::ffi::c_int;
use std::io;

/// Reports `error` as C does: in `errno`, with -1 as the result.
pub fn fail(error: io::Error) -> c_int {
    // SAFETY: `errno` is valid for the whole of the thread's life.
    unsafe { *libc::__errno_location() = error.raw_os_error().unwrap_or(libc::EIO) };
    -1
}
