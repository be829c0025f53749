//! Lets an embedder's code work for the guest that called it.

use std::fmt;
use std::sync::Arc;

use super::commons::Commons;
use super::node::Node;
use crate::error::{Error, Result};

tokio::task_local! {
    static CURRENT: Caller;
}

/// The guest on whose behalf host code is running: the one that called an embedder's import, or a
/// host agent that is answering a message.
///
/// What such code launches or asks in that guest's sandbox is nested. It runs on the guest's turn,
/// is admitted while the sandbox drains, takes part in deadlock detection, and ends with the guest.
/// That is automatic within one task. Use [`scope`](Self::scope) to carry it to another.
#[derive(Clone)]
pub struct Caller(pub(crate) Arc<Node>);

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
    pub(crate) fn within(commons: &Arc<Commons>) -> Option<Arc<Node>> {
        let node = Self::current()?.0;
        (Arc::ptr_eq(&node.commons, commons) && !node.outcome.initialized()).then_some(node)
    }
}

impl Node {
    /// Runs `task` as this guest, on the current runtime.
    pub fn spawn(self: &Arc<Self>, task: impl Future<Output = ()> + Send + 'static) -> Result<()> {
        let runtime = tokio::runtime::Handle::try_current()
            .map_err(|_| Error::Invalid("guests can only start inside a tokio runtime".into()))?;
        let task = Caller(self.clone()).scope(task);
        self.commons
            .platform
            .scheduler
            .spawn(&runtime, self.clone(), task);
        Ok(())
    }
}

impl fmt::Debug for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Caller").field(&self.name()).finish()
    }
}
