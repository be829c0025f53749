//! What changed in the workspace, known without having scanned it at the start.
//!
//! The journal holds what was at a path at the start, for each path that has been touched since.
//! A directory is noted only after all that it held at the start, so whatever is below a noted path,
//! and is not noted itself, is new. Nothing further needs noting there, and nothing at all in a
//! workspace that started empty.
//!
//! A file with several names changes under all of them. Nothing says where the others are, so such a
//! file is noted by its identity, and the workspace is searched for it when the changes are listed.

use std::collections::{HashMap, HashSet};

use rustix::io::Errno;
use tokio_util::sync::CancellationToken;

use super::change::{Change, Comparison};
use super::error::FileResult;
use super::handle::Handle;
use super::metadata::{FileId, FileKind};
use super::path::GuestPath;
use super::sys::{self, MAX_PATH};
use super::walk::{Step, Walk};

#[derive(Clone, Debug)]
pub(super) struct Journal {
    /// True if the workspace started empty or native processes write to it. Nothing is noted then.
    is_off: bool,
    /// What each path held at the start.
    noted: HashMap<GuestPath, Option<FileKind>>,
    /// The files that were written to while they had several names.
    linked: HashSet<FileId>,
    /// The original directories whose modes were changed. Their contents may be untouched.
    dir_modes: HashSet<GuestPath>,
}

impl Journal {
    pub fn new(is_off: bool) -> Self {
        Self {
            is_off,
            noted: HashMap::new(),
            linked: HashSet::new(),
            dir_modes: HashSet::new(),
        }
    }

    /// Whether `path` is as it was at the start, apart from what a directory there holds.
    pub fn is_untouched(&self, path: &GuestPath) -> bool {
        !self.is_off
            && path.len() < MAX_PATH
            && !self.noted.contains_key(path)
            && !self.has_noted_parent(path)
    }

    fn has_noted_parent(&self, path: &GuestPath) -> bool {
        path.parents().any(|parent| self.noted.contains_key(parent))
    }

    /// `path`, which held `was`, has been written, created or replaced.
    pub fn note(&mut self, path: &GuestPath, was: Option<FileKind>) {
        if self.is_untouched(path) {
            self.noted.insert(path.clone(), was);
        }
    }

    /// Records that `path`, which held `was`, has been removed.
    pub fn note_removal(&mut self, path: &GuestPath, was: FileKind) {
        if self.noted.get(path) == Some(&None) {
            // Forget a file that was created and then removed, so the `files` limit bounds the
            // journal.
            self.noted.remove(path);
        } else {
            self.note(path, Some(was));
        }
    }

    /// A file with several names has been written.
    pub fn note_linked(&mut self, id: FileId) {
        if !self.is_off {
            self.linked.insert(id);
        }
    }

    /// The directory at `path` has been given another mode.
    pub fn note_dir_mode(&mut self, path: &GuestPath) {
        if self.is_untouched(path) && !path.is_root() {
            self.dir_modes.insert(path.clone());
        }
    }

    /// The file no longer exists.
    pub fn forget(&mut self, id: FileId) {
        self.linked.remove(&id);
    }

    /// Compares with the workspace, which must not change meanwhile.
    pub fn changes(&self, root: &Handle, cancel: &CancellationToken) -> FileResult<Vec<Change>> {
        let mut comparison = Comparison::default();
        let mut now = Vec::new();
        if self.is_off {
            now = inventory(root.clone(), &GuestPath::ROOT, cancel)?;
        }
        for (path, was) in &self.noted {
            if !self.has_noted_parent(path) {
                now.extend(entries_at(root, path, cancel)?);
            }
            if let Some(was) = was {
                comparison.was(path.clone(), *was);
            }
        }
        for (path, kind) in now {
            comparison.is(path, kind);
        }
        for path in self.other_names(root, cancel)? {
            comparison.was(path.clone(), FileKind::File);
            comparison.is(path, FileKind::File);
        }
        for path in self.dir_modes.iter().filter(|path| self.is_untouched(path)) {
            comparison.has_new_mode(path.clone());
        }
        Ok(comparison.into_changes())
    }

    /// The untouched paths whose files were written under another name.
    fn other_names(&self, root: &Handle, cancel: &CancellationToken) -> FileResult<Vec<GuestPath>> {
        let mut paths = Vec::new();
        if self.linked.is_empty() {
            return Ok(paths);
        }
        let mut walk = Walk::new(root.clone(), cancel)?;
        while let Some(step) = walk.step()? {
            let Step::Visit(found) = step else { continue };
            let path = GuestPath::ROOT.join(&walk.path().to_string_lossy());
            if !self.is_untouched(&path) {
                continue;
            }
            if self.linked.contains(&found.status.id) {
                paths.push(path);
            } else if found.status.is_dir() && sys::can_list(walk.dir(), &found.name) {
                walk.enter(found)?;
            }
        }
        Ok(paths)
    }

    #[cfg(test)]
    pub fn noted_paths(&self) -> Vec<String> {
        self.noted.keys().map(GuestPath::to_string).collect()
    }
}

/// What is at and below `path`.
fn entries_at(
    root: &Handle,
    path: &GuestPath,
    cancel: &CancellationToken,
) -> FileResult<Vec<(GuestPath, FileKind)>> {
    let dir = match sys::descend(root, &path.parent().as_str()[1..]) {
        // Another process has moved or removed the parent directory.
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => return Ok(Vec::new()),
        dir => dir?,
    };
    let Some(status) = sys::lookup(&dir, path.name())? else {
        return Ok(Vec::new());
    };
    let mut entries = vec![(path.clone(), status.kind())];
    if status.is_dir() {
        entries.extend(inventory(sys::open_dir(&dir, path.name())?, path, cancel)?);
    }
    Ok(entries)
}

/// Everything below `dir`, which is at `path`, as far down as a guest can name in one call.
/// Parents come before what they hold.
pub(super) fn inventory(
    dir: Handle,
    path: &GuestPath,
    cancel: &CancellationToken,
) -> FileResult<Vec<(GuestPath, FileKind)>> {
    let mut entries = Vec::new();
    let mut walk = Walk::new(dir, cancel)?;
    while let Some(step) = walk.step()? {
        let Step::Visit(found) = step else { continue };
        let path = path.join(&walk.path().to_string_lossy());
        if path.len() < MAX_PATH {
            entries.push((path, found.status.kind()));
            if found.status.is_dir() {
                walk.enter(found)?;
            }
        }
    }
    Ok(entries)
}
