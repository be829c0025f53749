//! One host directory, and where guests see it.

use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use parking_lot::Mutex;
use rustix::fs::{self, Gid, Mode, Uid};
use rustix::io::Errno;

use super::error::{FileError, FileResult};
use super::handle::{Base, Handle, NewOwner, Rules};
use super::host_path::HostDir;
use super::metadata::{FileId, IMPLIED_DIR_MODE};
use super::path::GuestPath;
use super::storage::TempDir;
use super::sys;
use crate::error::{Error, Result};

/// The name, in `/`, of the scratch space.
pub(super) const SCRATCH: &str = "tmp";

#[derive(Debug)]
pub(super) struct Volume {
    pub at: GuestPath,
    pub read_only: bool,
    /// Whether this is the sandbox's own `/tmp`, and not a mount there.
    pub is_scratch: bool,
    /// Whether it comes with an image, rather than from the owner's settings.
    is_of_image: bool,
    /// The directories in here that are, or contain, a read-only mount. Whatever name a guest
    /// reaches one by, it resolves to the path given here.
    pub protected: Vec<(FileId, GuestPath)>,
    /// How often a directory in here has been renamed.
    dir_moves: AtomicU64,
    root: Mutex<Root>,
    shown_root_mode: Mutex<Mode>,
}

#[derive(Debug)]
enum Root {
    /// Empty so far. Becomes `Temporary` when something is first put in it.
    Unmade,
    Temporary(TempDir),
    /// The user's directory, used in place.
    Host(HostDir),
    /// A directory of the sandbox's own, in storage that is deleted separately.
    Private(Handle),
    /// One of the host's system directories. Few guests look there, so it is opened on first use.
    System(PathBuf, Option<Handle>),
    /// Any of the others, after `dispose`.
    Gone,
}

impl Volume {
    pub fn temporary(at: GuestPath) -> Self {
        Self::new(at, false, Root::Unmade)
    }

    pub fn scratch() -> Self {
        let mut volume = Self::temporary(GuestPath::ROOT.join(SCRATCH));
        volume.is_scratch = true;
        volume.show_root_mode(sys::PLAIN_BITS);
        volume
    }

    pub fn in_place(at: GuestPath, dir: HostDir, read_only: bool) -> Self {
        Self::new(at, read_only, Root::Host(dir))
    }

    pub fn private(at: GuestPath, handle: Handle) -> Self {
        Self::new(at, false, Root::Private(handle))
    }

    /// The workspace of a sandbox with an image.
    pub fn overlay(handle: Handle) -> Self {
        Self::private(GuestPath::ROOT, handle).of_image()
    }

    /// A read-only directory with nothing in it.
    pub fn empty(at: GuestPath) -> Self {
        Self::new(at, true, Root::Unmade).of_image()
    }

    pub fn of_jail(at: GuestPath, handle: Handle) -> Self {
        Self::new(at, true, Root::Private(handle)).of_image()
    }

    /// Shows the host's directory read-only, at the same path.
    pub fn of_host_system(path: PathBuf) -> Self {
        let at = GuestPath::ROOT.resolve(&path.to_string_lossy());
        Self::new(at, true, Root::System(path, None)).of_image()
    }

    fn of_image(mut self) -> Self {
        self.is_of_image = true;
        self
    }

    /// Prepares the volume for native processes. The jail's root can change only files of the
    /// directory's owner, so a host that is root gives its new files to that owner.
    pub fn share_with_jail(&mut self) -> FileResult<()> {
        let (Root::Private(handle) | Root::Host(HostDir { handle, .. })) = self.root.get_mut()
        else {
            return Ok(());
        };
        let mut rules: Rules = handle.rules().clone();
        rules.has_native_writers = true;
        let stat = fs::fstat(&*handle)?;
        if rustix::process::geteuid().is_root() && (stat.st_uid, stat.st_gid) != (0, 0) {
            rules.new_owner = NewOwner::Ids(Uid::from_raw(stat.st_uid), Gid::from_raw(stat.st_gid));
        }
        *handle = rules.apply_to(handle.as_fd().try_clone_to_owned()?);
        Ok(())
    }

