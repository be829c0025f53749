//! Charges all of a guest's memories and tables to its one budget.

use wasmtime::ResourceLimiter;

use super::failure::host_shortage;
use crate::error::Error;
use crate::limits::Charge;

pub(super) struct Growth {
    memory: Charge,
    /// Why the last growth was refused. The guest may cope, but if it traps, this is the cause.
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

    /// The guest was within its limit, so this failure is the host's, which may be out of memory.
    fn memory_grow_failed(&mut self, error: wasmtime::Error) -> wasmtime::Result<()> {
        host_shortage(&error, "grow a guest's memory").map_or(Ok(()), |fault| Err(fault.into()))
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
