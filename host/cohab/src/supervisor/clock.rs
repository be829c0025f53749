//! A guest's deadline, which is postponed while the guest waits for a program to compile.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const NEVER: u64 = u64::MAX;

/// Nanoseconds since the first call.
pub(super) fn now() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    nanos(START.elapsed())
}

fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(NEVER)
}

pub(super) struct Clock {
    /// Written under the lock of `pause`, and read without it on every host call.
    deadline: AtomicU64,
    pause: Mutex<Pause>,
}

#[derive(Default)]
struct Pause {
    depth: usize,
    /// The time that is left, if the clock is both started and paused.
    left: Option<u64>,
    /// When the current pause began.
    since: u64,
    /// The length of all pauses that are over.
    total: u64,
}

impl Clock {
    pub fn new() -> Self {
        Self {
            deadline: AtomicU64::new(NEVER),
            pause: Mutex::default(),
        }
    }

    pub fn start(&self, allowed: Duration) {
        let mut pause = self.pause.lock();
        match pause.depth {
            0 => self.run_for(nanos(allowed)),
            _ => pause.left = Some(nanos(allowed)),
        }
    }

    /// Removes the deadline, unless it has passed.
    pub fn cancel(&self) {
        let mut pause = self.pause.lock();
        pause.left = None;
        self.take_time_left();
    }

    /// Whether the deadline has passed. Once true, it stays true. `now` is called only if there is
    /// a deadline.
    pub fn has_expired(&self, now: impl FnOnce() -> u64) -> bool {
        let deadline = self.deadline.load(SeqCst);
        if deadline == NEVER || now() < deadline {
            return false;
        }
        // Check again under the lock: a `cancel` or `pause` that came before the deadline may not
        // have stored its result yet.
        let _pause = self.pause.lock();
        self.deadline.load(SeqCst) == deadline
    }

    /// The clock cannot expire sooner than this.
    pub fn time_left(&self) -> Duration {
        let pause = self.pause.lock();
        let running = || self.deadline.load(SeqCst).saturating_sub(now());
        Duration::from_nanos(pause.left.unwrap_or_else(running))
    }

    pub fn pause(&self) {
        let mut pause = self.pause.lock();
        pause.depth += 1;
        if pause.depth == 1 {
            pause.left = self.take_time_left();
            pause.since = now();
        }
    }

    pub fn resume(&self) {
        let mut pause = self.pause.lock();
        pause.depth -= 1;
        if pause.depth == 0 {
            pause.total += now() - pause.since;
            if let Some(left) = pause.left.take() {
                self.run_for(left);
            }
        }
    }

    /// The current time, not counting the time spent paused.
    pub fn unpaused_time(&self) -> Duration {
        let pause = self.pause.lock();
        let until = if pause.depth == 0 { now() } else { pause.since };
        Duration::from_nanos(until.saturating_sub(pause.total))
    }

    fn run_for(&self, left: u64) {
        self.deadline.store(now().saturating_add(left), SeqCst);
    }

    /// Removes a deadline that is still ahead, and returns the time to it.
    fn take_time_left(&self) -> Option<u64> {
        let deadline = Some(self.deadline.load(SeqCst)).filter(|at| *at != NEVER)?;
        let left = deadline.checked_sub(now()).filter(|left| *left > 0)?;
        self.deadline.store(NEVER, SeqCst);
        Some(left)
    }
}
