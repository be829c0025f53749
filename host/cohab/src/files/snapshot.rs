//! Writes a sandbox's own files as a layer: all that lies over its image, at one moment.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use cohab_images::{Content, FileInfo, Layer, LayerWriter, Store};
use rustix::fs::{self, AtFlags, FileType, OFlags};
use tokio_util::sync::CancellationToken;

use super::access::FileAccess;
use super::error::FileError;
use super::handle::{Base, Handle, with_true_modes};
use super::image::GENERATED;
use super::layers::{is_opaque, is_whiteout};
use super::metadata::{FileId, Status};
use super::owners::{OwnerRules, Owners};
use super::shared::{Files, shutting_down};
use super::volume::{SCRATCH, Volume};
use super::walk::{Found, Step, Walk};
use super::{subordinate, sys};
use crate::error::{Error, Result};

const SCRATCH_INFO: FileInfo = FileInfo {
    uid: 0,
    gid: 0,
    mode: 0o1777,
    mtime: (0, 0),
};

impl FileAccess {
    /// Native processes should be paused. Fails with [`Error::Busy`] if a wasm guest has one of
    /// the files open for writing.
    pub async fn write_layer(&self, store: Store, owners: Owners) -> Result<Layer> {
        let done = self.exclusively(move |permit, cancel| {
            let users = permit.ledger().lock().writers();
            if !users.is_empty() {
                return Err(Error::Busy { users });
            }
            let mut layer = store.new_layer().map_err(Error::from_store)?;
            pack(permit.files(), owners, &mut layer, cancel)?;
            layer.finish().map_err(Error::from_store)
        });
        done.await.map_err(shutting_down)?
    }
}

fn pack(
    files: &Files,
    owners: Owners,
    layer: &mut LayerWriter,
    cancel: &CancellationToken,
) -> Result<()> {
    let layers = files
        .overlay
        .as_ref()
        .map_or(&[][..], |it| &it.lower.layers);
    let owners = OwnerRules::new(owners, layers).map_err(|it| cannot_read(it, Path::new("")))?;
    let mut packer = Packer {
        layer,
        owners,
        cancel,
        linked: HashMap::new(),
    };
    if let Some(overlay) = &files.overlay {
        if let Some(archive) = packer.owners.archiver() {
            return subordinate::pack(
                &overlay.upper,
                archive,
                &packer.owners,
                packer.layer,
                cancel,
            );
        }
        let is_generated = |path: &Path| GENERATED.iter().any(|it| path == Path::new(it));
        return packer.tree(&overlay.upper, Tree::Upper, is_generated);
    }

    let workspace = &files.volumes[0];
    // A workspace that is used in place can contain a read-only mount, which must be left out.
    let is_in_place = workspace.host_dir().is_some();
    let is_left_out = |path: &Path| {
        let is_there = |volume: &Volume| volume.at.as_str()[1..] == *path.as_os_str();
        let mut others = files.volumes[1..].iter();
        others.any(|volume| (is_in_place || volume.is_scratch) && is_there(volume))
    };
    if let Some(overlay) = &files.bare_overlay {
        packer.tree(&overlay.upper, Tree::Upper, is_left_out)?;
    } else {
        packer
            .layer
            .clear(Path::new(""))
            .map_err(Error::from_store)?;
        if let Some(root) = workspace.handle() {
            packer.tree(&root, Tree::Workspace, is_left_out)?;
        }
    }
    let scratch = files.volumes.iter().find(|volume| volume.is_scratch);
    if let Some(root) = scratch.and_then(|volume| volume.handle()) {
        let path = Path::new(SCRATCH);
        let added = packer.layer.add(path, SCRATCH_INFO, Content::Directory);
        added.map_err(Error::from_store)?;
        // Mark `/tmp` opaque only if a layer lies below, as some file systems cannot store the
        // mark.
        if files.bare_overlay.is_some() {
            packer.layer.clear(path).map_err(Error::from_store)?;
        }
        packer.tree(&root, Tree::Scratch, |_| false)?;
    }
    Ok(())
}

