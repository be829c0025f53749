//! The directories that cohab makes under the system's temporary directory, and deletes again.
//!
//! Each is locked for as long as it is in use. The kernel drops the lock when its process dies, so
//! one that can be locked was left behind.

use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::thread::{self, JoinHandle};

use rustix::fs::{self, CWD, FlockOperation, Mode};
use rustix::io::Errno;

use super::error::errno_of;
use super::handle::{Handle, Rules};
use super::sys;
use super::walk;

/// Makes this process's user the owner of all below a directory. A jail that has several users can
/// leave files that the host could not otherwise delete.
pub(super) type Reclaim = fn(&Path) -> io::Result<()>;

/// The thread that deletes what killed processes left, if one was started.
pub(super) type Sweep = Option<JoinHandle<()>>;

/// A directory that only its owner can enter. It must be [deleted](Self::delete).
#[derive(Debug)]
pub(super) struct TempDir {
    pub handle: Handle,
    pub path: PathBuf,
}

impl TempDir {
    pub fn create() -> rustix::io::Result<Self> {
        let parent = std::path::absolute(std::env::temp_dir()).map_err(|error| errno_of(&error))?;
        loop {
            let path = parent.join(name_for(getrandom::u64().map_err(|_| Errno::IO)?));
            fs::mkdir(&path, Mode::RWXU)?;
            match Self::claim(&path) {
                Ok(dir) => return Ok(dir),
                // Another process's sweep claimed the directory first and will delete it, so try
                // again.
                Err(Errno::NOENT | Errno::WOULDBLOCK) => {}
                Err(errno) => {
                    fs::rmdir(&path)?;
                    return Err(errno);
                }
            }
        }
    }

    fn claim(path: &Path) -> rustix::io::Result<Self> {
        let dir: OwnedFd = sys::open_readable_dir(CWD, path)?;
        fs::flock(&dir, FlockOperation::NonBlockingLockExclusive)?;
        if fs::lstat(path)?.st_uid != rustix::process::geteuid().as_raw() {
            return Err(Errno::PERM);
        }
        Ok(Self {
            handle: Rules::PRIVATE.apply_to(dir),
            path: path.to_owned(),
        })
    }

    pub fn delete(self, reclaim: Option<Reclaim>) -> rustix::io::Result<()> {
        match (walk::empty(self.handle.clone()), reclaim) {
            (Err(Errno::ACCESS | Errno::PERM), Some(reclaim)) => {
                reclaim(&self.path).map_err(|error| errno_of(&error))?;
                walk::empty(self.handle.clone())?;
            }
            (emptied, _) => emptied?,
        }
        fs::rmdir(&self.path)
    }
}

/// The name includes a checksum, so that no unrelated directory is mistaken for one of ours.
fn name_for(number: u64) -> String {
    let checksum = blake3::hash(&number.to_le_bytes()).to_hex();
    format!("cohab-{number:016x}-{}", &checksum[..8])
}

pub(super) fn is_our_name(name: &OsStr) -> bool {
    let number = name.to_str().and_then(|name| name.get(6..22));
    let number = number.and_then(|digits| u64::from_str_radix(digits, 16).ok());
    number.is_some_and(|number| name == name_for(number).as_str())
}

/// Starts deleting what killed processes left: on the first call in this process, and on the first
/// that can `reclaim`. Directories that hold any of `in_use` are spared.
pub(super) fn sweep_once(reclaim: Option<Reclaim>, in_use: impl FnOnce() -> Vec<PathBuf>) -> Sweep {
    static THOROUGHNESS: AtomicU8 = AtomicU8::new(0);
    let thoroughness = 1 + u8::from(reclaim.is_some());
    if THOROUGHNESS.fetch_max(thoroughness, Relaxed) >= thoroughness {
        return None;
    }
    let in_use = in_use();
    let sweeper = thread::Builder::new().name("cohab-sweep".into());
    sweeper.spawn(move || sweep(reclaim, &in_use)).ok()
}

fn sweep(reclaim: Option<Reclaim>, in_use: &[PathBuf]) {
    let entries = std::fs::read_dir(std::env::temp_dir());
    for entry in entries.into_iter().flatten().flatten() {
        let name = entry.file_name();
        let spared = |path: &PathBuf| path.iter().any(|part| part == name);
        if is_our_name(&name)
            && !in_use.iter().any(spared)
            && let Ok(abandoned) = TempDir::claim(&entry.path())
            && let Err(error) = abandoned.delete(reclaim)
        {
            tracing::warn!("cannot delete {}: {error}", entry.path().display());
        }
    }
}
