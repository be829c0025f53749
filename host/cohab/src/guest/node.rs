//! A guest's place in its sandbox: what others use to stop it, wait for it and work for it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::SetOnce;

use super::clock::Clock;
use super::commons::Commons;
use super::turn::Turn;
use crate::engine::Stoppable;
use crate::error::{Error, Result};
use crate::events::{Record, Recorder};
use crate::limits::Allowance;

/// How a guest ended: with an exit code, or cut short.
pub(crate) type Outcome = Result<u8>;

pub(crate) struct Node {
    /// Unique in the sandbox.
    pub name: Arc<str>,
    pub commons: Arc<Commons>,
    pub parent: Option<Arc<Node>>,
    pub depth: u64,
    pub timeout: Duration,
    pub allowance: Allowance,
    pub log: Recorder,
    /// Set once the guest, and all that it launched, has ended and let go of the sandbox.
    pub outcome: Arc<SetOnce<Outcome>>,
    stop: SetOnce<Outcome>,
    clock: Clock,
    /// None once this guest has begun to end.
    children: Mutex<Option<HashMap<Arc<str>, Arc<Node>>>>,
    errand: Mutex<Errand>,
}

/// What a guest is working on.
#[derive(Default)]
pub(crate) struct Errand {
    pub turn: Option<Arc<Turn>>,
    pub sender: Option<Arc<Node>>,
}

impl Node {
    pub fn new(
        commons: &Arc<Commons>,
        name: Arc<str>,
        parent: Option<Arc<Node>>,
        timeout: Duration,
    ) -> Arc<Self> {
        Arc::new(Self {
            depth: parent.as_ref().map_or(1, |parent| parent.depth + 1),
            allowance: commons.allowance(&name),
            log: commons.events.recorder(Some(name.clone())),
            commons: commons.clone(),
            outcome: Arc::default(),
            stop: SetOnce::new(),
            clock: Clock::new(),
            children: Mutex::new(Some(HashMap::new())),
            errand: Mutex::default(),
            name,
            parent,
            timeout,
        })
    }

    /// Ends the guest with `outcome`, unless it has ended or been told to already.
    pub fn stop(&self, outcome: Outcome) {
        self.stop.set(outcome).ok();
    }

    /// Ends the guest with [`Error::Closed`]. `why` completes "… was stopped".
    pub fn dismiss(&self, why: &str) {
        if !self.outcome.initialized() {
            self.stop(Err(Error::Closed(format!(
                "{} was stopped {why}",
                self.name
            ))));
        }
    }

    pub fn was_stopped(&self) -> bool {
        self.stop.initialized()
    }

    /// Drops `work` if the guest is stopped first.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T, Outcome> {
        tokio::select! {
            biased;
            outcome = self.stop.wait() => Err(outcome.clone()),
            done = work => Ok(done),
        }
    }

    /// Drops `work` if the guest is stopped or its timeout passes first.
    pub async fn in_time<T>(
        &self,
        work: impl Future<Output = Result<T, Outcome>>,
    ) -> Result<T, Outcome> {
        self.unless_stopped(self.unless_late(work)).await?
    }

    /// Drops `work` if the guest's timeout passes first.
    pub async fn unless_late<T>(
        &self,
        work: impl Future<Output = Result<T, Outcome>>,
    ) -> Result<T, Outcome> {
        let expiry = self.clock.after(self.timeout);
        tokio::select! {
            biased;
            done = work => done,
            () = expiry => Err(Err(Error::TimedOut {
                what: self.name.to_string(),
                after: self.timeout,
            })),
        }
    }

    /// Waits for what `target` will put in `cell`, unless `target` is waiting for this guest.
    pub async fn wait_for<T: Send + Sync + 'static>(
        &self,
        target: &Node,
        cell: &Arc<SetOnce<T>>,
    ) -> Result<()> {
        let waiting = self
            .commons
            .waits
            .enter(&self.name, &target.name, cell.clone());
        let _waiting = waiting.map_err(|cycle| {
            self.log.emit(|| Record::Deadlock {
                cycle: cycle.clone(),
            });
            Error::Deadlock { cycle }
        })?;
        cell.wait().await;
        Ok(())
    }

    pub fn turn(&self) -> Option<Arc<Turn>> {
        self.errand.lock().turn.clone()
    }

    /// Sets the errand until the guard is dropped.
    pub fn take_on(&self, errand: Errand) -> OnErrand<'_> {
        *self.errand.lock() = errand;
        OnErrand(self)
    }

    /// Stops the clocks of this guest and of all who wait on it, until the guard is dropped.
    pub fn excuse(self: &Arc<Self>) -> Excused {
        let mut excused = HashMap::new();
        let mut next = vec![self.clone()];
        while let Some(node) = next.pop() {
            excused.entry(node.name.clone()).or_insert_with(|| {
                node.clock.pause();
                next.extend(node.parent.clone());
                next.extend(node.errand.lock().sender.clone());
                node
            });
        }
        Excused(excused.into_values().collect())
    }

    /// Ties this guest's life to its launcher's.
    pub fn join_parent(self: &Arc<Self>) -> Result<()> {
        let Some(parent) = &self.parent else {
            return Ok(());
        };
        let mut children = parent.children.lock();
        let children = children.as_mut().ok_or_else(|| parent.gone())?;
        children.insert(self.name.clone(), self.clone());
        Ok(())
    }

    pub fn leave_parent(&self) {
        if let Some(parent) = &self.parent
            && let Some(children) = &mut *parent.children.lock()
        {
            children.remove(&self.name);
        }
    }

    /// Stops the guests that this one launched, and lets it launch no more.
    pub fn dismiss_children(&self) -> Vec<Arc<Node>> {
        let children = self.children.lock().take().unwrap_or_default();
        for child in children.values() {
            child.dismiss("with the guest that launched it");
        }
        children.into_values().collect()
    }

    /// The error for whoever needs this guest after its end.
    pub fn gone(&self) -> Error {
        Error::Closed(format!("{} has ended", self.name))
    }
}

impl Stoppable for Node {
    fn is_due_to_stop(&self) -> bool {
        self.was_stopped() || self.clock.has_expired()
    }
}

pub(crate) struct OnErrand<'a>(&'a Node);

impl Drop for OnErrand<'_> {
    fn drop(&mut self) {
        let _dropped_unlocked = std::mem::take(&mut *self.0.errand.lock());
    }
}

pub(crate) struct Excused(Vec<Arc<Node>>);

impl Drop for Excused {
    fn drop(&mut self) {
        self.0.iter().for_each(|node| node.clock.resume());
    }
}
