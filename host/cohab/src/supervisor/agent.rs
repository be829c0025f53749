//! An agent's task: start, then answer messages one at a time until nobody holds it.

use std::pin::pin;
use std::sync::Arc;

use tokio::sync::SetOnce;

use super::caller::Caller;
use super::exit_status::ExitStatus;
use super::guest::{CurrentCall, Guest};
use super::mailbox::{Envelope, Mailbox, Request};
use super::registration::{Admitted, Running};
use super::turn::{TurnClaim, TurnShare};
use crate::error::{Error, Result};

/// What an executor supplies for an agent. An error from either call ends the agent.
pub(crate) trait AgentRunner: Send + 'static {
    fn start(&mut self) -> impl Future<Output = Result<(), ExitStatus>> + Send;

    fn respond(
        &mut self,
        request: Request,
    ) -> impl Future<Output = Result<Response, ExitStatus>> + Send;
}

/// An agent's answer to one message. The agent keeps running after a success or a failure.
pub(crate) enum Response {
    Success(String),
    Failure(String),
}

impl From<Result<String, String>> for Response {
    fn from(result: Result<String, String>) -> Self {
        result.map_or_else(Self::Failure, Self::Success)
    }
}

/// The launcher's handle on an agent. Once it is dropped, the agent finishes its messages and ends.
pub(crate) struct AgentHandle {
    pub mailbox: Arc<Mailbox>,
    /// Whether the agent started. It is set on failure too, so a waiter always wakes.
    started: Arc<SetOnce<bool>>,
}

impl AgentHandle {
    pub fn guest(&self) -> &Arc<Guest> {
        &self.mailbox.agent
    }

    /// Waits until the agent can take messages, or else until it is gone. If this is dropped
    /// first, the agent is stopped.
    pub async fn until_started(&self) -> Result<()> {
        let guest = self.guest();
        let _stop_if_cancelled = StopUnlessStarted(self);
        if let Some(launcher) = &guest.parent {
            launcher.wait_for(guest, &self.started).await?;
        }
        match self.started.wait().await {
            true => Ok(()),
            false => Err(guest.ended.wait().await.to_agent_error(&guest.name)),
        }
    }

    pub async fn ask(&self, text: String) -> Result<String> {
        let caller = Caller::within(&self.guest().shared);
        let reply = self.mailbox.send(caller.clone(), text).await?;
        reply.wait(caller.as_deref()).await
    }
}

impl Drop for AgentHandle {
    fn drop(&mut self) {
        self.mailbox.close();
    }
}

struct StopUnlessStarted<'a>(&'a AgentHandle);

impl Drop for StopUnlessStarted<'_> {
    fn drop(&mut self) {
        if !self.0.started.initialized() {
            self.0.guest().dismiss("because its launch was cancelled");
        }
    }
}

/// Logs the launch of `program`, and returns the task that the executor must spawn.
pub(crate) fn supervise_agent<R: AgentRunner>(
    admitted: Admitted,
    claim: TurnClaim,
    program: &str,
    runner: R,
) -> (AgentHandle, impl Future<Output = ()> + Send + use<R>) {
    let running = admitted.run(program, runner);
    let guest = running.guest().clone();
    let share = claim.into_call().map(TurnShare::Call);
    let turn = share.as_ref().map(|share| share.turn().clone());
    running.keep(share);
    let handle = AgentHandle {
        mailbox: Mailbox::new(guest.clone()),
        started: Arc::default(),
    };
    let task = AgentTask {
        mailbox: handle.mailbox.clone(),
        started: handle.started.clone(),
        running,
    };
    let start = CurrentCall { turn, sender: None };
    (handle, Caller(guest).scope(task.run(start)))
}

/// On drop, turns away the queued messages and a waiting launcher, before the agent ends.
struct AgentTask<R> {
    mailbox: Arc<Mailbox>,
    started: Arc<SetOnce<bool>>,
    running: Running<R>,
}

impl<R: AgentRunner> AgentTask<R> {
    async fn run(mut self, start: CurrentCall) {
        let guest = self.running.guest().clone();
        let mut unanswered = None;
        let status = {
            let serving = pin!(self.serve(&guest, start, &mut unanswered));
            guest.unless_stopped(serving).await.err()
        };
        let status = guest.stop(status.unwrap_or(ExitStatus::Exited(0)));
        let error = || Err(status.to_agent_error(&guest.name));
        let last_reply = unanswered.map(|envelope| envelope.reply(error()));
        drop(self);
        // If the agent failed on a message, its sender gets the error only once the agent has
        // ended.
        if let Some(last_reply) = last_reply {
            guest.ended.wait().await;
            drop(last_reply);
        }
    }

    /// If this fails or is dropped, `unanswered` has the message that the agent was working on.
    async fn serve(
        &mut self,
        guest: &Guest,
        start: CurrentCall,
        unanswered: &mut Option<Envelope>,
    ) -> Result<(), ExitStatus> {
        let current = guest.enter(start);
        guest.in_time(Box::pin(self.running.runner.start())).await?;
        drop(current);
        self.running.become_idle();
        self.started.set(true).ok();

        while let Some(envelope) = self.mailbox.receive().await {
            let (request, call) = unanswered.insert(envelope).open();
            let current = guest.enter(call);
            let response = pin!(self.running.runner.respond(request));
            let result = match guest.in_time(response).await? {
                Response::Success(text) => Ok(text),
                Response::Failure(text) => Err(Error::Failed(text)),
            };
            drop(current);
            drop(unanswered.take().map(|envelope| envelope.reply(result)));
        }
        Ok(())
    }
}

impl<R> Drop for AgentTask<R> {
    fn drop(&mut self) {
        self.mailbox.abandon();
        self.started.set(false).ok();
    }
}
