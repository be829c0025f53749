//! The directories that cohab makes under the system's temporary directory, and deletes again.
//!
//! Each is locked for as long as it is in use. The kernel drops the lock when its process dies, so
//! one that can be locked was left behind.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};

use rustix::fs::{self, CWD, FlockOperation, Mode};
use rustix::io::Errno;

use super::error::errno_of;
use super::sys::{self, Handle};
use super::walk;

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
                // Another process's sweep came between the two steps, and deletes it.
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
            handle: Arc::new(dir),
            path: path.to_owned(),
        })
    }

    pub fn delete(self) -> rustix::io::Result<()> {
        walk::empty(self.handle.clone())?;
        fs::rmdir(&self.path)
    }
}

/// The name carries a checksum, so that no directory of anyone else's has one like it by chance.
fn name_for(number: u64) -> String {
    let checksum = blake3::hash(&number.to_le_bytes()).to_hex();
    format!("cohab-{number:016x}-{}", &checksum[..8])
}

pub(super) fn is_our_name(name: &OsStr) -> bool {
    let number = name.to_str().and_then(|name| name.get(6..22));
    let number = number.and_then(|digits| u64::from_str_radix(digits, 16).ok());
    number.is_some_and(|number| name == name_for(number).as_str())
}

/// Starts deleting what killed processes left, on the first call in this process. Directories that
/// hold any of `in_use` are spared.
pub(super) fn sweep_once(in_use: impl FnOnce() -> Vec<PathBuf>) -> Option<JoinHandle<()>> {
    static SWEPT: AtomicBool = AtomicBool::new(false);
    if SWEPT.swap(true, Relaxed) {
        return None;
    }
    let in_use = in_use();
    let sweeper = thread::Builder::new().name("cohab-sweep".into());
    sweeper.spawn(move || sweep(&in_use)).ok()
}

fn sweep(in_use: &[PathBuf]) {
    let entries = std::fs::read_dir(std::env::temp_dir());
    for entry in entries.into_iter().flatten().flatten() {
        let name = entry.file_name();
        let spared = |path: &PathBuf| path.iter().any(|part| part == name);
        if is_our_name(&name)
            && !in_use.iter().any(spared)
            && let Ok(abandoned) = TempDir::claim(&entry.path())
            && let Err(error) = abandoned.delete()
        {
            tracing::warn!("cannot delete {}: {error}", entry.path().display());
        }
    }
}
