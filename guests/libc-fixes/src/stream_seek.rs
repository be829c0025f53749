//! Makes a seek in a stream fail, as POSIX says.
//!
//! wasi-libc only notes the new position, which `/dev/stdin` then takes no notice of. So a program
//! would think that it had skipped some input, or that the input was empty.

use std::ffi::c_int;

unsafe extern "C" {
    fn __real_lseek(fd: c_int, offset: libc::off_t, whence: c_int) -> libc::off_t;
}

#[unsafe(no_mangle)]
extern "C" fn __wrap_lseek(fd: c_int, offset: libc::off_t, whence: c_int) -> libc::off_t {
    let only_asks = offset == 0 && whence == libc::SEEK_CUR;
    // SAFETY: all zeros is a valid `stat`, which `fstat` only writes to. Any number is safe as a
    // descriptor, and `errno` is valid for the whole of the thread's life.
    unsafe {
        let mut status = std::mem::zeroed();
        if only_asks
            || libc::fstat(fd, &mut status) != 0
            || matches!(status.st_mode & libc::S_IFMT, libc::S_IFREG | libc::S_IFDIR)
        {
            return __real_lseek(fd, offset, whence);
        }
        *libc::__errno_location() = libc::ESPIPE;
    }
    -1
}
