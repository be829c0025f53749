//! Stacks that share one memory mapping, for a host with more guests than the kernel's limit on
//! mappings would otherwise allow.
//!
//! An ordinary guard page splits a mapping, so a stack costs two. Since Linux 6.13 a guard can be a
//! mark in the page table instead. It faults in the same way, and leaves the mapping whole.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous, munmap};
use rustix::param::page_size;
use wasmtime::{StackCreator, StackMemory};

/// Neither libc nor rustix defines this constant yet.
const MADV_GUARD_INSTALL: i32 = 102;

pub(super) struct Stacks(Arc<Region>);

/// One mapping, divided into slots that each hold a guard page and then a stack.
struct Region {
    addresses: Range<usize>,
    stack_size: usize,
    /// The address of each slot that is not in use.
    free: Mutex<Vec<usize>>,
}

impl Stacks {
    /// `stack_size` is a multiple of the page size.
    pub fn new(count: usize, stack_size: usize) -> io::Result<Self> {
        let slot = page_size() + stack_size;
        let (length, access) = (count * slot, ProtFlags::READ | ProtFlags::WRITE);
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE | MapFlags::STACK;
        // SAFETY: the kernel chooses the address, so no other mapping is replaced.
        let start = unsafe { mmap_anonymous(std::ptr::null_mut(), length, access, flags) }?;
        let start = start.expose_provenance();
        let region = Region {
            addresses: start..start + length,
            free: Mutex::new((start..start + length).step_by(slot).collect()),
            stack_size,
        };
        // Install one guard now, so that a kernel that is too old fails here and not at a launch.
        install_guard(start)?;
        Ok(Self(Arc::new(region)))
    }
}

fn pointer<T>(address: usize) -> *mut T {
    std::ptr::with_exposed_provenance_mut(address)
}

fn install_guard(slot: usize) -> io::Result<()> {
    // SAFETY: the first page of a slot is in our own mapping, and never holds data.
    match unsafe { libc::madvise(pointer(slot), page_size(), MADV_GUARD_INSTALL) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

// SAFETY: each stack is page-aligned, zeroed, above a guard page, and used by nothing else until it
// is dropped.
unsafe impl StackCreator for Stacks {
    fn new_stack(&self, size: usize, _zeroed: bool) -> wasmtime::Result<Box<dyn StackMemory>> {
        wasmtime::ensure!(
            size <= self.0.stack_size,
            "a stack of {size} bytes is too large"
        );
        let slot = self.0.free.lock().pop();
        let slot = slot.ok_or_else(|| io::Error::from(rustix::io::Errno::NOMEM))?;
        let stack = Stack {
            region: self.0.clone(),
            slot,
        };
        install_guard(slot)?;
        Ok(Box::new(stack))
    }
}

struct Stack {
    region: Arc<Region>,
    slot: usize,
}

// SAFETY: the ranges are those of the slot, which stays mapped while this holds the region.
unsafe impl StackMemory for Stack {
    fn top(&self) -> *mut u8 {
        pointer(self.range().end)
    }

    fn range(&self) -> Range<usize> {
        let bottom = self.slot + page_size();
        bottom..bottom + self.region.stack_size
    }

    fn guard_range(&self) -> Range<*mut u8> {
        pointer(self.slot)..pointer(self.range().start)
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        let stack = self.range();
        // SAFETY: wasmtime has finished with the stack, whose pages this returns to the system.
        let cleared = unsafe { madvise(pointer(stack.start), stack.len(), Advice::LinuxDontNeed) };
        // Reuse the slot only if clearing it succeeded, because a new stack must be zeroed.
        self.region.free.lock().extend(cleared.map(|()| self.slot));
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: every stack holds the region, so none is left.
        _ = unsafe { munmap(pointer(self.addresses.start), self.addresses.len()) };
    }
}
