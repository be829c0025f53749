//! Remembers that the host failed a sandbox, even if the guest that met the fault carried on.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::error::Error;

#[derive(Clone, Debug, Default)]
pub(crate) struct HostFaults(Arc<Mutex<Option<Error>>>);

impl HostFaults {
    /// Keeps `error` if it is the first infrastructure error.
    pub fn record(&self, error: &Error) {
        if error.is_infrastructure() {
            self.0.lock().get_or_insert_with(|| error.clone());
        }
    }

    pub fn first(&self) -> Option<Error> {
        self.0.lock().clone()
    }

    pub fn clear(&self) {
        *self.0.lock() = None;
    }
}
