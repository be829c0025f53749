//! A layer's metadata: every entry as its archive gave it, with what the disk could not keep.
//!
//! It is stored with postcard, so any change to these types is a new format of the store.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{InStore, Result};

const LISTING_FILE: &str = "listing";

/// What is at a path in an image.
///
/// ```
/// use cohab_images::Kind;
/// let is_on_disk = |kind| !matches!(kind, Kind::Device);
/// assert!(is_on_disk(Kind::Fifo));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// A regular file.
    File,
    /// A directory.
    Directory,
    /// A symbolic link.
    Symlink,
    /// A named pipe.
    Fifo,
    /// A character or block device. It is never made on disk.
    Device,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub kind: Kind,
    pub uid: u32,
    pub gid: u32,
    pub mode: u32,
    /// Seconds and nanoseconds since 1970.
    pub mtime: (i64, u32),
    pub xattrs: Vec<(String, Vec<u8>)>,
    pub device: Option<Device>,
    /// A directory that the archive names only as the parent of something else.
    pub implied: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Device {
    pub block: bool,
    pub major: u32,
    pub minor: u32,
}

impl Entry {
    pub const IMPLIED: Self = Self {
        kind: Kind::Directory,
        uid: 0,
        gid: 0,
        mode: 0o755,
        mtime: (0, 0),
        xattrs: Vec::new(),
        device: None,
        implied: true,
    };
}

/// Paths are relative, and the root is the empty one.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Listing {
    /// The size of the regular files.
    pub bytes: u64,
    /// Parents come before their children.
    pub entries: Vec<(OsString, Entry)>,
    /// The paths that this layer removes from those below it.
    pub whiteouts: Vec<OsString>,
    /// The directories whose contents in the layers below are hidden.
    pub opaque: Vec<OsString>,
}

impl Listing {
    pub fn read(layer: &Path) -> Result<Self> {
        let path = layer.join(LISTING_FILE);
        postcard::from_bytes(&fs::read(&path).in_store(&path)?).in_store(&path)
    }

    pub fn write(&self, layer: &Path) -> Result<()> {
        let path = layer.join(LISTING_FILE);
        fs::write(&path, postcard::to_stdvec(self).in_store(&path)?).in_store(&path)
    }
}

/// Removes everything below `directory`. Paths sort by their components, so those are adjacent.
pub(crate) fn remove_below<T>(paths: &mut BTreeMap<PathBuf, T>, directory: &Path) {
    let after = paths.range::<Path, _>((Bound::Excluded(directory), Bound::Unbounded));
    let below = after.take_while(|(path, _)| path.starts_with(directory));
    for path in below.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
        paths.remove(&path);
    }
}
