//! A directory that holds a root filesystem. It is copied, so that the image never changes.

use std::fs::Metadata;
use std::io::{self, BufWriter};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use sha2::{Digest as _, Sha256};
use walkdir::WalkDir;

use crate::compression::{BUFFER_BYTES, too_large};
use crate::digest::Digest;
use crate::error::{Error, InStore, Result};
use crate::image::Image;
use crate::import::Importer;
use crate::layer::pack::Packer;
use crate::layer::unpack::unpack;
use crate::limits;

const TAR_BLOCK_BYTES: u64 = 512;

#[derive(PartialEq, Eq)]
pub(crate) struct Survey {
    pub fingerprint: Digest,
    /// About the size of the directory as a tar stream.
    bytes: u64,
}

/// Reads the metadata of every file, and the content of none.
pub(crate) fn survey(importer: Importer, root: &Path) -> Result<Survey> {
    let (mut hasher, mut bytes) = (Sha256::new(), 0_u64);
    walk(importer, root, |_, name, metadata| {
        hasher.update(name.as_os_str().as_encoded_bytes());
        hasher.update([0]);
        hash_metadata(&mut hasher, metadata);
        let content = if metadata.is_file() {
            metadata.len()
        } else {
            0
        };
        if content > limits::LAYER_BYTES {
            return Err(too_large());
        }
        bytes = bytes.saturating_add(TAR_BLOCK_BYTES + content.next_multiple_of(TAR_BLOCK_BYTES));
        Ok(())
    })?;
    let fingerprint = Digest::finish(hasher);
    Ok(Survey { fingerprint, bytes })
}

/// Any change to a file moves its ctime, which no program can set back.
pub(crate) fn hash_metadata(hasher: &mut Sha256, it: &Metadata) {
    for number in [it.ino(), it.size()] {
        hasher.update(number.to_le_bytes());
    }
    for time in [it.mtime(), it.mtime_nsec(), it.ctime(), it.ctime_nsec()] {
        hasher.update(time.to_le_bytes());
    }
}

pub(crate) fn import(importer: Importer, root: &Path) -> Result<Image> {
    let Importer { layout, job } = importer;
    let before = survey(importer, root)?;
    job.expect(before.bytes);
    let top = root.metadata().map_err(|it| Error::opening(root, it))?;
    let (reader, writer) = io::pipe().in_store(layout.root())?;
    let pack = || {
        let writer = BufWriter::with_capacity(BUFFER_BYTES, writer);
        let mut packer = Packer::new(writer, (top.uid(), top.gid()));
        walk(importer, root, |path, name, it| packer.add(path, name, it))?;
        packer.finish()
    };
    let (layer, diff_id) = std::thread::scope(|scope| {
        let packing = std::thread::Builder::new().spawn_scoped(scope, pack);
        let packing = packing.in_store(layout.root())?;
        let unpacked = unpack(layout, job, job.track(reader));
        let packed = packing
            .join()
            .unwrap_or_else(|it| std::panic::resume_unwind(it));
        // Check both results: a packer that fails between files still ends its stream properly.
        unpacked.and_then(|unpacked| packed.map(|()| unpacked))
    })?;
    if survey(importer, root)? != before {
        return Err(Error::invalid("it changed while it was being copied"));
    }
    importer.root_filesystem(layer, diff_id)
}

/// Visits every file with its path and its name below `root`, in a fixed order. It follows no
/// link, and enters neither another filesystem nor the store.
fn walk(
    importer: Importer,
    root: &Path,
    mut visit: impl FnMut(&Path, &Path, &Metadata) -> Result<()>,
) -> Result<()> {
    let failed = |error: walkdir::Error| {
        let path = error.path().unwrap_or(root).to_owned();
        let cause = error.into_io_error();
        Error::opening(&path, cause.unwrap_or(io::ErrorKind::Other.into()))
    };
    if root == importer.layout.root() {
        return Err(Error::invalid("it is the image store"));
    }
    let entries = WalkDir::new(root)
        .same_file_system(true)
        .sort_by_file_name();
    for entry in entries
        .into_iter()
        .filter_entry(|it| it.path() != importer.layout.root())
    {
        importer.job.check()?;
        let entry = entry.map_err(failed)?;
        let name = entry.path().strip_prefix(root).unwrap_or(entry.path());
        let metadata = entry.path().symlink_metadata();
        let metadata = metadata.map_err(|cause| Error::opening(entry.path(), cause))?;
        visit(entry.path(), name, &metadata)?;
    }
    Ok(())
}
