//! The files of one sandbox, from creation to disposal.

use std::path::Path;
use std::sync::{Arc, Once};
use std::thread::JoinHandle;
use std::time::SystemTime;

use parking_lot::Mutex;
use rustix::io::Errno;
use tokio::sync::RwLock;
use tokio_util::sync::CancellationToken;

use super::dir::Dir;
use super::journal::Journal;
use super::layout::{Layout, Workspace, passes_through, private_copy};
use super::ledger::{Ledger, Quota};
use super::volume::Volume;
use super::{storage, sys};
use crate::error::{Error, Result};
use crate::limits::{Limit, Limits};

#[derive(Debug)]
pub(crate) struct Files {
    /// The workspace comes first.
    pub(super) volumes: Vec<Arc<Volume>>,
    pub(super) ledger: Ledger,
    /// Every change holds this shared. Work that needs the tree to stand still holds it alone.
    pub(super) motion: Arc<RwLock<()>>,
    pub(super) created: SystemTime,
    /// Of a temporary directory that cannot be made.
    pub(super) complained: Once,
    /// Disposal waits for it, so that even a short-lived process finishes its sweep.
    sweep: Mutex<Option<JoinHandle<()>>>,
}

impl Files {
    pub async fn create(layout: &Layout, limits: &Limits) -> Result<Arc<Self>> {
        sys::survive_file_size_limit();
        let volumes = if let Workspace::CopyOf(_) = layout.workspace {
            let layout = layout.clone();
            off_thread(move |cancel| layout.open(cancel)).await??
        } else {
            layout.open(&CancellationToken::new())?
        };
        let bytes = Quota::new(Limit::Disk, limits.disk);
        let names = Quota::new(Limit::Files, limits.files);
        let files = Self::new(volumes, bytes, names);
        *files.sweep.lock() = storage::sweep_once(|| layout.host_paths());
        Ok(files)
    }

    fn new(volumes: Vec<Volume>, bytes: Quota, names: Quota) -> Arc<Self> {
        let journal = Journal::new(volumes[0].handle().is_none());
        Arc::new(Self {
            volumes: volumes.into_iter().map(Arc::new).collect(),
            ledger: Ledger::new(bytes, names, journal),
            motion: Arc::default(),
            created: SystemTime::now(),
            complained: Once::new(),
            sweep: Mutex::new(None),
        })
    }

    /// Copies every writable volume and shares the others. The tree must stand still.
    pub(super) fn duplicate(&self, cancel: &CancellationToken) -> Result<Arc<Self>> {
        let duplicate = |volume: &Arc<Volume>| match (volume.handle(), volume.lent_path()) {
            (Some(handle), Some(path)) if volume.read_only => {
                Ok(Volume::lent(volume.at.clone(), handle, path, true))
            }
            _ => private_copy(volume, &Path::new("/").join(&volume.at), cancel),
        };
        let volumes = self.volumes.iter().map(duplicate).collect::<Result<_>>()?;
        let Ledger { bytes, names, .. } = &self.ledger;
        Ok(Self::new(volumes, bytes.unused(), names.unused()))
    }

    /// `/`, then the directories that the owner mounted.
    pub fn preopens(&self) -> impl Iterator<Item = Dir> {
        let named = |volume: &&Arc<Volume>| volume.is_workspace() || volume.at != "/tmp";
        let volumes = self.volumes.iter().filter(named);
        volumes.map(|volume| self.dir_at(volume.at.clone()))
    }

    /// Deletes what cohab created, and lets go of the rest. It blocks, and may be repeated.
    pub fn dispose(&self) -> Result<()> {
        let results: Vec<_> = self.volumes.iter().map(|v| v.dispose()).collect();
        let sweep = self.sweep.lock().take();
        if sweep.is_some_and(|sweep| sweep.join().is_err()) {
            tracing::warn!("the sweep of old workspaces failed");
        }
        results.into_iter().collect()
    }

    /// Whether [`Self::dispose`] would block.
    pub fn needs_disposal(&self) -> bool {
        let sweeping = self.sweep.lock().as_ref().is_some_and(|s| !s.is_finished());
        sweeping || self.volumes.iter().any(|volume| volume.needs_deleting())
    }

    /// Whether a guest can change what `host_path` holds, or where it leads. It need not exist.
    pub fn guests_can_write(&self, host_path: &Path) -> bool {
        let writable = self.volumes.iter().filter(|volume| !volume.read_only);
        let writable: Vec<_> = writable.filter_map(|volume| volume.lent_path()).collect();
        let exposed = |path: &Path| {
            writable.iter().any(|dir| path.starts_with(dir))
                || path.iter().any(storage::is_our_name)
        };
        passes_through(host_path, exposed)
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
pub(super) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce(&CancellationToken) -> T + Send + 'static,
) -> Result<T> {
    let cancel = CancellationToken::new();
    let _on_drop = cancel.clone().drop_guard();
    let done = tokio::task::spawn_blocking(move || work(&cancel)).await;
    done.map_err(|error| match error.try_into_panic() {
        Ok(panic) => std::panic::resume_unwind(panic),
        Err(_) => Error::io("the runtime is shutting down", Errno::CANCELED),
    })
}
