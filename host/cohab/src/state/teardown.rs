//! The last steps of closing a sandbox, once its last user has left.

use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::SetOnce;

use super::resources::Resources;
use crate::error::Result;
use crate::events::EventLog;
use crate::network::Network;

/// Closes the sandbox on drop, so closing finishes even if the runtime never runs its task.
pub(super) struct Teardown {
    resources: Option<Resources>,
    network: Arc<Network>,
    events: EventLog,
    closed: Arc<SetOnce<Result<()>>>,
}

impl Teardown {
    /// Sets `closed` when it is done.
    pub fn new(network: Arc<Network>, events: EventLog, closed: Arc<SetOnce<Result<()>>>) -> Self {
        Self {
            resources: None,
            network,
            events,
            closed,
        }
    }

    pub fn run(mut self, resources: Resources) {
        let native = resources.native.clone();
        let blocks = native.is_some() || resources.files.needs_disposal();
        self.resources = Some(resources);
        let Some(runtime) = Handle::try_current().ok().filter(|_| blocks) else {
            return;
        };
        match native {
            None => drop(runtime.spawn_blocking(move || drop(self))),
            Some(native) => drop(runtime.spawn(async move {
                native.shut_down().await;
                drop(native);
                tokio::task::spawn_blocking(move || drop(self));
            })),
        }
    }
}

impl Drop for Teardown {
    fn drop(&mut self) {
        self.network.close();
        let disposed = self
            .resources
            .take()
            .map_or(Ok(()), Resources::dispose_blocking);
        self.events.end();
        self.closed.set(disposed).ok();
    }
}
