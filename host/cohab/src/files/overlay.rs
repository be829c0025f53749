//! What a sandbox with an image keeps beside its volumes.

use std::io;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rustix::fs::Mode;
use rustix::io::Errno;

use super::error::{FileError, FileResult};
use super::handle::Handle;
use super::recount::Recount;
use super::storage::{Reclaim, TempDir};
use super::sys;
use super::upper::{Lower, Scan};
use crate::error::{Error, Result};

/// The names of an overlay's directories in a [`StorageDir`].
pub(super) const UPPER: &str = "upper";
pub(super) const WORK: &str = "work";
pub(super) const ROOT_MODE: Mode = Mode::from_raw_mode(0o755);

/// Copies a directory that a jail's other users have files in, and keeps their owners. It fails
/// with [`io::ErrorKind::Unsupported`] if this user's jails cannot have any.
pub(super) type CopyOwned = fn(&Path, &Path) -> io::Result<()>;

#[derive(Debug)]
pub(super) struct Overlay {
    pub lower: Lower,
    /// The host's own directories that are part of the image.
    pub host_directories: Vec<PathBuf>,
    pub copy_owned: CopyOwned,
    pub upper: Handle,
    /// A scan of the upper directory from when the sandbox started.
    pub start: Scan,
    pub recount: Recount,
    pub home: StorageDir,
}

/// The one temporary directory that holds all of the sandbox's own files. It is deleted on drop.
#[derive(Debug)]
pub(super) struct StorageDir {
    dir: Mutex<Option<TempDir>>,
    path: PathBuf,
    pub reclaim: Reclaim,
}

impl StorageDir {
    pub fn create(reclaim: Reclaim) -> FileResult<Self> {
        let dir = TempDir::create().map_err(FileError::NoTempDir)?;
        Ok(Self {
            path: dir.path.clone(),
            dir: Mutex::new(Some(dir)),
            reclaim,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes a directory with exactly this mode, whatever the umask.
    pub fn make_dir(&self, name: &str, mode: Mode) -> FileResult<Handle> {
        let home = self.dir.lock().as_ref().ok_or(Errno::NOENT)?.handle.clone();
        sys::make_dir(&home, name, mode)?;
        rustix::fs::chmodat(&home, name, mode, rustix::fs::AtFlags::empty())?;
        Ok(sys::open_dir(&home, name)?)
    }

    pub fn exists(&self) -> bool {
        self.dir.lock().is_some()
    }

    pub fn delete(&self) -> Result<()> {
        let Some(dir) = self.dir.lock().take() else {
            return Ok(());
        };
        let failed = |errno| Error::io(format!("cannot delete {}", self.path.display()), errno);
        dir.delete(Some(self.reclaim)).map_err(failed)
    }
}

impl Drop for StorageDir {
    fn drop(&mut self) {
        if let Err(error) = self.delete() {
            tracing::warn!("{error}");
        }
    }
}
