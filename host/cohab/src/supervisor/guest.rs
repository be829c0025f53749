//! One node in a sandbox's tree of guests: what others use to stop it, wait for it and work for it.

use std::collections::HashMap;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::{Arc, OnceLock, Weak};
use std::task::{Poll, ready};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::SetOnce;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::clock::{self, Clock};
use super::exit_status::ExitStatus;
use super::shared::Shared;
use super::stop_lock::Stopping;
use super::turn::{Turn, TurnClaim};
use super::waits::{Awaited, Waiting};
use crate::error::{Error, Result, excerpt};
use crate::events::{Record, Recorder, Role};
use crate::limits::Allowance;
use crate::network::{Activity, Deadline};

/// The shortest interval between checks of a paused clock.
const RECHECK: Duration = Duration::from_millis(2);

/// Keeps a guest from being reported as ended, and so its sandbox from closing.
pub(crate) type Hold = Arc<dyn Send + Sync>;

pub(crate) struct Guest {
    /// Unique in the sandbox.
    pub name: Arc<str>,
    pub shared: Arc<Shared>,
    pub parent: Option<Arc<Guest>>,
    pub role: Role,
    pub timeout: Duration,
    pub allowance: Allowance,
    pub log: Recorder,
    /// Lets the guest's network work run only during its turns, and only until it has an exit
    /// status.
    pub activity: Activity,
    /// The user that its launch named. Its native descendants run as that user too.
    pub user: OnceLock<String>,
    pub(super) depth: u64,
    /// Whether the sandbox can settle without waiting for this guest. Its descendants inherit this.
    pub(super) is_background: bool,
    /// Set as soon as it is known how the guest ends. The guest does nothing more after that.
    status: SetOnce<ExitStatus>,
    /// The same status, set once the guest and all that it launched have released the sandbox.
    pub(super) ended: Arc<SetOnce<ExitStatus>>,
    pub(super) hold: OnceLock<Weak<dyn Send + Sync>>,
    clock: Clock,
    children: Mutex<HashMap<Arc<str>, Arc<Guest>>>,
    call: Mutex<CurrentCall>,
}

/// The call that a guest is working on.
#[derive(Default)]
pub(super) struct CurrentCall {
    pub turn: Option<Arc<Turn>>,
    pub sender: Option<Arc<Guest>>,
}

impl Guest {
    pub(super) fn new(
        shared: &Arc<Shared>,
        name: Arc<str>,
        role: Role,
        parent: Option<Arc<Guest>>,
        timeout: Duration,
        is_background: bool,
    ) -> Arc<Self> {
        let guest = Arc::new(Self {
            is_background: is_background || parent.as_ref().is_some_and(|it| it.is_background),
            depth: parent.as_ref().map_or(1, |parent| parent.depth + 1),
            allowance: shared.allowance(&name),
            log: shared.events.recorder(Some(name.clone())),
            activity: Activity::default(),
            shared: shared.clone(),
            status: SetOnce::new(),
            ended: Arc::default(),
            hold: OnceLock::new(),
            user: OnceLock::new(),
            clock: Clock::new(),
            children: Mutex::default(),
            call: Mutex::default(),
            name,
            role,
            parent,
            timeout,
        });
        guest.activity.limit_to(Arc::<Self>::downgrade(&guest));
        guest
    }

    /// How the guest ends, or none if it may go on. A deadline that has passed takes effect here.
    pub fn exit_status(&self) -> Option<&ExitStatus> {
        if !self.status.initialized()
            && let Some(late) = self.first_expired()
        {
            late.mark(late.timed_out().into(), &self.shared.stop_lock.lock());
        }
        let status = self.status.get()?;
        self.shared.stop_lock.wait();
        Some(status)
    }

