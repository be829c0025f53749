//! File modes, which wasi-libc can neither read nor set.

use std::ffi::{CStr, c_char, c_int};

use cohab_guest::modes;

use crate::errno::fail;

#[unsafe(no_mangle)]
unsafe extern "C" fn port_chmod(path: *const c_char, mode: libc::mode_t) -> c_int {
    // SAFETY: the caller passes a C string.
    let path = unsafe { CStr::from_ptr(path) }.to_string_lossy();
    modes::set(&*path, mode).map_or_else(fail, |()| 0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn port_copy_mode(from: *const c_char, to: *const c_char) -> c_int {
    // SAFETY: the caller passes two C strings.
    let [from, to] = [from, to].map(|path| unsafe { CStr::from_ptr(path) }.to_string_lossy());
    modes::get(&*from)
        .and_then(|mode| modes::set(&*to, mode & 0o777))
        .map_or_else(fail, |()| 0)
}
