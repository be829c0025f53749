//! One thread per core, started on demand, on which long computations take turns.

use std::collections::VecDeque;
use std::num::NonZero;
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

const IDLE_LIFE: Duration = Duration::from_secs(1);

static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));

pub(super) trait Job: Sized + Send + 'static {
    /// Works for a few milliseconds, and returns itself if there is more to do.
    fn step(self) -> Option<Self>;

    /// Whether the job's next step will end it, in which case it skips the queue.
    fn is_due_to_stop(&self) -> bool;
}

pub(super) struct Spinners<J> {
    state: Mutex<State<J>>,
    queued: Condvar,
}

struct State<J> {
    queue: VecDeque<J>,
    threads: usize,
    idle: usize,
}

fn take_next<J: Job>(queue: &mut VecDeque<J>) -> Option<J> {
    queue.remove(queue.iter().position(J::is_due_to_stop).unwrap_or(0))
}

impl<J: Job> Spinners<J> {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::new(State {
                queue: VecDeque::new(),
                threads: 0,
                idle: 0,
            }),
            queued: Condvar::new(),
        })
    }

    /// Gives the job back if there is no thread and the system will not start one.
    pub fn submit(self: &Arc<Self>, job: J) -> Result<(), J> {
        let mut state = self.state.lock();
        if state.idle <= state.queue.len() && state.threads < *CORES {
            let spinners = self.clone();
            let builder = thread::Builder::new().name("cohab-spinner".into());
            state.threads += usize::from(builder.spawn(move || spinners.work()).is_ok());
        }
        if state.threads == 0 {
            return Err(job);
        }
        state.queue.push_back(job);
        self.queued.notify_one();
        Ok(())
    }

    fn work(&self) {
        let mut state = self.state.lock();
        loop {
            if let Some(job) = take_next(&mut state.queue) {
                let unfinished = MutexGuard::unlocked(&mut state, || job.step());
                state.queue.extend(unfinished);
                continue;
            }
            state.idle += 1;
            let waited = self.queued.wait_for(&mut state, IDLE_LIFE);
            state.idle -= 1;
            if waited.timed_out() && state.queue.is_empty() {
                state.threads -= 1;
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Job for &'static str {
        fn step(self) -> Option<Self> {
            None
        }

        fn is_due_to_stop(&self) -> bool {
            self.starts_with("due")
        }
    }

    #[test]
    fn jobs_that_are_due_to_stop_go_first_and_the_rest_keep_their_order() {
        let mut queue = VecDeque::from(["a", "due 1", "b", "due 2"]);
        let order: Vec<_> = std::iter::from_fn(|| take_next(&mut queue)).collect();
        assert_eq!(order, ["due 1", "due 2", "a", "b"]);
    }
}