    /// Of this guest and its ancestors, the one nearest the root whose deadline has passed.
    fn first_expired(&self) -> Option<&Self> {
        let mut now = None;
        std::iter::successors(Some(self), |guest| guest.parent.as_deref())
            .filter(|guest| {
                guest
                    .clock
                    .has_expired(|| *now.get_or_insert_with(clock::now))
            })
            .last()
    }

    /// Records `status`, unless a deadline has passed or there is one already, and stops every
    /// descendant. Returns the status that stands.
    pub fn stop(self: &Arc<Self>, status: ExitStatus) -> ExitStatus {
        if let Some(earlier) = self.exit_status() {
            return earlier.clone();
        }
        let stopping = self.shared.stop_lock.lock();
        if let ExitStatus::Error(error) = &status {
            self.shared.faults.record(error);
            if error.ends_callers() {
                self.mark_callers(error, &stopping);
            }
        }
        self.mark(status.clone(), &stopping);
        self.status.get().cloned().unwrap_or(status)
    }

    /// Stops the guest with [`Error::Closed`]. `why` completes "… was stopped".
    pub fn dismiss(self: &Arc<Self>, why: &str) {
        if !self.status.initialized() {
            self.stop(ExitStatus::stopped(&self.name, why));
        }
    }

    /// Stops this guest as part of stopping several at once. If its deadline has passed, its status
    /// is the timeout instead.
    pub(super) fn dismiss_under(&self, why: &str, stopping: &Stopping<'_>) {
        if let Some(late) = self.first_expired() {
            late.mark(late.timed_out().into(), stopping);
        }
        self.mark(ExitStatus::stopped(&self.name, why), stopping);
    }

    pub fn timed_out(&self) -> Error {
        Error::TimedOut {
            what: self.name.to_string(),
            after: self.timeout,
        }
    }

    /// A fault of the host must reach the owner, so it ends every guest that could swallow it.
    fn mark_callers(self: &Arc<Self>, error: &Error, stopping: &Stopping<'_>) {
        let callers = self.with_callers();
        for guest in &callers {
            guest.set_status(error.clone().into(), stopping);
        }
        for guest in &callers {
            guest.mark_descendants(stopping);
        }
    }

    /// Returns false if the guest already had a status. Readers of the status wait for the stop
    /// lock, so by the time they see it the guest's network is off too.
    fn set_status(&self, status: ExitStatus, _: &Stopping<'_>) -> bool {
        let is_first = self.status.set(status).is_ok();
        self.activity.end();
        is_first
    }

    fn mark(&self, status: ExitStatus, stopping: &Stopping<'_>) {
        if self.set_status(status, stopping) {
            self.mark_descendants(stopping);
        }
    }

    fn mark_descendants(&self, stopping: &Stopping<'_>) {
        let mut next: Vec<_> = self.children.lock().values().cloned().collect();
        while let Some(guest) = next.pop() {
            let status = ExitStatus::stopped(&guest.name, "with the guest that launched it");
            if guest.set_status(status, stopping) {
                next.extend(guest.children.lock().values().cloned());
            }
        }
    }

    /// Stops the guests that this one launched, ahead of its own end.
    pub(super) fn stop_children(&self) {
        if !self.children.lock().is_empty() && self.exit_status().is_none() {
            self.mark_descendants(&self.shared.stop_lock.lock());
        }
    }

    /// Polls `work` only while the guest may go on. A panic in it is a fault of the host.
    pub async fn unless_stopped<T>(
        &self,
        work: impl Future<Output = Result<T, ExitStatus>>,
    ) -> Result<T, ExitStatus> {
        let (mut work, mut stopped) = (pin!(work), pin!(self.status.wait()));
        poll_fn(|cx| {
            if let Some(status) = self.exit_status() {
                return Poll::Ready(Err(status.clone()));
            }
            match catch_unwind(AssertUnwindSafe(|| work.as_mut().poll(cx))) {
                Ok(Poll::Pending) => {}
                Ok(done) => return done,
                // Tokio's timers panic while their runtime shuts down. That is not a host fault.
                Err(_) if is_runtime_shutting_down() => {
                    let status = ExitStatus::stopped(&self.name, "because its runtime shut down");
                    return Poll::Ready(Err(status));
                }
                Err(panic) => return Poll::Ready(Err(self.panicked(&*panic).into())),
            }
            let status = ready!(stopped.as_mut().poll(cx));
            self.shared.stop_lock.wait();
            Poll::Ready(Err(status.clone()))
        })
        .await
    }

