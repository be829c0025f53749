//! Asking work to stop, and knowing whether it is still cleaning up.

use std::time::Duration;

use cohab::Sandbox;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::error::{Error, ErrorKind};

/// A request to stop, which its clones share. Runs that get it stop their guests, remove their
/// files, and end with [`ErrorKind::Interrupted`].
///
/// ```
/// # #[tokio::main] async fn main() {
/// let stop = cohab_teams::Stop::default();
/// stop.clone().request();
/// let stopped = stop.guard(std::future::pending::<cohab_teams::Result<()>>()).await;
/// assert_eq!(stopped.unwrap_err().kind(), cohab_teams::ErrorKind::Interrupted);
/// # }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Stop {
    token: CancellationToken,
    removals: TaskTracker,
}

impl Stop {
    /// Stops the work under way, and any that starts later.
    pub fn request(&self) {
        self.token.cancel();
    }

    /// A stop that is requested whenever this one is, and can also be requested alone.
    pub fn child(&self) -> Self {
        Self {
            token: self.token.child_token(),
            removals: self.removals.clone(),
        }
    }

    /// Whether a sandbox is being removed, which takes as long as the disk needs.
    pub fn is_removing_files(&self) -> bool {
        !self.removals.is_empty()
    }

    /// Runs `work`, or drops it once a stop is requested.
    ///
    /// # Errors
    /// That of `work`, or [`ErrorKind::Interrupted`].
    pub async fn guard<T, E: From<Error>>(
        &self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        tokio::select! {
            biased;
            () = self.token.cancelled() => Err(Error::new(ErrorKind::Interrupted, "interrupted").into()),
            result = work => result,
        }
    }

    /// Stops a sandbox's guests and removes it, whether or not a stop is requested.
    pub(crate) async fn remove(&self, sandbox: &Sandbox) -> cohab::Result<()> {
        let removing = sandbox.shutdown(Duration::ZERO);
        self.removals.track_future(removing).await
    }
}
