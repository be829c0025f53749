//! All that one sandbox's guests and views share.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::SetOnce;

use super::host::HostState;
use super::resources::Resources;
use super::teardown::Teardown;
use crate::env::Env;
use crate::error::Result;
use crate::files::FileAccess;
use crate::limits::Limits;
use crate::native::Image;
use crate::network::{Gate, Network};
use crate::supervisor::{Caller, Guest, Shared, Supervisor};
use crate::wasm::Program;

/// What a sandbox and its forks have in common.
pub(crate) struct Settings {
    pub env: Env,
    pub limits: Limits,
    pub gate: Gate,
    pub logs_content: bool,
    pub programs: BTreeMap<String, Program>,
    pub image: Option<Image>,
}

impl Settings {
    pub fn program_names(&self) -> Arc<[String]> {
        self.programs.keys().cloned().collect()
    }
}

pub(crate) struct SandboxState {
    pub host: Arc<HostState>,
    pub settings: Arc<Settings>,
    pub network: Arc<Network>,
    pub supervisor: Supervisor<Resources>,
    closed: Arc<SetOnce<Result<()>>>,
}

impl SandboxState {
    /// The first step of making a sandbox, since its resources draw on its budgets.
    pub fn new_shared(host: &HostState, settings: &Settings, network: &Network) -> Arc<Shared> {
        let takes_turns = settings.gate == Gate::PerAgent && network.policy().is_restricted();
        let limits = settings.limits.clone();
        Shared::new(
            host.new_sandbox_id(),
            limits,
            &host.capacity,
            takes_turns,
            settings.logs_content,
        )
    }

    pub fn open(
        host: Arc<HostState>,
        settings: Arc<Settings>,
        network: Arc<Network>,
        shared: Arc<Shared>,
        resources: Resources,
    ) -> Arc<Self> {
        resources.activate();
        let closed = Arc::<SetOnce<_>>::default();
        let teardown = Teardown::new(network.clone(), shared.events.clone(), closed.clone());
        Arc::new(Self {
            supervisor: Supervisor::new(shared, resources, |last| teardown.run(last)),
            host,
            settings,
            network,
            closed,
        })
    }

    pub fn shared(&self) -> &Arc<Shared> {
        &self.supervisor.shared
    }

    /// The live guest of this sandbox that the current task works for, if any.
    pub fn caller(&self) -> Option<Arc<Guest>> {
        Caller::within(self.shared())
    }

    /// A lease for one file operation by the owner, or by host code that works for a guest.
    pub fn borrow_files(&self, what: &'static str) -> Result<FileAccess> {
        self.borrow_resources(what).map(|(access, _)| access)
    }

    /// Like [`Self::borrow_files`]. The lease covers the resources too.
    pub fn borrow_resources(&self, what: &'static str) -> Result<(FileAccess, Resources)> {
        let caller = self.caller();
        let (hold, resources) = self.supervisor.admit_operation(what, caller.as_deref())?;
        let log = caller
            .as_ref()
            .map_or(&self.shared().log, |guest| &guest.log);
        Ok((
            FileAccess::new(resources.files.clone(), hold, log.clone()),
            resources,
        ))
    }

    /// Remembers a fault of the host, since host code that serves a guest may swallow the error.
    pub fn note_fault<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|error| self.shared().faults.record(error))
    }

    pub async fn closed(&self) -> Result<()> {
        self.closed.wait().await.clone()
    }
}
