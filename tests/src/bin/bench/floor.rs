//! A bare wasmtime embedding, tuned for launches, with no limits, events or lifecycle.

use std::path::Path;

use anyhow::{Result, anyhow};
use wasmtime::component::{Component, Linker, ResourceTable};
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig, Store};
use wasmtime_wasi::p2::bindings::CommandPre;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

pub struct Floor(CommandPre<State>);

struct State(WasiCtx, ResourceTable);

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView {
            ctx: &mut self.0,
            table: &mut self.1,
        }
    }
}

impl Floor {
    pub fn new(program: &Path) -> Result<Self> {
        let mut pool = PoolingAllocationConfig::new();
        let has_scan = PoolingAllocationConfig::is_pagemap_scan_available();
        let resident = if has_scan { 4 << 20 } else { 64 << 10 };
        pool.linear_memory_keep_resident(resident)
            .table_keep_resident(resident)
            .pagemap_scan(Enabled::Auto);
        let engine = Engine::new(Config::new().allocation_strategy(pool))?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        let component = Component::from_file(&engine, program)?;
        Ok(Self(CommandPre::new(linker.instantiate_pre(&component)?)?))
    }

    pub async fn run(&self) -> Result<()> {
        let state = State(WasiCtx::builder().build(), ResourceTable::new());
        let mut store = Store::new(self.0.engine(), state);
        let command = self.0.instantiate_async(&mut store).await?;
        let status = command.wasi_cli_run().call_run(&mut store).await?;
        status.map_err(|()| anyhow!("the program failed"))
    }
}
