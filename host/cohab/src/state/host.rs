//! What all the sandboxes of one host share.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::error::Result;
use crate::limits::Capacity;
use crate::native::Images;
use crate::wasm::{ProgramSource, Runtime};

pub(crate) struct HostState {
    pub wasm: Arc<Runtime>,
    pub images: Images,
    pub(super) capacity: Capacity,
    id_keys: RandomState,
    sandboxes_made: AtomicU64,
}

impl HostState {
    pub fn new(wasm: Runtime, images: Images, max_guests: u32) -> Self {
        Self {
            wasm: Arc::new(wasm),
            images,
            capacity: Capacity::new(max_guests),
            id_keys: RandomState::new(),
            sandboxes_made: AtomicU64::new(0),
        }
    }

    /// Pulls a component that the owner names `oci://…`, and returns any other source as it is.
    pub async fn fetch(&self, source: ProgramSource) -> Result<ProgramSource> {
        match source
            .owners_text()
            .filter(|text| cohab_images::is_component(text))
        {
            Some(name) => Ok(Box::pin(self.images.component(name)).await?.into()),
            None => Ok(source),
        }
    }

    pub(super) fn new_sandbox_id(&self) -> Arc<str> {
        let count = self.sandboxes_made.fetch_add(1, Relaxed);
        format!("{:016x}", self.id_keys.hash_one(count)).into()
    }
}
