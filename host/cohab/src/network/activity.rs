//! The switch on all of one guest's network work, including the tasks that run beside the guest
//! (invariants 4 and 6).
//!
//! Aborting a task does not wait for it, so that cannot end a turn. Instead, whatever sends, dials,
//! resolves or logs does so inside a [`Step`], which is a read lock that is never held across a
//! wait. Switching off first changes the state, so that no step starts, and then takes the write
//! lock, which waits for the steps that other threads are in.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, OnceLock, Weak};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use tokio::time::error::Elapsed;
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::failure::Failure;

/// Whether one guest may use the network now. At first it may.
#[derive(Clone, Debug, Default)]
pub(crate) struct Activity(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    /// Locked before `state`.
    steps: RwLock<()>,
    state: Mutex<State>,
    deadline: OnceLock<Weak<dyn Deadline>>,
}

/// A guest's deadline, which may have passed before anything has stopped the guest.
pub(crate) trait Deadline: Send + Sync {
    /// Once true, it stays true.
    fn has_passed(&self) -> bool;
}

#[derive(Debug)]
enum State {
    /// Holds the time of the last `resume`. Leads to `Suspended` or `Ended`.
    Running(Option<Instant>),
    /// Holds the wakers of the tasks that wait. Leads to `Running` or `Ended`.
    Suspended(Vec<Waker>),
    Ended,
}

impl Default for State {
    fn default() -> Self {
        Self::Running(None)
    }
}

/// While it lives, `suspend` and `end` wait. It must not be held across an `await`.
pub(super) type Step<'a> = RwLockReadGuard<'a, ()>;

/// Ends an [`Activity`] when dropped.
pub(crate) struct EndOnDrop(Activity);

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        self.0.end();
    }
}

impl Activity {
    /// No step starts after `deadline`, even if a stalled host has yet to call `end`.
    pub fn limit_to(&self, deadline: Weak<dyn Deadline>) {
        self.0.deadline.set(deadline).ok();
    }

    fn is_late(&self) -> bool {
        let deadline = self.0.deadline.get().and_then(Weak::upgrade);
        deadline.is_some_and(|deadline| deadline.has_passed())
    }

    /// Once this returns, nothing is sent, dialled, resolved or logged until `resume`.
    pub fn suspend(&self) {
        let mut state = self.0.state.lock();
        if matches!(*state, State::Running(_)) {
            *state = State::Suspended(Vec::new());
        }
        drop(state);
        drop(self.0.steps.write());
    }

    /// Lets suspended work go on. It does nothing after `end`.
    pub fn resume(&self) {
        let mut state = self.0.state.lock();
        if let State::Suspended(waiting) = &mut *state {
            let waiting = std::mem::take(waiting);
            *state = State::Running(Some(Instant::now()));
            drop(state);
            waiting.into_iter().for_each(Waker::wake);
        }
    }

    /// Like `suspend`, but permanent.
    pub fn end(&self) {
        let _dropped_unlocked = std::mem::replace(&mut *self.0.state.lock(), State::Ended);
        drop(self.0.steps.write());
    }

    pub fn end_on_drop(&self) -> EndOnDrop {
        EndOnDrop(self.clone())
    }

    /// Starts a step for a call that cannot wait. Fails if the guest is suspended or has been
    /// stopped.
    pub(super) fn step(&self) -> Result<Step<'_>, Failure> {
        if self.is_late() {
            return Err(Failure::Suspended);
        }
        // Steps nest, and a plain read would queue behind a writer that waits for the outer step.
        let step = self.0.steps.read_recursive();
        match *self.0.state.lock() {
            State::Running(_) => Ok(step),
            State::Suspended(_) | State::Ended => Err(Failure::Suspended),
        }
    }

    pub(super) fn poll_step(&self, cx: &Context<'_>) -> Poll<Step<'_>> {
        if self.is_late() {
            return Poll::Pending;
        }
        let step = self.0.steps.read_recursive();
        match &mut *self.0.state.lock() {
            State::Running(_) => return Poll::Ready(step),
            State::Suspended(waiting) if !waiting.iter().any(|w| w.will_wake(cx.waker())) => {
                waiting.push(cx.waker().clone());
            }
            State::Suspended(_) | State::Ended => {}
        }
        Poll::Pending
    }

    /// Polls `work` only while the guest may use the network.
    pub(super) fn run<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        let (activity, mut work) = (self.clone(), Box::pin(work));
        poll_fn(move |cx| {
            let _step = ready!(activity.poll_step(cx));
            work.as_mut().poll(cx)
        })
    }

    /// As `run`, in a task of its own.
    pub(super) fn spawn<F>(&self, work: F) -> AbortOnDropHandle<F::Output>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        AbortOnDropHandle::new(tokio::spawn(self.run(work)))
    }

    /// When the guest last got the network back, if it ever lost it.
    pub(super) fn resumed_at(&self) -> Option<Instant> {
        match *self.0.state.lock() {
            State::Running(since) => since,
            State::Suspended(_) | State::Ended => None,
        }
    }

    /// A timeout that restarts after a suspension, since the peer is not to blame for that time.
    pub(super) async fn timeout<F: Future>(
        &self,
        limit: Duration,
        work: F,
    ) -> Result<F::Output, Elapsed> {
        self.timeout_since(limit, || None, work).await
    }

    /// Like `timeout`, but it also restarts from the latest time that `progress` returns.
    pub(super) async fn timeout_since<F: Future>(
        &self,
        limit: Duration,
        progress: impl Fn() -> Option<Instant>,
        work: F,
    ) -> Result<F::Output, Elapsed> {
        let mut work = pin!(work);
        let mut since = Instant::now();
        loop {
            match timeout_at(since + limit, &mut work).await {
                Ok(output) => return Ok(output),
                Err(elapsed) => {
                    let latest = progress().max(self.resumed_at());
                    since = latest.filter(|latest| *latest > since).ok_or(elapsed)?;
                }
            }
        }
    }
}
