//! An open directory, and how calls in it get past the file modes that native processes set.
//!
//! Wasm guests and root in a jail ignore modes, so the host must too wherever guests write. An
//! ordinary user owns those files but cannot ignore their modes. So when a call is refused, the
//! host widens the mode, calls again, and restores the mode.

use std::any::Any;
use std::ffi::OsStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::{fmt, io};

use parking_lot::ReentrantMutex;
use rustix::fs::{self, AtFlags, FileType, Gid, Mode, OFlags, Uid};
use rustix::io::{Errno, Result};

use super::error::errno_of;

/// Opens a file only to refer to it.
#[cfg(target_os = "linux")]
pub(super) const LOCATE: OFlags = OFlags::PATH;
#[cfg(not(target_os = "linux"))]
pub(super) const LOCATE: OFlags = OFlags::RDONLY;

/// An open directory, and the authority to work below it.
pub(super) type Handle = Arc<OpenDir>;

#[derive(Debug)]
pub(super) struct OpenDir {
    fd: OwnedFd,
    rules: Rules,
}

/// How to work in a directory. Those that are opened from it inherit this.
#[derive(Clone, Debug)]
pub(super) struct Rules {
    /// Whether to widen modes that refuse a call. True for the sandbox's own directories and
    /// writable mounts, where guests choose the modes.
    pub overrides_modes: bool,
    /// Whether native processes write here, so that any name can change at any moment without a
    /// lock.
    pub has_native_writers: bool,
    pub new_owner: NewOwner,
}

/// Makes this thread create files as another user, until the result is dropped.
pub(crate) type SwitchUser = Arc<dyn Fn() -> io::Result<Box<dyn Any>> + Send + Sync>;

/// While the result of `enter` lives, the thread must create files as the overlay's user.
pub(crate) fn switching_user<G: Any>(
    enter: impl Fn() -> io::Result<G> + Send + Sync + 'static,
) -> SwitchUser {
    Arc::new(move || Ok(Box::new(enter()?) as Box<dyn Any>))
}

/// Who is to own what the host creates.
#[derive(Clone)]
pub(super) enum NewOwner {
    Host,
    /// This user and group, set with `chown` after the file is created.
    Ids(Uid, Gid),
    /// The jail's user. The jail's overlay refuses to create a name for a user that it cannot map.
    Jail(SwitchUser),
}

impl Rules {
    pub const HOST: Self = Self {
        overrides_modes: false,
        has_native_writers: false,
        new_owner: NewOwner::Host,
    };
    pub const PRIVATE: Self = Self {
        overrides_modes: true,
        has_native_writers: false,
        new_owner: NewOwner::Host,
    };

    pub fn apply_to(self, fd: OwnedFd) -> Handle {
        Arc::new(OpenDir { fd, rules: self })
    }
}

/// A directory that system calls resolve names against.
pub(super) trait Base: AsFd {
    fn rules(&self) -> &Rules;

    /// Runs `call`, which uses this directory and its entry `name`. If a mode refuses it and the
    /// rules allow, runs it again with wider modes.
    fn attempt<T>(&self, name: &OsStr, call: impl Fn() -> Result<T>) -> Result<T> {
        match call() {
            Err(Errno::ACCESS) if self.rules().overrides_modes => {
                with_wider_modes(self.as_fd(), name, &call)
            }
            result => result,
        }
    }

    /// [`Self::attempt`], for a call that gives a file a new name.
    fn add_name<T>(&self, name: &OsStr, call: impl Fn() -> Result<T>) -> Result<T> {
        let _user = match &self.rules().new_owner {
            NewOwner::Jail(switch) => Some(switch().map_err(|error| errno_of(&error))?),
            NewOwner::Host | NewOwner::Ids(..) => None,
        };
        self.attempt(name, call)
    }

