//! One command in the jail, from its start to the end of the jobs that it leaves.

use std::future::pending;
use std::sync::Arc;

use cohab_jail::{Child, Command, Jail, SpawnError};
use futures::future::{BoxFuture, join_all};
use tokio::runtime::Handle;

use super::call::{self, CallServer};
use super::failure::{from_exit, from_spawn};
use super::stdio::{Connection, Plan, Reader};
use crate::error::Result;
use crate::network::ProxyClient;
use crate::supervisor::{Admitted, ExitStatus, Guest, Hold, ProcessRunner};

pub(super) struct NativeProcess {
    guest: Arc<Guest>,
    hold: Hold,
    client: Arc<ProxyClient>,
    calls: Arc<CallServer>,
    runtime: Handle,
    phase: Phase,
}

/// A request to spawn the command. It is not sent to the jail until it is first polled.
type Spawning = BoxFuture<'static, Result<Child, SpawnError>>;

enum Phase {
    Prepared(Spawning, Plan),
    Starting(Spawning, Plan),
    Started(Child, Connection),
    Failed,
}

impl NativeProcess {
    pub fn new(
        admitted: &Admitted,
        jail: Arc<Jail>,
        (command, plan): (Command, Plan),
        client: ProxyClient,
        calls: CallServer,
    ) -> Self {
        let spawning = Box::pin(async move { jail.spawn(command).await });
        Self {
            guest: admitted.guest().clone(),
            hold: admitted.hold(),
            client: Arc::new(client),
            calls: Arc::new(calls),
            runtime: Handle::current(),
            phase: Phase::Prepared(spawning, plan),
        }
    }

    fn take_phase(&mut self) -> Phase {
        std::mem::replace(&mut self.phase, Phase::Failed)
    }

    async fn start(&mut self) -> Result<()> {
        if let Phase::Prepared(spawning, plan) = self.take_phase() {
            self.phase = Phase::Starting(spawning, plan);
        }
        let Phase::Starting(spawning, _) = &mut self.phase else {
            return Ok(());
        };
        let client = Arc::downgrade(&self.client);
        (self.guest).at_end_of_turn(move || client.upgrade().iter().for_each(|c| c.cut_off()));
        let spawned = spawning.await;
        if let Phase::Starting(_, plan) = self.take_phase() {
            let mut child = spawned.map_err(|error| from_spawn(&self.guest, error))?;
            self.client.set_command(child.id().into());
            let connection = plan.connect(&mut child);
            self.phase = Phase::Started(child, connection);
        }
        Ok(())
    }

    async fn run_to_exit(&mut self) -> Result<ExitStatus> {
        self.start().await?;
        let guest = &*self.guest;
        let Phase::Started(child, connection) = &mut self.phase else {
            return Err(guest.gone());
        };
        let serve_calls = async {
            while let Some(call) = child.next_call().await {
                // Serve in a separate task, so that stopping this guest does not unblock the caller
                // before it is killed.
                self.runtime.spawn(self.calls.clone().serve(call));
            }
            pending().await
        };
        tokio::select! {
            exit = child.wait() => Ok(from_exit(guest, exit)),
            Err(error) = connection.copy(guest, child) => Err(error),
            never = serve_calls => never,
        }
    }

    /// Kills the command's process tree. Until all of it is dead, the guest does not end and
    /// `stdio` stays open.
    fn kill(
        &self,
        child: impl Future<Output = Result<Child, SpawnError>> + Send + 'static,
        stdio: impl Send + 'static,
    ) {
        self.client.cut_off();
        let (client, hold) = (self.client.clone(), self.hold.clone());
        self.runtime.spawn(async move {
            if let Ok(child) = child.await {
                child.kill().await;
            }
            drop((stdio, client, hold));
        });
    }
}

impl ProcessRunner for NativeProcess {
    async fn run(&mut self) -> ExitStatus {
        let status = self.run_to_exit().await;
        self.client.revoke_secrets();
        status.unwrap_or_else(Into::into)
    }

    async fn flush(&mut self) -> bool {
        match &mut self.phase {
            Phase::Started(_, connection) => connection.flush(&self.guest).await,
            _ => true,
        }
    }
}

impl Drop for NativeProcess {
    fn drop(&mut self) {
        let has_exited = matches!(self.guest.exit_status(), Some(ExitStatus::Exited(_)));
        match self.take_phase() {
            Phase::Starting(spawning, plan) => self.kill(spawning, plan),
            Phase::Started(child, connection) if child.has_jobs() && has_exited => {
                let (outputs, client) = (connection.into_readers(), self.client.clone());
                self.runtime.spawn(serve_jobs(child, outputs, client));
            }
            Phase::Started(child, connection) if child.has_jobs() => {
                child.start_kill();
                self.kill(async { Ok(child) }, connection);
            }
            Phase::Prepared(..) | Phase::Started(..) | Phase::Failed => {}
        }
    }
}

/// Looks after the jobs that a command left running. They keep their network access, and their
/// output is read and discarded, since a closed pipe would kill them.
async fn serve_jobs(child: Child, outputs: Vec<Reader>, _client: Arc<ProxyClient>) {
    let discard = join_all(outputs.into_iter().map(Reader::discard));
    let refuse_calls = async {
        while let Some(call) = child.next_call().await {
            call::refuse(call).await;
        }
    };
    tokio::select! {
        () = child.wait_all() => {}
        _ = futures::future::join(discard, refuse_calls) => child.wait_all().await,
    }
}
