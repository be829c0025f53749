//! System calls below a directory handle. None follows a link or waits for a FIFO.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Timestamps};
use rustix::io::{Errno, Result};

use super::handle::{Base, Handle, LOCATE, Rules, WIDENING, link_to, with_true_modes};
use super::metadata::{FileId, Status};

/// The bytes of a path in one call, with its terminator, as on Linux.
pub(super) const MAX_PATH: usize = 4096;

/// The links that one path may pass through, as on Linux.
pub(super) const MAX_LINKS: usize = 40;

/// Before the umask.
pub(super) const FILE_MODE: Mode = Mode::from_raw_mode(0o666);
pub(super) const DIR_MODE: Mode = Mode::from_raw_mode(0o777);

/// All but the set-id bits.
pub(super) const PLAIN_BITS: Mode = Mode::from_raw_mode(0o1777);

/// Freeing more bytes than this takes too long for an async thread.
pub(super) const LARGE: u64 = 4 << 20;

const CAREFUL: OFlags = OFlags::NOFOLLOW
    .union(OFlags::NONBLOCK)
    .union(OFlags::NOCTTY)
    .union(OFlags::CLOEXEC);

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

/// This process's umask, if `/proc` shows it. Reading it with `umask(2)` would briefly change it.
pub(super) fn host_umask() -> Option<u32> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let mask = status.lines().find_map(|line| line.strip_prefix("Umask:"));
    u32::from_str_radix(mask?.trim(), 8).ok()
}

/// Opens a directory that the owner named, by the host's own rules for paths.
pub(super) fn open_host_dir(path: &Path) -> Result<Handle> {
    let flags = LOCATE | OFlags::DIRECTORY | OFlags::CLOEXEC;
    Ok(Rules::HOST.apply_to(fs::open(path, flags, Mode::empty())?))
}

/// Where the host has `dir` now.
pub(super) fn host_path(dir: &Handle) -> Result<PathBuf> {
    read_link(fs::CWD, link_to(dir))
}

/// The names that lead from `root` to `dir` now. Fails with `ENOENT` if none do.
pub(super) fn path_below(root: &Handle, dir: &Handle) -> Result<String> {
    let (root, dir) = (host_path(root)?, host_path(dir)?);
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
    with_true_modes(|| fs::fstat(&file)).map(Status::from)
}

/// The status of `name` itself, or none if there is no such entry.
pub(super) fn lookup(dir: impl Base, name: impl AsRef<OsStr>) -> Result<Option<Status>> {
    let name = name.as_ref();
    let stat = || with_true_modes(|| fs::statat(&dir, name, AtFlags::SYMLINK_NOFOLLOW));
    match dir.attempt(name, stat) {
        Ok(stat) => Ok(Some(stat.into())),
        Err(Errno::NOENT) => Ok(None),
        Err(errno) => Err(errno),
    }
}

pub(super) fn read_link(dir: impl Base, name: impl AsRef<OsStr>) -> Result<PathBuf> {
    let name = name.as_ref();
    let target = dir.attempt(name, || fs::readlinkat(&dir, name, Vec::new()))?;
    Ok(OsString::from_vec(target.into_bytes()).into())
}

pub(super) fn open_dir(dir: impl Base, name: impl AsRef<OsStr>) -> Result<Handle> {
    let flags = LOCATE | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let opened = open(&dir, name.as_ref(), flags)?;
    Ok(dir.rules().clone().apply_to(opened))
}

/// Opens `name` itself, whatever it is, only to refer to it.
pub(super) fn locate(dir: impl Base, name: &OsStr) -> Result<OwnedFd> {
    open(&dir, name, LOCATE | CAREFUL)
}

fn open(dir: &impl Base, name: &OsStr, flags: OFlags) -> Result<OwnedFd> {
    dir.attempt(name, || fs::openat(dir, name, flags, Mode::empty()))
}

pub(super) fn make_dir(dir: &Handle, name: impl AsRef<OsStr>, mode: Mode) -> Result<()> {
    let name = name.as_ref();
    dir.create(name, || fs::mkdirat(dir, name, mode))
}

/// Like [`make_dir`], whatever this process's umask.
pub(super) fn make_dir_exactly(dir: &Handle, name: impl AsRef<OsStr>, mode: Mode) -> Result<()> {
    let name = name.as_ref();
    make_dir(dir, name, mode)?;
    if let Ok(made) = open_dir(dir, name) {
        status(&made).map(|status| restore_masked(&made, &status, mode))?;
    }
    Ok(())
}

/// Restores the bits of `mode` that this process's umask removed from a new file.
fn restore_masked(file: impl AsFd, made: &Status, mode: Mode) {
    // Ignore a failure: some file systems have no modes, and the file is still usable there.
    if !made.mode.contains(mode)
        && let Err(error) = set_mode(file, made.mode | mode)
    {
        tracing::debug!("cannot give a new file its mode: {error}");
    }
}

/// Sets the mode, and returns whether it changed. `file` may be an `O_PATH` descriptor.
pub(super) fn set_mode(file: impl AsFd, mode: Mode) -> Result<bool> {
    let _widening = WIDENING.lock();
    if status(&file)?.mode == mode {
        return Ok(false);
    }
    match fs::fchmod(&file, mode) {
        Err(Errno::BADF) => fs::chmod(link_to(&file), mode),
        set => set,
    }
    .map(|()| true)
}

