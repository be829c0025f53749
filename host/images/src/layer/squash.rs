//! Merges neighbouring layers into one that has the same effect on those below.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::layer::listing::{Entry, Kind, Listing, remove_below};
use crate::layer::skeleton::Replay;
use crate::layer::writer::{Content, FileInfo, LayerWriter};
use crate::tar_reader::entry_path;

/// What is left once the layers are stacked.
#[derive(Default)]
struct Stack {
    /// Each entry that shows, with the position of its layer.
    shown: BTreeMap<PathBuf, (usize, Entry)>,
    /// The paths at and inside which nothing of the layers below shows.
    hidden: BTreeMap<PathBuf, ()>,
}

/// Writes the merge of `layers` to `writer`. They are directories in the store, lowest first.
pub(crate) fn squash(layers: &[PathBuf], writer: &mut LayerWriter) -> Result<()> {
    let mut stack = Stack::default();
    for (position, layer) in layers.iter().enumerate() {
        stack.push(position, Listing::read(layer)?);
    }
    for (path, (_, entry)) in &stack.shown {
        if entry.kind == Kind::Directory && !entry.implied && !path.as_os_str().is_empty() {
            writer.add(path, info(entry), Content::Directory)?;
        }
    }
    for path in stack.hidden.keys() {
        match stack.shown.get(path).map(|(_, entry)| entry.kind) {
            Some(Kind::Directory) => writer.clear(path)?,
            None | Some(Kind::Device) => writer.remove(path)?,
            Some(_) => {}
        }
    }
    for (position, layer) in layers.iter().enumerate() {
        stack.copy_files(position, layer, writer)?;
    }
    Ok(())
}

impl Stack {
    fn push(&mut self, position: usize, listing: Listing) {
        for path in &listing.whiteouts {
            self.shown.remove(Path::new(path));
        }
        for path in listing.opaque.into_iter().chain(listing.whiteouts) {
            self.hide(path.into());
        }
        for (path, entry) in listing.entries {
            let path = PathBuf::from(path);
            let below = self.shown.get(&path).map(|(_, below)| below.kind);
            if entry.kind != Kind::Directory {
                self.hide(path.clone());
            } else if entry.implied && below == Some(Kind::Directory) {
                continue;
            }
            self.shown.insert(path, (position, entry));
        }
    }

    fn hide(&mut self, path: PathBuf) {
        remove_below(&mut self.shown, &path);
        remove_below(&mut self.hidden, &path);
        self.hidden.insert(path, ());
    }

    /// Writes the entries of one layer that are still visible, except its directories.
    fn copy_files(&self, position: usize, layer: &Path, writer: &mut LayerWriter) -> Result<()> {
        let shown = |path: &Path| self.shown.get(path).filter(|(from, _)| *from == position);
        // A file whose first name is gone takes the first of its other names that is left.
        let mut renamed = HashMap::new();
        each_entry(layer, |path, target, entry| {
            if entry.header().entry_type().is_hard_link() && shown(&path).is_some() {
                let first = entry_path(target.as_bytes())?;
                if shown(&first).is_none() {
                    renamed.entry(first).or_insert(path);
                }
            }
            Ok(())
        })?;
        let name_of = |path: PathBuf| renamed.get(&path).cloned().unwrap_or(path);
        each_entry(layer, |path, target, entry| {
            let path = name_of(path);
            let Some((_, listed)) = shown(&path) else {
                return Ok(());
            };
            let first;
            let content = match listed.kind {
                Kind::Directory | Kind::Device => return Ok(()),
                _ if entry.header().entry_type().is_hard_link() => {
                    first = name_of(entry_path(target.as_bytes())?);
                    if first == path {
                        return Ok(());
                    }
                    Content::HardLink(&first)
                }
                Kind::File => Content::File(entry.size(), entry),
                Kind::Symlink => Content::Symlink(target.as_ref()),
                Kind::Fifo => Content::Fifo,
            };
            writer.add(&path, info(listed), content)
        })
    }
}

/// Calls `visit` with the path and the link's target of each entry in the layer's stream.
fn each_entry(
    layer: &Path,
    mut visit: impl FnMut(PathBuf, &OsStr, &mut tar::Entry<Replay>) -> Result<()>,
) -> Result<()> {
    let mut archive = tar::Archive::new(Replay::open(layer)?);
    for entry in archive.entries().map_err(Error::reading)? {
        let mut entry = entry.map_err(Error::reading)?;
        if !entry.header().entry_type().is_pax_global_extensions() {
            let path = entry_path(&entry.path_bytes())?;
            let target = entry.link_name_bytes().unwrap_or_default().into_owned();
            visit(path, OsStr::from_bytes(&target), &mut entry)?;
        }
    }
    Ok(())
}

fn info(entry: &Entry) -> FileInfo {
    FileInfo {
        uid: entry.uid,
        gid: entry.gid,
        mode: entry.mode,
        mtime: entry.mtime,
    }
}
