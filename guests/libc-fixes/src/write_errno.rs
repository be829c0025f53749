//! Makes a failed `write` report its true cause.
//!
//! wasi-libc drops a stream's error unread and reports `EIO`, so a full disk would not say "No
//! space left on device". These wrappers read the error as it is dropped.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use wasip2::filesystem::types::{ErrorCode, filesystem_error_code};
use wasip2::io::error::Error;

/// The cause of the last error that libc dropped, or 0.
static CAUSE: AtomicI32 = AtomicI32::new(0);

unsafe extern "C" {
    fn __real_write(fd: c_int, bytes: *const c_void, count: usize) -> isize;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_write(fd: c_int, bytes: *const c_void, count: usize) -> isize {
    CAUSE.store(0, Relaxed);
    // SAFETY: the caller keeps to the contract of `write`.
    let written = unsafe { __real_write(fd, bytes, count) };
    let cause = CAUSE.load(Relaxed);
    if written < 0 && cause != 0 {
        // SAFETY: `errno` is valid for the whole of the thread's life.
        unsafe { *libc::__errno_location() = cause };
    }
    written
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_io_error_error_drop_own(handle: u32) {
    // SAFETY: libc owns this handle, and gives it up by this call.
    let error = unsafe { Error::from_handle(handle) };
    let cause = match filesystem_error_code(&error) {
        Some(ErrorCode::InsufficientSpace) => libc::ENOSPC,
        Some(ErrorCode::Quota) => libc::EDQUOT,
        Some(ErrorCode::FileTooLarge) => libc::EFBIG,
        Some(ErrorCode::InsufficientMemory) => libc::ENOMEM,
        _ => 0,
    };
    CAUSE.store(cause, Relaxed);
}
