//! Builds a layer's directory, one entry at a time.
//!
//! Nothing can be written outside it, because no path that reaches the kernel passes through a
//! link. `entries` mirrors the disk, which nobody else writes. Every parent is checked there to be
//! a directory that we made, and every file is made by a call that fails if the name exists.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind as IoKind, Read, Seek, Write};
use std::os::unix::fs::{PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, XattrFlags};

use crate::compression::{BUFFER_BYTES, too_large};
use crate::error::{Error, InStore, Result, quote};
use crate::layer::listing::{Entry, Kind, Listing, remove_below};
use crate::limits;
use crate::tar_reader::copy_to_store;

/// A jail maps the ids below this one.
const MAPPED_IDS: u32 = 65_536;
/// The shortest run of zeros that is worth a hole.
const HOLE_BYTES: usize = 4096;

pub(crate) struct Tree {
    root: PathBuf,
    entries: BTreeMap<PathBuf, Entry>,
    whiteouts: BTreeSet<PathBuf>,
    opaque: BTreeSet<PathBuf>,
    bytes: u64,
    count: usize,
    name_bytes: usize,
    is_root: bool,
    has_lost_files: bool,
    has_hard_links: bool,
    buffer: Vec<u8>,
}

impl Tree {
    pub fn create(root: PathBuf) -> Result<Self> {
        fs::create_dir(&root).in_store(&root)?;
        Ok(Self {
            root,
            entries: BTreeMap::from([(PathBuf::new(), Entry::IMPLIED)]),
            whiteouts: BTreeSet::new(),
            opaque: BTreeSet::new(),
            bytes: 0,
            count: 0,
            name_bytes: 0,
            is_root: rustix::process::geteuid().is_root(),
            has_lost_files: false,
            has_hard_links: false,
            buffer: vec![0; BUFFER_BYTES],
        })
    }

    pub fn directory(&mut self, path: PathBuf, entry: Entry) -> Result<()> {
        if self.kind(&path) != Some(Kind::Directory) {
            let on_disk = self.make_room(&path)?;
            fs::create_dir(&on_disk).in_store(&on_disk)?;
        }
        // Its mode and time are set last, since the mode may forbid writing to it.
        self.record(path, entry)
    }

    pub fn file(&mut self, path: PathBuf, entry: Entry, size: u64, data: impl Read) -> Result<()> {
        self.bytes = self.bytes.saturating_add(size);
        if self.bytes > limits::LAYER_BYTES {
            return Err(too_large());
        }
        let on_disk = self.make_room(&path)?;
        let file = File::create_new(&on_disk).in_store(&on_disk)?;
        if copy_to_store(data, WithHoles(&file), &on_disk, &mut self.buffer)? != size {
            return Err(Error::damaged("the archive is cut short"));
        }
        if size >= HOLE_BYTES as u64 {
            file.set_len(size).in_store(&on_disk)?;
        }
        self.set_metadata(&on_disk, &entry)?;
        self.record(path, entry)
    }

    pub fn symlink(&mut self, path: PathBuf, entry: Entry, target: &OsStr) -> Result<()> {
        let bytes = target.as_encoded_bytes();
        if bytes.is_empty() || bytes.contains(&0) || bytes.len() > limits::PATH_BYTES {
            return Err(Error::damaged(
                "its target is empty, too long or holds a NUL",
            ));
        }
        let on_disk = self.make_room(&path)?;
        symlink(target, &on_disk).in_store(&on_disk)?;
        self.set_metadata(&on_disk, &entry)?;
        self.record(path, entry)
    }

    pub fn hard_link(&mut self, path: PathBuf, target: &Path) -> Result<()> {
        // tar writes a link to itself for a file that it is given twice.
        if path == target && self.kind(target).is_some() {
            return Ok(());
        }
        let on_disk = self.make_room(&path)?;
        let entry = self.entries.get(target);
        let Some(entry) = entry.filter(|it| it.kind != Kind::Directory).cloned() else {
            let target = quote(target);
            return Err(Error::damaged(format_args!(
                "it is a hard link to {target}, which is not an earlier file of its layer"
            )));
        };
        if entry.kind != Kind::Device {
            self.has_hard_links = true;
            fs::hard_link(self.root.join(target), &on_disk).in_store(&on_disk)?;
        }
        self.record(path, entry)
    }

