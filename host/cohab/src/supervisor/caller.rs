//! Lets an embedder's code work for the guest that called it.

use std::fmt;
use std::sync::Arc;

use super::guest::Guest;
use super::shared::Shared;

tokio::task_local! {
    static CURRENT: Caller;
}

/// The guest on whose behalf host code is running: the one that called an embedder's import, or a
/// host agent that is answering a message.
///
/// What such code launches or asks in that guest's sandbox is nested. It runs on the guest's turn,
/// is admitted while the sandbox drains, takes part in deadlock detection, and ends with the guest.
/// That is automatic within one task. Use [`scope`](Self::scope) to carry it to another.
///
/// ```
/// # #[tokio::main] async fn main() -> cohab::Result<()> {
/// use cohab::Caller;
///
/// let sandbox = cohab::Host::new()?.sandbox().create().await?;
/// let agent = sandbox.view().host_agent("judge", |_| async {
///     let caller = Caller::current().expect("an agent is answering");
///     let name = async { Caller::current().map(|caller| caller.name().to_owned()) };
///     Ok(tokio::spawn(caller.scope(name)).await.unwrap().unwrap())
/// })?;
/// assert_eq!(agent.ask("who is calling?").await?, "judge");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Caller(pub(super) Arc<Guest>);

impl Caller {
    /// The guest that this task works for, if any.
    pub fn current() -> Option<Self> {
        CURRENT.try_with(Self::clone).ok()
    }

    /// The guest's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Runs `work` on this guest's behalf.
    pub fn scope<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(self, work)
    }

    /// The live guest of this sandbox that this task works for, if any.
    pub(crate) fn within(shared: &Arc<Shared>) -> Option<Arc<Guest>> {
        let guest = Self::current()?.0;
        (Arc::ptr_eq(&guest.shared, shared) && !guest.ended.initialized()).then_some(guest)
    }
}

impl fmt::Debug for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Caller").field(&self.name()).finish()
    }
}
