//! One sandbox's idle connections.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::connection::Connection;
use crate::network::target::Origin;

const MAX_IDLE: usize = 128;

/// Under the minute after which many load balancers drop a quiet connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(50);

#[derive(Default)]
pub(in crate::network) struct Pool(Mutex<State>);

#[derive(Default)]
struct State {
    /// Oldest first, each with the time at which it expires.
    idle: VecDeque<(Connection, Instant)>,
    reaper: Option<AbortOnDropHandle<()>>,
    closed: bool,
}

impl Pool {
    /// The connection to `origin` that was used last.
    pub fn take(&self, origin: &Origin) -> Option<Connection> {
        let idle = &mut self.0.lock().idle;
        let at = idle.iter().rposition(|(idle, _)| idle.origin == *origin)?;
        idle.remove(at).map(|(connection, _)| connection)
    }

    pub fn put(self: &Arc<Self>, connection: Connection) {
        let Some(connection) = connection.release() else {
            return;
        };
        let mut state = self.0.lock();
        if state.closed {
            return;
        }
        if state.idle.len() == MAX_IDLE {
            state.idle.pop_front();
        }
        state
            .idle
            .push_back((connection, Instant::now() + IDLE_TIMEOUT));
        if state
            .reaper
            .as_ref()
            .is_none_or(AbortOnDropHandle::is_finished)
        {
            let reaper = tokio::spawn(reap(Arc::downgrade(self)));
            state.reaper = Some(AbortOnDropHandle::new(reaper));
        }
    }

    /// Frees a slot, if any connection is idle.
    pub fn close_oldest(&self) -> bool {
        self.0.lock().idle.pop_front().is_some()
    }

    pub fn close(&self) {
        *self.0.lock() = State {
            closed: true,
            ..State::default()
        };
    }

    /// Closes what has expired, and tells when the next will.
    fn expire(&self) -> Option<Instant> {
        let mut state = self.0.lock();
        let now = Instant::now();
        state.idle.retain(|(_, expiry)| *expiry > now);
        let next = state.idle.front().map(|(_, expiry)| *expiry);
        if next.is_none() {
            state.reaper = None;
        }
        next
    }
}

async fn reap(pool: Weak<Pool>) {
    // Sleep first: the pool is often empty for a moment, and exiting then would mean a new task per
    // request.
    tokio::time::sleep(IDLE_TIMEOUT).await;
    while let Some(next) = pool.upgrade().and_then(|pool| pool.expire()) {
        tokio::time::sleep_until(next).await;
    }
}
