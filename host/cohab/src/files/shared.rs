//! The files of one sandbox, from creation to disposal.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use rustix::io::Errno;
use tokio::sync::RwLock;
use tokio_util::sync::CancellationToken;

use super::bare_overlay::BareOverlay;
use super::dir::Dir;
use super::handle::Base;
use super::host_path::Route;
use super::journal::Journal;
use super::layout::{Layout, Workspace, private_copy};
use super::ledger::{Ledger, Quota};
use super::overlay::{Overlay, StorageDir};
use super::path::GuestPath;
use super::recount::Recount;
use super::storage::Sweep;
use super::volume::Volume;
use super::{storage, sys};
use crate::error::{Error, Result};
use crate::limits::Limits;

pub(crate) const DEFAULT_UMASK: u32 = 0o022;

#[derive(Debug)]
pub(crate) struct Files {
    /// The workspace comes first.
    pub(super) volumes: Vec<Arc<Volume>>,
    pub(super) ledger: Ledger,
    /// Each write permit holds a read guard of this lock, and the exclusive permit the write guard.
    pub(super) permits: Arc<RwLock<()>>,
    pub(super) created: SystemTime,
    /// The host process's umask, if guests can write to one of the user's own directories.
    host_umask: Option<u32>,
    /// The sweep of old workspaces. Disposal waits for it, so even a short-lived process finishes
    /// it.
    sweep: Mutex<Sweep>,
    /// The overlay's state, if the sandbox has a jail.
    pub(super) overlay: Option<Overlay>,
    /// The overlay's state, if the workspace is an overlay but the sandbox has no jail.
    pub(super) bare_overlay: Option<Box<BareOverlay>>,
}

impl Files {
    pub async fn create(layout: &Layout, limits: &Limits) -> Result<Arc<Self>> {
        sys::survive_file_size_limit();
        let volumes = if let Workspace::CopyOf(_) = layout.workspace {
            let layout = layout.clone();
            let opened = off_thread(move |cancel| layout.open(cancel)).await;
            opened.map_err(shutting_down)??
        } else {
            layout.open(&CancellationToken::new())?
        };
        let sweep = storage::sweep_once(None, || layout.host_paths());
        Ok(Arc::new(Self::new(
            volumes,
            Quota::for_files(limits),
            sweep,
        )))
    }

    pub(super) fn new(volumes: Vec<Volume>, (bytes, names): (Quota, Quota), sweep: Sweep) -> Self {
        let root = volumes[0].handle();
        let journal = Journal::new(root.is_none_or(|root| root.rules().has_native_writers));
        let is_users = |volume: &Volume| !volume.read_only && volume.host_dir().is_some();
        Self {
            host_umask: volumes.iter().any(is_users).then(sys::host_umask).flatten(),
            volumes: volumes.into_iter().map(Arc::new).collect(),
            ledger: Ledger::new(bytes, names, journal),
            permits: Arc::default(),
            created: SystemTime::now(),
            sweep: Mutex::new(sweep),
            overlay: None,
            bare_overlay: None,
        }
    }

    /// The umask of the owner and the guests that it launches. It is the host's if guests write to
    /// the user's directories, except with an image, whose users must read each other's files.
    pub(super) fn first_umask(&self) -> u32 {
        let of_host = self.host_umask.filter(|_| self.overlay.is_none());
        of_host.unwrap_or(DEFAULT_UMASK)
    }

    /// What corrects the ledger for native processes' writes. None if the sandbox has no jail.
    pub(super) fn recount(&self) -> Option<&Recount> {
        Some(&self.overlay.as_ref()?.recount)
    }

    /// Copies every writable volume and shares the others.
    pub(super) fn duplicate(&self, cancel: &CancellationToken) -> Result<Arc<Self>> {
        if self.overlay.is_some() {
            return Err(Error::Invalid("a fork of an image needs a jail".into()));
        }
        let duplicate = |volume: &Arc<Volume>| match volume.host_dir() {
            Some(dir) if volume.read_only => Ok(Volume::in_place(volume.at.clone(), dir, true)),
            _ => private_copy(volume, volume.at.as_str(), cancel),
        };
        let forked = self.bare_overlay.as_ref().map(|it| it.fork(cancel));
        let (workspace, overlay) = forked.transpose()?.flatten().unzip();
        let rest = self.volumes.iter().skip(usize::from(workspace.is_some()));
        let volumes = workspace.map(Ok).into_iter().chain(rest.map(duplicate));
        let mut fork = Self::new(volumes.collect::<Result<_>>()?, self.ledger.unused(), None);
        fork.bare_overlay = overlay.map(Box::new);
        Ok(Arc::new(fork))
    }

