//! Open, draining, closed (invariant 6). Every check and the act that follows it share one lock, so
//! a borrower that races `close` is either waited for or refused.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::sync::Mutex;

/// Lends a resource `R` to users `U`, and hands it to `dispose` after the last has left.
pub(crate) struct Lifecycle<R, U> {
    state: Mutex<State<R, U>>,
}

struct State<R, U> {
    phase: Phase<R>,
    users: BTreeMap<u64, U>,
    next_lease: u64,
    dispose: Option<Dispose<R>>,
}

type Dispose<R> = Box<dyn FnOnce(R) + Send>;

enum Phase<R> {
    /// Becomes `Draining` on `drain`.
    Open(R),
    /// Has users. Becomes `Closed` when the last lease is dropped.
    Draining(R),
    Closed,
}

/// Who asks for a lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Entry {
    Newcomer,
    /// A request on behalf of a guest that already holds a lease, and may need this one to finish.
    Nested,
}

/// Why something that needs the sandbox to itself was not done.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Refusal<U> {
    Closed,
    InUse(Vec<U>),
}

/// Keeps the resource from being replaced or disposed of, until dropped.
pub(crate) struct Lease {
    lifecycle: Arc<dyn Release>,
    id: u64,
}

/// Lets a lease be held by code that does not know the resource's type.
trait Release: Send + Sync {
    fn release(&self, id: u64);
}

impl<R: Clone + Send + 'static, U: Clone + Send + 'static> Lifecycle<R, U> {
    pub fn new(resource: R, dispose: impl FnOnce(R) + Send + 'static) -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::new(State {
                phase: Phase::Open(resource),
                users: BTreeMap::new(),
                next_lease: 0,
                dispose: Some(Box::new(dispose)),
            }),
        })
    }

    pub fn admit(self: &Arc<Self>, user: U, entry: Entry) -> Option<(Lease, R)> {
        let mut state = self.state.lock();
        let resource = match (&state.phase, entry) {
            (Phase::Open(resource), _) | (Phase::Draining(resource), Entry::Nested) => resource,
            _ => return None,
        };
        let (resource, id) = (resource.clone(), state.next_lease);
        state.next_lease += 1;
        state.users.insert(id, user);
        let lifecycle = self.clone();
        Some((Lease { lifecycle, id }, resource))
    }

    /// Refuses newcomers from now on, and returns those that remain.
    pub fn drain(&self) -> Vec<U> {
        self.change(|state| {
            state.begin_draining();
            state.users.values().cloned().collect()
        })
    }

    /// Closes if nobody is there, and otherwise changes nothing.
    pub fn try_drain(&self) -> Result<(), Vec<U>> {
        self.change(|state| state.check_unused().map(|()| state.begin_draining()))
    }

    /// Swaps the resource if nobody is there, and returns the old one.
    pub fn replace(&self, fresh: R) -> Result<R, Refusal<U>> {
        let mut state = self.state.lock();
        let unused = state.check_unused();
        match &mut state.phase {
            Phase::Open(resource) => {
                unused.map_err(Refusal::InUse)?;
                Ok(std::mem::replace(resource, fresh))
            }
            _ => Err(Refusal::Closed),
        }
    }

    /// Whether [`Self::replace`] would succeed at this moment.
    pub fn check_replaceable(&self) -> Result<(), Refusal<U>> {
        let state = self.state.lock();
        match state.phase {
            Phase::Open(_) => state.check_unused().map_err(Refusal::InUse),
            _ => Err(Refusal::Closed),
        }
    }

    /// The resource, without a lease on it.
    pub fn peek(&self) -> Option<R> {
        match &self.state.lock().phase {
            Phase::Open(resource) | Phase::Draining(resource) => Some(resource.clone()),
            Phase::Closed => None,
        }
    }

    pub fn users(&self) -> Vec<U> {
        self.state.lock().users.values().cloned().collect()
    }

    pub fn is_open(&self) -> bool {
        matches!(self.state.lock().phase, Phase::Open(_))
    }
}

impl<R, U> Lifecycle<R, U> {
    /// Applies `change`, then disposes of the resource, outside the lock, if that emptied a
    /// draining sandbox.
    fn change<T>(&self, change: impl FnOnce(&mut State<R, U>) -> T) -> T {
        let mut state = self.state.lock();
        let result = change(&mut state);
        let drained = match std::mem::replace(&mut state.phase, Phase::Closed) {
            Phase::Draining(resource) if state.users.is_empty() => Some(resource),
            phase => {
                state.phase = phase;
                None
            }
        };
        if let Some(resource) = drained
            && let Some(dispose) = state.dispose.take()
        {
            drop(state);
            dispose(resource);
        }
        result
    }
}

impl<R, U: Clone> State<R, U> {
    fn begin_draining(&mut self) {
        self.phase = match std::mem::replace(&mut self.phase, Phase::Closed) {
            Phase::Open(resource) => Phase::Draining(resource),
            phase => phase,
        };
    }

    fn check_unused(&self) -> Result<(), Vec<U>> {
        match self.users.is_empty() {
            true => Ok(()),
            false => Err(self.users.values().cloned().collect()),
        }
    }
}

impl<R: Send, U: Send> Release for Lifecycle<R, U> {
    fn release(&self, id: u64) {
        self.change(|state| state.users.remove(&id));
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.lifecycle.release(self.id);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use shuttle::thread;

    use super::*;
    use crate::sync::explore;

    /// A resource that counts its disposals.
    type Counted = Arc<AtomicUsize>;

    fn lifecycle() -> (Arc<Lifecycle<Counted, ()>>, Counted) {
        let resource = Counted::default();
        let dispose = |resource: Counted| _ = resource.fetch_add(1, SeqCst);
        (Lifecycle::new(resource.clone(), dispose), resource)
    }

    fn borrower(lifecycle: &Arc<Lifecycle<Counted, ()>>) -> thread::JoinHandle<()> {
        let lifecycle = lifecycle.clone();
        thread::spawn(move || {
            let Some((outer, resource)) = lifecycle.admit((), Entry::Newcomer) else {
                return;
            };
            let nested = lifecycle.admit((), Entry::Nested);
            assert!(nested.is_some(), "a live guest was refused");
            drop(outer);
            thread::yield_now();
            assert_eq!(resource.load(SeqCst), 0, "disposed of under a lease");
        })
    }

    #[test]
    fn a_borrower_that_races_close_is_waited_for_or_refused() {
        explore(|| {
            let (lifecycle, resource) = lifecycle();
            let borrowers = [borrower(&lifecycle), borrower(&lifecycle)];
            lifecycle.try_drain().ok();
            lifecycle.drain();
            assert!(lifecycle.admit((), Entry::Newcomer).is_none());
            for borrower in borrowers {
                borrower.join().unwrap();
            }
            assert_eq!(resource.load(SeqCst), 1);
            assert!(lifecycle.admit((), Entry::Nested).is_none());
        });
    }

    #[test]
    fn a_reset_never_takes_the_resource_from_a_borrower() {
        explore(|| {
            let (lifecycle, _) = lifecycle();
            let borrowers = [borrower(&lifecycle), borrower(&lifecycle)];
            if let Ok(old) = lifecycle.replace(Counted::default()) {
                old.fetch_add(1, SeqCst);
            }
            for borrower in borrowers {
                borrower.join().unwrap();
            }
            assert!(lifecycle.is_open());
        });
    }
}
