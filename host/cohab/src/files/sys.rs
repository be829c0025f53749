//! System calls below a directory handle. None follows a link or waits for a FIFO.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::{Errno, Result};

use super::metadata::{FileId, Status};

/// An open directory, and the authority to work below it.
pub(super) type Handle = Arc<OwnedFd>;

/// The bytes of a path in one call, with its terminator, as on Linux.
pub(super) const MAX_PATH: usize = 4096;

/// The links that one path may pass through, as on Linux.
pub(super) const MAX_LINKS: usize = 40;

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
pub(super) fn open_host_dir(path: &Path) -> Result<Handle> {
    let flags = LOCATE | OFlags::DIRECTORY | OFlags::CLOEXEC;
    fs::open(path, flags, Mode::empty()).map(Arc::new)
}

/// The kernel's link to an open file of this process.
pub(super) fn link_to(file: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()).into()
}

/// The names that lead from `root` to `dir` now. Fails with `ENOENT` if none do.
pub(super) fn path_below(root: &Handle, dir: &Handle) -> Result<String> {
    let path_of = |dir| read_link(fs::CWD, link_to(dir));
    let (root, dir) = (path_of(root)?, path_of(dir)?);
    let names = dir.strip_prefix(root).map_err(|_| Errno::NOENT)?;
    Ok(names.to_str().ok_or(Errno::ILSEQ)?.to_owned())
}

pub(super) fn is_procfs(file: impl AsFd) -> Result<bool> {
    #[cfg(target_os = "linux")]
    return Ok(fs::fstatfs(file)?.f_type == fs::PROC_SUPER_MAGIC);
    #[cfg(not(target_os = "linux"))]
    fs::fstat(file).map(|_| false)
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

pub(super) fn read_link(dir: impl AsFd, name: impl AsRef<OsStr>) -> Result<PathBuf> {
    let target = fs::readlinkat(dir, name.as_ref(), Vec::new())?;
    Ok(OsString::from_vec(target.into_bytes()).into())
}

pub(super) fn open_dir(dir: impl AsFd, name: impl AsRef<OsStr>) -> Result<Handle> {
    let flags = LOCATE | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let opened = fs::openat(dir, name.as_ref(), flags, Mode::empty())?;
    Ok(Arc::new(opened))
}

/// Fails with `ESTALE` if `dir` has been moved, since its `..` could then lead anywhere.
pub(super) fn open_parent(dir: impl AsFd, expected: FileId) -> Result<Handle> {
    let parent = open_dir(dir, "..")?;
    if status(&parent)?.id != expected {
        return Err(Errno::STALE);
    }
    Ok(parent)
}

/// Opens a directory so that it can be listed, locked or synced.
pub(super) fn open_readable_dir(dir: impl AsFd, name: impl AsRef<OsStr>) -> Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | CAREFUL;
    fs::openat(dir, name.as_ref(), flags, Mode::empty())
}

/// False if the directory's mode keeps this process out.
pub(super) fn can_list(dir: impl AsFd, name: &OsStr) -> bool {
    let wanted = fs::Access::READ_OK | fs::Access::EXEC_OK;
    fs::accessat(dir, name, wanted, AtFlags::EACCESS) != Err(Errno::ACCESS)
}

/// Opens the directory at `names`, which are joined by slashes and include no `..`.
pub(super) fn descend(dir: &Handle, mut names: &str) -> Result<Handle> {
    let mut dir = dir.clone();
    while names.len() >= MAX_PATH {
        let last_slash = names.bytes().take(MAX_PATH).rposition(|byte| byte == b'/');
        let end = last_slash.ok_or(Errno::NAMETOOLONG)?;
        dir = descend(&dir, &names[..end])?;
        names = &names[end + 1..];
    }
    #[cfg(target_os = "linux")]
    if names.contains('/') {
        let flags = LOCATE | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let rules = fs::ResolveFlags::BENEATH | fs::ResolveFlags::NO_SYMLINKS;
        match fs::openat2(&dir, names, flags, Mode::empty(), rules) {
            // An old kernel, a seccomp filter or a race: go name by name.
            Err(Errno::NOSYS | Errno::PERM | Errno::AGAIN) => {}
            opened => return Ok(Arc::new(opened?)),
        }
    }
    names.split_terminator('/').try_fold(dir, open_dir)
}

/// Opens a regular file. Anything else is refused with `ENXIO`, and a file of `/proc`, which would
/// show the host's own variables and memory, with `EACCES`.
pub(super) fn open_file(
    dir: impl AsFd,
    name: impl AsRef<OsStr>,
    flags: OFlags,
) -> Result<(File, Status)> {
    let file = fs::openat(dir, name.as_ref(), flags | CAREFUL, FILE_MODE)?;
    let status = status(&file)?;
    // Only a file without blocks or a disk can be of `/proc`, which spares the others a call.
    let is_virtual = status.allocated == 0 && fs::major(status.id.device as _) == 0;
    match status.file_type {
        FileType::RegularFile if is_virtual && is_procfs(&file)? => Err(Errno::ACCESS),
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
pub(super) struct DeferredFree(Option<OwnedFd>);

impl DeferredFree {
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

impl Drop for DeferredFree {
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