pub(super) fn make_symlink(target: &Path, dir: &Handle, name: impl AsRef<OsStr>) -> Result<()> {
    let name = name.as_ref();
    dir.create(name, || fs::symlinkat(target, dir, name))
}

/// A name in a directory.
pub(super) type Name<'a> = (&'a Handle, &'a OsStr);

pub(super) fn make_link((from, old): Name<'_>, (to, new): Name<'_>) -> Result<()> {
    let link = || fs::linkat(from, old, to, new, AtFlags::empty());
    from.attempt(old, || to.add_name(new, link))
}

pub(super) fn rename((from, old): Name<'_>, (to, new): Name<'_>) -> Result<()> {
    from.attempt(old, || {
        to.add_name(new, || fs::renameat(from, old, to, new))
    })
}

pub(super) fn remove(dir: &Handle, name: impl AsRef<OsStr>, flags: AtFlags) -> Result<()> {
    let name = name.as_ref();
    dir.attempt(name, || fs::unlinkat(dir, name, flags))
}

pub(super) fn set_times(dir: &Handle, name: impl AsRef<OsStr>, times: &Timestamps) -> Result<()> {
    let name = name.as_ref();
    dir.attempt(name, || {
        fs::utimensat(dir, name, times, AtFlags::SYMLINK_NOFOLLOW)
    })
}

/// Fails with `ESTALE` if `dir` has been moved, since its `..` could then lead anywhere.
pub(super) fn open_parent(dir: impl Base, expected: FileId) -> Result<Handle> {
    let parent = open_dir(dir, "..")?;
    if status(&parent)?.id != expected {
        return Err(Errno::STALE);
    }
    Ok(parent)
}

/// Opens a directory so that it can be listed, locked or synced.
pub(super) fn open_readable_dir(dir: impl Base, name: impl AsRef<OsStr>) -> Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | CAREFUL;
    open(&dir, name.as_ref(), flags)
}

/// False if the directory's mode keeps this process out.
pub(super) fn can_list(dir: impl Base, name: &OsStr) -> bool {
    let wanted = fs::Access::READ_OK | fs::Access::EXEC_OK;
    dir.attempt(name, || fs::accessat(&dir, name, wanted, AtFlags::EACCESS)) != Err(Errno::ACCESS)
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
            Err(Errno::ACCESS) if dir.rules().overrides_modes => {}
            opened => return Ok(dir.rules().clone().apply_to(opened?)),
        }
    }
    names.split_terminator('/').try_fold(dir, open_dir)
}

/// Opens a regular file. Anything else is refused with `ENXIO`, and a file of `/proc`, which would
/// show the host's own variables and memory, with `EACCES`.
pub(super) fn open_file(
    dir: impl Base,
    name: impl AsRef<OsStr>,
    flags: OFlags,
) -> Result<(File, Status)> {
    let name = name.as_ref();
    let file = if dir.rules().has_native_writers {
        // A native process may just have put a FIFO at this name, so check before really opening
        // it.
        let located = open(&dir, name, LOCATE | CAREFUL)?;
        regular_status(&located)?;
        let flags = (flags | CAREFUL) - OFlags::NOFOLLOW;
        dir.attempt(name, || fs::open(link_to(&located), flags, Mode::empty()))?
    } else {
        open(&dir, name, flags | CAREFUL)?
    };
    let status = regular_status(&file)?;
    Ok((file.into(), status))
}

/// Makes and opens a regular file with this mode, whatever this process's umask.
pub(super) fn open_new_file(
    dir: &Handle,
    name: &OsStr,
    flags: OFlags,
    mode: Mode,
) -> Result<(File, Status)> {
    let flags = flags | OFlags::CREATE | OFlags::EXCL | CAREFUL;
    let file = dir.create(name, || fs::openat(dir, name, flags, mode))?;
    let status = regular_status(&file)?;
    restore_masked(&file, &status, mode);
    Ok((file.into(), status))
}

fn regular_status(file: &OwnedFd) -> Result<Status> {
    let status = status(file)?;
    // Files in `/proc` have no blocks and no disk, so other files can skip the `fstatfs` call.
    let is_virtual = status.allocated == 0 && fs::major(status.id.device as _) == 0;
    match status.file_type {
        FileType::RegularFile if is_virtual && is_procfs(file)? => Err(Errno::ACCESS),
        FileType::RegularFile => Ok(status),
        FileType::Symlink => Err(Errno::LOOP),
        FileType::Directory => Err(Errno::ISDIR),
        _ => Err(Errno::NXIO),
    }
}

pub(super) fn create_file(dir: impl Base, name: &OsStr) -> Result<File> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | CAREFUL;
    dir.create(name, || fs::openat(&dir, name, flags, FILE_MODE))
        .map(File::from)
}

/// Keeps a large file's blocks past its deletion, and frees them on another thread when dropped.
pub(super) struct DeferredFree(Option<OwnedFd>);

impl DeferredFree {
    pub fn entry(dir: impl Base, name: &str, status: Option<&Status>) -> Self {
        let large = status.is_some_and(|status| status.allocated > LARGE);
        let open = || locate(dir, name.as_ref()).ok();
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
