//! A hash of files, which changes when their names, modes or contents do.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result};
use blake3::Hasher;
use walkdir::{DirEntry, WalkDir};

/// Every bit of a file's mode.
pub const WHOLE_MODE: u32 = u32::MAX;
/// Only a file's kind, and whether its owner may run it. A checkout's umask decides the rest.
pub const PORTABLE_MODE: u32 = 0o170_100;

/// Hashes files and whole directories, with the bits of their modes that are in `mask`. Where they
/// are, and their times, play no part. Batches store such hashes, so this must never change.
pub fn digest(paths: impl IntoIterator<Item = impl AsRef<Path>>, mask: u32) -> Result<String> {
    let mut hasher = Hasher::new();
    for root in paths {
        let root = root.as_ref();
        let cannot_read = |path: &Path| format!("cannot read {}", path.display());
        let real = root.canonicalize().with_context(|| cannot_read(root))?;
        for entry in WalkDir::new(&real).sort_by_file_name() {
            let entry = entry.with_context(|| cannot_read(root))?;
            add(&mut hasher, &real, &entry, mask).with_context(|| cannot_read(entry.path()))?;
        }
    }
    Ok(hasher.finalize().to_string())
}

fn add(hasher: &mut Hasher, root: &Path, entry: &DirEntry, mask: u32) -> Result<()> {
    let path = entry.path();
    let mut content = Hasher::new();
    if entry.file_type().is_file() {
        content.update_reader(File::open(path)?)?;
    } else if entry.file_type().is_symlink() {
        content.update(fs::read_link(path)?.as_os_str().as_bytes());
    }
    hasher.update(path.strip_prefix(root)?.as_os_str().as_bytes());
    hasher.update(b"\0");
    hasher.update(&(fs::symlink_metadata(path)?.mode() & mask).to_le_bytes());
    hasher.update(content.finalize().as_bytes());
    Ok(())
}
