//! Stacks the listings of an image's layers as the overlay will stack their directories.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use crate::digest::Digest;
use crate::error::{InStore, Result};
use crate::layer::listing::{Entry, Kind, Listing, remove_below};
use crate::layer::tree::Tree;

const ATTRIBUTES_FILE: &str = "attributes";

/// What an image says about a path, beyond what an ordinary user can store on disk.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # use cohab_images::{Source, Store};
/// # let (store, rootfs) = (tempfile::tempdir()?, tempfile::tempdir()?);
/// # let image = Store::new(store.path()).resolve(&Source::Path(rootfs.path().into())).await?;
/// for file in image.attributes()? {
///     println!("/{} belongs to {}:{}", file.path.display(), file.uid, file.gid);
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attributes {
    /// Relative to the image's root, which is the empty path.
    pub path: PathBuf,
    /// What is there.
    pub kind: Kind,
    /// The owner.
    pub uid: u32,
    /// The group.
    pub gid: u32,
    /// The permissions, with the set-id and sticky bits.
    pub mode: u32,
    /// The extended attributes, by name.
    pub xattrs: Vec<(String, Vec<u8>)>,
}

impl Attributes {
    pub(crate) fn read_all(image: &Path) -> Result<Vec<Self>> {
        let path = image.join(ATTRIBUTES_FILE);
        let stored: Vec<(OsString, Entry)> =
            postcard::from_bytes(&fs::read(&path).in_store(&path)?).in_store(&path)?;
        let public = |(path, entry): (OsString, Entry)| Self {
            path: path.into(),
            kind: entry.kind,
            uid: entry.uid,
            gid: entry.gid,
            mode: entry.mode,
            xattrs: entry.xattrs,
        };
        Ok(stored.into_iter().map(public).collect())
    }
}

#[derive(Default)]
pub(crate) struct Merged {
    entries: BTreeMap<PathBuf, Entry>,
    /// Directories that a higher layer only implies, and so shows with the wrong owner or mode.
    masked: BTreeSet<PathBuf>,
    layers: Vec<Digest>,
    counted: HashSet<Digest>,
    pub bytes: u64,
}

impl Merged {
    /// Puts a layer on top.
    pub fn push(&mut self, diff_id: Digest, listing: Listing) {
        if self.counted.insert(diff_id) {
            self.bytes += listing.bytes;
        }
        // Overlayfs ignores the opaque mark on a layer's root, so drop the lower layers instead.
        if listing.opaque.iter().any(|path| path.is_empty()) {
            self.layers.clear();
        }
        // Overlayfs refuses a layer that is given twice. Keep the higher, which covers the lower.
        self.layers.retain(|lower| *lower != diff_id);
        self.layers.push(diff_id);

        for path in listing.opaque.iter().chain(&listing.whiteouts) {
            remove_below(&mut self.entries, Path::new(path));
        }
        for path in &listing.whiteouts {
            self.entries.remove(Path::new(path));
        }
        for (path, entry) in listing.entries {
            let path = PathBuf::from(path);
            let lower = self.entries.get(&path);
            match lower.filter(|lower| lower.kind == Kind::Directory) {
                Some(lower) if entry.implied => {
                    if (lower.uid, lower.gid, lower.mode) != (entry.uid, entry.gid, entry.mode) {
                        self.masked.insert(path);
                    }
                    continue;
                }
                Some(_) if entry.kind != Kind::Directory => remove_below(&mut self.entries, &path),
                _ => {}
            }
            self.masked.remove(&path);
            self.entries.insert(path, entry);
        }
    }

    pub fn into_entries(self) -> BTreeMap<PathBuf, Entry> {
        self.entries
    }

    /// The layers to mount, lowest first.
    pub fn layers(&self) -> &[Digest] {
        &self.layers
    }

    /// Makes one more layer at `root` if the image needs it, and says whether it did.
    ///
    /// A layer with `tmp/file` and no entry for `tmp` must leave the mode of `tmp` alone, but an
    /// overlay shows the highest directory's. Layers are shared, so the image gets its own on top,
    /// with only such directories. An image with no layers gets an empty one.
    pub fn write_top_layer(&self, root: PathBuf) -> Result<bool> {
        let present = |path: &&PathBuf| self.entries.contains_key(*path);
        let masked = self.masked.iter().filter(present);
        let paths: BTreeSet<_> = masked.flat_map(|path| path.ancestors()).collect();
        if paths.is_empty() && !self.layers.is_empty() {
            return Ok(false);
        }
        let mut tree = Tree::create(root)?;
        for path in paths {
            let entry = self.entries.get(path).cloned();
            tree.directory(path.to_owned(), entry.unwrap_or(Entry::IMPLIED))?;
        }
        tree.finish().map(|_| true)
    }

    pub fn write_attributes(&self, image: &Path) -> Result<()> {
        let is_plain = |it: &Entry| {
            (it.uid, it.gid) == (0, 0) && it.kind != Kind::Device && it.xattrs.is_empty()
        };
        let listed = self.entries.iter().filter(|(_, entry)| !is_plain(entry));
        let listed: Vec<_> = listed.map(|(path, it)| (path.as_os_str(), it)).collect();
        let path = image.join(ATTRIBUTES_FILE);
        fs::write(&path, postcard::to_stdvec(&listed).in_store(&path)?).in_store(&path)
    }
}
