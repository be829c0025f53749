//! Reading an untrusted tar stream.

use std::cell::Cell;
use std::ffi::OsStr;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::error::{Error, InStore, Result, quote};
use crate::limits;

/// Watches what the `tar` crate reads between entries. The crate buffers a header's extensions
/// whatever their size, and treats a stream that is cut off there as complete.
#[derive(Default)]
pub(crate) struct HeaderGuard {
    /// The bytes that the header being read may still take, or `None` within an entry's content.
    allowance: Cell<Option<u64>>,
    ran_out: Cell<bool>,
}

impl HeaderGuard {
    pub fn archive<R: Read>(&self, reader: R) -> tar::Archive<Guarded<'_, R>> {
        let guard = self;
        tar::Archive::new(Guarded { guard, reader })
    }

    /// The next entry. Unless the archive seeks, the last one's content must have been read.
    pub fn next<T>(&self, entries: &mut impl Iterator<Item = io::Result<T>>) -> Result<Option<T>> {
        self.allowance.set(Some(limits::HEADER_BYTES));
        let entry = entries.next().transpose();
        self.allowance.set(None);
        entry.map_err(|cause| match cause.downcast::<Error>() {
            Ok(error) => error,
            Err(cause) => Error::damaged(format_args!(
                "it is not a tar archive, or is damaged: {cause}"
            )),
        })
    }

    /// Whether the stream stopped without the blocks that end an archive.
    pub fn was_cut_short(&self) -> bool {
        self.ran_out.get()
    }
}

pub(crate) struct Guarded<'a, R> {
    guard: &'a HeaderGuard,
    reader: R,
}

impl<R: Read> Read for Guarded<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        if let Some(allowance) = self.guard.allowance.get() {
            let left = allowance.checked_sub(count as u64).ok_or_else(|| {
                let limit = limits::HEADER_BYTES >> 20;
                Error::limit(format_args!(
                    "an entry's header is larger than the limit of {limit} MiB"
                ))
            })?;
            self.guard.allowance.set(Some(left));
            self.guard.ran_out.set(count == 0 && !buffer.is_empty());
        }
        Ok(count)
    }
}

impl<R: Seek> Seek for Guarded<'_, R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.reader.seek(to)
    }
}

/// An entry's name as a path below the archive's root, which is itself the empty path.
pub(crate) fn entry_path(name: &[u8]) -> Result<PathBuf> {
    let shown = || quote(OsStr::from_bytes(name));
    let parts = name.split(|byte| *byte == b'/');
    let parts = parts.filter(|part| !matches!(*part, b"" | b"."));
    if name.contains(&0) {
        return Err(Error::damaged(format_args!("{} holds a NUL", shown())));
    }
    if parts.clone().any(|part| part == b"..") {
        let message = format!("{} could leave the image: it holds `..`", shown());
        return Err(Error::damaged(message));
    }
    if name.len() > limits::PATH_BYTES
        || parts.clone().count() > limits::PATH_DEPTH
        || parts.clone().any(|part| part.len() > limits::NAME_BYTES)
    {
        return Err(Error::limit(format_args!(
            "{} is past the limit for a path: {} bytes, {} levels, and {} bytes in a name",
            shown(),
            limits::PATH_BYTES,
            limits::PATH_DEPTH,
            limits::NAME_BYTES
        )));
    }
    Ok(parts.map(OsStr::from_bytes).collect())
}

/// Copies image data to the file at `path` in the store. A read error blames the image, and a write
/// error the store.
pub(crate) fn copy_to_store(
    mut from: impl Read,
    mut to: impl Write,
    path: &Path,
    buffer: &mut [u8],
) -> Result<u64> {
    let mut total = 0;
    loop {
        match from.read(buffer) {
            Ok(0) => return Ok(total),
            Ok(count) => {
                to.write_all(&buffer[..count]).in_store(path)?;
                total += count as u64;
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(Error::reading(error)),
        }
    }
}