    fn new(at: GuestPath, read_only: bool, root: Root) -> Self {
        Self {
            at,
            read_only,
            is_scratch: false,
            is_of_image: false,
            protected: Vec::new(),
            dir_moves: AtomicU64::new(0),
            root: Mutex::new(root),
            shown_root_mode: Mutex::new(IMPLIED_DIR_MODE),
        }
    }

    pub fn is_workspace(&self) -> bool {
        self.at.is_root()
    }

    pub fn is_overlay(&self) -> bool {
        self.is_workspace() && self.is_of_image
    }

    /// Whether it is the scratch space, one of the owner's mounts, or a copy of either.
    pub fn is_mount(&self) -> bool {
        !self.is_workspace() && !self.is_of_image
    }

    pub fn is_at_tmp(&self) -> bool {
        self.at.below(&GuestPath::ROOT) == Some(SCRATCH)
    }

    /// Whether its contents are deleted with the sandbox.
    pub fn is_temporary(&self) -> bool {
        matches!(*self.root.lock(), Root::Temporary(_) | Root::Private(_))
    }

    /// The mode that guests see and change for a temporary root. Its mode on disk stays private, to
    /// keep the host's other users out. None for any other root.
    pub fn shown_root_mode(&self) -> Option<Mode> {
        let is_hidden = matches!(*self.root.lock(), Root::Unmade | Root::Temporary(_));
        is_hidden.then(|| *self.shown_root_mode.lock())
    }

    pub fn show_root_mode(&self, mode: Mode) {
        *self.shown_root_mode.lock() = mode;
    }

    /// The root directory, if it is already open.
    pub fn handle(&self) -> Option<Handle> {
        self.root.lock().handle()
    }

    /// The root directory, opened now if need be. None if it is not on disk.
    pub fn open_handle(&self) -> rustix::io::Result<Option<Handle>> {
        let mut root = self.root.lock();
        if let Root::System(path, handle @ None) = &mut *root {
            *handle = Some(sys::open_host_dir(path)?);
        }
        Ok(root.handle())
    }

    pub fn make_handle(&self) -> FileResult<Handle> {
        let mut root = self.root.lock();
        if let Root::Unmade = *root {
            *root = Root::Temporary(TempDir::create().map_err(FileError::NoTempDir)?);
        }
        drop(root);
        Ok(self.handle().ok_or(Errno::NOENT)?)
    }

    /// The user's directory, if this is one.
    pub fn host_dir(&self) -> Option<HostDir> {
        match &*self.root.lock() {
            Root::Host(dir) => Some(dir.clone()),
            _ => None,
        }
    }

    pub fn protected_path(&self, id: FileId) -> Option<&GuestPath> {
        let found = self.protected.iter().find(|(known, _)| *known == id);
        found.map(|(_, path)| path)
    }

    pub fn dir_moves(&self) -> u64 {
        self.dir_moves.load(Acquire)
    }

    /// Call this after the rename.
    pub fn count_dir_move(&self) {
        self.dir_moves.fetch_add(1, Release);
    }

    pub fn needs_deleting(&self) -> bool {
        matches!(*self.root.lock(), Root::Temporary(_))
    }

    pub fn dispose(&self) -> Result<()> {
        let Root::Temporary(dir) = std::mem::replace(&mut *self.root.lock(), Root::Gone) else {
            return Ok(());
        };
        let path = dir.path.clone();
        dir.delete(None)
            .map_err(|errno| Error::io(format!("cannot delete {}", path.display()), errno))
    }
}

impl Root {
    fn handle(&self) -> Option<Handle> {
        match self {
            Self::Temporary(TempDir { handle, .. })
            | Self::Host(HostDir { handle, .. })
            | Self::Private(handle) => Some(handle.clone()),
            Self::System(_, handle) => handle.clone(),
            Self::Unmade | Self::Gone => None,
        }
    }
}

impl Drop for Volume {
    fn drop(&mut self) {
        if let Err(error) = self.dispose() {
            tracing::warn!("{error}");
        }
    }
}
