//! The owner's handle, which alone can close, reset or fork a sandbox.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::view::View;
use crate::error::{Error, Result};
use crate::events::{Events, Record};
use crate::files::{Change, Layout, Workspace};
use crate::limits::Limits;
use crate::network::{Forward, Policy};
use crate::state::{Resources, SandboxState};

/// Files and a network policy, which any number of guests share.
///
/// Dropping it refuses new borrowers, and removes the workspace once the last guest has ended.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let sandbox = cohab::Host::new()?.sandbox().create().await?;
/// sandbox.view().write("/draft.txt", "one").await?;
/// let fork = sandbox.fork().await?;
/// sandbox.close().await?;
/// assert_eq!(fork.view().read("/draft.txt").await?, b"one");
/// # Ok(()) }
/// ```
pub struct Sandbox {
    state: Arc<SandboxState>,
    /// What a reset goes back to. None for a fork, which cannot be reset.
    origin: Option<Layout>,
}

impl Sandbox {
    pub(super) fn new(state: Arc<SandboxState>, layout: Layout) -> Self {
        let origin = Some(layout);
        Self { state, origin }
    }

    /// The id that its events carry.
    pub fn id(&self) -> &str {
        &self.state.shared().id
    }

    /// Lends the sandbox, with no variables but the shared ones.
    pub fn view(&self) -> View {
        View::new(self.state.clone())
    }

    /// The network policy, which never changes.
    pub fn policy(&self) -> &Policy {
        self.state.network.policy()
    }

    /// The limits, which never change.
    pub fn limits(&self) -> &Limits {
        &self.state.settings.limits
    }

    /// Subscribes to what happens from now on.
    pub fn events(&self) -> Events {
        self.state.shared().events.subscribe()
    }

    /// The first fault of the host that a guest or a file call has met here, since the sandbox was made or reset.
    ///
    /// Check it before you score what the guests did. Most such faults also end the call that met
    /// them, but a guest that is refused a launch or a descriptor by a full host may carry on.
    pub fn infrastructure_error(&self) -> Option<Error> {
        self.state.shared().faults.first()
    }

    /// Whether a guest could create or change this path of the host. Keep logs elsewhere.
    pub fn guests_can_write(&self, path: &Path) -> bool {
        self.state
            .supervisor
            .peek()
            .is_some_and(|resources| resources.files.guests_can_write(path))
    }

    /// Waits until no process, start, message or file operation is under way. Idle agents live on.
    ///
    /// Agents that keep sending each other messages never settle, so give this a timeout.
    pub async fn settle(&self) {
        self.state.shared().work.wait().await;
    }

    /// Refuses new borrowers, waits for every guest, and removes the workspace.
    ///
    /// An idle agent counts, so drop your [`Agent`](crate::Agent)s first or use
    /// [`shutdown`](Self::shutdown). Meanwhile live agents can still be asked, and live guests can
    /// still launch others.
    ///
    /// # Errors
    /// [`Error::Io`] if the workspace cannot be removed.
    ///
    /// # Cancel safety
    /// Once polled, the sandbox goes on closing even if the future is dropped.
    pub async fn close(&self) -> Result<()> {
        let users = self.state.supervisor.drain();
        if !users.is_empty() {
            tracing::info!("sandbox {} closes after {}", self.id(), users.join(", "));
        }
        self.state.closed().await
    }

    /// Like [`close`](Self::close), but stops the guests that are left after `grace`.
    ///
    /// # Errors
    /// [`Error::Io`] if the workspace cannot be removed.
    pub async fn shutdown(&self, grace: Duration) -> Result<()> {
        if !grace.is_zero()
            && let Ok(closed) = tokio::time::timeout(grace, self.close()).await
        {
            return closed;
        }
        self.state.supervisor.stop_all();
        self.state.closed().await
    }

    /// Closes the sandbox only if nobody is using it.
    ///
    /// # Errors
    /// [`Error::Busy`], which names the users. The sandbox is then as it was.
    pub async fn try_close(&self) -> Result<()> {
        self.state.supervisor.try_drain()?;
        self.state.closed().await
    }

