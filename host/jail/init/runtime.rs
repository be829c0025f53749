//! What a C library would otherwise supply: the entry point, an allocator and the memory functions.

use alloc::vec::Vec;
use core::alloc::{GlobalAlloc, Layout};
use core::arch::global_asm;
use core::cell::Cell;
use core::ffi::{CStr, c_char};
use core::ptr::null_mut;

use crate::sys::{self, call, nr};

#[cfg(target_arch = "x86_64")]
global_asm!(".globl _start", "_start:", "mov rdi, rsp", "call start");
#[cfg(target_arch = "aarch64")]
global_asm!(".globl _start", "_start:", "mov x0, sp", "bl start");

/// The program's arguments and environment.
///
/// # Safety
/// `stack` is the stack pointer with which the program started.
pub unsafe fn arguments(stack: *const usize) -> (Vec<Vec<u8>>, Vec<Vec<u8>>) {
    let mut next = stack.cast::<*const c_char>();
    let mut list = || {
        let mut strings = Vec::new();
        // SAFETY: after the count, the kernel puts two lists of C strings, each ended by null.
        unsafe {
            loop {
                next = next.add(1);
                if (*next).is_null() {
                    return strings;
                }
                strings.push(CStr::from_ptr(*next).to_bytes().to_vec());
            }
        }
    };
    (list(), list())
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    sys::exit(125)
}

// The precompiled `alloc` crate links to these two symbols, though nothing unwinds.
#[unsafe(no_mangle)]
extern "C" fn rust_eh_personality() {}

#[unsafe(no_mangle)]
extern "C" fn _Unwind_Resume() -> ! {
    sys::exit(125)
}

const PAGE: usize = 4096;
const CHUNK: usize = 16 * PAGE;

/// Blocks of up to a page come from one free list for each power of two. Larger ones are mapped.
struct Allocator {
    free: [Cell<*mut u8>; 13],
    /// The start and the end of the memory that has never been handed out.
    fresh: Cell<(usize, usize)>,
}

// SAFETY: the program has one thread, and no signal handlers.
unsafe impl Sync for Allocator {}

#[global_allocator]
static ALLOCATOR: Allocator = Allocator {
    free: [const { Cell::new(null_mut()) }; 13],
    fresh: Cell::new((0, 0)),
};

fn block_size(layout: Layout) -> usize {
    let size = layout.size().max(layout.align()).max(16);
    size.next_power_of_two()
}

fn map(size: usize) -> usize {
    const READ_WRITE: usize = 3;
    const PRIVATE_ANONYMOUS: usize = 0x22;
    call!(nr::MMAP, 0, size, READ_WRITE, PRIVATE_ANONYMOUS, -1i32, 0).unwrap_or(0)
}

// SAFETY: a block is aligned to its size or to a page, and is in one free list or with one owner.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let size = block_size(layout);
        if size > PAGE {
            return map(size) as *mut u8;
        }
        let list = &self.free[size.ilog2() as usize];
        if !list.get().is_null() {
            // SAFETY: a free block starts with the address of the next.
            return list.replace(unsafe { *list.get().cast() });
        }
        let (start, mut end) = self.fresh.get();
        let mut start = start.next_multiple_of(size);
        if start + size > end {
            start = map(CHUNK);
            if start == 0 {
                return null_mut();
            }
            end = start + CHUNK;
        }
        self.fresh.set((start + size, end));
        start as *mut u8
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let size = block_size(layout);
        if size > PAGE {
            let _ = call!(nr::MUNMAP, block, size);
        } else {
            // SAFETY: the block is ours again, and is large and aligned enough for an address.
            unsafe { *block.cast() = self.free[size.ilog2() as usize].replace(block) };
        }
    }
}

// The accesses below are volatile so that the compiler does not turn each loop into a call to itself.

#[unsafe(no_mangle)]
unsafe extern "C" fn memcpy(to: *mut u8, from: *const u8, length: usize) -> *mut u8 {
    // SAFETY: the caller gives `length` valid bytes at each address.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        core::arch::asm!("rep movsb", inout("rdi") to => _, inout("rsi") from => _, inout("rcx") length => _);
        #[cfg(not(target_arch = "x86_64"))]
        memmove(to, from, length);
    }
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memmove(to: *mut u8, from: *const u8, length: usize) -> *mut u8 {
    let forwards = to.addr() < from.addr();
    for step in 0..length {
        let index = if forwards { step } else { length - 1 - step };
        // SAFETY: the caller gives `length` valid bytes at each address.
        unsafe { to.add(index).write_volatile(*from.add(index)) };
    }
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memset(to: *mut u8, byte: i32, length: usize) -> *mut u8 {
    for index in 0..length {
        // SAFETY: the caller gives `length` valid bytes.
        unsafe { to.add(index).write_volatile(byte as u8) };
    }
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memcmp(left: *const u8, right: *const u8, length: usize) -> i32 {
    for index in 0..length {
        // SAFETY: the caller gives `length` valid bytes at each address.
        let (left, right) = unsafe { (left.add(index).read_volatile(), *right.add(index)) };
        if left != right {
            return i32::from(left) - i32::from(right);
        }
    }
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bcmp(left: *const u8, right: *const u8, length: usize) -> i32 {
    // SAFETY: the two have the same contract.
    unsafe { memcmp(left, right, length) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn strlen(string: *const u8) -> usize {
    let mut length = 0;
    // SAFETY: the caller gives a string that ends in NUL.
    while unsafe { string.add(length).read_volatile() } != 0 {
        length += 1;
    }
    length
}
