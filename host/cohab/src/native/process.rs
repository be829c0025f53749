//! One command in the jail, from its start to the end of the jobs that it leaves.

use std::sync::Arc;

use cohab_jail::{Child, Command, Jail, Stdio};
use futures::future::{join_all, try_join_all};
use tokio::net::unix::pipe::Receiver;
use tokio::runtime::Handle;

use super::failure::{from_exit, from_spawn};
use super::stdio::Pipes;
use crate::error::{Error, Result};
use crate::network::ProxyClient;
use crate::streams::Streams;
use crate::supervisor::{Admitted, ExitStatus, Guest, Hold, ProcessRunner};

pub(super) struct NativeProcess {
    guest: Arc<Guest>,
    hold: Hold,
    jail: Arc<Jail>,
    client: Arc<ProxyClient>,
    runtime: Handle,
    phase: Phase,
}

enum Phase {
    Prepared(Box<Command>, Pipes),
    Started(Child, Pipes),
    /// It is starting, or it failed to.
    Absent,
}

impl NativeProcess {
    pub fn new(
        admitted: &Admitted,
        jail: Arc<Jail>,
        mut command: Command,
        client: ProxyClient,
        streams: Streams,
    ) -> Result<Self> {
        let made = Pipes::new(streams);
        let (pipes, theirs) = made.map_err(|cause| Error::io("cannot make a pipe", cause))?;
        command.stdio = Stdio::Descriptors(theirs);
        Ok(Self {
            guest: admitted.guest().clone(),
            hold: admitted.hold(),
            client: Arc::new(client),
            runtime: Handle::current(),
            phase: Phase::Prepared(Box::new(command), pipes),
            jail,
        })
    }

    async fn run_to_exit(&mut self) -> Result<ExitStatus> {
        let guest = &*self.guest;
        if let Phase::Prepared(command, pipes) = std::mem::replace(&mut self.phase, Phase::Absent) {
            let client = Arc::downgrade(&self.client);
            guest.at_end_of_turn(move || client.upgrade().iter().for_each(|c| c.cut_off()));
            let spawned = self.jail.spawn(*command).await;
            let child = spawned.map_err(|error| from_spawn(guest, error))?;
            self.client.set_command(child.id().into());
            self.phase = Phase::Started(child, pipes);
        }
        let Phase::Started(child, Pipes { input, outputs }) = &mut self.phase else {
            return Err(guest.gone());
        };
        let outputs = try_join_all(outputs.iter_mut().map(|output| output.copy(guest)));
        let copying = futures::future::try_join(input.copy(guest), outputs);
        tokio::select! {
            exit = child.wait() => Ok(from_exit(guest, exit)),
            Err(error) = copying => Err(error),
        }
    }
}

impl ProcessRunner for NativeProcess {
    async fn run(&mut self) -> ExitStatus {
        let status = self.run_to_exit().await;
        self.client.revoke_secrets();
        status.unwrap_or_else(Into::into)
    }

    async fn flush(&mut self) -> bool {
        let mut is_whole = true;
        if let Phase::Started(_, pipes) = &mut self.phase {
            for output in &mut pipes.outputs {
                match output.flush(&self.guest).await {
                    Ok(got_through) => is_whole &= got_through,
                    Err(fault) => drop(self.guest.stop(fault.into())),
                }
            }
        }
        is_whole
    }
}

impl Drop for NativeProcess {
    fn drop(&mut self) {
        let Phase::Started(child, pipes) = std::mem::replace(&mut self.phase, Phase::Absent) else {
            return;
        };
        if !child.has_jobs() {
            return;
        }
        let client = self.client.clone();
        if let Some(ExitStatus::Exited(_)) = self.guest.exit_status() {
            self.runtime
                .spawn(serve_jobs(child, pipes.into_readers(), client));
            return;
        }
        client.cut_off();
        child.start_kill();
        // The guest has not ended, and its pipes stay open, until its whole tree is dead.
        let hold = self.hold.clone();
        self.runtime.spawn(async move {
            child.wait_all().await;
            drop((pipes, client, hold));
        });
    }
}

/// Jobs belong to the sandbox. They keep their network, and their output is discarded, since a
/// closed pipe would kill them.
async fn serve_jobs(child: Child, outputs: Vec<Receiver>, _client: Arc<ProxyClient>) {
    let discard = async |mut pipe| tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await;
    tokio::select! {
        () = child.wait_all() => {}
        _ = join_all(outputs.into_iter().map(discard)) => child.wait_all().await,
    }
}
