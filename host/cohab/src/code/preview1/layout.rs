//! The pages below a module's own memory: one of scratch space, and two for the adapter.

use wasm_encoder::{BlockType, Function, MemArg};

const PAGE: i32 = 64 << 10;
pub(super) const HIDDEN_PAGES: i32 = 3;
/// What is added to each of the module's addresses.
pub(super) const SHIFT: i32 = HIDDEN_PAGES * PAGE;

/// The address of the page that the adapter was given last.
const LAST_PAGE: i32 = 8;
/// Two words that one call to the adapter may use.
pub(super) const SCRATCH: i32 = 16;

/// A 32-bit access to `memory`, `offset` bytes past the address on the stack.
pub(super) fn word(memory: u32, offset: i32) -> MemArg {
    MemArg {
        offset: offset as u64,
        align: 2,
        memory_index: memory,
    }
}

/// The `cabi_realloc` that the adapter calls twice, for a page each time.
pub(super) fn page_allocator(memory: u32) -> Function {
    let (page, last) = (0, word(memory, LAST_PAGE));
    let mut function = Function::new([]);
    let mut code = function.instructions();
    code.i32_const(0).i32_const(0).i32_load(last);
    code.i32_const(PAGE)
        .i32_add()
        .local_tee(page)
        .i32_store(last);
    code.local_get(page).i32_const(SHIFT).i32_ge_u();
    code.if_(BlockType::Empty).unreachable().end();
    code.local_get(page).end();
    function
}