    /// Never returns if the guest has been stopped. A native process is killed a moment later, and
    /// must not see its pipe close meanwhile and carry on.
    pub async fn stall_if_stopped(&self) {
        if self.exit_status().is_some() {
            std::future::pending::<()>().await;
        }
    }

    fn panicked(&self, panic: &(dyn std::any::Any + Send)) -> Error {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied());
        Error::Infrastructure(format!(
            "the host panicked while it served {}: {}",
            self.name,
            excerpt(text.unwrap_or("no message"))
        ))
    }

    /// Runs `work` against the guest's timeout, inside [`Self::unless_stopped`]. A result that
    /// comes after the deadline or a stop is discarded.
    pub(super) async fn in_time<T>(
        &self,
        work: impl Future<Output = Result<T, ExitStatus>>,
    ) -> Result<T, ExitStatus> {
        let result = if self.needs_a_clock() {
            self.clock.start(self.timeout);
            let result = tokio::select! {
                biased;
                done = work => done,
                () = self.expiry() => Err(self.timed_out().into()),
            };
            self.clock.cancel();
            result
        } else {
            work.await
        };
        self.exit_status().cloned().map_or(result, Err)
    }

    /// False if the parent is a process whose deadline already covers this guest. A second clock
    /// could expire while the parent's is paused, and the parent would see only a failed child.
    fn needs_a_clock(&self) -> bool {
        let covers = |parent: &Self| parent.role == Role::Process && parent.timeout <= self.timeout;
        !self.parent.as_deref().is_some_and(covers)
    }

    async fn expiry(&self) {
        while !self.clock.has_expired(clock::now) {
            Box::pin(sleep(self.clock.time_left().max(RECHECK))).await;
        }
    }

    /// Sleeps for `duration`, not counting the time that this guest waits for the compiler.
    pub async fn sleep(&self, duration: Duration) {
        let end = self.clock.unpaused_time().saturating_add(duration);
        while let Some(left) = end.checked_sub(self.clock.unpaused_time()) {
            sleep(left.max(RECHECK)).await;
        }
    }

    /// How the guest ended, once it and all that it launched have let go of the sandbox.
    pub fn ended(&self) -> &SetOnce<ExitStatus> {
        &self.ended
    }

    /// Delays the guest's end until the result is dropped. None if it has ended.
    pub fn hold(&self) -> Option<Hold> {
        self.hold.get()?.upgrade()
    }

    /// Waits for what `target` will put in `cell`, unless `target` is waiting for this guest.
    pub(super) async fn wait_for<T: Send + Sync + 'static>(
        &self,
        target: &Guest,
        cell: &Arc<SetOnce<T>>,
    ) -> Result<()> {
        let _waiting = self.begin_wait(target, cell.clone())?;
        cell.wait().await;
        Ok(())
    }

    /// Like [`Self::wait_for`], for `work` that only `target` can finish.
    pub async fn wait_while<T>(&self, target: &Guest, work: impl Future<Output = T>) -> Result<T> {
        let _waiting = self.begin_wait(target, Arc::new(SetOnce::<()>::new()))?;
        Ok(work.await)
    }

    fn begin_wait(&self, target: &Guest, awaited: Arc<dyn Awaited>) -> Result<Waiting<'_>> {
        let waiting = self.shared.waits.enter(&self.name, &target.name, awaited);
        waiting.map_err(|cycle| {
            self.log.emit(|| Record::Deadlock {
                cycle: cycle.clone(),
            });
            Error::Deadlock { cycle }
        })
    }

    /// Joins the turn of `caller` if it is on one, and otherwise waits for a turn for this guest.
    pub async fn claim_turn(&self, caller: Option<&Guest>, timeout: Duration) -> Result<TurnClaim> {
        let Some(turns) = &self.shared.turns else {
            return Ok(TurnClaim::NoTurns);
        };
        if let Some(turn) = caller.and_then(|caller| caller.call.lock().turn.clone()) {
            return Ok(TurnClaim::Nested(turn));
        }
        let call = Box::pin(turns.take(&self.name, timeout, &self.shared.log));
        call.await.map(TurnClaim::TopLevel)
    }

    /// Runs `work` before the turn that this guest is on, if any, passes on.
    pub fn at_end_of_turn(&self, work: impl FnOnce() + Send + 'static) {
        let turn = self.call.lock().turn.clone();
        if let Some(turn) = turn {
            turn.at_end(work);
        }
    }

    /// Sets the guest's current call until the guard is dropped.
    pub(super) fn enter(&self, call: CurrentCall) -> CallGuard<'_> {
        *self.call.lock() = call;
        self.activity.resume();
        CallGuard(self)
    }

    /// Pauses the clocks of this guest and of all who wait on it, until the guard is dropped.
    pub fn pause_clocks(self: &Arc<Self>) -> PauseGuard {
        let guests = self.with_callers();
        guests.iter().for_each(|guest| guest.clock.pause());
        PauseGuard(guests)
    }

    /// This guest, its launcher and the sender of its current message, and so on recursively.
    fn with_callers(self: &Arc<Self>) -> Vec<Arc<Self>> {
        let mut found = HashMap::new();
        let mut next = vec![self.clone()];
        while let Some(guest) = next.pop() {
            found.entry(guest.name.clone()).or_insert_with(|| {
                next.extend(guest.parent.clone());
                next.extend(guest.call.lock().sender.clone());
                guest
            });
        }
        found.into_values().collect()
    }

    /// Makes this guest stop with its launcher, and returns a hold on that launcher.
    pub(super) fn join_parent(self: &Arc<Self>) -> Result<Option<Hold>> {
        let Some(parent) = &self.parent else {
            return Ok(None);
        };
        let hold = parent.hold().ok_or_else(|| parent.gone())?;
        let mut children = parent.children.lock();
        // A stop sets the status before it reads the children, so it cannot miss this one.
        if parent.status.initialized() {
            return Err(parent.gone());
        }
        children.insert(self.name.clone(), self.clone());
        Ok(Some(hold))
    }

    pub(super) fn leave_parent(&self) {
        if let Some(parent) = &self.parent {
            parent.children.lock().remove(&self.name);
        }
    }

    /// The error for a caller that needs this guest after it has ended.
    pub fn gone(&self) -> Error {
        Error::Closed(format!("{} has ended", self.name))
    }
}

/// A runtime that is shutting down cancels a new task at once.
fn is_runtime_shutting_down() -> bool {
    let probe = AbortOnDropHandle::new(tokio::spawn(std::future::pending::<()>()));
    probe.is_finished()
}

impl Deadline for Guest {
    fn has_passed(&self) -> bool {
        self.first_expired().is_some()
    }
}

pub(super) struct CallGuard<'a>(&'a Guest);

impl Drop for CallGuard<'_> {
    fn drop(&mut self) {
        let call = std::mem::take(&mut *self.0.call.lock());
        // Suspend the network before `call` is dropped, since that may pass the turn on.
        if call.turn.is_some() {
            self.0.activity.suspend();
        }
    }
}

pub(crate) struct PauseGuard(Vec<Arc<Guest>>);

impl Drop for PauseGuard {
    fn drop(&mut self) {
        self.0.iter().for_each(|guest| guest.clock.resume());
    }
}
