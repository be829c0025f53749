//! Mends what uutils meets in wasi-libc. build.rs has the linker send these calls here.

use std::ffi::{CStr, c_char, c_int};
use std::path::Path;
use std::{fs, io};

use crate::copy::Copier;

unsafe extern "C" {
    fn __real_stat(path: *const c_char, out: *mut libc::stat) -> c_int;
    fn __real_lstat(path: *const c_char, out: *mut libc::stat) -> c_int;
    fn __real_fstatat(
        directory: c_int,
        path: *const c_char,
        out: *mut libc::stat,
        flags: c_int,
    ) -> c_int;
    fn __real_rename(from: *const c_char, to: *const c_char) -> c_int;
    fn __errno_location() -> *mut c_int;
}

/// libc's `exit` turns every nonzero code into 1.
#[unsafe(no_mangle)]
extern "C" fn __wrap_exit(code: c_int) -> ! {
    cohab_guest::program::exit(code as u8)
}

/// With no mode bits every file would look read-only.
unsafe fn add_permissions(result: c_int, out: *mut libc::stat) -> c_int {
    if result == 0 {
        // SAFETY: libc has just filled it in.
        unsafe { (*out).st_mode |= 0o644 };
    }
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_stat(path: *const c_char, out: *mut libc::stat) -> c_int {
    // SAFETY: the caller's contract is that of `stat`.
    unsafe { add_permissions(__real_stat(path, out), out) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_lstat(path: *const c_char, out: *mut libc::stat) -> c_int {
    // SAFETY: the caller's contract is that of `lstat`.
    unsafe { add_permissions(__real_lstat(path, out), out) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_fstatat(
    directory: c_int,
    path: *const c_char,
    out: *mut libc::stat,
    flags: c_int,
) -> c_int {
    // SAFETY: the caller's contract is that of `fstatat`.
    unsafe { add_permissions(__real_fstatat(directory, path, out, flags), out) }
}

/// uutils' `mv` looks for Linux's number for `EXDEV`, so it would not move between /tmp and the workspace.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_rename(from: *const c_char, to: *const c_char) -> c_int {
    // SAFETY: the caller's contract is that of `rename`, so both are C strings.
    let (result, from, to) = unsafe {
        (
            __real_rename(from, to),
            CStr::from_ptr(from),
            CStr::from_ptr(to),
        )
    };
    if result == 0 || io::Error::last_os_error().raw_os_error() != Some(libc::EXDEV) {
        return result;
    }
    let Err(error) = move_by_copying(
        Path::new(&*from.to_string_lossy()),
        Path::new(&*to.to_string_lossy()),
    ) else {
        return 0;
    };
    // SAFETY: it points at this thread's `errno`.
    unsafe { *__errno_location() = error.raw_os_error().unwrap_or(libc::EXDEV) };
    -1
}

fn move_by_copying(from: &Path, to: &Path) -> io::Result<()> {
    let is_directory = fs::symlink_metadata(from)?.is_dir();
    let removed = if is_directory {
        fs::remove_dir(to)
    } else {
        fs::remove_file(to)
    };
    removed.or_else(|error| {
        if error.kind() == io::ErrorKind::NotFound {
            Ok(())
        } else {
            Err(error)
        }
    })?;
    let copier = Copier {
        recurses: true,
        keeps_times: true,
        ..Copier::default()
    };
    if !copier.copy(from, to) {
        return Err(io::ErrorKind::Other.into());
    }
    if is_directory {
        fs::remove_dir_all(from)
    } else {
        fs::remove_file(from)
    }
}
