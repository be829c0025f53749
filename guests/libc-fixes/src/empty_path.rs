//! Makes an empty path name no file, as POSIX says.
//!
//! wasi-libc takes it for the current directory, so `rm -rf "$UNSET"` would delete that.

use std::ffi::{c_char, c_int};

unsafe extern "C" {
    fn __real___wasilibc_find_relpath_alloc(
        path: *const c_char,
        prefix: *mut *const c_char,
        relative: *mut *mut c_char,
        relative_length: *mut usize,
        can_grow: c_int,
    ) -> c_int;
}

/// Every libc function that takes a path resolves it here, and reports -1 as `ENOENT`.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap___wasilibc_find_relpath_alloc(
    path: *const c_char,
    prefix: *mut *const c_char,
    relative: *mut *mut c_char,
    relative_length: *mut usize,
    can_grow: c_int,
) -> c_int {
    // SAFETY: `path` is a C string, and the other arguments go on as libc gave them.
    unsafe {
        if *path == 0 {
            return -1;
        }
        __real___wasilibc_find_relpath_alloc(path, prefix, relative, relative_length, can_grow)
    }
}
