//! Makes the stopping of several guests one step.

use parking_lot::{Mutex, MutexGuard};

/// One per sandbox. Code that stops guests holds it until all of them have an exit status.
#[derive(Default)]
pub(super) struct StopLock(Mutex<()>);

/// Proof that the [`StopLock`] is held.
pub(super) struct Stopping<'a>(#[expect(dead_code, reason = "a guard")] MutexGuard<'a, ()>);

impl StopLock {
    pub fn lock(&self) -> Stopping<'_> {
        Stopping(self.0.lock())
    }

    /// Returns once a stop that is under way has marked all of its guests.
    pub fn wait(&self) {
        drop(self.0.lock());
    }
}
