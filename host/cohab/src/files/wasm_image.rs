//! Sets up the files of a sandbox whose image may not run native code.
//!
//! Such a sandbox has no jail, and is like one without an image. Its workspace is an overlay where
//! the machine allows one, and else a copy of the image. Only the host writes to either, so the
//! journal and the ledger serve both, and they behave alike.

use std::sync::Arc;

use rustix::fs::{AtFlags, Mode};
use tokio_util::sync::CancellationToken;

use super::bare_overlay::{BareOverlay, WasmImage};
use super::copy::{Style, copy_tree};
use super::error::{FileError, FileResult, cannot_prepare};
use super::handle::Handle;
use super::image::occupied_root;
use super::layers::is_opaque;
use super::layout::{Layout, Workspace, protect_read_only, refuse_hiding};
use super::ledger::Quota;
use super::path::GuestPath;
use super::shared::{Files, off_thread, shutting_down};
use super::volume::{SCRATCH, Volume};
use super::walk::{self, Cursor, Step, Walk};
use super::{storage, sys};
use crate::error::{Error, Result};
use crate::limits::Limits;

impl Files {
    pub async fn from_wasm_image(
        layout: &Layout,
        limits: &Limits,
        image: WasmImage,
    ) -> Result<Arc<Self>> {
        sys::survive_file_size_limit();
        let (layout, quotas) = (layout.clone(), Quota::for_files(limits));
        let made = off_thread(move |cancel| {
            let (volumes, overlay) = open(&layout, &image, cancel)?;
            let sweep = storage::sweep_once(None, || layout.host_paths());
            let mut files = Self::new(volumes, quotas, sweep);
            files.bare_overlay = overlay.map(Box::new);
            Ok(Arc::new(files))
        });
        made.await.map_err(shutting_down)?
    }
}

/// The volumes, the workspace first.
fn open(
    layout: &Layout,
    image: &WasmImage,
    cancel: &CancellationToken,
) -> Result<(Vec<Volume>, Option<BareOverlay>)> {
    let mut volumes = layout.open_named()?;
    let source = match &layout.workspace {
        Workspace::CopyOf(path) => volumes.remove(0).handle().map(|dir| (dir, path)),
        Workspace::Empty | Workspace::InPlace(_) => None,
    };
    if volumes.first().is_some_and(Volume::is_workspace) {
        return Err(occupied_root());
    }
    let (workspace, overlay) = match BareOverlay::mount(image, None, cancel)? {
        Some((workspace, overlay)) => (workspace, Some(overlay)),
        None => (copy_of(image, cancel)?, None),
    };
    let root = workspace.make_handle().map_err(cannot_prepare)?;
    if let Some((source, path)) = source {
        copy_tree(
            source,
            root.clone(),
            Style::WithModes,
            &path.to_string_lossy(),
            cancel,
        )?;
    }
    let at = GuestPath::ROOT.join(SCRATCH);
    for mount in volumes.iter().filter(|it| it.at.below(&at).is_none()) {
        refuse_hiding(&root, &mount.at)?;
    }
    let saved = sys::lookup(&root, SCRATCH).map_err(cannot_prepare)?;
    let is_scratch = saved.is_none_or(|it| it.is_dir() && has_scratch(image));
    if is_scratch && !volumes.iter().any(Volume::is_at_tmp) {
        let scratch = Volume::scratch();
        if saved.is_some() {
            let from = sys::open_dir(&root, SCRATCH).map_err(cannot_prepare)?;
            let to = scratch.make_handle().map_err(cannot_prepare)?;
            copy_tree(from, to, Style::WithModes, at.as_str(), cancel)?;
        }
        volumes.push(scratch);
    }
    volumes.insert(0, workspace);
    protect_read_only(&mut volumes);
    Ok((volumes, overlay))
}

/// Whether the image's `/tmp` is saved scratch space. That has the sticky bit, which a project's
/// own `tmp` does not.
fn has_scratch(image: &WasmImage) -> bool {
    let mut layers = image.layers.iter().rev();
    let saved = layers.find_map(|layer| rustix::fs::lstat(layer.join(SCRATCH)).ok());
    saved.is_some_and(|it| Mode::from_raw_mode(it.st_mode).contains(Mode::SVTX))
}

/// A workspace that holds what an overlay of the image would show.
fn copy_of(image: &WasmImage, cancel: &CancellationToken) -> Result<Volume> {
    let copy = Volume::temporary(GuestPath::ROOT);
    let root = copy.make_handle().map_err(cannot_prepare)?;
    let failed = |error: FileError| -> Error { error.for_owner("cannot copy the image") };
    for layer in &image.layers {
        // A snapshot can hold files that their owner may not read.
        let layer = sys::open_host_dir(layer).and_then(|layer| layer.overriding_modes());
        let layer = layer.map_err(|errno| failed(errno.into()))?;
        remove_hidden(&layer, &root, cancel).map_err(failed)?;
        copy_tree(
            layer,
            root.clone(),
            Style::WithModes,
            "the image's /",
            cancel,
        )?;
    }
    Ok(copy)
}

/// Deletes from `root` all that `layer` hides or replaces.
fn remove_hidden(layer: &Handle, root: &Handle, cancel: &CancellationToken) -> FileResult<()> {
    let (mut walk, mut below) = (
        Walk::new(layer.clone(), cancel)?,
        Cursor::new(root.clone())?,
    );
    while let Some(step) = walk.step()? {
        let Step::Visit(found) = step else {
            below.up()?;
            continue;
        };
        let (dir, name) = (below.dir(), &found.name);
        match sys::lookup(dir, name)? {
            None => {}
            Some(old) if !old.is_dir() => sys::remove(dir, name, AtFlags::empty())?,
            Some(_) if found.status.is_dir() && !is_opaque(walk.dir(), name)? => {
                below.down(name)?;
                walk.enter(found)?;
            }
            Some(_) => {
                walk::empty(sys::open_dir(dir, name)?)?;
                sys::remove(dir, name, AtFlags::REMOVEDIR)?;
            }
        }
    }
    Ok(())
}
