//! Tunes wasmtime for many short-lived guests.

use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig};

use crate::error::{Error, Result};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// The most memories, and tables, in one component. They bound a guest's share of the pool.
const MEMORIES: u32 = 8;
const TABLES: u32 = 16;

/// An engine with room for `max_guests` at once.
pub(crate) fn new_engine(max_guests: u32) -> Result<Engine> {
    let mut config = Config::new();
    config
        .epoch_interruption(true)
        // Interpreters recurse deeply. Untouched stack costs no memory.
        .max_wasm_stack(3 * MIB)
        .async_stack_size(4 * MIB)
        // Registering it slows every load, and wasmtime's own backtraces don't use it.
        .native_unwind_info(false)
        // Snapshots of interpreters are sparse, and must still be mapped, not copied.
        .memory_guaranteed_dense_image_size(256 * MIB as u64);
    Engine::new(config.clone().allocation_strategy(pool(max_guests)))
        .or_else(|cause| {
            tracing::warn!("launches will be slower, for lack of address space: {cause:#}");
            Engine::new(&config)
        })
        .map_err(|cause| Error::Invalid(format!("cannot start the engine: {cause:#}")))
}

fn pool(guests: u32) -> PoolingAllocationConfig {
    // Without the scan, a reset rewrites all that stays resident, whether or not it was touched.
    let resident = match PoolingAllocationConfig::is_pagemap_scan_available() {
        true => 4 * MIB,
        false => 64 * KIB,
    };
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(guests)
        .total_stacks(guests)
        .total_gc_heaps(guests)
        .total_memories(guests.saturating_add(MEMORIES))
        .total_tables(guests.saturating_mul(4).saturating_add(TABLES))
        .total_core_instances(u32::MAX)
        .max_core_instances_per_component(256)
        .max_memories_per_component(MEMORIES)
        .max_memories_per_module(MEMORIES)
        .max_tables_per_component(TABLES)
        .max_tables_per_module(TABLES)
        .max_component_instance_size(16 * MIB)
        .max_core_instance_size(16 * MIB)
        .table_elements(128 * KIB)
        .linear_memory_keep_resident(resident)
        .table_keep_resident(resident)
        .pagemap_scan(Enabled::Auto);
    pool
}
