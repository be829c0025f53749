//! The steps between asking for a guest and running it. Each can be abandoned without a trace.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::runtime::Handle;

use super::resources::Resources;
use super::sandbox::SandboxState;
use crate::env::Env;
use crate::error::{Error, Result, excerpt};
use crate::events::Role;
use crate::files::FileAccess;
use crate::launch::{LaunchRequest, Launcher};
use crate::network::Policy;
use crate::supervisor::{
    Admitted, AgentDirectory, AgentHandle, ExitStatus, Guest, HostAgent, Naming, ProcessHandle,
    Request, TurnClaim, supervise_agent, supervise_process,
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
        self.check(&request)?;
        if let Some(name) = self.native_name(&source, &request).await? {
            return Box::pin(self.start_native(name, request, &runtime)).await;
        }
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
        self.check(&request)?;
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
        let (admitted, _) =
            (self.supervisor).admit(naming, Role::Agent, self.caller(), timeout, false)?;
        let guest = admitted.guest().clone();
        let runner = HostAgent { guest, answer };
        let (handle, task) = supervise_agent(admitted, TurnClaim::NoTurns, "host", runner);
        runtime.spawn(task);
        Ok(handle)
    }

    fn check(&self, request: &LaunchRequest) -> Result<()> {
        request.check()?;
        // Check now, so that a closed sandbox is reported ahead of later errors about the launch.
        match request.parent {
            None => self.supervisor.check_open(),
            Some(_) => Ok(()),
        }
    }

    /// The name or path of the image's program that `source` means, if it means one.
    pub async fn native_name<'a>(
        &self,
        source: &'a ProgramSource,
        request: &LaunchRequest,
    ) -> Result<Option<&'a str>> {
        match source.name_in_image() {
            Some(name) if self.has_native_programs() => Ok(Box::pin(self.is_native(name, request))
                .await?
                .then_some(name)),
            _ => Ok(None),
        }
    }

    /// Whether `name` means a program of the image. A path can mean nothing else.
    async fn is_native(&self, name: &str, request: &LaunchRequest) -> Result<bool> {
        if self.settings.programs.contains_key(name) || cohab_images::is_component(name) {
            return Ok(false);
        }
        // The lease keeps a close or a reset from ending the jail meanwhile.
        let parent = request.parent.as_deref();
        let (_lease, resources) = self.supervisor.admit_operation("launch", parent)?;
        let is_found = match &resources.native {
            Some(native) => native.has_program(name, request).await?,
            None => false,
        };
        if is_found || (!name.contains('/') && self.host.wasm.bundle.find(name)?.is_some()) {
            return Ok(is_found);
        }
        let name = excerpt(name);
        Err(Error::NotFound(format!(
            "the sandbox has no program or executable file {name:?}"
        )))
    }

    fn admit(
        &self,
        program: &str,
        role: Role,
        request: &LaunchRequest,
    ) -> Result<(Admitted, Resources)> {
        let (naming, parent) = (request.naming(program), request.parent.clone());
        let (mut admitted, resources) = (self.supervisor).admit(
            naming,
            role,
            parent,
            request.timeout,
            request.is_background,
        )?;
        if self.shared().logs_content {
            admitted.log_arguments(&request.args);
        }
        Ok((admitted, resources))
    }

    async fn start_native(
        self: &Arc<Self>,
        program: &str,
        request: LaunchRequest,
        runtime: &Handle,
    ) -> Result<ProcessHandle> {
        let name = excerpt(program.rsplit('/').next().unwrap_or(program));
        let (admitted, resources) = self.admit(name, Role::Process, &request)?;
        let guest = admitted.guest();
        let native = resources.native.ok_or_else(|| guest.gone())?;
        let claim = async {
            Ok(guest
                .claim_turn(guest.parent.as_deref(), guest.timeout)
                .await?)
        };
        let claim = before_start(guest, claim).await?;
        let process = native.process(&admitted, program, request, self.clone())?;
        let (handle, task) = supervise_process(admitted, claim, name, process);
        runtime.spawn(task);
        Ok(handle)
    }

    async fn prepare(
        self: &Arc<Self>,
        source: ProgramSource,
        mut request: LaunchRequest,
        role: Role,
    ) -> Result<Ready> {
        if let Some(user) = &request.user {
            return Err(Error::Invalid(format!(
                "only a program of an image can run as the user {:?}",
                excerpt(user)
            )));
        }
        if request.terminal.is_some() {
            let message = "only a program of an image can have a terminal";
            return Err(Error::Invalid(message.into()));
        }
        let source = self.host.fetch(source).await?;
        let wasm = &self.host.wasm;
        let found = wasm.find(&source, &self.settings.programs)?;
        let (admitted, resources) = self.admit(found.name(), role, &request)?;
        let guest = admitted.guest();
        if let Some(dir) = request.cwd.as_deref().filter(|dir| *dir != "/") {
            let checked = resources.files.check_working_dir(dir);
            checked.inspect_err(|error| guest.shared.faults.record(error))?;
        }
        if let Some(native) = &resources.native {
            native.apply_defaults(&mut request, role);
        }

        let waits = async {
            let program = wasm.load(found, || guest.pause_clocks()).await?;
            program.check_role(role)?;
            let claim = guest.claim_turn(guest.parent.as_deref(), guest.timeout);
            Ok((program, claim.await?))
        };
        let (program, claim) = before_start(guest, waits).await?;
        let files = FileAccess::new(resources.files, admitted.hold(), guest.log.clone());
        let (launcher, network) = (self.clone(), self.network.clone());
        Ok(Ready {
            instance: wasm.instance(guest, &program, request, files, network, launcher)?,
            program,
            claim,
            admitted,
        })
    }
}

/// Waits for what a guest needs before it can start, unless it is stopped first.
async fn before_start<T>(
    guest: &Guest,
    waits: impl Future<Output = Result<T, ExitStatus>>,
) -> Result<T> {
    guest.unless_stopped(waits).await.map_err(|status| {
        let error = status.code().err().unwrap_or_else(|| guest.gone());
        guest.shared.faults.record(&error);
        error
    })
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

    async fn finds_native(&self, program: &str, request: &LaunchRequest) -> Result<bool> {
        let source = ProgramSource::name_only(program.into());
        Ok(self.native_name(&source, request).await?.is_some())
    }

    fn programs(&self) -> Vec<String> {
        let registered = self.settings.programs.keys();
        let names: BTreeSet<_> = registered.chain(self.host.wasm.bundle.names()).collect();
        names.into_iter().cloned().collect()
    }

    fn has_native_programs(&self) -> bool {
        (self.settings.image.as_ref()).is_some_and(|image| image.runs_native_code())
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
