//! Wakes subscribers once for a run of events.
//!
//! Waking another thread costs about as much as creating a small file. So while a guest's slice
//! runs, its file events only queue up, and the subscribers are woken when the slice ends.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::Arc;

use tokio::sync::Notify;

type Subscribers = Vec<Arc<Notify>>;

thread_local! {
    /// None unless a [`WakeBatch`] lives on this thread.
    static DEFERRED: RefCell<Option<Subscribers>> = const { RefCell::new(None) };
}

/// Collects this thread's deferred wakes, and makes them when it is dropped.
pub(crate) struct WakeBatch {
    outer: Option<Subscribers>,
    _not_send: PhantomData<*const ()>,
}

impl WakeBatch {
    pub fn start() -> Self {
        Self {
            outer: DEFERRED.replace(Some(Vec::new())),
            _not_send: PhantomData,
        }
    }
}

impl Drop for WakeBatch {
    fn drop(&mut self) {
        for subscriber in DEFERRED.replace(self.outer.take()).into_iter().flatten() {
            subscriber.notify_one();
        }
    }
}

/// Wakes `subscriber` at the end of this thread's batch, or now if there is none.
pub(super) fn wake_later(subscriber: &Arc<Notify>) {
    // A file may be closed as its thread ends, when the thread's variables are gone.
    let deferred = DEFERRED.try_with(|batch| {
        let mut batch = batch.borrow_mut();
        batch.as_mut().map(|batch| batch.push(subscriber.clone()))
    });
    if deferred != Ok(Some(())) {
        subscriber.notify_one();
    }
}
