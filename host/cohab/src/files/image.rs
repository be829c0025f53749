//! Sets up the files of a sandbox that has an image.
//!
//! That takes two steps, with a jail's start between them. [`ImageStorage`] provides the directories
//! that the jail mounts. The jail's overlay then becomes the workspace, so both kinds of guest share
//! one view. The handle on it has nothing mounted below it, so no path leads to the jail's `/proc`.
//! `/tmp` is part of the overlay, so that what the image has there costs nothing.

use std::any::Any;
use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::Mode;
use rustix::io::Errno;
use tokio_util::sync::CancellationToken;

use super::access::FileAccess;
use super::attributes::copy_attributes;
use super::copy::{Style, copy_tree, copy_tree_except};
use super::error::{FileError, FileResult, cannot_prepare};
use super::handle::{Handle, NewOwner, Rules, switching_user};
use super::host_path::HostDir;
use super::journal::inventory;
use super::layers::Merged;
use super::layout::{Layout, Workspace, protect_read_only, refuse_hiding};
use super::ledger::Quota;
use super::metadata::FileKind;
use super::overlay::{CopyOwned, Overlay, ROOT_MODE, StorageDir, UPPER, WORK};
use super::path::GuestPath;
use super::recount::Recount;
use super::shared::{Files, off_thread, shutting_down};
use super::storage::{self, Reclaim, Sweep};
use super::sys;
use super::upper::{Lower, Scan};
use super::volume::Volume;
use super::walk::names_in;
use crate::error::{Error, Result};
use crate::limits::Limits;

/// The jail mounts these for native processes. To everyone else they are empty.
const KERNEL_DIRS: [&str; 3] = ["dev", "proc", "sys"];
/// The jail's own files, which are read-only.
const JAIL_DIR: &str = ".cohab";
/// The files that the jail puts on top of every image.
pub(super) const GENERATED: [&str; 2] = ["etc/hostname", "etc/hosts"];
/// The directories in which the jail puts files of the host's own system.
const HOST_PARENTS: [&str; 3] = ["", "etc", "var"];

/// What an image is made of.
#[derive(Clone, Debug)]
pub(crate) struct ImageLayout {
    /// The lowest comes first. The host's own system has none.
    pub layers: Vec<PathBuf>,
    /// The host's directories that are shown read-only, at the same paths.
    pub host_directories: Vec<PathBuf>,
    pub reclaim: Reclaim,
    pub copy_owned: CopyOwned,
}

/// A directory for the jail to mount.
pub(crate) struct Bind {
    pub directory: OwnedFd,
    /// Where to mount it. The path has no links in it.
    pub path: GuestPath,
    pub read_only: bool,
}

/// The directories of a sandbox whose jail is yet to start. Dropping it deletes them.
pub(crate) struct ImageStorage {
    lower: Lower,
    host_directories: Vec<PathBuf>,
    copy_owned: CopyOwned,
    upper: Handle,
    /// Parents come first.
    mounts: Vec<Volume>,
    origin: Origin,
    quotas: (Quota, Quota),
    sweep: Sweep,
    home: StorageDir,
}

enum Origin {
    /// With the directory to copy on top of the image, if there is one.
    New(Option<HostDir>),
    Fork,
}

impl ImageStorage {
    pub async fn create(layout: &Layout, limits: &Limits, image: ImageLayout) -> Result<Self> {
        sys::survive_file_size_limit();
        let (layout, quotas) = (layout.clone(), Quota::for_files(limits));
        let made = off_thread(move |_| Self::make(&layout, quotas, image)).await;
        made.map_err(shutting_down)?
    }

    fn make(layout: &Layout, quotas: (Quota, Quota), image: ImageLayout) -> Result<Self> {
        let mut mounts = layout.open_named()?;
        let source = match layout.workspace {
            Workspace::CopyOf(_) => mounts.remove(0).host_dir(),
            Workspace::Empty | Workspace::InPlace(_) => None,
        };
        let merged = Merged::root(&image.layers).map_err(cannot_prepare)?;
        for index in 0..mounts.len() {
            if let Some(source) = &source {
                refuse_hiding(&source.handle, &mounts[index].at)?;
            }
            mounts[index].at = mount_point(&mounts[index].at, &merged, &mounts[..index])?;
        }
        protect_read_only(&mut mounts);
        let mut storage = Self::empty(&image, quotas).map_err(cannot_prepare)?;
        for mount in &mut mounts {
            mount.share_with_jail().map_err(cannot_prepare)?;
        }
        mounts.sort_by(|a, b| a.at.cmp(&b.at));
        storage.mounts = mounts;
        storage.origin = Origin::New(source);
        storage.sweep = storage::sweep_once(Some(image.reclaim), || layout.host_paths());
        Ok(storage)
    }

    fn empty(image: &ImageLayout, quotas: (Quota, Quota)) -> FileResult<Self> {
        let home = StorageDir::create(image.reclaim)?;
        home.make_dir(WORK, Mode::RWXU)?;
        Ok(Self {
            lower: Lower {
                layers: image.layers.clone(),
                generated: BTreeMap::new(),
            },
            host_directories: image.host_directories.clone(),
            copy_owned: image.copy_owned,
            upper: home.make_dir(UPPER, ROOT_MODE)?,
            mounts: Vec::new(),
            origin: Origin::Fork,
            quotas,
            sweep: Sweep::default(),
            home,
        })
    }

