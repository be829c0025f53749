//! What changed in the workspace, known without having scanned it at the start.
//!
//! The journal holds what was at a path at the start, for each path that has been touched since.
//! A directory is noted only after all that it held at the start, so whatever is below a noted path,
//! and is not noted itself, is new. Nothing further needs noting there, and nothing at all in a
//! workspace that started empty.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use rustix::io::Errno;
use tokio_util::sync::CancellationToken;

use super::fault::Outcome;
use super::metadata::FileKind;
use super::sys::{self, Handle, MAX_PATH};
use super::walk::{Step, Walk};

/// One difference between a workspace and what it started as.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// The path as guests see it, such as `/src/main.rs`.
    pub path: String,
    /// What happened there.
    pub kind: ChangeKind,
    /// What is there now or, if it was deleted, what was.
    pub file_kind: FileKind,
}

/// What happened at a path. A rename is a deletion and an addition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ChangeKind {
    /// Nothing was there at the start.
    Added,
    /// It was written to or replaced, even if with the same bytes.
    Modified,
    /// Nothing is there now.
    Deleted,
}

impl ChangeKind {
    /// `added`, `modified` or `deleted`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Modified => "modified",
            Self::Deleted => "deleted",
        }
    }
}

impl fmt::Display for ChangeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

#[derive(Clone, Debug)]
pub(super) enum Journal {
    StartedEmpty,
    Touched(HashMap<String, Option<FileKind>>),
}

impl Journal {
    pub fn new(started_empty: bool) -> Self {
        if started_empty {
            Self::StartedEmpty
        } else {
            Self::Touched(HashMap::new())
        }
    }

    /// Whether `path` is as it was at the start, apart from what a directory there holds.
    pub fn is_untouched(&self, path: &str) -> bool {
        let Self::Touched(noted) = self else {
            return false;
        };
        path.len() < MAX_PATH && !noted.contains_key(path) && !has_noted_parent(noted, path)
    }

    /// `path`, which held `was`, has been written, created or replaced.
    pub fn note(&mut self, path: &str, was: Option<FileKind>) {
        if self.is_untouched(path)
            && let Self::Touched(noted) = self
        {
            noted.insert(path.to_owned(), was);
        }
    }

    /// `path`, which held `was`, is now free.
    pub fn note_removal(&mut self, path: &str, was: FileKind) {
        match self {
            // Forgetting temporary files keeps the journal within the `files` limit.
            Self::Touched(noted) if noted.get(path) == Some(&None) => drop(noted.remove(path)),
            _ => self.note(path, Some(was)),
        }
    }

    /// Compares with the workspace, which must not change meanwhile.
    pub fn changes(&self, root: &Handle, cancel: &CancellationToken) -> Outcome<Vec<Change>> {
        let mut paths = BTreeMap::<String, (Option<FileKind>, Option<FileKind>)>::new();
        let mut now = Vec::new();
        match self {
            Self::StartedEmpty => now = inventory(root.clone(), "", cancel)?,
            Self::Touched(noted) => {
                for (path, was) in noted {
                    let (parent, name) = path.rsplit_once('/').unwrap_or_default();
                    // A handle on a directory that has since moved gives paths that never existed.
                    let real = match noted.get(parent) {
                        Some(parent_was) => *parent_was == Some(FileKind::Directory),
                        None if has_noted_parent(noted, path) => false,
                        None => survey(root, parent, name, cancel, &mut now)?,
                    };
                    if real {
                        paths.entry(path.clone()).or_default().0 = *was;
                    }
                }
            }
        }
        for (path, kind) in now {
            paths.entry(path).or_default().1 = Some(kind);
        }
        let changes = paths.into_iter().filter_map(|(path, states)| {
            let (kind, file_kind) = match states {
                (None, None) | (Some(FileKind::Directory), Some(FileKind::Directory)) => {
                    return None;
                }
                (None, Some(is)) => (ChangeKind::Added, is),
                (Some(_), Some(is)) => (ChangeKind::Modified, is),
                (Some(was), None) => (ChangeKind::Deleted, was),
            };
            Some(Change {
                path,
                kind,
                file_kind,
            })
        });
        Ok(changes.collect())
    }
}

fn has_noted_parent(noted: &HashMap<String, Option<FileKind>>, path: &str) -> bool {
    let mut parents = path.match_indices('/').map(|(end, _)| &path[..end]);
    parents.any(|parent| noted.contains_key(parent))
}

/// Adds what is at and below `name` in `parent` to `found`. False if there is no such parent.
fn survey(
    root: &Handle,
    parent: &str,
    name: &str,
    cancel: &CancellationToken,
    found: &mut Vec<(String, FileKind)>,
) -> Outcome<bool> {
    let dir = match sys::descend(root, parent.trim_start_matches('/')) {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => return Ok(false),
        dir => dir?,
    };
    if let Some(status) = sys::lookup(&dir, name)? {
        let path = format!("{parent}/{name}");
        if status.is_dir() {
            found.extend(inventory(sys::open_dir(&dir, name)?, &path, cancel)?);
        }
        found.push((path, status.kind()));
    }
    Ok(true)
}

/// Everything below `dir`, which is at `path`, as far down as a guest can name in one call.
pub(super) fn inventory(
    dir: Handle,
    path: &str,
    cancel: &CancellationToken,
) -> Outcome<Vec<(String, FileKind)>> {
    let mut entries = Vec::new();
    let mut walk = Walk::new(dir, cancel)?;
    while let Some(step) = walk.step()? {
        let Step::Visit(found) = step else { continue };
        let path = format!("{path}/{}", walk.path().display());
        if path.len() < MAX_PATH {
            entries.push((path, found.status.kind()));
            if found.status.is_dir() {
                walk.enter(found)?;
            }
        }
    }
    Ok(entries)
}
