//! What all the sandboxes of one host share.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::limits::Capacity;
use crate::wasm::Runtime;

pub(crate) struct HostState {
    pub wasm: Arc<Runtime>,
    pub(super) capacity: Capacity,
    id_keys: RandomState,
    sandboxes_made: AtomicU64,
}

impl HostState {
    pub fn new(wasm: Runtime, max_guests: u32) -> Self {
        Self {
            wasm: Arc::new(wasm),
            capacity: Capacity::new(max_guests),
            id_keys: RandomState::new(),
            sandboxes_made: AtomicU64::new(0),
        }
    }

    pub(super) fn new_sandbox_id(&self) -> Arc<str> {
        let count = self.sandboxes_made.fetch_add(1, Relaxed);
        format!("{:016x}", self.id_keys.hash_one(count)).into()
    }
}
