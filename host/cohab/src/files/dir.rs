//! A directory of the sandbox's tree.

use std::sync::Arc;

use rustix::fs::Mode;
use rustix::io::Errno;

use super::error::FileResult;
use super::handle::{Base, Handle};
use super::path::GuestPath;
use super::sys;
use super::volume::Volume;

#[derive(Clone, Debug)]
pub(crate) struct Dir {
    pub(super) volume: Arc<Volume>,
    /// The directory's path when it was looked up, with no links in it.
    pub(super) path: GuestPath,
    /// If set, this follows the directory through a rename. If not, it is looked up by `path`.
    pub(super) handle: Option<Handle>,
    /// Whether it exists even when not on disk, as a volume's root and its parents do.
    pub(super) implied: bool,
    /// The volume's count of directory renames when `path` was last checked. If the count has
    /// changed since, `path` may be stale.
    pub(super) moves_seen: u64,
}

impl Dir {
    pub fn path(&self) -> &GuestPath {
        &self.path
    }

    pub fn is_read_only(&self) -> bool {
        self.volume.read_only
    }

    pub(super) fn check_writable(&self) -> FileResult<()> {
        if self.is_read_only() {
            return Err(Errno::ROFS.into());
        }
        Ok(())
    }

    /// See [`Volume::shown_root_mode`].
    pub(super) fn shown_mode(&self) -> Option<Mode> {
        (self.path == self.volume.at).then(|| self.volume.shown_root_mode())?
    }

    pub(super) fn path_in_volume(&self) -> &str {
        self.path.below(&self.volume.at).unwrap_or_default()
    }

    /// None for an implied directory that is not on disk.
    pub(super) fn handle(&self) -> FileResult<Option<Handle>> {
        if self.handle.is_some() {
            return Ok(self.handle.clone());
        }
        let root = self.volume.open_handle()?.ok_or(Errno::NOENT);
        match root.and_then(|root| sys::descend(&root, self.path_in_volume())) {
            Ok(handle) => Ok(Some(handle)),
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) if self.implied => Ok(None),
            Err(errno) => Err(errno.into()),
        }
    }

    /// Brings `path` up to date, if the directory or one of its parents was renamed.
    /// Returns whether it changed.
    pub(super) fn update_path(&mut self) -> FileResult<bool> {
        let moves = self.volume.dir_moves();
        // Renames by native processes are not counted, so where they can write, always check.
        let is_counted = |handle: &Handle| !handle.rules().has_native_writers;
        if self.implied || (self.moves_seen == moves && self.handle.iter().all(is_counted)) {
            return Ok(false);
        }
        let (Some(handle), Some(root)) = (&self.handle, self.volume.handle()) else {
            return Ok(false);
        };
        let status = sys::status(handle)?;
        let has_moved = match sys::descend(&root, self.path_in_volume()) {
            Ok(there) => sys::status(there)?.id != status.id,
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => true,
            Err(errno) => return Err(errno.into()),
        };
        // A directory that was removed keeps its last path.
        let has_moved = has_moved && status.links > 0;
        if has_moved {
            self.path = self.volume.at.join(&sys::path_below(&root, handle)?);
        }
        self.moves_seen = moves;
        Ok(has_moved)
    }

    pub(super) fn child(&self, path: GuestPath, handle: Handle) -> Self {
        Self {
            volume: self.volume.clone(),
            path,
            handle: Some(handle),
            implied: false,
            moves_seen: self.moves_seen,
        }
    }
}
