//! One store with one component in it, run as a process or as an agent.

use std::sync::Arc;

use wasmtime::component::{
    ComponentExportIndex, ComponentNamedList, Lift, Lower, Resource, TypedFunc,
};
use wasmtime::{CallHook, Engine, Store};

use super::bindings::HeldRequest;
use super::failure::explain;
use super::program::Program;
use super::state::GuestState;
use crate::engine::Scheduler;
use crate::error::Error;
use crate::streams::{Sink, StreamError};
use crate::supervisor::{AgentRunner, ExitStatus, Guest, ProcessRunner, Request, Response};

/// The most that one call may copy out of a guest.
const MAX_CALL_BYTES: u64 = 128 << 20;

type Handler = TypedFunc<(Resource<HeldRequest>,), (Result<String, String>,)>;

pub(crate) struct Instance {
    program: Program,
    phase: Phase,
}

enum Phase {
    /// An agent gets its handler when it starts.
    Live(Store<GuestState>, Option<Handler>),
    /// A process that has exited, and has only its output left to pass on.
    Flushing(Arc<Guest>, Vec<Arc<dyn Sink>>),
}

impl Instance {
    pub(super) fn new(
        engine: &Engine,
        scheduler: &Scheduler,
        program: Program,
        state: GuestState,
    ) -> Self {
        let limits = &state.guest.shared.limits;
        let call_bytes = limits.memory.min(MAX_CALL_BYTES.max(limits.message));
        // Component handles live in wasmtime's own tables, which no limiter sees, so cap their
        // number. Each takes some 32 bytes.
        let engine_handles = usize::try_from(limits.memory / 256).unwrap_or(usize::MAX);
        let engine_handles = engine_handles.max(state.table.max_capacity().saturating_mul(2));
        let mut store = Store::new(engine, state);
        store.limiter(|state| &mut state.growth);
        store.set_hostcall_fuel(call_bytes as usize);
        store.set_max_component_handles(engine_handles);
        // A guest acts only through host calls, so refusing them stops it even before its slice
        // ends.
        store.call_hook(|store, transition| match transition {
            CallHook::CallingHost if store.data().guest.exit_status().is_some() => {
                Err(store.data().guest.gone().into())
            }
            _ => Ok(()),
        });
        scheduler.preempt(&mut store);
        let phase = Phase::Live(store, None);
        Self { program, phase }
    }

    fn live(&mut self) -> Result<(&mut Store<GuestState>, &mut Option<Handler>), Error> {
        match &mut self.phase {
            Phase::Live(store, handler) => Ok((store, handler)),
            Phase::Flushing(..) => Err(Error::Closed(format!("{} has ended", self.program.name()))),
        }
    }

    /// Instantiates the component, and returns one of its exports.
    async fn instantiate<P, R>(
        &mut self,
        export: Option<ComponentExportIndex>,
    ) -> Result<TypedFunc<P, R>, ExitStatus>
    where
        P: ComponentNamedList + Lower,
        R: ComponentNamedList + Lift,
    {
        let linked = self.program.linked.clone();
        let (store, _) = self.live()?;
        let instance = linked.pre.instantiate_async(&mut *store).await;
        let instance = instance.map_err(|error| failure(store, error))?;
        let typed = export.and_then(|export| instance.get_typed_func(store, export).ok());
        let name = self.program.name();
        let mistyped = || Error::Invalid(format!("the export of {name} has the wrong type"));
        Ok(typed.ok_or_else(mistyped)?)
    }

    async fn run_to_exit(&mut self) -> Result<ExitStatus, ExitStatus> {
        let run: TypedFunc<(), (Result<(), ()>,)> =
            self.instantiate(self.program.linked.run).await?;
        let (store, _) = self.live()?;
        let returned = run.call_async(&mut *store, ()).await;
        let (status,) = returned.map_err(|error| failure(store, error))?;
        Ok(ExitStatus::Exited(status.is_err().into()))
    }
}

impl ProcessRunner for Instance {
    async fn run(&mut self) -> ExitStatus {
        self.run_to_exit().await.unwrap_or_else(|status| status)
    }

    async fn flush(&mut self) -> bool {
        if let Phase::Live(store, _) = &self.phase {
            let outputs = store.data().stdio.streams.outputs();
            self.phase = Phase::Flushing(store.data().guest.clone(), outputs);
        }
        let mut is_whole = true;
        if let Phase::Flushing(guest, outputs) = &self.phase {
            for output in outputs {
                match output.drain().await {
                    Ok(()) | Err(StreamError::Closed) => {}
                    Err(StreamError::Failed(_)) => is_whole = false,
                    Err(StreamError::Fatal(error)) => drop(guest.stop(ExitStatus::Error(error))),
                }
            }
        }
        is_whole
    }
}

impl AgentRunner for Instance {
    async fn start(&mut self) -> Result<(), ExitStatus> {
        let handler = self.instantiate(self.program.linked.handle).await?;
        *self.live()?.1 = Some(handler);
        Ok(())
    }

    async fn respond(&mut self, request: Request) -> Result<Response, ExitStatus> {
        let (store, handler) = self.live()?;
        let handler = handler.ok_or_else(|| store.data().guest.gone())?;
        let call = async {
            let state = store.data_mut();
            state.growth.refusal = None;
            let request = state.hold(request.text.len(), request)?;
            handler.call_async(&mut *store, (request,)).await
        };
        match call.await {
            Ok((answer,)) => Ok(answer.into()),
            Err(error) => Err(failure(store, error)),
        }
    }
}

fn failure(store: &mut Store<GuestState>, error: wasmtime::Error) -> ExitStatus {
    let state = store.data_mut();
    explain(&state.guest, state.growth.refusal.take(), error)
}
