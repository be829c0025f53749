//! The steps between asking for a guest and running it. Each can be abandoned without a trace.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::runtime::Handle;

use super::sandbox::SandboxState;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::events::Role;
use crate::files::FileAccess;
use crate::launch::{LaunchRequest, Launcher};
use crate::network::Policy;
use crate::supervisor::{
    Admitted, AgentDirectory, AgentHandle, HostAgent, Naming, ProcessHandle, Request, TurnClaim,
    supervise_agent, supervise_process,
};
use crate::wasm::{Instance, Program, ProgramSource};

/// A wasm guest that is admitted, compiled and on its turn.
struct Ready {
    instance: Instance,
    program: Program,
    claim: TurnClaim,
    admitted: Admitted,
}

impl SandboxState {
    pub async fn start_process(
        self: &Arc<Self>,
        source: ProgramSource,
        request: LaunchRequest,
    ) -> Result<ProcessHandle> {
        let runtime = current_runtime()?;
        let ready = self.prepare(source, request, Role::Process).await?;
        let name = ready.program.name();
        let (handle, task) = supervise_process(ready.admitted, ready.claim, name, ready.instance);
        self.host.wasm.spawn(&runtime, handle.0.clone(), task);
        Ok(handle)
    }

    /// Returns once the agent has started.
    pub async fn start_agent(
        self: &Arc<Self>,
        source: ProgramSource,
        request: LaunchRequest,
    ) -> Result<AgentHandle> {
        let runtime = current_runtime()?;
        let ready = self.prepare(source, request, Role::Agent).await?;
        let name = ready.program.name();
        let (handle, task) = supervise_agent(ready.admitted, ready.claim, name, ready.instance);
        self.host.wasm.spawn(&runtime, handle.guest().clone(), task);
        handle.until_started().await.map(|()| handle)
    }

    /// Starts an agent whose answers come from the embedder.
    pub fn start_host_agent<F, A>(&self, name: &str, answer: F) -> Result<AgentHandle>
    where
        F: FnMut(Request) -> A + Send + 'static,
        A: Future<Output = Result<String, String>> + Send + 'static,
    {
        let runtime = current_runtime()?;
        let (naming, timeout) = (Naming::Chosen(name), self.settings.limits.timeout);
        let (admitted, _) = (self.supervisor).admit(naming, Role::Agent, self.caller(), timeout)?;
        let name = admitted.guest().name.clone();
        let runner = HostAgent { name, answer };
        let (handle, task) = supervise_agent(admitted, TurnClaim::NoTurns, "host", runner);
        runtime.spawn(task);
        Ok(handle)
    }

    async fn prepare(
        self: &Arc<Self>,
        source: ProgramSource,
        request: LaunchRequest,
        role: Role,
    ) -> Result<Ready> {
        request.check()?;
        // A closed sandbox says so before any other complaint about a launch.
        if request.parent.is_none() {
            self.supervisor.check_open()?;
        }
        let wasm = &self.host.wasm;
        let found = wasm.find(&source, &self.settings.programs)?;
        let (naming, parent) = (request.naming(found.name()), request.parent.clone());
        let (admitted, files) = (self.supervisor).admit(naming, role, parent, request.timeout)?;
        let guest = admitted.guest();

        let waits = async {
            let program = wasm.load(found, || guest.pause_clocks()).await?;
            program.check_role(role)?;
            let claim = guest.claim_turn(guest.parent.as_deref(), guest.timeout);
            Ok((program, claim.await?))
        };
        let (program, claim) = guest.unless_stopped(waits).await.map_err(|status| {
            let error = status.code().err().unwrap_or_else(|| guest.gone());
            guest.shared.faults.record(&error);
            error
        })?;
        let files = FileAccess::new(files, admitted.hold(), guest.log.clone());
        let (launcher, network) = (self.clone(), self.network.clone());
        Ok(Ready {
            instance: wasm.instance(guest, &program, request, files, network, launcher)?,
            program,
            claim,
            admitted,
        })
    }
}

fn current_runtime() -> Result<Handle> {
    Handle::try_current()
        .map_err(|_| Error::Invalid("guests can only start inside a tokio runtime".into()))
}

#[async_trait]
impl Launcher for SandboxState {
    async fn process(
        self: Arc<Self>,
        program: String,
        request: LaunchRequest,
    ) -> Result<ProcessHandle> {
        let source = ProgramSource::name_only(program);
        self.start_process(source, request).await
    }

    async fn agent(
        self: Arc<Self>,
        program: String,
        request: LaunchRequest,
    ) -> Result<AgentHandle> {
        let source = ProgramSource::name_only(program);
        self.start_agent(source, request).await
    }

    fn programs(&self) -> Vec<String> {
        let registered = self.settings.programs.keys();
        let names: BTreeSet<_> = registered.chain(self.host.wasm.bundle.names()).collect();
        names.into_iter().cloned().collect()
    }

    fn published(&self) -> &AgentDirectory {
        &self.supervisor.published
    }

    fn shared_env(&self) -> &Env {
        &self.settings.env
    }

    fn policy(&self) -> &Policy {
        self.network.policy()
    }
}
