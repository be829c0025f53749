//! System calls below a directory handle. None follows a link or waits for a FIFO.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::{Arc, Once};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::{Errno, Result};

use super::metadata::Status;

/// An open directory, and the authority to work below it.
pub(super) type Handle = Arc<cap_std::fs::Dir>;

/// Before the umask.
pub(super) const FILE_MODE: Mode = Mode::from_raw_mode(0o666);
pub(super) const DIR_MODE: Mode = Mode::from_raw_mode(0o777);

/// Freeing more bytes than this takes too long for an async thread.
pub(super) const LARGE: u64 = 4 << 20;

const CAREFUL: OFlags = OFlags::NOFOLLOW
    .union(OFlags::NONBLOCK)
    .union(OFlags::NOCTTY)
    .union(OFlags::CLOEXEC);

#[cfg(target_os = "linux")]
const LOCATE: OFlags = OFlags::PATH;
#[cfg(not(target_os = "linux"))]
const LOCATE: OFlags = OFlags::RDONLY;

/// Makes a write past `ulimit -f` fail with `EFBIG`, where it would kill the process.
pub(crate) fn survive_file_size_limit() {
    static HANDLED: Once = Once::new();
    HANDLED.call_once(|| {
        let signal = signal_hook::consts::SIGXFSZ;
        if let Err(error) = signal_hook::flag::register(signal, Arc::default()) {
            tracing::warn!("cannot handle SIGXFSZ: {error}");
        }
    });
}

/// Opens a directory that the owner named, by the host's own rules for paths.
pub(super) fn open_host_dir(path: &Path) -> std::io::Result<Handle> {
    cap_std::fs::Dir::open_ambient_dir(path, cap_std::ambient_authority()).map(Arc::new)
}

pub(super) fn status(file: impl AsFd) -> Result<Status> {
    fs::fstat(file).map(Status::from)
}

/// The status of `name` itself, or none if there is no such entry.
pub(super) fn lookup(dir: impl AsFd, name: impl AsRef<OsStr>) -> Result<Option<Status>> {
    match fs::statat(dir, name.as_ref(), AtFlags::SYMLINK_NOFOLLOW) {
        Ok(stat) => Ok(Some(stat.into())),
        Err(Errno::NOENT) => Ok(None),
        Err(errno) => Err(errno),
    }
}

pub(super) fn open_dir(dir: impl AsFd, name: impl AsRef<OsStr>) -> Result<Handle> {
    let flags = LOCATE | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let opened = fs::openat(dir, name.as_ref(), flags, Mode::empty())?;
    Ok(Arc::new(opened.into()))
}

/// Opens a directory so that it can be listed, locked or synced.
pub(super) fn open_readable_dir(dir: impl AsFd, name: impl AsRef<OsStr>) -> Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | CAREFUL;
    fs::openat(dir, name.as_ref(), flags, Mode::empty())
}

/// Opens the directory at `names`, which are joined by slashes and include no `..`.
pub(super) fn descend(dir: &Handle, names: &str) -> Result<Handle> {
    #[cfg(target_os = "linux")]
    if names.contains('/') {
        let flags = LOCATE | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let rules = fs::ResolveFlags::BENEATH | fs::ResolveFlags::NO_SYMLINKS;
        match fs::openat2(dir, names, flags, Mode::empty(), rules) {
            // An old kernel, a seccomp filter, a race or a long path: go name by name.
            Err(Errno::NOSYS | Errno::PERM | Errno::AGAIN | Errno::NAMETOOLONG) => {}
            opened => return Ok(Arc::new(opened?.into())),
        }
    }
    names.split_terminator('/').try_fold(dir.clone(), open_dir)
}

/// Opens a regular file. Anything else is refused with `ENXIO`.
pub(super) fn open_file(
    dir: impl AsFd,
    name: impl AsRef<OsStr>,
    flags: OFlags,
) -> Result<(File, Status)> {
    let file = fs::openat(dir, name.as_ref(), flags | CAREFUL, FILE_MODE)?;
    let status = status(&file)?;
    match status.file_type {
        FileType::RegularFile => Ok((file.into(), status)),
        FileType::Directory => Err(Errno::ISDIR),
        _ => Err(Errno::NXIO),
    }
}

pub(super) fn create_file(dir: impl AsFd, name: &OsStr) -> Result<File> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | CAREFUL;
    fs::openat(dir, name, flags, FILE_MODE).map(File::from)
}

/// Keeps a large file's blocks past its deletion, and frees them on another thread when dropped.
pub(super) struct SlowToFree(Option<OwnedFd>);

impl SlowToFree {
    pub fn entry(dir: impl AsFd, name: &str, status: Option<&Status>) -> Self {
        let large = status.is_some_and(|status| status.allocated > LARGE);
        let open = || fs::openat(dir, name, LOCATE | CAREFUL, Mode::empty()).ok();
        Self(large.then(open).flatten())
    }

    pub fn file(file: &File, status: &Status) -> Self {
        let duplicate = || file.try_clone().ok().map(OwnedFd::from);
        Self((status.allocated > LARGE).then(duplicate).flatten())
    }
}

impl Drop for SlowToFree {
    fn drop(&mut self) {
        if let Some(file) = self.0.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn_blocking(|| drop(file));
        }
    }
}

/// Writes at the end of `file`, which was at `end` a moment ago.
pub(super) fn append(file: &File, bytes: &[u8], end: u64) -> Result<usize> {
    // Other sandboxes and processes may be appending to the same file in a mount.
    #[cfg(target_os = "linux")]
    {
        let slices = [std::io::IoSlice::new(bytes)];
        match rustix::io::pwritev2(file, &slices, end, rustix::io::ReadWriteFlags::APPEND) {
            Err(Errno::NOSYS | Errno::OPNOTSUPP) => {}
            written => return written,
        }
    }
    rustix::io::pwrite(file, bytes, end)
}

/// Makes `to` share the blocks of `from`, if the file system can.
pub(super) fn reflink(from: &File, to: &File) -> bool {
    #[cfg(target_os = "linux")]
    return fs::ioctl_ficlone(to, from).is_ok();
    #[cfg(not(target_os = "linux"))]
    {
        let _ = (from, to);
        false
    }
}
