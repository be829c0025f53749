//! Runs each guest as a task on its launcher's runtime, where waking it is cheapest. A guest that
//! computes past its slice moves to the host's own threads until it next blocks, so spinning guests
//! starve neither their neighbours nor the embedder (invariant 7).

use std::cell::Cell;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use wasmtime::{Engine, Store, UpdateDeadline};

use super::spinners::{Job, Spinners};
use super::ticker::Ticker;
use crate::error::Result;
use crate::events::WakeBatch;

/// A slice can begin partway through a tick, so it takes two to guarantee one whole tick.
const SLICE_TICKS: u64 = 2;

thread_local! {
    /// The tick at which the slice that this thread is running began.
    static SLICE_START: Cell<u64> = const { Cell::new(0) };
    static PREEMPTED: Cell<bool> = const { Cell::new(false) };
}

type Task = BoxFuture<'static, ()>;

/// The guest that a task runs, as the scheduler sees it.
pub(crate) trait Stoppable: Send + Sync {
    /// Whether the guest has been stopped, so that the next poll ends the task's computation.
    fn is_due_to_stop(&self) -> bool;
}

#[derive(Clone)]
pub(crate) struct Scheduler {
    ticker: Arc<Ticker>,
    spinners: Arc<Spinners<Spinning>>,
}

enum Slice {
    Finished,
    Blocked,
    Preempted,
}

impl Scheduler {
    pub fn start(engine: &Engine) -> Result<Self> {
        Ok(Self {
            ticker: Arc::new(Ticker::start(engine.clone())?),
            spinners: Spinners::new(),
        })
    }

    /// Makes the code in `store` yield when its slice is over.
    pub fn preempt<T>(&self, store: &mut Store<T>) {
        let ticker = self.ticker.clone();
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(move |_| {
            if ticker.now() < SLICE_START.get() + SLICE_TICKS {
                return Ok(UpdateDeadline::Continue(1));
            }
            PREEMPTED.set(true);
            Ok(UpdateDeadline::Yield(1))
        });
    }

    pub fn spawn(
        &self,
        runtime: &Handle,
        guest: Arc<dyn Stoppable>,
        task: impl Future<Output = ()> + Send + 'static,
    ) {
        runtime.spawn(self.clone().drive(guest, Box::pin(task)));
    }

    async fn drive(self, guest: Arc<dyn Stoppable>, mut task: Task) {
        loop {
            let preempted = poll_fn(|cx| match run_slice(&self.ticker, &mut task, cx) {
                Slice::Finished => Poll::Ready(None),
                Slice::Blocked => Poll::Pending,
                Slice::Preempted => Poll::Ready(Some(cx.waker().clone())),
            });
            let Some(waker) = preempted.await else { return };
            let (home, blocked) = oneshot::channel();
            let job = Spinning {
                task,
                waker,
                home,
                guest: guest.clone(),
                runtime: Handle::current(),
                ticker: self.ticker.clone(),
            };
            task = match self.spinners.submit(job) {
                Ok(()) => match blocked.await {
                    Ok(task) => task,
                    Err(_finished) => return,
                },
                Err(job) => {
                    tokio::task::yield_now().await;
                    job.task
                }
            };
        }
    }
}

fn run_slice(ticker: &Ticker, task: &mut Task, cx: &mut Context<'_>) -> Slice {
    let _ticking = ticker.keep_ticking();
    let _wakes = WakeBatch::start();
    SLICE_START.set(ticker.now());
    PREEMPTED.set(false);
    match task.as_mut().poll(cx) {
        Poll::Ready(()) => Slice::Finished,
        Poll::Pending if PREEMPTED.get() => Slice::Preempted,
        Poll::Pending => Slice::Blocked,
    }
}

/// A task that has moved to a spinner thread. Its runtime polls it again when it returns, so no
/// wake-up is lost.
struct Spinning {
    task: Task,
    waker: Waker,
    home: oneshot::Sender<Task>,
    guest: Arc<dyn Stoppable>,
    runtime: Handle,
    ticker: Arc<Ticker>,
}

impl Job for Spinning {
    fn is_due_to_stop(&self) -> bool {
        self.guest.is_due_to_stop()
    }

    fn step(mut self) -> Option<Self> {
        let runtime = self.runtime.clone();
        let _entered = runtime.enter();
        if self.home.is_closed() {
            drop(self);
            return None;
        }
        // An embedder's import may panic, and so do the timers of a runtime that is shutting down.
        let slice = catch_unwind(AssertUnwindSafe(|| {
            let mut cx = Context::from_waker(&self.waker);
            run_slice(&self.ticker, &mut self.task, &mut cx)
        }));
        match slice {
            Ok(Slice::Preempted) => return Some(self),
            Ok(Slice::Blocked) => drop(self.home.send(self.task)),
            Ok(Slice::Finished) | Err(_) => drop(self),
        }
        None
    }
}