    pub fn fifo(&mut self, path: PathBuf, entry: Entry) -> Result<()> {
        let on_disk = self.make_room(&path)?;
        make_node(&on_disk, rustix::fs::FileType::Fifo)?;
        self.set_metadata(&on_disk, &entry)?;
        self.record(path, entry)
    }

    pub fn device(&mut self, path: PathBuf, entry: Entry) -> Result<()> {
        self.make_room(&path)?;
        self.record(path, entry)
    }

    /// Removes `path` from the layers below. This layer's own entry there, if any, stays.
    pub fn whiteout(&mut self, path: PathBuf) -> Result<()> {
        self.make_parents(&path)?;
        self.charge(path.as_os_str().len())?;
        self.whiteouts.insert(path);
        Ok(())
    }

    /// Hides what the layers below have in `directory`.
    pub fn opaque(&mut self, directory: PathBuf) -> Result<()> {
        self.make_directories(&directory)?;
        self.charge(directory.as_os_str().len())?;
        self.opaque.insert(directory);
        Ok(())
    }

    /// Whether the owner of a file with `mode` at `path` could open it.
    pub fn would_be_readable(&self, path: &Path, mode: u32) -> bool {
        let mut parents = path.ancestors().filter_map(|it| self.entries.get(it));
        mode & 0o400 != 0 && parents.all(|parent| parent.mode & 0o100 != 0)
    }

    /// Whether a later entry has replaced an earlier one.
    pub fn has_lost_files(&self) -> bool {
        self.has_lost_files
    }

    pub fn has_hard_links(&self) -> bool {
        self.has_hard_links
    }

    pub fn finish(mut self) -> Result<Listing> {
        let mut listing = Listing {
            bytes: self.bytes,
            ..Listing::default()
        };
        let mut whiteouts = std::mem::take(&mut self.whiteouts);
        let mut opaque = std::mem::take(&mut self.opaque);
        // A directory that is removed and made again is an opaque one.
        opaque.extend(whiteouts.extract_if(.., |path| self.entries.contains_key(path)));
        opaque.retain(|path| self.kind(path) == Some(Kind::Directory));

        for path in whiteouts {
            // Skip a whiteout below an opaque directory: it hides nothing, and overlayfs would list
            // it.
            let has_effect = !path.ancestors().any(|above| opaque.contains(above));
            let parent = path.parent().and_then(|parent| self.kind(parent));
            if has_effect && parent == Some(Kind::Directory) {
                make_node(
                    &self.root.join(&path),
                    rustix::fs::FileType::CharacterDevice,
                )?;
                listing.whiteouts.push(path.into());
            }
        }
        for path in opaque {
            let on_disk = self.root.join(&path);
            rustix::fs::lsetxattr(&on_disk, "user.overlay.opaque", b"y", XattrFlags::empty())
                .map_err(|cause| format!("cannot set a user extended attribute: {cause}"))
                .in_store(&on_disk)?;
            listing.opaque.push(path.into());
        }
        for (path, entry) in self.entries.iter().rev() {
            if entry.kind == Kind::Directory {
                self.set_metadata(&self.root.join(path), entry)?;
            }
        }
        let entries = self.entries.into_iter();
        listing.entries = entries.map(|(path, entry)| (path.into(), entry)).collect();
        Ok(listing)
    }

    fn kind(&self, path: &Path) -> Option<Kind> {
        self.entries.get(path).map(|entry| entry.kind)
    }

    /// Makes the parents of `path`, removes an earlier entry there, and returns its place on disk.
    fn make_room(&mut self, path: &Path) -> Result<PathBuf> {
        self.make_parents(path)?;
        let on_disk = self.root.join(path);
        let replaced = self.entries.remove(path).map(|entry| entry.kind);
        self.has_lost_files |= replaced.is_some();
        match replaced {
            None | Some(Kind::Device) => {}
            Some(Kind::Directory) => {
                remove_below(&mut self.entries, path);
                fs::remove_dir_all(&on_disk).in_store(&on_disk)?;
            }
            Some(_) => fs::remove_file(&on_disk).in_store(&on_disk)?,
        }
        Ok(on_disk)
    }

