//! A guest's time, which stands still while it waits for a program to compile.

use std::future::poll_fn;
use std::task::{Poll, ready};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::time::sleep;

use crate::engine::is_preempted;

/// How often a clock that stands still is looked at, at most.
const RECHECK: Duration = Duration::from_millis(2);

pub(crate) struct Clock(Mutex<State>);

struct State {
    /// The reading at `since`.
    reading: Duration,
    since: Instant,
    pauses: usize,
    /// The reading that the last [`Clock::after`] waits for.
    deadline: Duration,
}

impl State {
    fn now(&self) -> Duration {
        match self.pauses {
            0 => self.reading + self.since.elapsed(),
            _ => self.reading,
        }
    }
}

impl Clock {
    pub fn new() -> Self {
        Self(Mutex::new(State {
            reading: Duration::ZERO,
            since: Instant::now(),
            pauses: 0,
            deadline: Duration::MAX,
        }))
    }

    /// Resolves once `allowed` has passed on this clock, counted from this call.
    pub fn after(&self, allowed: Duration) -> impl Future<Output = ()> + '_ {
        let mut state = self.0.lock();
        let deadline = state.now().saturating_add(allowed);
        state.deadline = deadline;
        drop(state);
        let mut timer = None;
        poll_fn(move |cx| {
            loop {
                let left = deadline.saturating_sub(self.0.lock().now());
                if left.is_zero() {
                    return Poll::Ready(());
                }
                // A guest that spins needs no timer, and so does not depend on a runtime's.
                if is_preempted() {
                    return Poll::Pending;
                }
                let sleep = timer.get_or_insert_with(|| Box::pin(sleep(left.max(RECHECK))));
                ready!(sleep.as_mut().poll(cx));
                timer = None;
            }
        })
    }

    pub fn has_expired(&self) -> bool {
        let state = self.0.lock();
        state.now() >= state.deadline
    }

    pub fn pause(&self) {
        self.set_pauses(|pauses| pauses + 1);
    }

    pub fn resume(&self) {
        self.set_pauses(|pauses| pauses - 1);
    }

    fn set_pauses(&self, change: fn(usize) -> usize) {
        let mut state = self.0.lock();
        *state = State {
            reading: state.now(),
            since: Instant::now(),
            pauses: change(state.pauses),
            deadline: state.deadline,
        };
    }
}
