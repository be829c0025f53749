//! A directory of the sandbox's tree.

use std::sync::Arc;

use rustix::io::Errno;

use super::fault::Outcome;
use super::sys::{self, Handle};
use super::volume::{Volume, within};

#[derive(Clone, Debug)]
pub(crate) struct Dir {
    pub(super) volume: Arc<Volume>,
    /// Where it was when it was reached, with no links, no dots and no trailing slash.
    pub(super) path: String,
    /// With a handle, this stays the same directory when it is renamed. Without, `path` finds it.
    pub(super) handle: Option<Handle>,
    /// It exists whether or not it is on disk: a volume's root, or a parent of one.
    pub(super) implied: bool,
}

impl Dir {
    pub fn path(&self) -> &str {
        if self.path.is_empty() {
            "/"
        } else {
            &self.path
        }
    }

    pub fn is_read_only(&self) -> bool {
        self.volume.read_only
    }

    pub(super) fn check_writable(&self) -> Outcome<()> {
        if self.is_read_only() {
            return Err(Errno::ROFS.into());
        }
        Ok(())
    }

    pub(super) fn path_in_volume(&self) -> &str {
        within(&self.path, &self.volume.at).unwrap_or_default()
    }

    /// None for an implied directory that is not on disk.
    pub(super) fn handle(&self) -> Outcome<Option<Handle>> {
        if self.handle.is_some() {
            return Ok(self.handle.clone());
        }
        let root = self.volume.handle().ok_or(Errno::NOENT);
        match root.and_then(|root| sys::descend(&root, self.path_in_volume())) {
            Ok(handle) => Ok(Some(handle)),
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) if self.implied => Ok(None),
            Err(errno) => Err(errno.into()),
        }
    }

    /// Whether `path` no longer leads to this directory.
    pub(super) fn has_moved(&self) -> bool {
        let (Some(handle), Some(root), false) = (&self.handle, self.volume.handle(), self.implied)
        else {
            return false;
        };
        let id = |dir: &Handle| sys::status(dir).map(|status| status.id);
        match sys::descend(&root, self.path_in_volume()) {
            Ok(there) => id(&there) != id(handle),
            Err(errno) => matches!(errno, Errno::NOENT | Errno::NOTDIR | Errno::LOOP),
        }
    }

    pub(super) fn child(&self, path: String, handle: Handle) -> Self {
        Self {
            volume: self.volume.clone(),
            path,
            handle: Some(handle),
            implied: false,
        }
    }
}
