//! What the host holds for one of a guest's sockets, lookups or requests.

use crate::error::Result;
use crate::limits::{Allowance, Charge};

/// A handle and its buffers, charged to a guest until dropped.
pub(crate) struct Reservation {
    _handle: Charge,
    _memory: Charge,
}

impl Reservation {
    pub(super) fn new(allowance: &Allowance, bytes: usize) -> Result<Self> {
        Ok(Self {
            _handle: allowance.handles.charge(1)?,
            _memory: allowance.memory.charge(bytes as u64)?,
        })
    }
}