    /// The overlay's upper directory.
    pub fn upper(&self) -> PathBuf {
        self.home.path().join(UPPER)
    }

    /// The overlay's work directory.
    pub fn work(&self) -> PathBuf {
        self.home.path().join(WORK)
    }

    /// The mounts, parents first.
    pub fn binds(&self) -> Result<Vec<Bind>> {
        let bind = |mount: &Volume| {
            Ok(Bind {
                directory: mount.make_handle()?.as_fd().try_clone_to_owned()?,
                path: mount.at.clone(),
                read_only: mount.read_only,
            })
        };
        self.mounts
            .iter()
            .map(bind)
            .collect::<FileResult<_>>()
            .map_err(cannot_prepare)
    }

    /// Takes `root`, the overlay with nothing mounted on it, as the workspace, and copies the
    /// owner's files into it. No native process may run until this returns.
    ///
    /// While the result of `switch_user` lives, the thread must create files as the jail's user.
    pub async fn attach<G: Any>(
        self,
        root: OwnedFd,
        switch_user: impl Fn() -> io::Result<G> + Send + Sync + 'static,
    ) -> Result<Arc<Files>> {
        let rules = Rules {
            overrides_modes: true,
            has_native_writers: true,
            new_owner: NewOwner::Jail(switching_user(switch_user)),
        };
        let attached = off_thread(move |cancel| self.finish(rules.apply_to(root), cancel)).await;
        attached.map_err(shutting_down)?
    }

    fn finish(mut self, root: Handle, cancel: &CancellationToken) -> Result<Arc<Files>> {
        if let Origin::New(_) = self.origin {
            let has_host = !self.host_directories.is_empty();
            let found = generated(&root, &self.lower.layers, has_host, cancel);
            self.lower.generated = found.map_err(cannot_prepare)?;
        }
        let writable = self.mounts.iter().filter(|mount| !mount.read_only);
        let counted = writable
            .filter_map(Volume::handle)
            .chain([self.upper.clone()]);
        let counted = counted.collect();

        let jail_dir = sys::open_dir(&root, JAIL_DIR).map_err(cannot_prepare)?;
        let mut volumes = vec![Volume::overlay(root)];
        volumes.extend(KERNEL_DIRS.map(|name| Volume::empty(GuestPath::ROOT.join(name))));
        volumes.push(Volume::of_jail(GuestPath::ROOT.join(JAIL_DIR), jail_dir));
        let system = self
            .host_directories
            .iter()
            .cloned()
            .map(Volume::of_host_system);
        volumes.extend(
            system.filter(|dir| !self.mounts.iter().any(|m| dir.at.below(&m.at).is_some())),
        );
        volumes.extend(self.mounts);

        let mut files = Files::new(volumes, self.quotas, self.sweep);
        if let Origin::New(Some(source)) = self.origin {
            copy_on_top(&files, source, cancel)?;
        }
        files.overlay = Some(Overlay {
            start: Scan::of(&self.upper, cancel).map_err(cannot_prepare)?,
            recount: Recount::new(counted),
            lower: self.lower,
            host_directories: self.host_directories,
            copy_owned: self.copy_owned,
            upper: self.upper,
            home: self.home,
        });
        Ok(Arc::new(files))
    }
}

/// Where a mount at `at` goes, once the image's links are followed.
fn mount_point(at: &GuestPath, image: &Merged, others: &[Volume]) -> Result<GuestPath> {
    let failed = |errno| Error::io(format!("cannot mount at {at}"), errno);
    // Inside another mount, the image's links are hidden.
    let is_nested = others.iter().any(|other| at.below(&other.at).is_some());
    let resolved = if is_nested {
        at.clone()
    } else {
        image.follow_links(at).map_err(failed)?
    };
    let first_name = resolved.names().next();
    let reason = match first_name {
        None => return Err(occupied_root()),
        Some(name) if KERNEL_DIRS.contains(&name) || name == JAIL_DIR => {
            format!("with an image, /{name} is the jail's own")
        }
        _ if others.iter().any(|other| other.at == resolved) => {
            format!("another directory is already at {resolved}")
        }
        _ => return Ok(resolved),
    };
    Err(Error::Invalid(format!("cannot mount at {at}: {reason}")))
}

/// The error for a directory that is to be used in place at `/`.
pub(super) fn occupied_root() -> Error {
    let message = "cannot mount at /: the image is there, so `dir` cannot be used in place; give it a \
                   path of its own, as in `--dir .::/src`, or copy it with `files`";
    Error::Invalid(message.into())
}

