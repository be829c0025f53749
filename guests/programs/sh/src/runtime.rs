//! Runs the stages of pipelines and background jobs by turns, since WASI has no fork or threads.
//!
//! There are few tasks, so every round polls them all and nothing needs a waker.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::{Rc, Weak};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use wasip2::clocks::monotonic_clock;
use wasip2::io::poll::{Pollable, poll};

pub type Boxed<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;

struct Slot {
    future: RefCell<Option<Boxed<'static, ()>>>,
    /// Inherited from the task that started this one.
    group: u64,
}

/// How many commands or reads a task may do before the others get a turn.
const STEPS_PER_TURN: u32 = 128;

thread_local! {
    static TASKS: RefCell<Vec<Rc<Slot>>> = const { RefCell::new(Vec::new()) };
    /// Weak, because a pollable must not outlive the stream of a task that is cancelled.
    static AWAITED: RefCell<Vec<Weak<Pollable>>> = const { RefCell::new(Vec::new()) };
    static RUNNABLE: Cell<bool> = const { Cell::new(false) };
    static GROUP: Cell<u64> = const { Cell::new(0) };
    static STEPS: Cell<u32> = const { Cell::new(0) };
}

pub fn block_on<T>(main: impl Future<Output = T>) -> T {
    let mut main = pin!(main);
    let mut context = Context::from_waker(Waker::noop());
    loop {
        if let Poll::Ready(value) = main.as_mut().poll(&mut context) {
            return value;
        }
        let main_group = GROUP.get();
        for task in TASKS.with_borrow(Vec::clone) {
            GROUP.set(task.group);
            let mut slot = task.future.borrow_mut();
            if slot
                .as_mut()
                .is_some_and(|future| future.as_mut().poll(&mut context).is_ready())
            {
                *slot = None;
                wake_all();
            }
        }
        GROUP.set(main_group);
        TASKS.with_borrow_mut(|tasks| tasks.retain(|task| task.future.borrow().is_some()));
        let awaited: Vec<_> = AWAITED.take().iter().filter_map(Weak::upgrade).collect();
        if !RUNNABLE.take() {
            poll(&awaited.iter().map(Rc::as_ref).collect::<Vec<_>>());
        }
    }
}

/// Asks for another round, after a change that some task may be waiting for.
pub fn wake_all() {
    RUNNABLE.set(true);
}

/// Runs `future` to its end, with nobody waiting for it.
pub fn detach(future: impl Future<Output = ()> + 'static) {
    add(Box::pin(future));
}

fn add(future: Boxed<'static, ()>) -> Rc<Slot> {
    let slot = Rc::new(Slot {
        future: RefCell::new(Some(future)),
        group: group(),
    });
    TASKS.with_borrow_mut(|tasks| tasks.push(slot.clone()));
    wake_all();
    slot
}

/// Which command of a session the running code belongs to.
pub fn group() -> u64 {
    GROUP.get()
}

/// Puts the tasks that the main future starts from now on in a new group, with all that they start.
pub fn start_group() {
    GROUP.set(group() + 1);
}

/// Cancels the tasks of the main future's group.
pub fn cancel_group() {
    let tasks = TASKS.with_borrow(Vec::clone);
    let in_group = tasks.iter().filter(|task| task.group == group());
    in_group.for_each(|task| task.cancel());
}

impl Slot {
    fn cancel(&self) {
        // The running task is borrowed, and cannot be dropped while it runs.
        if let Ok(mut future) = self.future.try_borrow_mut() {
            *future = None;
        }
        wake_all();
    }
}

/// A future that runs beside its owner. Dropping it cancels the future.
pub struct Task<T> {
    slot: Rc<Slot>,
    result: Rc<Cell<Option<T>>>,
}

impl<T: 'static> Task<T> {
    pub fn spawn(future: impl Future<Output = T> + 'static) -> Self {
        let result = Rc::new(Cell::new(None));
        let shared = result.clone();
        let slot = add(Box::pin(async move { shared.set(Some(future.await)) }));
        Self { slot, result }
    }

    pub async fn join(self) -> T {
        until(|| self.result.take()).await
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.slot.cancel();
    }
}

/// Waits for a condition that another task will bring about.
pub async fn until<T>(mut condition: impl FnMut() -> Option<T>) -> T {
    poll_fn(|_| condition().map_or(Poll::Pending, Poll::Ready)).await
}

pub async fn ready(pollable: Pollable) {
    let pollable = Rc::new(pollable);
    until(|| {
        if pollable.ready() {
            return Some(());
        }
        AWAITED.with_borrow_mut(|awaited| awaited.push(Rc::downgrade(&pollable)));
        None
    })
    .await;
}

pub async fn sleep(duration: Duration) {
    let nanoseconds = duration.as_nanos().min(u128::from(u64::MAX / 2)) as u64;
    ready(monotonic_clock::subscribe_duration(nanoseconds)).await;
}

pub async fn yield_now() {
    wake_all();
    let mut yielded = false;
    until(|| std::mem::replace(&mut yielded, true).then_some(())).await;
}

/// Counts one step of work, so that a busy loop cannot starve the other tasks.
pub async fn step() {
    STEPS.set(STEPS.get().wrapping_add(1));
    if STEPS.get().is_multiple_of(STEPS_PER_TURN) {
        yield_now().await;
    }
}

/// Runs all at once. Each is dropped as it ends, which closes its pipes.
pub async fn join_all(futures: Vec<Boxed<'_, u8>>) -> Vec<u8> {
    let mut results = vec![0; futures.len()];
    let mut futures: Vec<_> = futures.into_iter().map(Some).collect();
    poll_fn(|context| {
        for (slot, result) in futures.iter_mut().zip(&mut results) {
            if let Some(Poll::Ready(value)) = slot.as_mut().map(|f| f.as_mut().poll(context)) {
                (*slot, *result) = (None, value);
                wake_all();
            }
        }
        match futures.iter().all(Option::is_none) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        }
    })
    .await;
    results
}

/// `None` if the time ran out first.
pub async fn timeout<T>(limit: Option<Duration>, future: impl Future<Output = T>) -> Option<T> {
    match limit {
        Some(limit) => unless(sleep(limit), future).await.ok(),
        None => Some(future.await),
    }
}

/// Cancels `future` if `interruption` ends first.
pub async fn unless<T, E>(
    interruption: impl Future<Output = E>,
    future: impl Future<Output = T>,
) -> Result<T, E> {
    let (mut interruption, mut future) = (pin!(interruption), pin!(future));
    poll_fn(|context| match future.as_mut().poll(context) {
        Poll::Ready(value) => Poll::Ready(Ok(value)),
        Poll::Pending => interruption.as_mut().poll(context).map(Err),
    })
    .await
}
