//! The state that all the guests of one sandbox share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tokio_util::task::TaskTracker;

use super::stop_lock::StopLock;
use super::turn::Turns;
use super::waits::Waits;
use crate::events::{EventLog, Recorder, logged_text};
use crate::limits::{Allowance, Budget, Capacity, HostFaults, Limit, Limits};

pub(crate) struct Shared {
    pub id: Arc<str>,
    pub limits: Limits,
    pub events: EventLog,
    /// Records events under the owner's name.
    pub log: Recorder,
    /// Whether events hold arguments and the texts of messages.
    pub logs_content: bool,
    /// Counts the processes, starts, messages and file operations under way.
    pub work: TaskTracker,
    /// What the owner's messages and pipes are charged to. Guests' budgets draw on it.
    pub owner: Allowance,
    pub faults: HostFaults,
    pub(super) guests: Budget,
    pub(super) stop_lock: Arc<StopLock>,
    pub(super) turns: Option<Turns>,
    pub(super) waits: Waits,
    messages_sent: AtomicU64,
}

impl Shared {
    pub fn new(
        id: Arc<str>,
        limits: Limits,
        host: &Capacity,
        takes_turns: bool,
        logs_content: bool,
    ) -> Arc<Self> {
        let events = EventLog::new(id.clone());
        let (faults, stop_lock) = (HostFaults::default(), Arc::<StopLock>::default());
        let work = TaskTracker::new();
        // Waiting on a closed tracker means waiting for it to be empty.
        work.close();
        Arc::new(Self {
            owner: Allowance {
                memory: Budget::new(
                    Limit::TotalMemory,
                    limits.total_memory,
                    "the sandbox".into(),
                    None,
                ),
                handles: host.handles_for_a_sandbox(&faults),
            },
            guests: host.guests_for_a_sandbox(limits.guests, &faults),
            log: events.recorder(None),
            turns: takes_turns.then(|| Turns::new(stop_lock.clone())),
            waits: Waits::default(),
            messages_sent: AtomicU64::new(0),
            id,
            limits,
            events,
            logs_content,
            work,
            faults,
            stop_lock,
        })
    }

    pub(super) fn allowance(&self, guest: &Arc<str>) -> Allowance {
        let budget = |limit, max, parent| Budget::new(limit, max, guest.clone(), Some(parent));
        Allowance {
            memory: budget(Limit::Memory, self.limits.memory, &self.owner.memory),
            handles: budget(Limit::Handles, self.limits.handles, &self.owner.handles),
        }
    }

    pub fn takes_turns(&self) -> bool {
        self.turns.is_some()
    }

    /// The text of a message or a reply as an event records it. None unless content is logged.
    pub(super) fn content(&self, text: &str) -> Option<String> {
        self.logs_content.then(|| logged_text(text))
    }

    pub(super) fn next_message_id(&self) -> u64 {
        self.messages_sent.fetch_add(1, Relaxed) + 1
    }
}
