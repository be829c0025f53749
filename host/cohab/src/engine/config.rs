//! Tunes wasmtime for many short-lived guests.

use std::sync::Arc;

use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig};

use super::stacks::Stacks;
use crate::error::{Error, Result};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// The most memories, and tables, in one component. They bound a guest's share of the pool.
const MEMORIES: u32 = 8;
const TABLES: u32 = 16;
const STACK: usize = 4 * MIB;
/// Each guest's memory reserves 4 GiB, and a process has 128 TiB of addresses.
const ADDRESSABLE_GUESTS: u32 = 30_000;

/// Where guests' memories and stacks come from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Allocation {
    /// Slots that are reserved up front, and reused.
    Pooled,
    /// New mappings for each guest.
    OnDemand,
    /// As few memory mappings per guest as possible.
    Dense,
}

impl Allocation {
    /// How many guests fit in the kernel's limit on mappings. One mapping per guest is left spare,
    /// because a process that runs out of them cannot even allocate.
    pub fn most_guests(self) -> u32 {
        let limit = std::fs::read_to_string("/proc/sys/vm/max_map_count").ok();
        let limit = limit.and_then(|text| text.trim().parse::<u32>().ok());
        let mappings = limit.unwrap_or(u32::MAX);
        match self {
            Self::Pooled | Self::OnDemand => (mappings / (7 + 1)).max(1),
            Self::Dense => (mappings / (2 + 1)).clamp(1, ADDRESSABLE_GUESTS),
        }
    }
}

fn config() -> Config {
    let mut config = Config::new();
    config
        .epoch_interruption(true)
        // Interpreters recurse deeply. Untouched stack costs no memory.
        .max_wasm_stack(3 * MIB)
        .async_stack_size(STACK)
        // Registering unwind info slows every load, and wasmtime's own backtraces don't use it.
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

/// An engine that can run `guests` guests at once.
pub(crate) fn new_engine(allocation: Allocation, guests: u32) -> Result<Engine> {
    let mut config = config();
    if allocation == Allocation::Dense {
        let stacks = Stacks::new(guests as usize, STACK).map_err(|cause| {
            Error::Invalid(format!("a dense host needs Linux 6.13 or later: {cause}"))
        })?;
        // A copy-on-write memory image would split each memory's mapping in three.
        config
            .memory_init_cow(false)
            .with_host_stack(Arc::new(stacks));
    }
    let pooling = (allocation == Allocation::Pooled)
        .then_some(guests)
        .and_then(|guests| {
            Engine::new(config.clone().allocation_strategy(pool(guests)))
                .inspect_err(|cause| {
                    tracing::warn!("launches will be slower, with no pool: {cause:#}")
                })
                .ok()
        });
    pooling
        .map_or_else(|| Engine::new(&config), Ok)
        .map_err(cannot_start)
}

fn pool(guests: u32) -> PoolingAllocationConfig {
    // Without the pagemap scan, resetting a slot rewrites all of its resident memory, touched or
    // not.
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
