//! Walks a tree of any depth with one descriptor and no recursion, never following a link.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags};
use rustix::io::{Errno, Result};
use tokio_util::sync::CancellationToken;

use super::handle::Handle;
use super::metadata::{FileId, Status};
use super::sys;

/// A place in a tree, which moves one level at a time.
pub(super) struct Cursor {
    dir: Handle,
    id: FileId,
    above: Vec<FileId>,
}

impl Cursor {
    pub fn new(root: Handle) -> Result<Self> {
        Ok(Self {
            id: sys::status(&root)?.id,
            dir: root,
            above: Vec::new(),
        })
    }

    pub fn dir(&self) -> &Handle {
        &self.dir
    }

    pub fn down(&mut self, name: &OsStr) -> Result<()> {
        let dir = sys::open_dir(&self.dir, name)?;
        let id = sys::status(&dir)?.id;
        self.above.push(self.id);
        (self.dir, self.id) = (dir, id);
        Ok(())
    }

    pub fn up(&mut self) -> Result<()> {
        self.id = self.above.pop().ok_or(Errno::INVAL)?;
        self.dir = sys::open_parent(&self.dir, self.id)?;
        Ok(())
    }
}

/// An entry of [`Walk::dir`].
#[derive(Clone)]
pub(super) struct Found {
    pub name: OsString,
    pub status: Status,
}

pub(super) enum Step {
    /// Pass a directory to [`Walk::enter`] to see its contents next.
    Visit(Found),
    /// All of an entered directory was visited.
    Leave(Found),
}

pub(super) struct Walk {
    cursor: Cursor,
    unvisited: Vec<OsString>,
    /// For each directory entered: itself, and its siblings that are still unvisited.
    entered: Vec<(Found, Vec<OsString>)>,
    path: PathBuf,
    /// Whether `path` ends with a name that was not entered.
    at_entry: bool,
    cancel: CancellationToken,
}

impl Walk {
    pub fn new(root: Handle, cancel: &CancellationToken) -> Result<Self> {
        Ok(Self {
            unvisited: names_in(&root)?,
            cursor: Cursor::new(root)?,
            entered: Vec::new(),
            path: PathBuf::new(),
            at_entry: false,
            cancel: cancel.clone(),
        })
    }

    /// The directory that holds the last step's entry.
    pub fn dir(&self) -> &Handle {
        self.cursor.dir()
    }

    /// The last step's entry, relative to the root.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// How many directories lie between the root and the last step's entry.
    pub fn depth(&self) -> usize {
        self.entered.len()
    }

    pub fn step(&mut self) -> Result<Option<Step>> {
        loop {
            if self.cancel.is_cancelled() {
                return Err(Errno::CANCELED);
            }
            if self.at_entry {
                self.path.pop();
            }
            self.at_entry = true;
            if let Some(name) = self.unvisited.pop() {
                self.path.push(&name);
                if let Some(status) = sys::lookup(self.dir(), &name)? {
                    return Ok(Some(Step::Visit(Found { name, status })));
                }
            } else if let Some((found, siblings)) = self.entered.pop() {
                self.cursor.up()?;
                self.unvisited = siblings;
                return Ok(Some(Step::Leave(found)));
            } else {
                return Ok(None);
            }
        }
    }

    /// Goes into the directory that was just visited.
    pub fn enter(&mut self, found: Found) -> Result<()> {
        self.cursor.down(&found.name)?;
        let names = names_in(self.dir())?;
        let siblings = std::mem::replace(&mut self.unvisited, names);
        self.entered.push((found, siblings));
        self.at_entry = false;
        Ok(())
    }
}

pub(super) fn names_in(dir: &Handle) -> Result<Vec<OsString>> {
    let mut names = Vec::new();
    for entry in fs::Dir::new(sys::open_readable_dir(dir, ".")?)? {
        match entry?.file_name().to_bytes() {
            b"." | b".." => {}
            name => names.push(OsStr::from_bytes(name).to_owned()),
        }
    }
    Ok(names)
}

/// Deletes everything in `root`.
pub(super) fn empty(root: Handle) -> Result<()> {
    let mut walk = Walk::new(root, &CancellationToken::new())?;
    while let Some(step) = walk.step()? {
        match step {
            Step::Visit(found) if found.status.is_dir() => walk.enter(found)?,
            Step::Visit(found) => sys::remove(walk.dir(), &found.name, AtFlags::empty())?,
            Step::Leave(found) => sys::remove(walk.dir(), &found.name, AtFlags::REMOVEDIR)?,
        }
    }
    Ok(())
}
