//! Turns under the `per-agent` gate (invariant 4). A turn covers one top-level call and all that it
//! causes, and passes on only when all of that has ended.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use tokio::sync::{Mutex as FairMutex, OwnedMutexGuard};

use super::stop_lock::{StopLock, Stopping};
use crate::error::{Error, Result};
use crate::events::{Record, Recorder};
use crate::sync::Mutex;

/// One sandbox's queue for the turn.
pub(super) struct Turns {
    stop_lock: Arc<StopLock>,
    queue: Arc<FairMutex<()>>,
    /// The name of the guest that took the turn last.
    holder: Mutex<Arc<str>>,
}

pub(crate) struct Turn {
    _held: OwnedMutexGuard<()>,
    stop_lock: Arc<StopLock>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    calls: usize,
    background: HashMap<u64, Cancel>,
    next_id: u64,
    at_end: Vec<Box<dyn FnOnce() + Send>>,
}

/// How to end a piece of background work.
enum Cancel {
    StopProcess(Box<dyn FnOnce(&Stopping<'_>) + Send>),
    WithdrawMessage(Box<dyn FnOnce() + Send>),
}

/// The turn that a new call runs on.
pub(crate) enum TurnClaim {
    NoTurns,
    TopLevel(Call),
    Nested(Arc<Turn>),
}

/// Keeps a turn from passing on.
pub(super) enum TurnShare {
    Call(Call),
    Background(Background),
}

/// A start, a message or a top-level process that is under way on a turn.
pub(crate) struct Call {
    turn: Arc<Turn>,
    is_top_level: bool,
}

/// A nested process or a queued message, which does not outlast the call that caused it.
pub(super) struct Background {
    turn: Arc<Turn>,
    id: u64,
}

impl Turns {
    pub fn new(stop_lock: Arc<StopLock>) -> Self {
        Self {
            stop_lock,
            queue: Arc::default(),
            holder: Mutex::default(),
        }
    }

    /// Waits for the turn, first come first served.
    pub async fn take(&self, guest: &Arc<str>, patience: Duration, log: &Recorder) -> Result<Call> {
        let mut queued = std::pin::pin!(self.queue.clone().lock_owned());
        let held = match tokio::task::coop::unconstrained(&mut queued).now_or_never() {
            Some(held) => held,
            None => {
                let (since, holder) = (Instant::now(), self.holder.lock().clone());
                let waited = tokio::time::timeout(patience, queued).await;
                log.emit(|| Record::TurnWait {
                    r#for: guest.clone(),
                    holder,
                    duration_us: since.elapsed().as_micros() as u64,
                });
                waited.map_err(|_| Error::TimedOut {
                    what: format!(
                        "{guest}'s wait for the turn, which {} holds,",
                        self.holder.lock()
                    ),
                    after: patience,
                })?
            }
        };
        *self.holder.lock() = guest.clone();
        let turn = Arc::new(Turn {
            _held: held,
            stop_lock: self.stop_lock.clone(),
            state: Mutex::default(),
        });
        let mut call = turn.call();
        call.is_top_level = true;
        Ok(call)
    }
}

impl Turn {
    pub fn call(self: &Arc<Self>) -> Call {
        self.state.lock().calls += 1;
        Call {
            turn: self.clone(),
            is_top_level: false,
        }
    }

    pub(super) fn at_end(&self, work: impl FnOnce() + Send + 'static) {
        self.state.lock().at_end.push(Box::new(work));
    }

    /// Arranges for `stop` to run when the call ends, unless the result is dropped first.
    pub(super) fn add_process(
        self: &Arc<Self>,
        stop: impl FnOnce(&Stopping<'_>) + Send + 'static,
    ) -> Background {
        self.add(Cancel::StopProcess(Box::new(stop)))
    }

    /// Like [`Self::add_process`].
    pub(super) fn add_message(
        self: &Arc<Self>,
        withdraw: impl FnOnce() + Send + 'static,
    ) -> Background {
        self.add(Cancel::WithdrawMessage(Box::new(withdraw)))
    }

    /// Stops the processes in one step, so that none sees another end and carries on.
    fn cancel(&self, background: HashMap<u64, Cancel>) {
        let mut withdrawals = Vec::new();
        let mut stopping = None;
        for cancel in background.into_values() {
            match cancel {
                Cancel::StopProcess(stop) => {
                    stop(stopping.get_or_insert_with(|| self.stop_lock.lock()));
                }
                Cancel::WithdrawMessage(withdraw) => withdrawals.push(withdraw),
            }
        }
        drop(stopping);
        withdrawals.into_iter().for_each(|withdraw| withdraw());
    }

    fn add(self: &Arc<Self>, cancel: Cancel) -> Background {
        let mut state = self.state.lock();
        let id = state.next_id;
        state.next_id += 1;
        state.background.insert(id, cancel);
        let turn = self.clone();
        Background { turn, id }
    }
}

impl TurnClaim {
    /// Counts as a call under way, for as long as the result lives.
    pub(super) fn into_call(self) -> Option<Call> {
        match self {
            Self::NoTurns => None,
            Self::TopLevel(call) => Some(call),
            Self::Nested(turn) => Some(turn.call()),
        }
    }
}

impl TurnShare {
    pub fn turn(&self) -> &Arc<Turn> {
        match self {
            Self::Call(Call { turn, .. }) | Self::Background(Background { turn, .. }) => turn,
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let at_end = std::mem::take(&mut self.state.lock().at_end);
        at_end.into_iter().for_each(|work| work());
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let mut state = self.turn.state.lock();
        state.calls -= 1;
        // A started message can outlive the top-level call and start more background work, so
        // cancel again when the last call ends.
        if self.is_top_level || state.calls == 0 {
            let background = std::mem::take(&mut state.background);
            drop(state);
            self.turn.cancel(background);
        }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _dropped_unlocked = self.turn.state.lock().background.remove(&self.id);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

    use super::*;
    use crate::events::EventLog;
    use crate::sync::explore;

    #[test]
    fn work_that_a_straggling_message_starts_is_cancelled_and_holds_the_turn_until_it_ends() {
        explore(|| {
            let turns = Turns::new(Arc::default());
            let log = EventLog::new("sandbox".into()).recorder(None);
            let guest = "a".into();
            let top = turns
                .take(&guest, Duration::MAX, &log)
                .now_or_never()
                .unwrap()
                .unwrap();
            let message = top.turn.call();
            let cancelled = Arc::new(AtomicBool::new(false));
            let flag = cancelled.clone();
            let straggler = shuttle::thread::spawn(move || {
                message.turn.add_process(move |_| flag.store(true, SeqCst))
            });
            drop(top);
            let process = straggler.join().unwrap();
            assert!(cancelled.load(SeqCst));
            assert!(turns.queue.try_lock().is_err());
            drop(process);
            assert!(turns.queue.try_lock().is_ok());
        });
    }
}