    pub fn root(&self) -> Dir {
        self.dir_at(GuestPath::ROOT)
    }

    /// The directory at a path that has no links.
    pub(super) fn dir_at(&self, path: GuestPath) -> Dir {
        let holders = self.volumes.iter().filter(|v| path.below(&v.at).is_some());
        let volume = holders.max_by_key(|volume| volume.at.len());
        let volume = volume.unwrap_or(&self.volumes[0]).clone();
        Dir {
            implied: self.is_fixed(&path),
            handle: None,
            moves_seen: volume.dir_moves(),
            volume,
            path,
        }
    }

    /// Whether a volume is at or below `path`. Such a directory cannot be moved or removed.
    pub(super) fn is_fixed(&self, path: &GuestPath) -> bool {
        self.volumes.iter().any(|v| v.at.below(path).is_some())
    }

    /// `/`, then the directories that the owner mounted.
    pub fn preopens(&self) -> impl Iterator<Item = Dir> {
        let named = |volume: &&Arc<Volume>| {
            volume.is_workspace() || (volume.is_mount() && !volume.is_at_tmp())
        };
        let volumes = self.volumes.iter().filter(named);
        volumes.map(|volume| self.dir_at(volume.at.clone()))
    }

    /// Deletes what cohab created, and closes the rest. It blocks, and may be repeated.
    pub fn dispose(&self) -> Result<()> {
        let mut results: Vec<_> = self.volumes.iter().map(|v| v.dispose()).collect();
        results.extend(self.storage().map(StorageDir::delete));
        let sweep = self.sweep.lock().take();
        if sweep.is_some_and(|sweep| sweep.join().is_err()) {
            tracing::warn!("the sweep of old workspaces failed");
        }
        results.into_iter().collect()
    }

    fn storage(&self) -> Option<&StorageDir> {
        let bare = self.bare_overlay.as_ref().map(|overlay| &overlay.home);
        bare.or(self.overlay.as_ref().map(|overlay| &overlay.home))
    }

    /// Whether [`Self::dispose`] would block.
    pub fn needs_disposal(&self) -> bool {
        let sweeping = self.sweep.lock().as_ref().is_some_and(|s| !s.is_finished());
        let has_storage = self.storage().is_some_and(StorageDir::exists);
        sweeping || has_storage || self.volumes.iter().any(|volume| volume.needs_deleting())
    }

    /// Whether a guest can change what `host_path` holds, or where it leads. The path need not
    /// exist. Returns true if that cannot be determined.
    pub fn guests_can_write(&self, host_path: &Path) -> bool {
        Route::of(host_path).map_or(true, |route| self.guests_control(&route))
    }

    pub(super) fn guests_control(&self, route: &Route) -> bool {
        let writable = self.volumes.iter().filter(|volume| !volume.read_only);
        let mut writable = writable.filter_map(|volume| volume.host_dir());
        route.temp_dir.is_some() || writable.any(|dir| route.enters(dir.id))
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        if let Err(error) = self.dispose() {
            tracing::warn!("{error}");
        }
    }
}

/// Runs blocking work on the runtime's pool. Dropping the future cancels the token.
/// Fails only if the runtime is shutting down.
pub(super) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce(&CancellationToken) -> T + Send + 'static,
) -> Result<T, Errno> {
    let cancel = CancellationToken::new();
    let _on_drop = cancel.clone().drop_guard();
    let done = tokio::task::spawn_blocking(move || work(&cancel)).await;
    done.map_err(|error| match error.try_into_panic() {
        Ok(panic) => std::panic::resume_unwind(panic),
        Err(_) => Errno::CANCELED,
    })
}

/// The owner's error for a failure of [`off_thread`].
pub(super) fn shutting_down(errno: Errno) -> Error {
    Error::io("the runtime is shutting down", errno)
}
