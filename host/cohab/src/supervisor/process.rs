//! A process's task: run to its exit, and hand on what it wrote.

use std::sync::Arc;

use super::caller::Caller;
use super::exit_status::ExitStatus;
use super::guest::{CurrentCall, Guest};
use super::registration::{Admitted, Running};
use super::turn::{TurnClaim, TurnShare};
use crate::error::Result;

/// What an executor supplies for a process. Dropping it ends the process and frees what it holds.
pub(crate) trait ProcessRunner: Send + 'static {
    /// Runs the process until it exits or fails.
    fn run(&mut self) -> impl Future<Output = ExitStatus> + Send;

    /// Waits until its output has been passed on, and says whether all of it was.
    fn flush(&mut self) -> impl Future<Output = bool> + Send;
}

/// The launcher's handle on a process. Dropping it stops the process.
pub struct ProcessHandle(pub(crate) Arc<Guest>);

impl ProcessHandle {
    pub(crate) fn kill(&self) {
        self.0.stop(ExitStatus::Killed);
    }

    /// Fails with a deadlock if the process is waiting for `waiter`.
    pub(crate) async fn wait(&self, waiter: Option<&Guest>) -> Result<u8> {
        if let Some(waiter) = waiter {
            waiter.wait_for(&self.0, &self.0.ended).await?;
        }
        self.0.ended.wait().await.code()
    }
}

impl Drop for ProcessHandle {
    fn drop(&mut self) {
        self.0.dismiss("because its launcher let go of it");
    }
}

/// Logs the launch of `program`, and returns the task that the executor must spawn.
pub(crate) fn supervise_process<R: ProcessRunner>(
    admitted: Admitted,
    claim: TurnClaim,
    program: &str,
    runner: R,
) -> (ProcessHandle, impl Future<Output = ()> + Send + use<R>) {
    let running = admitted.run(program, runner);
    let guest = running.guest().clone();
    let share = match claim {
        TurnClaim::NoTurns => None,
        TurnClaim::TopLevel(call) => Some(TurnShare::Call(call)),
        TurnClaim::Nested(turn) => {
            let guest = guest.clone();
            Some(TurnShare::Background(turn.add_process(move |stopping| {
                guest.dismiss_under("because the call that launched it ended", stopping);
            })))
        }
    };
    let call = CurrentCall {
        turn: share.as_ref().map(|share| share.turn().clone()),
        sender: None,
    };
    running.keep(share);
    let task = Caller(guest.clone()).scope(run(running, call));
    (ProcessHandle(guest), task)
}

async fn run(mut running: Running<impl ProcessRunner>, call: CurrentCall) {
    let guest = running.guest().clone();
    let current = guest.enter(call);
    let work = async {
        let status = running.runner.run().await;
        if matches!(&status, ExitStatus::Error(error) if error.is_infrastructure()) {
            return Err(status);
        }
        guest.stop_children();
        match (status, running.runner.flush().await) {
            (ExitStatus::Exited(0), false) => Ok(ExitStatus::Exited(1)),
            (status, _) => Ok(status),
        }
    };
    let work = std::pin::pin!(work);
    let work = std::pin::pin!(guest.in_time(work));
    let (Ok(status) | Err(status)) = guest.unless_stopped(work).await;
    guest.stop(status);
    drop(current);
}
