//! A process's task: start, run to its exit, and hand on what it wrote.

use std::sync::Arc;

use wasmtime_wasi::p2::StreamError;

use super::commons::{Commons, Standing};
use super::instance::{Instance, Seed};
use super::launch::{Plan, Ready, Role};
use super::node::{Errand, Node, Outcome};
use crate::error::Result;

/// What a shell reports for a process that SIGKILL ended.
const KILLED: u8 = 137;

/// The launcher's hold on a process. Dropping it stops the process.
pub struct ProcessHandle(pub(crate) Arc<Node>);

impl ProcessHandle {
    pub(crate) fn kill(&self) {
        self.0.stop(Ok(KILLED));
    }

    /// Fails with a deadlock if the process is waiting for `waiter`.
    pub(crate) async fn wait(&self, waiter: Option<&Node>) -> Outcome {
        if let Some(waiter) = waiter {
            waiter.wait_for(&self.0, &self.0.outcome).await?;
        }
        self.0.outcome.wait().await.clone()
    }
}

impl Drop for ProcessHandle {
    fn drop(&mut self) {
        self.0.dismiss("because its launcher let go of it");
    }
}

impl Plan {
    pub async fn start_process(self, commons: &Arc<Commons>) -> Result<ProcessHandle> {
        let Ready {
            mut life,
            standing,
            seed,
            work,
        } = self.prepare(commons, Role::Process).await?;
        let node = life.node.clone();
        let (turn, call, background) = match standing {
            Standing::Free => (None, None, None),
            Standing::TopLevel(call) => (Some(call.turn().clone()), Some(call), None),
            Standing::Nested(turn) => {
                let node = node.clone();
                let stop = move || node.dismiss("because the call that launched it ended");
                (Some(turn.clone()), None, Some(turn.background(stop)))
            }
        };
        node.spawn(async move {
            let node = life.node.clone();
            let errand = node.take_on(Errand { turn, sender: None });
            let outcome = node.in_time(Box::pin(run(seed))).await;
            life.conclude(outcome.map_or_else(|outcome| outcome, Ok))
                .await;
            drop((errand, call, background, work, life));
        })?;
        Ok(ProcessHandle(node))
    }
}

async fn run(seed: Seed) -> Result<u8, Outcome> {
    let outputs = [seed.streams.stdout.clone(), seed.streams.stderr.clone()];
    let outcome = match Instance::start(seed).await {
        Ok(instance) => instance.run().await,
        Err(outcome) => outcome,
    };
    let mut output_was_lost = false;
    for output in outputs {
        output_was_lost |= matches!(
            output.drain().await,
            Err(StreamError::LastOperationFailed(_))
        );
    }
    Ok(outcome.map_err(Err)?.max(output_was_lost.into()))
}
