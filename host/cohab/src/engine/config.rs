//! Tunes wasmtime for many short-lived guests.

use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig};

use crate::error::{Error, Result};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// The most memories, and tables, in one component. They bound a guest's share of the pool.
const MEMORIES: u32 = 8;
const TABLES: u32 = 16;

fn config() -> Config {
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
    config
}

fn cannot_start(cause: wasmtime::Error) -> Error {
    Error::Invalid(format!("cannot start the engine: {cause:#}"))
}

/// An engine whose code runs on other processors of this architecture: on x86-64, those with AVX2.
pub(crate) fn portable_engine() -> Result<Engine> {
    let (mut config, architecture) = (config(), std::env::consts::ARCH);
    let target = format!("{architecture}-unknown-linux-gnu");
    config.target(&target).map_err(cannot_start)?;
    if architecture == "x86_64" {
        // SAFETY: this engine runs nothing, and an engine that loads its code first checks that its
        // own processor has each of these features.
        unsafe { config.cranelift_flag_enable("x86-64-v3") };
    }
    Engine::new(&config).map_err(cannot_start)
}

/// An engine with a pool for that many guests at once, or one that allocates for each.
pub(crate) fn new_engine(pooled_guests: Option<u32>) -> Result<Engine> {
    let config = config();
    let pooling = pooled_guests.and_then(|guests| {
        Engine::new(config.clone().allocation_strategy(pool(guests)))
            .inspect_err(|cause| tracing::warn!("launches will be slower, with no pool: {cause:#}"))
            .ok()
    });
    pooling
        .map_or_else(|| Engine::new(&config), Ok)
        .map_err(cannot_start)
}

/// A guest takes up to seven mappings, and a process that runs out of them cannot even allocate.
pub(crate) fn mappable_guests() -> u32 {
    let limit = std::fs::read_to_string("/proc/sys/vm/max_map_count").ok();
    let limit = limit.and_then(|text| text.trim().parse::<u32>().ok());
    limit.map_or(u32::MAX, |mappings| (mappings / 8).max(1))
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
