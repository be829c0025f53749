//! The archives that `ADD` unpacks.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tar::EntryType;

use super::files::Node;
use super::plan::{Plan, Spooled};
use crate::compression::decompress;
use crate::error::{Error, Result, quote};
use crate::layer::listing::Kind;
use crate::layer::unpack::metadata;
use crate::tar_reader::{HeaderGuard, entry_path};

/// Whether it is a tar archive, perhaps compressed. As in Docker, the content decides.
pub(super) fn is_archive(file: impl Read) -> bool {
    let Ok(stream) = decompress(file) else {
        return false;
    };
    let guard = HeaderGuard::default();
    let mut archive = guard.archive(stream);
    let first = archive
        .entries()
        .map(|mut entries| guard.next(&mut entries));
    matches!(first, Ok(Ok(Some(_))))
}

pub(super) fn unpack(file: impl Read, to: &Path, plan: &mut Plan) -> Result<()> {
    let to = plan.make_directories(to)?;
    let guard = HeaderGuard::default();
    let mut archive = guard.archive(decompress(file)?);
    let mut entries = archive.entries().map_err(Error::reading)?;
    // The entries so far, which later hard links can refer to.
    let mut earlier = HashMap::<PathBuf, (Node, Option<Spooled>)>::new();
    while let Some(mut entry) = guard.next(&mut entries)? {
        let (name, entry_type) = (
            entry_path(&entry.path_bytes())?,
            entry.header().entry_type(),
        );
        let link = entry.link_name_bytes().unwrap_or_default().into_owned();
        // Skip the entry for the archive's root, so that the destination keeps its own mode.
        if entry_type != EntryType::XGlobalHeader && !name.as_os_str().is_empty() {
            let (node, spooled) = if entry_type == EntryType::Link {
                earlier.get(&entry_path(&link)?).cloned().ok_or_else(|| {
                    let name = quote(&name);
                    Error::damaged(format_args!("{name} is a hard link to no earlier file"))
                })?
            } else {
                let kind = kind(entry_type, &entry.path_bytes())?;
                let mut node = Node::bare(metadata(&mut entry, kind)?);
                node.link = OsStr::from_bytes(&link).into();
                let spooled = (kind == Kind::File).then(|| plan.spool(&mut entry));
                (node, spooled.transpose()?)
            };
            plan.add(&to.join(&name), node.clone(), spooled)?;
            earlier.insert(name, (node, spooled));
        }
        io::copy(&mut entry, &mut io::sink()).map_err(Error::reading)?;
    }
    if guard.was_cut_short() {
        return Err(Error::damaged("the archive is cut short"));
    }
    // Read to the end, where a compressed stream has its checksum.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(Error::reading)?;
    Ok(())
}

fn kind(entry_type: EntryType, name: &[u8]) -> Result<Kind> {
    Ok(match entry_type {
        EntryType::Directory => Kind::Directory,
        EntryType::Regular if name.ends_with(b"/") => Kind::Directory,
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => Kind::File,
        EntryType::Symlink => Kind::Symlink,
        EntryType::Fifo => Kind::Fifo,
        EntryType::Char | EntryType::Block => Kind::Device,
        other => {
            let (name, letter) = (quote(OsStr::from_bytes(name)), char::from(other.as_byte()));
            let message = format_args!("the type {letter:?} of {name} is not supported");
            return Err(Error::invalid(message));
        }
    })
}
