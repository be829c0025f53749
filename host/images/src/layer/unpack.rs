//! Reads a layer's tar stream into a [`Tree`], and that into the store.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tar::EntryType;

use crate::compression::decompress;
use crate::digest::{Digest, Hashing};
use crate::error::{Error, Result, quote};
use crate::job::Job;
use crate::layer::listing::{Device, Entry, Kind};
use crate::layer::skeleton::Recorder;
use crate::layer::tree::Tree;
use crate::layout::{FILES, HARD_LINKS_FILE, Layout, Staging};
use crate::tar_reader::{HeaderGuard, entry_path};

pub(super) const WHITEOUT: &[u8] = b".wh.";
pub(super) const OPAQUE: &[u8] = b".wh..wh..opq";
/// Starts the names of AUFS's own records, which old images still carry.
const AUFS: &[u8] = b".wh..wh.";

/// Unpacks a layer, which may be compressed. Returns it unpublished, with its diff id.
pub(crate) fn unpack(layout: &Layout, job: &Job, blob: impl Read) -> Result<(Staging, Digest)> {
    let staging = layout.stage()?;
    let mut tree = Tree::create(staging.path().join(FILES))?;
    let skeleton = Recorder::create(staging.path())?;
    let mut stream = Hashing::new(skeleton.watch(decompress(blob)?));
    let guard = HeaderGuard::default();
    let mut archive = guard.archive(&mut stream);
    let mut entries = archive.entries().map_err(Error::reading)?;
    while let Some(mut entry) = guard.next(&mut entries)? {
        job.check()?;
        if entry.header().entry_type() != EntryType::XGlobalHeader {
            let path = entry_path(&entry.path_bytes())?;
            add(&mut tree, &skeleton, &path, &mut entry)
                .map_err(|error| error.context(format_args!("entry {}", quote(&path))))?;
        }
        io::copy(&mut entry, &mut io::sink()).map_err(Error::reading)?;
    }
    let diff_id = stream.finish()?;
    if tree.has_lost_files() {
        skeleton.discard()?;
    } else {
        skeleton.finish()?;
    }
    if tree.has_hard_links() {
        staging.write(HARD_LINKS_FILE, "")?;
    }
    tree.finish()?.write(staging.path())?;
    Ok((staging, diff_id))
}

fn add(
    tree: &mut Tree,
    skeleton: &Recorder,
    path: &Path,
    entry: &mut tar::Entry<impl Read>,
) -> Result<()> {
    // A sparse entry can claim any size without holding the data, so it is never just skipped.
    let entry_type = entry.header().entry_type();
    let name = path.file_name().unwrap_or_default().as_bytes();
    let is_special = path
        .iter()
        .any(|part| part.as_bytes().starts_with(WHITEOUT));
    if is_special && entry_type.is_gnu_sparse() {
        return Err(Error::damaged("a whiteout cannot be a sparse file"));
    }
    if name == OPAQUE {
        return tree.opaque(path.parent().map(PathBuf::from).unwrap_or_default());
    }
    if path.iter().any(|part| part.as_bytes().starts_with(AUFS)) {
        return Ok(());
    }
    if let Some(hidden) = name.strip_prefix(WHITEOUT) {
        if matches!(hidden, b"" | b"." | b"..") {
            return Err(Error::damaged("it is a whiteout of no file"));
        }
        return tree.whiteout(path.with_file_name(OsStr::from_bytes(hidden)));
    }

    let path = path.to_owned();
    let target = entry.link_name_bytes().unwrap_or_default().into_owned();
    // Before POSIX, a directory was a file whose name ends in a slash.
    let is_old_directory = entry_type.is_file() && entry.path_bytes().ends_with(b"/");
    match entry_type {
        _ if is_old_directory => tree.directory(path, metadata(entry, Kind::Directory)?),
        EntryType::Directory => tree.directory(path, metadata(entry, Kind::Directory)?),
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
            let metadata = metadata(entry, Kind::File)?;
            // A file that the store's owner could not read back from disk stays in the skeleton.
            if !entry_type.is_gnu_sparse() && tree.would_be_readable(&path, metadata.mode) {
                skeleton.leave_out(&path, entry.size())?;
            }
            tree.file(path, metadata, entry.size(), entry)
        }
        EntryType::Symlink => {
            let target = OsStr::from_bytes(&target);
            tree.symlink(path, metadata(entry, Kind::Symlink)?, target)
        }
        EntryType::Link => tree.hard_link(path, &entry_path(&target)?),
        EntryType::Fifo => tree.fifo(path, metadata(entry, Kind::Fifo)?),
        EntryType::Char | EntryType::Block => tree.device(path, metadata(entry, Kind::Device)?),
        other => Err(Error::invalid(format_args!(
            "its type {:?} is not supported",
            char::from(other.as_byte())
        ))),
    }
}

pub(crate) fn metadata(entry: &mut tar::Entry<impl Read>, kind: Kind) -> Result<Entry> {
    // Some writers leave a numeric field blank, which Docker reads as zero.
    let header = entry.header();
    let id = |field: io::Result<u64>| {
        u32::try_from(field.unwrap_or(0)).map_err(|_| Error::damaged("its owner is out of range"))
    };
    let mut metadata = Entry {
        kind,
        uid: id(header.uid())?,
        gid: id(header.gid())?,
        mode: header.mode().unwrap_or(0) & 0o7777,
        mtime: (header.mtime().unwrap_or(0).cast_signed(), 0),
        xattrs: Vec::new(),
        device: (kind == Kind::Device).then(|| Device {
            block: header.entry_type().is_block_special(),
            major: header.device_major().ok().flatten().unwrap_or(0),
            minor: header.device_minor().ok().flatten().unwrap_or(0),
        }),
        implied: false,
    };
    // The `tar` crate cannot parse a record that holds a newline, so such an attribute is left out.
    let extensions = entry.pax_extensions().map_err(Error::reading)?;
    for record in extensions.into_iter().flatten().flatten() {
        let key = record.key().unwrap_or_default();
        if key == "mtime" {
            let time = record.value().ok().and_then(parse_time);
            metadata.mtime = time.unwrap_or(metadata.mtime);
        } else if key.starts_with("GNU.sparse.") {
            return Err(Error::invalid(
                "sparse files in PAX format are not supported",
            ));
        } else if let Some(name) = key.strip_prefix("SCHILY.xattr.")
            && !name.starts_with("user.overlay.")
            && !name.starts_with("trusted.overlay.")
        {
            let value = record.value_bytes().to_owned();
            metadata.xattrs.push((name.to_owned(), value));
        }
    }
    Ok(metadata)
}

/// Parses decimal seconds, such as `1700000000.25`.
fn parse_time(text: &str) -> Option<(i64, u32)> {
    let (seconds, fraction) = text.split_once('.').unwrap_or((text, ""));
    let nanoseconds = format!("{fraction:0<9.9}").parse().ok()?;
    Some((seconds.parse().ok()?, nanoseconds))
}
