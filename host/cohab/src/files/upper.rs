//! What changed on top of an image, told from the overlay's upper directory.
//!
//! Native processes write without the host's knowledge, so there can be no journal. But all that
//! anyone changes ends up in the upper directory, which is compared with a scan from the start.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use rustix::fs::{FileType, OFlags, Timespec};
use rustix::io::Errno;
use tokio_util::sync::CancellationToken;

use super::change::{Change, Comparison};
use super::error::FileResult;
use super::handle::Handle;
use super::layers::{Merged, is_opaque, is_whiteout};
use super::metadata::{FileKind, Status};
use super::path::GuestPath;
use super::sys::{self, MAX_PATH};
use super::walk::{Step, Walk};

/// What lies under the upper directory.
#[derive(Clone, Debug, Default)]
pub(super) struct Lower {
    /// The lowest comes first.
    pub layers: Vec<PathBuf>,
    /// The files that the jail adds to the layers, which are not stored on disk.
    pub generated: BTreeMap<GuestPath, FileKind>,
}

/// The upper directory at one moment.
#[derive(Debug, Default)]
pub(super) struct Scan(BTreeMap<GuestPath, Node>);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Node {
    Whiteout,
    Directory {
        is_opaque: bool,
    },
    /// `changed` is the ctime, which every write updates and no process can set back.
    File {
        kind: FileKind,
        inode: u64,
        modified: Timespec,
        changed: Timespec,
    },
}

impl Node {
    fn kind(self) -> Option<FileKind> {
        match self {
            Self::Whiteout => None,
            Self::Directory { .. } => Some(FileKind::Directory),
            Self::File { kind, .. } => Some(kind),
        }
    }

    /// Whether what the image has below this path is hidden.
    fn hides(self) -> bool {
        self != Self::Directory { is_opaque: false }
    }
}

impl Scan {
    pub fn of(upper: &Handle, cancel: &CancellationToken) -> FileResult<Self> {
        let mut nodes = BTreeMap::new();
        let mut walk = Walk::new(upper.clone(), cancel)?;
        while let Some(step) = walk.step()? {
            let Step::Visit(found) = step else { continue };
            let (path, status) = (
                GuestPath::ROOT.join(&walk.path().to_string_lossy()),
                found.status,
            );
            if path.len() >= MAX_PATH {
                continue;
            }
            let node = if is_whiteout(&status) {
                Node::Whiteout
            } else if status.is_dir() {
                let is_opaque = is_opaque(walk.dir(), &found.name)?;
                if sys::can_list(walk.dir(), &found.name) {
                    walk.enter(found)?;
                }
                Node::Directory { is_opaque }
            } else {
                Node::File {
                    kind: status.kind(),
                    inode: status.id.inode,
                    modified: status.modified,
                    changed: status.changed,
                }
            };
            nodes.insert(path, node);
        }
        Ok(Self(nodes))
    }

    /// What guests saw at `path`, given what the image has there.
    fn kind_at(&self, path: &GuestPath, in_image: Option<FileKind>) -> Option<FileKind> {
        match self.0.get(path) {
            Some(node) => node.kind(),
            None => in_image.filter(|_| !self.hides_parent_of(path)),
        }
    }

    fn hides_parent_of(&self, path: &GuestPath) -> bool {
        let mut parents = path.parents().filter_map(|parent| self.0.get(parent));
        parents.any(|node| node.hides())
    }

