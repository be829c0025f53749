//! Locks on the store's directories, which the kernel releases when a process dies.
//!
//! Whoever uses a directory holds a shared lock, and whoever removes one holds an exclusive lock
//! while renaming it away. A lock counts only if the directory is still at its path once locked.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::error::{InStore, Result};

#[derive(Debug)]
pub(crate) struct Lock {
    directory: File,
    process: u32,
}

impl Lock {
    /// Locks `path` for use, or returns `None` if it is gone. It waits at most for a rename.
    pub fn shared(path: &Path) -> Result<Option<Self>> {
        Self::take(path, |file| file.lock_shared().map(|()| true)).in_store(path)
    }

    /// Locks `path` for removal, or returns `None` if it is gone or held.
    pub fn try_exclusive(path: &Path) -> Result<Option<Self>> {
        let lock = |file: &File| match file.try_lock() {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(error),
        };
        Self::take(path, lock).in_store(path)
    }

    fn take(path: &Path, lock: impl Fn(&File) -> io::Result<bool>) -> io::Result<Option<Self>> {
        loop {
            let Some(directory) = if_present(File::open(path))? else {
                return Ok(None);
            };
            if !lock(&directory)? {
                return Ok(None);
            }
            let process = std::process::id();
            let lock = Self { directory, process };
            let locked = lock.directory.metadata()?.ino();
            if if_present(fs::metadata(path))?.is_some_and(|now| now.ino() == locked) {
                return Ok(Some(lock));
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // A forked child shares the lock. Closing alone would leave it held for as long as the
        // child has the file, and unlocking in the child would take it from the parent.
        if self.process == std::process::id() {
            let _ = self.directory.unlock();
        }
    }
}

/// Makes a missing file `None` instead of an error.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
