//! The differences between a workspace and what it started as.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use super::metadata::FileKind;
use super::path::GuestPath;

/// One difference between a workspace and what it started as.
///
/// ```
/// # #[tokio::main]
/// # async fn main() -> cohab::Result<()> {
/// let sandbox = cohab::Host::new()?.sandbox().create().await?;
/// sandbox.view().write("notes.txt", "hello").await?;
/// let changes = sandbox.changes().await?;
/// assert_eq!(changes[0].path, "/notes.txt");
/// assert_eq!(changes[0].kind, cohab::ChangeKind::Added);
/// # sandbox.close().await
/// # }
/// ```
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
///
/// ```
/// # #[tokio::main]
/// # async fn main() -> cohab::Result<()> {
/// let sandbox = cohab::Host::new()?.sandbox().create().await?;
/// sandbox.view().write("old", "hello").await?;
/// let fork = sandbox.fork().await?;
/// fork.view().rename("old", "renamed").await?;
/// let kinds: Vec<_> = fork.changes().await?.iter().map(|change| change.kind).collect();
/// assert_eq!(kinds, [cohab::ChangeKind::Deleted, cohab::ChangeKind::Added]);
/// # fork.close().await?;
/// # sandbox.close().await
/// # }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ChangeKind {
    /// Nothing was there at the start.
    Added,
    /// It was written to or replaced, even if with the same bytes, or its mode was changed.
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

/// What was at each path that may have changed, and what is there now.
#[derive(Default)]
pub(super) struct Comparison {
    kinds: BTreeMap<GuestPath, (Option<FileKind>, Option<FileKind>)>,
    /// The directories whose modes changed. Only these directories are reported as modified.
    dir_modes: HashSet<GuestPath>,
}

impl Comparison {
    pub fn was(&mut self, path: GuestPath, kind: FileKind) {
        self.kinds.entry(path).or_default().0 = Some(kind);
    }

    pub fn is(&mut self, path: GuestPath, kind: FileKind) {
        self.kinds.entry(path).or_default().1 = Some(kind);
    }

    /// Records a new mode for a directory that existed at the start and still does.
    pub fn has_new_mode(&mut self, path: GuestPath) {
        let kind = Some(FileKind::Directory);
        self.kinds.insert(path.clone(), (kind, kind));
        self.dir_modes.insert(path);
    }

    /// Sorted by path.
    pub fn into_changes(self) -> Vec<Change> {
        let changes = self.kinds.into_iter().filter_map(|(path, states)| {
            let (kind, file_kind) = match states {
                (None, None) => return None,
                (Some(FileKind::Directory), Some(FileKind::Directory))
                    if !self.dir_modes.contains(&path) =>
                {
                    return None;
                }
                (None, Some(is)) => (ChangeKind::Added, is),
                (Some(_), Some(is)) => (ChangeKind::Modified, is),
                (Some(was), None) => (ChangeKind::Deleted, was),
            };
            Some(Change {
                path: path.into(),
                kind,
                file_kind,
            })
        });
        changes.collect()
    }
}
