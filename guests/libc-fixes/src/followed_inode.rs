//! Makes `stat` of a link give the inode number of what it leads to.
//!
//! wasi-libc gives the link's own, so `cp file link-to-file` would not see that the two are one
//! file, and would empty it.

use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use wasip2::filesystem::types::PathFlags;

/// The flags that the `stat` in progress should pass on.
static FLAGS: AtomicU8 = AtomicU8::new(0);

unsafe extern "C" {
    fn __real___wasilibc_nocwd_fstatat(
        directory: c_int,
        path: *const c_char,
        out: *mut libc::stat,
        flags: c_int,
    ) -> c_int;
    fn __real_filesystem_method_descriptor_metadata_hash_at(
        directory: u32,
        flags: u8,
        path: *mut c_void,
        hash: *mut c_void,
        error: *mut c_void,
    ) -> bool;
}

/// `stat`, `lstat` and `fstatat` all come here.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap___wasilibc_nocwd_fstatat(
    directory: c_int,
    path: *const c_char,
    out: *mut libc::stat,
    flags: c_int,
) -> c_int {
    if flags & libc::AT_SYMLINK_NOFOLLOW == 0 {
        FLAGS.store(PathFlags::SYMLINK_FOLLOW.bits(), Relaxed);
    }
    // SAFETY: the arguments go on as libc gave them.
    let result = unsafe { __real___wasilibc_nocwd_fstatat(directory, path, out, flags) };
    FLAGS.store(0, Relaxed);
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_filesystem_method_descriptor_metadata_hash_at(
    directory: u32,
    flags: u8,
    path: *mut c_void,
    hash: *mut c_void,
    error: *mut c_void,
) -> bool {
    let flags = flags | FLAGS.load(Relaxed);
    // SAFETY: the other arguments go on as libc gave them.
    unsafe {
        __real_filesystem_method_descriptor_metadata_hash_at(directory, flags, path, hash, error)
    }
}
