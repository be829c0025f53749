//! Fixes the wasi-libc calls that uutils uses. build.rs has the linker send these calls here.

use std::ffi::{CStr, c_char, c_int};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fs, io};

use crate::copy::{Copier, Kept};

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

/// Set for uutils' `cat`, which on WASI refuses a device or a stream, such as `/dev/stdin`.
pub static SHOWS_STREAMS_AS_FILES: AtomicBool = AtomicBool::new(false);

/// Modes do not restrict a guest, so `mv` must not ask before it replaces a file. uutils reads no
/// other permission bit.
unsafe fn mend_mode(result: c_int, out: *mut libc::stat) -> c_int {
    if result == 0 {
        // SAFETY: libc has just filled it in.
        let mode = unsafe { &mut (*out).st_mode };
        let is_stream = !matches!(*mode & libc::S_IFMT, libc::S_IFDIR | libc::S_IFLNK);
        if is_stream && SHOWS_STREAMS_AS_FILES.load(Relaxed) {
            *mode = libc::S_IFREG;
        }
        *mode |= libc::S_IWUSR;
    }
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_stat(path: *const c_char, out: *mut libc::stat) -> c_int {
    // SAFETY: the caller's contract is that of `stat`.
    unsafe { mend_mode(__real_stat(path, out), out) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_lstat(path: *const c_char, out: *mut libc::stat) -> c_int {
    // SAFETY: the caller's contract is that of `lstat`.
    unsafe { mend_mode(__real_lstat(path, out), out) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_fstatat(
    directory: c_int,
    path: *const c_char,
    out: *mut libc::stat,
    flags: c_int,
) -> c_int {
    // SAFETY: the caller's contract is that of `fstatat`.
    unsafe { mend_mode(__real_fstatat(directory, path, out, flags), out) }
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
    let mut copier = Copier {
        recurses: true,
        kept: Kept::ALL,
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
