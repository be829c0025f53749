//! Writes an upper directory as a layer when other users have files in it, which the host cannot
//! read. A helper that can read them makes a tar archive, which is translated here.

use std::collections::HashSet;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use cohab_images::{Content, FileInfo, LayerWriter};
use rustix::io::Errno;
use tar::EntryType;
use tokio_util::sync::CancellationToken;

use super::handle::Handle;
use super::image::GENERATED;
use super::layers::OPAQUE;
use super::owners::{Archive, OwnerRules};
use super::sys;
use crate::error::{Error, Result};

pub(super) fn pack(
    upper: &Handle,
    archive: Archive,
    owners: &OwnerRules,
    layer: &mut LayerWriter,
    cancel: &CancellationToken,
) -> Result<()> {
    let packed = std::thread::scope(|scope| {
        let (upper, (reader, writer)) = (sys::host_path(upper)?, io::pipe()?);
        let write = move || archive(&upper, &GENERATED, writer.into());
        let helper = std::thread::Builder::new().spawn_scoped(scope, write)?;
        let translated = translate(BufReader::new(reader), owners, layer, cancel);
        let archived = helper
            .join()
            .unwrap_or_else(|it| std::panic::resume_unwind(it));
        // If the reader fails, so does the helper, so report the reader's error first.
        translated.and(archived)
    });
    packed.map_err(|cause| match cause.downcast() {
        Ok(error) => Error::from_store(error),
        Err(cause) => Error::io("cannot read the sandbox's files for the snapshot", cause),
    })
}

fn translate(
    reader: impl Read,
    owners: &OwnerRules,
    layer: &mut LayerWriter,
    cancel: &CancellationToken,
) -> io::Result<()> {
    // Overlayfs hard-links all its whiteouts to one file, so a link to a whiteout is one too.
    let mut whiteouts = HashSet::new();
    let mut archive = tar::Archive::new(reader);
    for entry in archive.entries()? {
        if cancel.is_cancelled() {
            return Err(Errno::CANCELED.into());
        }
        let mut entry = entry?;
        let (path, kind) = (relative(&entry.path()?), entry.header().entry_type());
        if path.as_os_str().is_empty() {
            continue;
        }
        let target = entry.link_name()?.unwrap_or_default().into_owned();
        let (info, is_opaque) = describe(&mut entry, &path, owners)?;
        let first = relative(&target);
        let content = match kind {
            EntryType::Directory => Content::Directory,
            EntryType::Regular => Content::File(entry.size(), &mut entry),
            EntryType::Symlink => Content::Symlink(&target),
            EntryType::Fifo => Content::Fifo,
            EntryType::Link if !whiteouts.contains(&first) => Content::HardLink(&first),
            _ => {
                layer.remove(&path)?;
                whiteouts.insert(path);
                continue;
            }
        };
        layer.add(&path, info, content)?;
        if is_opaque {
            layer.clear(&path)?;
        }
    }
    io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop)
}

/// Returns the entry's owner, mode and time, and whether it is an opaque directory.
fn describe(
    entry: &mut tar::Entry<impl Read>,
    path: &Path,
    owners: &OwnerRules,
) -> io::Result<(FileInfo, bool)> {
    let header = entry.header();
    let (uid, gid) = owners.of(path, (header.uid()? as u32, header.gid()? as u32))?;
    let (mode, is_dir) = (header.mode()?, header.entry_type().is_dir());
    let (mut mtime, mut is_opaque) = ((header.mtime()?.cast_signed(), 0), false);
    for record in entry.pax_extensions()?.into_iter().flatten() {
        // The `tar` crate cannot parse a record that holds a newline, and would cut the name short.
        let unreadable =
            |_| io::Error::other(format!("the name that starts {path:?} has a line break"));
        let record = record.map_err(unreadable)?;
        let (key, value) = (record.key().unwrap_or(""), record.value().unwrap_or(""));
        if let ("mtime", Some((_, fraction))) = (key, value.split_once('.')) {
            mtime.1 = format!("{fraction:0<9.9}").parse().unwrap_or(0);
        }
        is_opaque |= is_dir && key.strip_prefix("SCHILY.xattr.") == Some(OPAQUE) && value == "y";
    }
    Ok((
        FileInfo {
            uid,
            gid,
            mode,
            mtime,
        },
        is_opaque,
    ))
}

fn relative(path: &Path) -> PathBuf {
    path.strip_prefix(".").unwrap_or(path).into()
}