/// What the jail has added to the image, given the overlay before any change.
fn generated(
    root: &Handle,
    layers: &[PathBuf],
    has_host: bool,
    cancel: &CancellationToken,
) -> FileResult<BTreeMap<GuestPath, FileKind>> {
    if layers.is_empty() {
        let all = inventory(root.clone(), &GuestPath::ROOT, cancel)?;
        return Ok(BTreeMap::from_iter(all));
    }
    let entries = GENERATED.iter().flat_map(|path| {
        let path = GuestPath::ROOT.join(path);
        [(path.parent(), FileKind::Directory), (path, FileKind::File)]
    });
    let mut generated = BTreeMap::from_iter(entries);
    if !has_host {
        return Ok(generated);
    }
    let image = Merged::root(layers)?;
    for names in HOST_PARENTS {
        let at = GuestPath::ROOT.resolve(names);
        let (dir, in_layers) = match sys::descend(root, names) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => continue,
            dir => (dir?, image.descend(&at)?),
        };
        for name in names_in(&dir)? {
            let path = at.join(&name.to_string_lossy());
            if let (None, Some(status)) =
                (in_layers.lookup(path.name())?, sys::lookup(&dir, &name)?)
            {
                generated.insert(path, status.kind());
            }
        }
    }
    Ok(generated)
}

/// Copies what `source` holds into `/`. A directory goes where its name already leads, so that a
/// `bin` is merged with `/usr/bin`, and does not replace the image's link to it.
fn copy_on_top(files: &Files, source: HostDir, cancel: &CancellationToken) -> Result<()> {
    let mut pending = vec![(source.handle, source.path, files.root())];
    while let Some((from, name, dir)) = pending.pop() {
        let failed = |error: FileError| {
            error.for_owner(format!("cannot copy {} to {}", name.display(), dir.path))
        };
        dir.check_writable().map_err(failed)?;
        let to = dir
            .handle()
            .and_then(|to| Ok(to.ok_or(Errno::NOENT)?))
            .map_err(failed)?;
        let mut goes_elsewhere = |parent: &Handle, path: &Path| {
            let (Some(names), Some(last)) = (path.to_str(), path.file_name()) else {
                return Ok(false);
            };
            let target = match files.find_dir(&dir, names) {
                Err(FileError::Os(
                    Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::NAMETOOLONG,
                )) => return Ok(false),
                target => target?,
            };
            if target.path == dir.path.join(names) && Arc::ptr_eq(&target.volume, &dir.volume) {
                return Ok(false);
            }
            pending.push((sys::open_dir(parent, last)?, name.join(path), target));
            Ok(true)
        };
        let shown = name.to_string_lossy();
        copy_tree_except(
            from,
            to,
            Style::Writable,
            &shown,
            &mut goes_elsewhere,
            cancel,
        )?;
    }
    Ok(())
}

impl FileAccess {
    /// A copy of the sandbox's own files, for another jail. Native processes should be paused.
    pub async fn fork_image(&self) -> Result<ImageStorage> {
        let done = self.exclusively(|permit, cancel| duplicate(permit.files(), cancel));
        done.await.map_err(shutting_down)?
    }
}

fn duplicate(files: &Files, cancel: &CancellationToken) -> Result<ImageStorage> {
    let no_image = || Error::Invalid("the sandbox has no image".into());
    let overlay = files.overlay.as_ref().ok_or_else(no_image)?;
    let image = ImageLayout {
        layers: overlay.lower.layers.clone(),
        host_directories: overlay.host_directories.clone(),
        reclaim: overlay.home.reclaim,
        copy_owned: overlay.copy_owned,
    };
    let mut fork = ImageStorage::empty(&image, files.ledger.unused()).map_err(cannot_prepare)?;
    fork.lower = overlay.lower.clone();
    let copy = |from: &Handle, to: &Handle, at: &GuestPath| {
        // Root can preserve owners in a plain copy. Any other user needs the jail's helper.
        if !rustix::process::geteuid().is_root() {
            let path = |dir| sys::host_path(dir).map_err(cannot_prepare);
            match (image.copy_owned)(&path(from)?, &path(to)?) {
                Err(error) if error.kind() == io::ErrorKind::Unsupported => {}
                copied => {
                    return copied.map_err(|error| Error::io(format!("cannot copy {at}"), error));
                }
            }
        }
        copy_tree(from.clone(), to.clone(), Style::Exact, at.as_str(), cancel)?;
        copy_attributes(from, to, ".".as_ref()).map_err(cannot_prepare)
    };
    copy(&overlay.upper, &fork.upper, &GuestPath::ROOT)?;
    let mounts = files.volumes.iter().filter(|volume| volume.is_mount());
    for (index, mount) in mounts.enumerate() {
        let at = mount.at.clone();
        if let Some(dir) = mount.host_dir().filter(|_| mount.read_only) {
            fork.mounts.push(Volume::in_place(at, dir, true));
            continue;
        }
        let name = format!("mount{index}");
        let to = fork
            .home
            .make_dir(&name, Mode::RWXU)
            .map_err(cannot_prepare)?;
        copy(&mount.make_handle().map_err(cannot_prepare)?, &to, &at)?;
        let mut volume = Volume::private(at, to);
        volume.share_with_jail().map_err(cannot_prepare)?;
        fork.mounts.push(volume);
    }
    Ok(fork)
}
