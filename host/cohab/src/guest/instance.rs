//! One store with one component in it, and what its failures mean.

use std::sync::Arc;

use wasmtime::component::{
    ComponentExportIndex, ComponentNamedList, Lift, Lower, Resource, ResourceTable,
    ResourceTableError, TypedFunc,
};
use wasmtime::{PoolConcurrencyLimitError, Store, Trap, WasmBacktrace};

use super::bindings::Held;
use super::launch::Role;
use super::mailbox::Request;
use super::node::{Node, Outcome};
use super::program::Program;
use super::state::{Growth, GuestState};
use crate::error::Error;
use crate::files::Borrow;
use crate::limits::{Charge, Limit};
use crate::network::{Access, Grant};
use crate::wasi::filesystem::FilesystemCtx;
use crate::wasi::handles::OnBroken;
use crate::wasi::http::HttpCtx;
use crate::wasi::invocation::{Exit, Invocation};
use crate::wasi::sockets::SocketsCtx;
use crate::wasi::stdio::{StdioCtx, Streams};

/// One open file or socket brings streams and pollables with it.
const RESOURCES_PER_HANDLE: usize = 8;
/// Beside those, a guest may hold its stdio, timers and replies.
const SPARE_RESOURCES: usize = 4096;
/// The most that one call may copy out of a guest.
const MAX_CALL_BYTES: u64 = 128 << 20;

/// All that a new guest is made from.
pub(super) struct Seed {
    pub node: Arc<Node>,
    pub program: Program,
    pub role: Role,
    pub invocation: Invocation,
    pub grants: Vec<Grant>,
    pub streams: Streams,
    pub files: Borrow,
    pub memory: Charge,
}

type Handler = TypedFunc<(Resource<Held<Request>>,), (Result<String, String>,)>;

pub(super) struct Instance {
    store: Store<GuestState>,
    instance: wasmtime::component::Instance,
    program: Program,
    handler: Option<Handler>,
}

impl Instance {
    pub async fn start(seed: Seed) -> Result<Self, Outcome> {
        let program = seed.program.clone();
        let mut store = new_store(seed);
        match program.linked.pre.instantiate_async(&mut store).await {
            Ok(instance) => Ok(Self {
                store,
                instance,
                program,
                handler: None,
            }),
            Err(error) => Err(explain(store.data_mut(), error)),
        }
    }

    pub fn node(&self) -> &Node {
        &self.store.data().node
    }

    pub async fn run(mut self) -> Outcome {
        let run = self.function::<(), (Result<(), ()>,)>(self.program.linked.run)?;
        match run.call_async(&mut self.store, ()).await {
            Ok((status,)) => Ok(status.is_err().into()),
            Err(error) => explain(self.store.data_mut(), error),
        }
    }

    pub async fn handle(&mut self, request: Request) -> Result<Result<String, String>, Outcome> {
        let handler = match self.handler {
            Some(handler) => handler,
            None => self.function(self.program.linked.handle).map_err(Err)?,
        };
        self.handler = Some(handler);
        let call = async {
            let state = self.store.data_mut();
            state.growth.refusal = None;
            let request = state.hold(request.text.len(), request)?;
            handler.call_async(&mut self.store, (request,)).await
        };
        match call.await {
            Ok((answer,)) => Ok(answer),
            Err(error) => Err(explain(self.store.data_mut(), error)),
        }
    }

    fn function<P, R>(
        &mut self,
        export: Option<ComponentExportIndex>,
    ) -> Result<TypedFunc<P, R>, Error>
    where
        P: ComponentNamedList + Lower,
        R: ComponentNamedList + Lift,
    {
        let typed = export.and_then(|e| self.instance.get_typed_func(&mut self.store, e).ok());
        let name = self.program.name();
        typed.ok_or_else(|| Error::Invalid(format!("the export of {name} has the wrong type")))
    }
}

fn new_store(seed: Seed) -> Store<GuestState> {
    let node = seed.node;
    let (commons, allowance) = (node.commons.clone(), node.allowance.clone());
    let limits = &commons.settings.limits;
    let handles = usize::try_from(limits.handles).unwrap_or(usize::MAX);
    let resources = handles
        .saturating_mul(RESOURCES_PER_HANDLE)
        .saturating_add(SPARE_RESOURCES);
    let mut table = ResourceTable::new();
    table.set_max_capacity(resources);
    let on_broken = match seed.role {
        Role::Agent => OnBroken::Fail,
        Role::Process => OnBroken::Exit,
    };
    let (network, log) = (commons.network.clone(), node.log.clone());
    let access = Access::new(network, log, allowance.clone(), seed.grants.clone());
    let state = GuestState {
        invocation: seed.invocation,
        grants: seed.grants,
        clocks: Default::default(),
        stdio: StdioCtx::new(seed.streams, on_broken),
        files: FilesystemCtx::new(seed.files, allowance),
        sockets: SocketsCtx::new(access.clone()),
        http: HttpCtx::new(access),
        growth: Growth::new(seed.memory),
        table,
        node,
    };
    let mut store = Store::new(commons.platform.engine(), state);
    store.limiter(|state| &mut state.growth);
    store.set_hostcall_fuel(limits.memory.min(MAX_CALL_BYTES.max(limits.message)) as usize);
    // These live in the engine's own tables, which no limiter sees. Each takes some 32 bytes.
    let engine_handles = usize::try_from(limits.memory / 256).unwrap_or(usize::MAX);
    store.set_max_component_handles(engine_handles.max(resources.saturating_mul(2)));
    commons.platform.scheduler.preempt(&mut store);
    store
}

fn explain(state: &mut GuestState, error: wasmtime::Error) -> Outcome {
    let node = &state.node;
    if let Some(Exit(code)) = error.downcast_ref() {
        return Ok(*code);
    }
    if let Some(ours) = error.downcast_ref::<Error>() {
        return Err(ours.clone());
    }
    if let Some(ResourceTableError::Full) = error.downcast_ref() {
        return Err(Error::over(
            Limit::Handles,
            node.allowance.handles.max(),
            &node.name,
        ));
    }
    if let Some(full) = error.downcast_ref::<PoolConcurrencyLimitError>() {
        let advice = "raise it with `HostBuilder::max_guests`";
        return Err(Error::at_capacity(format!(
            "the host is full: {full}; {advice}"
        )));
    }
    if let Some(refusal) = state.growth.refusal.take() {
        return Err(refusal);
    }
    let reason = match error.downcast_ref::<Trap>() {
        Some(trap) => trap
            .to_string()
            .trim_start_matches("wasm trap: ")
            .to_owned(),
        None => error.root_cause().to_string(),
    };
    let backtrace = error
        .downcast_ref::<WasmBacktrace>()
        .map(ToString::to_string);
    Err(Error::Trapped {
        guest: node.name.to_string(),
        reason,
        backtrace: backtrace.unwrap_or_default(),
    })
}