    /// What has changed in `upper` since this scan, apart from the paths that are `left_out`.
    pub fn changes(
        &self,
        upper: &Handle,
        lower: &Lower,
        left_out: impl Fn(&GuestPath) -> bool,
        cancel: &CancellationToken,
    ) -> FileResult<Vec<Change>> {
        let (now, image) = (Self::of(upper, cancel)?, Merged::root(&lower.layers)?);
        let mut comparison = Comparison::default();
        // Paths come sorted, so most have the same parent as the last.
        let mut parent = (GuestPath::ROOT, image.clone());
        for path in self.differing(&now, &image, lower, cancel)? {
            if cancel.is_cancelled() {
                return Err(Errno::CANCELED.into());
            }
            if path.parent() != parent.0 {
                parent = (path.parent(), image.descend(&path.parent())?);
            }
            let generated = lower.generated.get(&path).copied();
            let original = parent
                .1
                .lookup(path.name())?
                .filter(|_| generated.is_none());
            let in_image = generated.or(original.map(|(_, status)| status.kind()));
            let (was, is) = (self.kind_at(&path, in_image), now.kind_at(&path, in_image));
            let was_the_images = was == is && is.is_some() && !self.0.contains_key(&path);
            if left_out(&path) || (was_the_images && is_mere_copy(upper, &path, original)?) {
                continue;
            }
            if let Some(was) = was {
                comparison.was(path.clone(), was);
            }
            if let Some(is) = is {
                comparison.is(path, is);
            }
        }
        Ok(comparison.into_changes())
    }

    /// The paths where the two scans differ, and those of the image that have been hidden between.
    fn differing(
        &self,
        now: &Self,
        image: &Merged,
        lower: &Lower,
        cancel: &CancellationToken,
    ) -> FileResult<BTreeSet<GuestPath>> {
        let differs = |path: &&GuestPath| self.0.get(*path) != now.0.get(*path);
        let paths = self.0.keys().chain(now.0.keys());
        let mut paths: BTreeSet<_> = paths.filter(differs).cloned().collect();
        let hides = |scan: &Self, path| scan.0.get(path).is_some_and(|node| node.hides());
        let mut hidden = Vec::new();
        for path in &paths {
            if hides(now, path) && !hides(self, path) && !now.hides_parent_of(path) {
                hidden.extend(image.inventory(path, cancel)?.into_keys());
                let generated = lower.generated.keys();
                hidden.extend(
                    generated
                        .filter(|inner| inner.below(path).is_some())
                        .cloned(),
                );
            }
        }
        paths.extend(hidden.into_iter().filter(differs_or_is_absent(self, now)));
        Ok(paths)
    }
}

/// Filters out paths that are identical in both scans. They have not changed, whatever happened to
/// the image's files beneath them.
fn differs_or_is_absent<'a>(one: &'a Scan, other: &'a Scan) -> impl Fn(&GuestPath) -> bool + 'a {
    |path| {
        one.0
            .get(path)
            .is_none_or(|node| other.0.get(path) != Some(node))
    }
}

/// Whether the overlay only copied the image's file up, as it does when one is opened for writing,
/// linked or given an owner. Times can be set back, so the contents are compared too.
fn is_mere_copy(
    upper: &Handle,
    path: &GuestPath,
    original: Option<(&Handle, Status)>,
) -> FileResult<bool> {
    let Some((original_dir, original)) = original.filter(|(_, status)| !status.is_dir()) else {
        return Ok(false);
    };
    let (dir, name) = (
        sys::descend(upper, &path.parent().as_str()[1..])?,
        path.name(),
    );
    let summary = |status: Status| (status.size, status.mode, status.modified);
    if sys::lookup(&dir, name)?.map(summary) != Some(summary(original)) {
        return Ok(false);
    }
    let open = |dir| sys::open_file(dir, name, OFlags::RDONLY).map(|(file, _)| file);
    match original.file_type {
        FileType::Symlink => Ok(sys::read_link(&dir, name)? == sys::read_link(original_dir, name)?),
        FileType::RegularFile => match open(original_dir).and_then(|one| Ok((one, open(&dir)?))) {
            Err(Errno::ACCESS) => Ok(false),
            files => have_same_bytes(files?),
        },
        _ => Ok(true),
    }
}

fn have_same_bytes((one, other): (File, File)) -> FileResult<bool> {
    let (mut one, mut other) = (BufReader::new(one), BufReader::new(other));
    loop {
        let (ours, theirs) = (one.fill_buf()?, other.fill_buf()?);
        let length = ours.len().min(theirs.len());
        if length == 0 || ours[..length] != theirs[..length] {
            return Ok(ours.is_empty() && theirs.is_empty());
        }
        one.consume(length);
        other.consume(length);
    }
}
