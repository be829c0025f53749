//! The last steps of closing a sandbox, once its last user has left.

use std::sync::Arc;

use tokio::sync::SetOnce;

use crate::error::Result;
use crate::events::EventLog;
use crate::files::Files;
use crate::network::Network;

/// Finishes closing when dropped, so that it does even if the runtime never runs its task.
pub(super) struct Teardown {
    files: Option<Arc<Files>>,
    network: Arc<Network>,
    events: EventLog,
    closed: Arc<SetOnce<Result<()>>>,
}

impl Teardown {
    /// Sets `closed` when it is done.
    pub fn new(network: Arc<Network>, events: EventLog, closed: Arc<SetOnce<Result<()>>>) -> Self {
        Self {
            files: None,
            network,
            events,
            closed,
        }
    }

    pub fn run(mut self, files: Arc<Files>) {
        let blocks = files.needs_disposal();
        self.files = Some(files);
        if blocks && let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn_blocking(move || drop(self));
        }
    }
}

impl Drop for Teardown {
    fn drop(&mut self) {
        self.network.close();
        let disposed = self.files.take().map_or(Ok(()), |files| files.dispose());
        self.events.end();
        self.closed.set(disposed).ok();
    }
}
