//! One host directory, and where guests see it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use parking_lot::Mutex;
use rustix::io::Errno;

use super::error::{FileError, FileResult};
use super::host_path::HostDir;
use super::metadata::FileId;
use super::path::GuestPath;
use super::storage::TempDir;
use super::sys::Handle;
use crate::error::{Error, Result};

#[derive(Debug)]
pub(super) struct Volume {
    pub at: GuestPath,
    pub read_only: bool,
    /// The directories in here that are, or hold, a read-only mount. By whatever name a guest
    /// reaches one, it is taken to have used this path.
    pub protected: Vec<(FileId, GuestPath)>,
    /// How often a directory in here has been renamed.
    dir_moves: AtomicU64,
    root: Mutex<Root>,
}

#[derive(Debug)]
enum Root {
    /// Empty so far. Becomes `Temporary` when something is first put in it.
    Unmade,
    Temporary(TempDir),
    /// The user's directory, used in place.
    Host(HostDir),
    /// Any of the others, after `dispose`.
    Gone,
}

impl Volume {
    pub fn temporary(at: GuestPath) -> Self {
        Self::new(at, false, Root::Unmade)
    }

    pub fn in_place(at: GuestPath, dir: HostDir, read_only: bool) -> Self {
        Self::new(at, read_only, Root::Host(dir))
    }

    fn new(at: GuestPath, read_only: bool, root: Root) -> Self {
        Self {
            at,
            read_only,
            protected: Vec::new(),
            dir_moves: AtomicU64::new(0),
            root: Mutex::new(root),
        }
    }

    pub fn is_workspace(&self) -> bool {
        self.at.is_root()
    }

    /// None while nothing is on disk.
    pub fn handle(&self) -> Option<Handle> {
        match &*self.root.lock() {
            Root::Temporary(TempDir { handle, .. }) | Root::Host(HostDir { handle, .. }) => {
                Some(handle.clone())
            }
            Root::Unmade | Root::Gone => None,
        }
    }

    pub fn make_handle(&self) -> FileResult<Handle> {
        let mut root = self.root.lock();
        if let Root::Unmade = *root {
            *root = Root::Temporary(TempDir::create().map_err(FileError::NoTempDir)?);
        }
        drop(root);
        Ok(self.handle().ok_or(Errno::NOENT)?)
    }

    /// The user's directory, if this is one.
    pub fn host_dir(&self) -> Option<HostDir> {
        match &*self.root.lock() {
            Root::Host(dir) => Some(dir.clone()),
            _ => None,
        }
    }

    pub fn protected_path(&self, id: FileId) -> Option<&GuestPath> {
        let found = self.protected.iter().find(|(known, _)| *known == id);
        found.map(|(_, path)| path)
    }

    pub fn dir_moves(&self) -> u64 {
        self.dir_moves.load(Acquire)
    }

    /// Call this after the rename.
    pub fn count_dir_move(&self) {
        self.dir_moves.fetch_add(1, Release);
    }

    pub fn needs_deleting(&self) -> bool {
        matches!(*self.root.lock(), Root::Temporary(_))
    }

    pub fn dispose(&self) -> Result<()> {
        let Root::Temporary(dir) = std::mem::replace(&mut *self.root.lock(), Root::Gone) else {
            return Ok(());
        };
        let path = dir.path.clone();
        dir.delete()
            .map_err(|errno| Error::io(format!("cannot delete {}", path.display()), errno))
    }
}

impl Drop for Volume {
    fn drop(&mut self) {
        if let Err(error) = self.dispose() {
            tracing::warn!("{error}");
        }
    }
}
