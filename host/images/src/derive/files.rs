//! A tree of files that is read one name at a time, so that no link can lead out of it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use sha2::{Digest as _, Sha256};

use crate::digest::Digest;
use crate::error::{Error, InStore, Result, quote};
use crate::image::Image;
use crate::layer::listing::{Entry, Kind, Listing};
use crate::layer::merge::Merged;
use crate::layout::{Area, Layout};
use crate::limits;
use crate::local::directory::hash_metadata;

const MOST_LINKS: usize = 40;

/// Paths are relative, and the root is the empty one.
pub(super) trait Files {
    /// What is at `path`, whose parent is known to be a directory. A link is not followed.
    fn node(&self, path: &Path) -> Result<Option<Node>>;

    /// Where `path` leads, and what is there. A link goes no higher than the root.
    fn resolve(&self, path: &Path) -> Result<(PathBuf, Option<Node>)> {
        let mut pending: Vec<OsString> = path.iter().rev().map(Into::into).collect();
        let (mut resolved, mut links) = (PathBuf::new(), 0);
        let mut nodes = vec![self.node(&resolved)?];
        while let Some(name) = pending.pop() {
            if name == "/" {
                resolved.clear();
                nodes.truncate(1);
            } else if name == ".." {
                if resolved.pop() {
                    nodes.pop();
                }
            } else if name != "." {
                let node = match nodes.last() {
                    Some(Some(parent)) if parent.is_directory() => {
                        self.node(&resolved.join(&name))?
                    }
                    _ => None,
                };
                match node {
                    Some(node) if node.entry.kind == Kind::Symlink => {
                        links += 1;
                        pending.extend(node.link.iter().rev().map(Into::into));
                    }
                    node => {
                        resolved.push(name);
                        nodes.push(node);
                    }
                }
            }
            if links > MOST_LINKS {
                let message = format_args!("{} leads through too many links", quote(path));
                return Err(Error::invalid(message));
            }
        }
        Ok((resolved, nodes.pop().flatten()))
    }
}

/// Files that can be copied from.
pub(super) trait Listable: Files {
    /// The names in a directory, sorted. [`Files::node`] may return `None` for some of them.
    fn names(&self, directory: &Path) -> Result<Vec<OsString>>;
}

#[derive(Clone)]
pub(super) struct Node {
    pub entry: Entry,
    /// Empty unless it is a symbolic link.
    pub link: PathBuf,
    /// None unless it is a regular file.
    pub content: Option<ListedFile>,
}

impl Node {
    pub fn bare(entry: Entry) -> Self {
        Self {
            entry,
            link: PathBuf::new(),
            content: None,
        }
    }

    /// The file `path` below `root`, which has this metadata on disk.
    pub fn on_disk(entry: Entry, root: &Path, path: &Path, metadata: &Metadata) -> Result<Self> {
        let mut node = Self::bare(entry);
        if metadata.is_symlink() {
            let link = root.join(path);
            node.link = fs::read_link(&link).map_err(|cause| Error::opening(&link, cause))?;
        } else if metadata.is_file() {
            node.content = Some(ListedFile {
                root: root.to_owned(),
                path: path.to_owned(),
                size: metadata.len(),
                stamp: stamp(metadata),
            });
        }
        Ok(node)
    }

    pub fn is_directory(&self) -> bool {
        self.entry.kind == Kind::Directory
    }
}

/// A regular file, as it was when it was listed.
#[derive(Clone)]
pub(super) struct ListedFile {
    root: PathBuf,
    path: PathBuf,
    pub size: u64,
    /// Changes whenever the file does.
    pub stamp: Digest,
}

impl ListedFile {
    /// Gives the file to `read`, and fails if it is no longer the one that was listed.
    pub fn read<T>(&self, read: impl FnOnce(&File) -> Result<T>) -> Result<T> {
        let failed = |cause| Error::opening(&self.root.join(&self.path), cause);
        let file = self.open().map_err(failed)?;
        let check = || match stamp(&file.metadata().map_err(failed)?) == self.stamp {
            true => Ok(()),
            false => Err(Error::invalid(format_args!(
                "{} changed while it was being copied",
                quote(&self.path)
            ))),
        };
        check()?;
        let result = read(&file);
        check().and(result)
    }

    fn open(&self) -> io::Result<File> {
        // Any name may have become a link or a FIFO since it was listed.
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let mut file = File::open(&self.root)?;
        for name in &self.path {
            file = rustix::fs::openat(&file, name, flags, Mode::empty())?.into();
        }
        Ok(file)
    }
}

fn stamp(metadata: &Metadata) -> Digest {
    let mut hasher = Sha256::new();
    hash_metadata(&mut hasher, metadata);
    Digest::finish(hasher)
}

/// An image's files, as an overlay would show them.
pub(super) struct ImageFiles {
    image: Image,
    entries: BTreeMap<PathBuf, Entry>,
}

impl ImageFiles {
    pub fn read(layout: &Layout, image: &Image) -> Result<Self> {
        let mut merged = Merged::default();
        for &diff_id in image.diff_ids() {
            merged.push(diff_id, Listing::read(&layout.path(Area::Layers, diff_id))?);
        }
        let mut entries = merged.into_entries();
        entries.entry(PathBuf::new()).or_insert(Entry::IMPLIED);
        let image = image.clone();
        Ok(Self { image, entries })
    }

    pub fn is_over_host(&self) -> bool {
        self.image.is_over_host()
    }
}

impl Files for ImageFiles {
    fn node(&self, path: &Path) -> Result<Option<Node>> {
        let Some(entry) = self.entries.get(path).cloned() else {
            return Ok(None);
        };
        if !matches!(entry.kind, Kind::File | Kind::Symlink) {
            return Ok(Some(Node::bare(entry)));
        }
        // This follows no link: one among the file's parents in a higher layer would hide the file.
        for layer in self.image.layers().iter().rev() {
            match layer.join(path).symlink_metadata() {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                found => {
                    return Node::on_disk(entry, layer, path, &found.in_store(layer)?).map(Some);
                }
            }
        }
        Err(Error::store(path, "a file of the image is missing"))
    }
}

impl Listable for ImageFiles {
    fn names(&self, directory: &Path) -> Result<Vec<OsString>> {
        let after = (Bound::Excluded(directory), Bound::Unbounded);
        let paths = self.entries.range::<Path, _>(after).map(|(path, _)| path);
        let below = paths.take_while(|path| path.starts_with(directory));
        let children = below.filter(|path| path.parent() == Some(directory));
        Ok(children
            .filter_map(|it| it.file_name().map(Into::into))
            .collect())
    }
}

pub(super) fn check_count(count: usize) -> Result<()> {
    let limit = limits::LAYER_ENTRIES;
    match count > limit {
        true => Err(Error::limit(format_args!(
            "it copies more files than the limit of {limit}"
        ))),
        false => Ok(()),
    }
}
