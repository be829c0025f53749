//! One host directory, and where guests see it.

use std::path::PathBuf;

use parking_lot::Mutex;
use rustix::io::Errno;

use super::fault::Outcome;
use super::storage::TempDir;
use super::sys::Handle;
use crate::error::{Error, Result};

#[derive(Debug)]
pub(super) struct Volume {
    /// The guest path, without a trailing slash, so empty for the workspace.
    pub at: String,
    pub read_only: bool,
    root: Mutex<Root>,
}

#[derive(Debug)]
enum Root {
    /// Empty so far. Becomes `Temporary` when something is first put in it.
    Unmade,
    Temporary(TempDir),
    /// The user's directory, at its canonical path.
    Lent {
        handle: Handle,
        path: PathBuf,
    },
    /// Any of the others, after `dispose`.
    Gone,
}

impl Volume {
    pub fn temporary(at: String) -> Self {
        Self {
            at,
            read_only: false,
            root: Mutex::new(Root::Unmade),
        }
    }

    pub fn lent(at: String, handle: Handle, path: PathBuf, read_only: bool) -> Self {
        Self {
            at,
            read_only,
            root: Mutex::new(Root::Lent { handle, path }),
        }
    }

    pub fn is_workspace(&self) -> bool {
        self.at.is_empty()
    }

    /// None while nothing is on disk.
    pub fn handle(&self) -> Option<Handle> {
        match &*self.root.lock() {
            Root::Temporary(TempDir { handle, .. }) | Root::Lent { handle, .. } => {
                Some(handle.clone())
            }
            Root::Unmade | Root::Gone => None,
        }
    }

    pub fn make_handle(&self) -> Outcome<Handle> {
        let mut root = self.root.lock();
        if let Root::Unmade = *root {
            *root = Root::Temporary(TempDir::create()?);
        }
        drop(root);
        Ok(self.handle().ok_or(Errno::NOENT)?)
    }

    pub fn lent_path(&self) -> Option<PathBuf> {
        match &*self.root.lock() {
            Root::Lent { path, .. } => Some(path.clone()),
            _ => None,
        }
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

/// What follows `outer` in `path`, without its leading slash, if `path` is `outer` or lies in it.
pub(super) fn within<'a>(path: &'a str, outer: &str) -> Option<&'a str> {
    match path.strip_prefix(outer)? {
        "" => Some(""),
        rest => rest.strip_prefix('/'),
    }
}