    /// Makes the workspace and scratch space anew, only if nobody is using them. Views live on.
    ///
    /// # Errors
    /// [`Error::Busy`], [`Error::Closed`], or [`Error::Invalid`] for a fork or an in-place workspace.
    /// Also those of [`create`](crate::SandboxBuilder::create), as the directories are opened again.
    ///
    /// # Cancel safety
    /// The sandbox has either all of the old files or all of the new.
    pub async fn reset(&self) -> Result<()> {
        let refuse = |what| Err(Error::Invalid(format!("{what} cannot be reset")));
        let layout = match &self.origin {
            None => return refuse("a fork"),
            Some(Layout {
                workspace: Workspace::InPlace(_),
                ..
            }) => {
                return refuse("an in-place workspace");
            }
            Some(layout) => layout,
        };
        self.state.supervisor.check_unused()?;
        let (state, shared) = (&self.state, self.state.shared());
        let image = state.settings.image.as_ref();
        let fresh = Resources::create(
            layout,
            image,
            state.settings.program_names(),
            &state.network,
            shared,
        )
        .await?;
        let old = state.supervisor.replace(fresh.clone())?;
        state.network.reset();
        fresh.activate();
        shared.faults.clear();
        shared.log.emit(|| Record::Reset {});
        old.dispose().await
    }

    /// Makes an independent sandbox with the same policy, limits, variables, secrets and programs,
    /// and a copy of the workspace. Guests are not copied, and go on running here.
    ///
    /// # Errors
    /// [`Error::Closed`], or [`Error::Io`] if the files cannot be copied.
    pub async fn fork(&self) -> Result<Self> {
        let ours = &self.state;
        let (access, resources) = ours.borrow_resources("fork")?;
        let (host, settings) = (ours.host.clone(), ours.settings.clone());
        let network = ours.network.fork();
        let shared = SandboxState::new_shared(&host, &settings, &network);
        let copy = ours.note_fault(resources.fork(&access, &network, &shared).await)?;
        let state = SandboxState::open(host, settings, network, shared, copy);
        ours.shared().log.emit(|| Record::Fork {
            child: state.shared().id.clone(),
        });
        Ok(Self {
            state,
            origin: None,
        })
    }

    /// Stores the files as an image called `name`, and returns its digest. Either works as
    /// [`image`](crate::SandboxBuilder::image). It has the workspace and `/tmp`, and no mount.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let store = tempfile::tempdir()?;
    /// # let host = cohab::Host::builder().image_store(store.path()).build()?;
    /// let setup = host.sandbox().create().await?;
    /// setup.view().write("/task.txt", "add 2 and 2").await?;
    /// setup.snapshot("arithmetic").await?;
    ///
    /// let rollout = host.sandbox().image("arithmetic").create().await?;
    /// assert_eq!(rollout.view().read("/task.txt").await?, b"add 2 and 2");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// [`Error::Busy`] if guests keep files open for writing for a second. It names them. Also
    /// [`Error::Closed`], and [`Error::Invalid`] for a name or a file that no image can have.
    ///
    /// # Cancel safety
    /// The name means either the whole snapshot or what it meant before.
    pub async fn snapshot(&self, name: &str) -> Result<String> {
        self.state.note_fault(self.state.snapshot(Some(name)).await)
    }

    /// Like [`snapshot`](Self::snapshot), but only the digest names the image. After an hour it can
    /// be pruned, unless a sandbox is using it.
    ///
    /// # Errors
    /// As [`snapshot`](Self::snapshot).
    pub async fn snapshot_unnamed(&self) -> Result<String> {
        self.state.note_fault(self.state.snapshot(None).await)
    }

    /// Names what is running here, and so would be missing from a fork or a snapshot: each live
    /// guest, and `a job of GUEST` for each command that has left a process behind.
    ///
    /// # Errors
    /// [`Error::Closed`].
    pub fn live_processes(&self) -> Result<Vec<String>> {
        self.state.live_processes()
    }

    /// What has changed in the workspace since it was created, forked or reset.
    ///
    /// # Errors
    /// [`Error::Closed`], or [`Error::Io`] if the workspace cannot be read.
    pub async fn changes(&self) -> Result<Vec<Change>> {
        let (access, resources) = self.state.borrow_resources("changes")?;
        let _paused = resources.pause().await?;
        access.changes().await
    }

    /// Opens a port on the host's loopback that leads to `port` on the sandbox's. It closes when
    /// the result is dropped, or the sandbox is closed or reset.
    ///
    /// # Errors
    /// [`Error::Closed`], or [`Error::Invalid`] for a port that a rule or a secret reserves.
    pub async fn forward(&self, port: u16) -> Result<Forward> {
        let (_lease, resources) = self.state.borrow_resources("forward")?;
        match resources.native {
            Some(native) => native.forward(port).await,
            None => self.state.network.forward(port).await,
        }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.state.supervisor.drain();
    }
}

impl fmt::Debug for Sandbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Sandbox").field(&self.id()).finish()
    }
}