    fn make_parents(&mut self, path: &Path) -> Result<()> {
        let parent = path.parent();
        self.make_directories(parent.ok_or_else(|| Error::damaged("the root is no directory"))?)
    }

    fn make_directories(&mut self, path: &Path) -> Result<()> {
        let found = match self.kind(path) {
            Some(Kind::Directory) => return Ok(()),
            None => return self.directory(path.to_owned(), Entry::IMPLIED),
            Some(Kind::Symlink) => "a symbolic link, which could lead out of the image",
            Some(_) => "not a directory",
        };
        let path = quote(path);
        Err(Error::damaged(format_args!("its parent {path} is {found}")))
    }

    fn record(&mut self, path: PathBuf, entry: Entry) -> Result<()> {
        let xattrs = entry.xattrs.iter();
        let xattrs = xattrs.map(|pair| size_of_val(pair) + pair.0.len() + pair.1.len());
        self.charge(path.as_os_str().len() + xattrs.sum::<usize>())?;
        self.entries.insert(path, entry);
        Ok(())
    }

    fn charge(&mut self, name_bytes: usize) -> Result<()> {
        self.count += 1;
        self.name_bytes += name_bytes;
        if self.count > limits::LAYER_ENTRIES || self.name_bytes > limits::LAYER_NAME_BYTES {
            return Err(Error::limit(format_args!(
                "the layer is past the limit of {} entries, or of {} MiB of paths and attributes",
                limits::LAYER_ENTRIES,
                limits::LAYER_NAME_BYTES >> 20
            )));
        }
        Ok(())
    }

    fn set_metadata(&self, on_disk: &Path, entry: &Entry) -> Result<()> {
        // The owner comes first, since changing it clears the set-id bits.
        if self.is_root && (1..MAPPED_IDS).contains(&entry.uid.max(entry.gid)) {
            match lchown(on_disk, Some(entry.uid), Some(entry.gid)) {
                // Root in a container may lack the id or the right. The listing still records the
                // owner.
                Err(it) if matches!(it.kind(), IoKind::InvalidInput | IoKind::PermissionDenied) => {
                }
                changed => changed.in_store(on_disk)?,
            }
        }
        if entry.kind != Kind::Symlink {
            fs::set_permissions(on_disk, Permissions::from_mode(entry.mode)).in_store(on_disk)?;
        }
        let time = Timespec {
            tv_sec: entry.mtime.0,
            tv_nsec: entry.mtime.1.into(),
        };
        let times = Timestamps {
            last_access: time,
            last_modification: time,
        };
        rustix::fs::utimensat(CWD, on_disk, &times, AtFlags::SYMLINK_NOFOLLOW).in_store(on_disk)
    }
}

/// Skips long runs of zeros, so that a guest's sparse file takes no more room in a snapshot. The
/// file's length must be set afterwards.
struct WithHoles<'a>(&'a File);

impl Write for WithHoles<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        const ZEROS: [u8; HOLE_BYTES] = [0; HOLE_BYTES];
        let is_zero = |part: &[u8]| *part == ZEROS[..part.len()];
        if bytes.len() < HOLE_BYTES || !bytes.chunks(HOLE_BYTES).all(is_zero) {
            return self.0.write(bytes);
        }
        self.0
            .seek_relative(bytes.len() as i64)
            .map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Makes a FIFO, or the character device 0:0 that is a whiteout. Anyone may since Linux 5.8.
#[cfg(target_os = "linux")]
fn make_node(path: &Path, kind: rustix::fs::FileType) -> Result<()> {
    rustix::fs::mknodat(CWD, path, kind, rustix::fs::Mode::empty(), 0)
        .map_err(|cause| format!("cannot make a whiteout or a FIFO on this filesystem: {cause}"))
        .in_store(path)
}

#[cfg(not(target_os = "linux"))]
fn make_node(path: &Path, _: rustix::fs::FileType) -> Result<()> {
    Err(Error::store(path, "a whiteout or a FIFO needs Linux"))
}
