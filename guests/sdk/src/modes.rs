//! The permission bits of files, which `std` hides on WASI. None of them stops a wasm guest.
//!
//! ```
//! use cohab_guest::modes;
//!
//! modes::set_umask(0o077);
//! std::fs::write("run.sh", "echo hello")?;
//! assert_eq!(modes::get("run.sh")?, 0o600);
//! modes::set("run.sh", 0o755)?;
//! assert_eq!(modes::get("run.sh")?, 0o755);
//! # Ok::<(), std::io::Error>(())
//! ```

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;

use crate::bindings::cohab::sandbox::modes as host;

/// The bits of `0o7777` of what `path` leads to.
///
/// # Errors
///
/// Those of [`std::fs::metadata`].
pub fn get(path: impl AsRef<Path>) -> io::Result<u32> {
    host::get(None, &absolute(path.as_ref())?, true).map_err(to_io)
}

/// Like [`get`], but a link is described itself.
///
/// # Errors
///
/// Those of [`std::fs::symlink_metadata`].
pub fn get_link(path: impl AsRef<Path>) -> io::Result<u32> {
    host::get(None, &absolute(path.as_ref())?, false).map_err(to_io)
}

/// Like [`get`], for an open file or directory.
///
/// # Errors
///
/// `EBADF` for a stream, such as stdin or a socket.
pub fn get_open(file: impl AsFd) -> io::Result<u32> {
    host::get(Some(inode(file)?), "", true).map_err(to_io)
}

/// Sets the mode of what `path` leads to. The set-user-id and set-group-id bits are left out.
///
/// # Errors
///
/// Those of [`get`], `EROFS` on a read-only mount, and `EPERM` for a device.
pub fn set(path: impl AsRef<Path>, mode: u32) -> io::Result<()> {
    host::set(None, &absolute(path.as_ref())?, mode).map_err(to_io)
}

/// Like [`set`], for an open file or directory.
///
/// # Errors
///
/// Those of [`set`] and [`get_open`].
pub fn set_open(file: impl AsFd, mode: u32) -> io::Result<()> {
    host::set(Some(inode(file)?), "", mode).map_err(to_io)
}

/// False on a read-only mount, and true elsewhere whatever the mode.
///
/// # Errors
///
/// Those of [`get`].
pub fn is_writable(path: impl AsRef<Path>) -> io::Result<bool> {
    host::is_writable(None, &absolute(path.as_ref())?).map_err(to_io)
}

/// The bits that this guest's new files and directories lack.
pub fn umask() -> u32 {
    crate::bindings::link();
    host::umask()
}

/// Sets the [`umask`], for this guest and those that it launches from now on.
pub fn set_umask(mask: u32) {
    crate::bindings::link();
    host::set_umask(mask);
}

/// Only wasi-libc knows the current directory. Dots are left for the host, which sees the links.
fn absolute(path: &Path) -> io::Result<String> {
    crate::bindings::link();
    let path = match path.is_absolute() || path.as_os_str().is_empty() {
        true => path.to_owned(),
        false => std::env::current_dir()?.join(path),
    };
    let text = path.into_os_string().into_string();
    text.map_err(|_| io::Error::from_raw_os_error(libc::EILSEQ))
}

fn inode(file: impl AsFd) -> io::Result<u64> {
    crate::bindings::link();
    // SAFETY: all zeros is a valid `stat`, which `fstat` only writes to.
    unsafe {
        let mut status = std::mem::zeroed();
        match libc::fstat(file.as_fd().as_raw_fd(), &mut status) {
            0 => Ok(status.st_ino),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

fn to_io(errno: host::Errno) -> io::Error {
    io::Error::from_raw_os_error(errno.into())
}