/// Which of the sandbox's trees is being packed.
#[derive(Clone, Copy, PartialEq)]
enum Tree {
    /// An overlay's upper directory, with its marks for what was deleted.
    Upper,
    Workspace,
    Scratch,
}

struct Packer<'a> {
    layer: &'a mut LayerWriter,
    owners: OwnerRules,
    cancel: &'a CancellationToken,
    /// The first name of each file that has several.
    linked: HashMap<FileId, PathBuf>,
}

impl Packer<'_> {
    fn tree(
        &mut self,
        root: &Handle,
        tree: Tree,
        is_left_out: impl Fn(&Path) -> bool,
    ) -> Result<()> {
        let top = Path::new(if tree == Tree::Scratch { SCRATCH } else { "" });
        let mut walk = Walk::new(root.clone(), self.cancel).map_err(|it| cannot_read(it, top))?;
        while let Some(step) = walk
            .step()
            .map_err(|it| cannot_read(it, &top.join(walk.path())))?
        {
            let (Step::Visit(found), path) = (step, top.join(walk.path())) else {
                continue;
            };
            if is_left_out(&path) {
                continue;
            }
            self.entry(walk.dir(), &found, &path, tree)?;
            if found.status.is_dir() {
                walk.enter(found).map_err(|it| cannot_read(it, &path))?;
            }
        }
        Ok(())
    }

    fn entry(&mut self, dir: &Handle, found: &Found, path: &Path, tree: Tree) -> Result<()> {
        let (Found { name, status }, is_upper) = (found, tree == Tree::Upper);
        let failed = |errno| cannot_read(errno, path);
        let stat = || with_true_modes(|| fs::statat(dir, name, AtFlags::SYMLINK_NOFOLLOW));
        let stat = dir.attempt(name, stat).map_err(failed)?;
        let (uid, gid) = self
            .owners
            .of(path, (stat.st_uid, stat.st_gid))
            .map_err(failed)?;
        let info = FileInfo {
            uid,
            gid,
            mode: status.mode.bits() as _,
            mtime: (status.modified.tv_sec, status.modified.tv_nsec as _),
        };
        let written = match status.file_type {
            FileType::Directory => {
                let added = self.layer.add(path, info, Content::Directory);
                match is_upper && is_opaque(dir, name).map_err(failed)? {
                    true => added.and_then(|()| self.layer.clear(path)),
                    false => added,
                }
            }
            FileType::RegularFile => match self.first_name(status, path) {
                Some(first) => self.layer.add(path, info, Content::HardLink(&first)),
                None => {
                    let (mut file, now) =
                        sys::open_file(dir, name, OFlags::RDONLY).map_err(failed)?;
                    self.layer
                        .add(path, info, Content::File(now.size, &mut file))
                }
            },
            FileType::Symlink => {
                let target = sys::read_link(dir, name).map_err(failed)?;
                self.layer.add(path, info, Content::Symlink(&target))
            }
            FileType::Fifo if is_upper => self.layer.add(path, info, Content::Fifo),
            // A layer cannot hold a socket, but a socket still hides what the image has at its
            // path.
            _ if is_upper
                && (is_whiteout(status) || self.owners.image_has(path).map_err(failed)?) =>
            {
                self.layer.remove(path)
            }
            _ => Ok(()),
        };
        written.map_err(Error::from_store)
    }

    /// The name under which the layer has this file already, if it does.
    fn first_name(&mut self, status: &Status, path: &Path) -> Option<PathBuf> {
        if status.links <= 1 {
            return None;
        }
        let first = self.linked.entry(status.id).or_insert_with(|| path.into());
        (first != path).then(|| first.clone())
    }
}

fn cannot_read(error: impl Into<FileError>, path: &Path) -> Error {
    let context = format!("cannot read /{} for the snapshot", path.display());
    error.into().for_owner(context)
}
