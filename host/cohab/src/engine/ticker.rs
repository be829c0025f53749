//! Advances the engine's epoch while guests run, and sleeps while none does.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::Engine;

use crate::error::{Error, Result};

const TICK: Duration = Duration::from_millis(2);
/// Idle ticks before the thread parks, so that a busy host never pays for waking it.
const PATIENCE: u32 = 100;

#[derive(Debug)]
pub(super) struct Ticker {
    shared: Arc<Shared>,
    thread: Thread,
}

#[derive(Debug, Default)]
struct Shared {
    ticks: AtomicU64,
    running: AtomicUsize,
    parked: AtomicBool,
    dropped: AtomicBool,
}

/// Keeps the epoch advancing.
pub(super) struct Ticking<'a>(&'a Shared);

impl Ticker {
    pub fn start(engine: Engine) -> Result<Self> {
        let shared = Arc::<Shared>::default();
        let ticking = shared.clone();
        let thread = thread::Builder::new()
            .name("cohab-ticker".into())
            .spawn(move || ticking.tick(&engine))
            .map_err(|cause| Error::io("cannot start a thread", cause))?;
        let thread = thread.thread().clone();
        Ok(Self { shared, thread })
    }

    pub fn now(&self) -> u64 {
        self.shared.ticks.load(SeqCst)
    }

    pub fn keep_ticking(&self) -> Ticking<'_> {
        self.shared.running.fetch_add(1, SeqCst);
        if self.shared.parked.load(SeqCst) {
            self.thread.unpark();
        }
        Ticking(&self.shared)
    }
}

impl Shared {
    fn tick(&self, engine: &Engine) {
        let mut quiet = 0;
        while !self.dropped.load(SeqCst) {
            thread::sleep(TICK);
            self.ticks.fetch_add(1, SeqCst);
            engine.increment_epoch();
            quiet = if self.is_quiet() { quiet + 1 } else { 0 };
            if quiet == PATIENCE {
                quiet = 0;
                // Set `parked` before checking again, so that if a guest starts now, either we see
                // it running or it sees `parked` and wakes us.
                self.parked.store(true, SeqCst);
                if self.is_quiet() && !self.dropped.load(SeqCst) {
                    thread::park();
                }
                self.parked.store(false, SeqCst);
            }
        }
    }

    fn is_quiet(&self) -> bool {
        self.running.load(SeqCst) == 0
    }
}

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, SeqCst);
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.shared.dropped.store(true, SeqCst);
        self.thread.unpark();
    }
}