    /// [`Self::attempt`], for a call that makes a new file.
    fn create<T>(&self, name: &OsStr, call: impl Fn() -> Result<T>) -> Result<T> {
        let created = self.add_name(name, call)?;
        if let NewOwner::Ids(user, group) = self.rules().new_owner {
            let flags = AtFlags::SYMLINK_NOFOLLOW;
            fs::chownat(self.as_fd(), name, Some(user), Some(group), flags)?;
        }
        Ok(created)
    }
}

impl OpenDir {
    /// The same directory, below which no mode stops a call.
    pub fn overriding_modes(&self) -> Result<Handle> {
        let rules = Rules {
            overrides_modes: true,
            ..self.rules.clone()
        };
        Ok(rules.apply_to(rustix::io::fcntl_dupfd_cloexec(&self.fd, 0)?))
    }
}

impl AsFd for OpenDir {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl Base for Handle {
    fn rules(&self) -> &Rules {
        &self.rules
    }
}

impl Base for &Handle {
    fn rules(&self) -> &Rules {
        &self.rules
    }
}

impl Base for BorrowedFd<'_> {
    fn rules(&self) -> &Rules {
        &Rules::HOST
    }
}

/// The kernel's link to an open file of this process.
pub(super) fn link_to(file: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()).into()
}

/// Held while a mode is widened or changed. Otherwise one thread could restore a mode that another
/// relies on, or has just changed.
pub(super) static WIDENING: ReentrantMutex<()> = ReentrantMutex::new(());

/// How many modes have been widened, and how many of those have been put back.
static WIDENED: AtomicU64 = AtomicU64::new(0);
static RESTORED: AtomicU64 = AtomicU64::new(0);

/// Runs `stat` while no other thread has a mode widened. Otherwise a copy of the file could keep
/// the widened mode permanently.
pub(super) fn with_true_modes<T>(stat: impl Fn() -> T) -> T {
    let restored = RESTORED.load(SeqCst);
    let seen = stat();
    if WIDENED.load(SeqCst) == restored {
        return seen;
    }
    let _widening = WIDENING.lock();
    stat()
}

fn with_wider_modes<T>(
    dir: BorrowedFd<'_>,
    name: &OsStr,
    call: &dyn Fn() -> Result<T>,
) -> Result<T> {
    let _widening = WIDENING.lock();
    let _dir = WiderMode::of(dir)?;
    match call() {
        Err(Errno::ACCESS) => {}
        result => return result,
    }
    let flags = LOCATE | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let entry = match fs::openat(dir, name, flags, Mode::empty()) {
        Err(Errno::NOENT) => return Err(Errno::ACCESS),
        entry => entry?,
    };
    let _entry = WiderMode::of(entry.as_fd())?;
    call()
}

/// Gives a file's owner every right, and restores the mode on drop.
struct WiderMode<'a>(BorrowedFd<'a>, Mode);

impl<'a> WiderMode<'a> {
    /// Widens the mode. None if the owner already has every right, or the file is another user's.
    fn of(file: BorrowedFd<'a>) -> Result<Option<Self>> {
        let stat = fs::fstat(file)?;
        let needed = match FileType::from_raw_mode(stat.st_mode) {
            FileType::Directory => Mode::RWXU,
            FileType::RegularFile => Mode::RUSR | Mode::WUSR,
            _ => return Ok(None),
        };
        let mode = Mode::from_raw_mode(stat.st_mode);
        if mode.contains(needed) || stat.st_uid != rustix::process::geteuid().as_raw() {
            return Ok(None);
        }
        WIDENED.fetch_add(1, SeqCst);
        let wider = Self(file, mode);
        fs::chmod(link_to(file), mode | needed)?;
        Ok(Some(wider))
    }
}

impl Drop for WiderMode<'_> {
    fn drop(&mut self) {
        if let Err(error) = fs::chmod(link_to(self.0), self.1) {
            tracing::debug!("cannot restore a file's mode: {error}");
        }
        RESTORED.fetch_add(1, SeqCst);
    }
}

impl fmt::Debug for NewOwner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Host => "Host",
            Self::Ids(..) => "Ids",
            Self::Jail(_) => "Jail",
        })
    }
}
