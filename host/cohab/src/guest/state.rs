//! The host's side of one guest's store.

use std::fmt;
use std::sync::Arc;

use wasmtime::ResourceLimiter;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::clocks::WasiClocksCtx;
use wasmtime_wasi_io::IoView;

use super::node::Node;
use crate::error::Error;
use crate::limits::Charge;
use crate::network::Grant;
use crate::wasi::filesystem::FilesystemCtx;
use crate::wasi::http::HttpCtx;
use crate::wasi::invocation::Invocation;
use crate::wasi::sockets::SocketsCtx;
use crate::wasi::stdio::StdioCtx;

/// The data of a guest's store, as an embedder's imports see it.
pub struct GuestState {
    pub(super) table: ResourceTable,
    pub(super) node: Arc<Node>,
    pub(super) invocation: Invocation,
    pub(super) grants: Vec<Grant>,
    pub(super) clocks: WasiClocksCtx,
    pub(super) stdio: StdioCtx,
    pub(super) files: FilesystemCtx,
    pub(super) sockets: SocketsCtx,
    pub(super) http: HttpCtx,
    pub(super) growth: Growth,
}

#[cfg(feature = "linker")]
impl GuestState {
    /// The guest's name.
    pub fn name(&self) -> &str {
        &self.node.name
    }

    /// The id of the guest's sandbox.
    pub fn sandbox_id(&self) -> &str {
        &self.node.commons.id
    }

    /// Where the resources that the guest holds are kept.
    pub fn table(&mut self) -> &mut ResourceTable {
        &mut self.table
    }
}

impl IoView for GuestState {
    fn table(&mut self) -> &mut ResourceTable {
        &mut self.table
    }
}

impl fmt::Debug for GuestState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("GuestState").field(&self.node.name).finish()
    }
}

/// Charges all of a guest's memories and tables to its one budget.
pub(super) struct Growth {
    memory: Charge,
    /// A guest that is refused memory may cope. If it traps instead, this is why.
    pub refusal: Option<Error>,
}

impl Growth {
    pub fn new(memory: Charge) -> Self {
        Self {
            memory,
            refusal: None,
        }
    }

    fn grow(&mut self, from: usize, to: usize, max: Option<usize>, unit: usize) -> bool {
        if max.is_some_and(|max| to > max) {
            return false;
        }
        let bytes = to.saturating_sub(from).saturating_mul(unit) as u64;
        self.refusal = self.memory.grow(bytes).err();
        self.refusal.is_none()
    }
}

impl ResourceLimiter for Growth {
    fn memory_growing(
        &mut self,
        from: usize,
        to: usize,
        max: Option<usize>,
    ) -> wasmtime::Result<bool> {
        Ok(self.grow(from, to, max, 1))
    }

    fn table_growing(
        &mut self,
        from: usize,
        to: usize,
        max: Option<usize>,
    ) -> wasmtime::Result<bool> {
        Ok(self.grow(from, to, max, size_of::<usize>()))
    }
}
