//! An agent's task: start, then answer messages one at a time until nobody holds it.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use tokio::sync::SetOnce;

use super::caller::Caller;
use super::commons::Commons;
use super::instance::Instance;
use super::launch::{Plan, Ready, Role};
use super::life::{Life, Naming};
use super::mailbox::{Envelope, Mailbox, Request};
use super::node::{Errand, Node, Outcome};
use crate::error::{Error, Result};
use crate::wasi::invocation::Exit;

/// The launcher's hold on an agent. Once it is dropped, the agent finishes its messages and ends.
pub(crate) struct AgentHandle(pub Arc<Mailbox>);

impl Drop for AgentHandle {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl AgentHandle {
    pub fn node(&self) -> &Arc<Node> {
        &self.0.agent
    }

    pub async fn ask(&self, text: String) -> Result<String> {
        let caller = Caller::within(&self.node().commons);
        let reply = self.0.send(caller.clone(), text).await?;
        reply.wait(caller.as_deref()).await
    }

    /// Lets guests find this agent as `name` until it ends.
    pub fn publish(&self, commons: &Arc<Commons>, name: &str) -> Result<()> {
        let node = self.node();
        if !Arc::ptr_eq(&node.commons, commons) {
            return Err(Error::Invalid(format!(
                "{} is in another sandbox",
                node.name
            )));
        }
        commons.check_open()?;
        self.0.publish(name)
    }
}

/// What answers an agent's messages.
trait Responder: Send {
    /// Fails if the agent cannot go on.
    fn respond(
        &mut self,
        request: Request,
    ) -> impl Future<Output = Result<Result<String, String>>> + Send;
}

impl Plan {
    /// Returns once the agent has started.
    pub async fn start_agent(self, commons: &Arc<Commons>) -> Result<AgentHandle> {
        let Ready {
            life,
            standing,
            seed,
            work,
        } = self.prepare(commons, Role::Agent).await?;
        let node = life.node.clone();
        let handle = AgentHandle(Mailbox::new(node.clone()));
        let started = Arc::<SetOnce<Result<()>>>::default();
        let mut tenure = Tenure {
            mailbox: handle.0.clone(),
            life,
        };
        let announcement = Announcement(started.clone(), node.clone());
        let call = standing.into_call();
        let task = async move {
            let node = tenure.life.node.clone();
            let turn = call.as_ref().map(|call| call.turn().clone());
            let errand = node.take_on(Errand { turn, sender: None });
            let instance = node.in_time(Box::pin(Instance::start(seed))).await;
            drop((errand, call, work));
            match instance {
                Ok(instance) => {
                    announcement.0.set(Ok(())).ok();
                    tenure.serve(instance).await;
                }
                Err(outcome) => {
                    tenure.life.conclude(outcome).await;
                    drop((tenure, announcement));
                }
            }
        };
        node.spawn(task)?;
        if let Some(launcher) = &node.parent {
            launcher.wait_for(&node, &started).await?;
        }
        started.wait().await.clone().map(|()| handle)
    }
}

/// Tells the launcher why the agent never started, unless it did.
struct Announcement(Arc<SetOnce<Result<()>>>, Arc<Node>);

impl Drop for Announcement {
    fn drop(&mut self) {
        if !self.0.initialized() {
            let outcome = self.1.outcome.get().cloned();
            let error = outcome.map_or_else(|| self.1.gone(), |end| cut_short(&self.1, end));
            self.0.set(Err(error)).ok();
        }
    }
}

impl Responder for Instance {
    async fn respond(&mut self, request: Request) -> Result<Result<String, String>> {
        let answer = self.handle(request).await;
        answer.map_err(|outcome| cut_short(self.node(), outcome))
    }
}

/// Starts an agent whose answers come from the embedder.
pub(crate) fn start_host_agent<F, A>(
    commons: &Arc<Commons>,
    name: &str,
    answer: F,
) -> Result<AgentHandle>
where
    F: FnMut(Request) -> A + Send + 'static,
    A: Future<Output = Result<String, String>> + Send,
{
    let (parent, timeout) = (Caller::within(commons), commons.settings.limits.timeout);
    let mut life = Life::admit(commons, Naming::Chosen(name), parent, timeout)?;
    life.announce("host", Role::Agent);
    let node = life.node.clone();
    let handle = AgentHandle(Mailbox::new(node.clone()));
    let responder = HostResponder(answer, node.name.clone());
    node.spawn(
        Tenure {
            mailbox: handle.0.clone(),
            life,
        }
        .serve(responder),
    )?;
    Ok(handle)
}

struct HostResponder<F>(F, Arc<str>);

impl<F, A> Responder for HostResponder<F>
where
    F: FnMut(Request) -> A + Send,
    A: Future<Output = Result<String, String>> + Send,
{
    async fn respond(&mut self, request: Request) -> Result<Result<String, String>> {
        let answer = AssertUnwindSafe(async { (self.0)(request).await })
            .catch_unwind()
            .await;
        answer.map_err(|_| Error::trapped(&self.1, "its function panicked"))
    }
}

/// An agent's life and its mailbox, which is abandoned before that life ends.
struct Tenure {
    mailbox: Arc<Mailbox>,
    life: Life,
}

impl Tenure {
    async fn serve(mut self, responder: impl Responder) {
        let (outcome, interrupted) = self.answer_all(responder).await;
        let error = || cut_short(&self.life.node, outcome.clone());
        let last_reply = interrupted.map(|envelope| envelope.seal(Err(error())));
        self.mailbox.abandon();
        self.life.conclude(outcome).await;
        // The sender hears of a fault once the agent is gone.
        drop((self, last_reply));
    }

    /// Also returns the message that the agent was working on, if it was cut short.
    async fn answer_all(&self, mut responder: impl Responder) -> (Outcome, Option<Envelope>) {
        let node = &self.life.node;
        let mut current = None;
        let answering = async {
            while let Some(envelope) = self.mailbox.receive().await {
                let (request, errand) = current.insert(envelope).open();
                let errand = node.take_on(errand);
                let answer = async { responder.respond(request).await.map_err(Err) };
                let answer = node.unless_late(std::pin::pin!(answer)).await?;
                drop(errand);
                let answer = answer.map_err(Error::Failed);
                drop(current.take().map(|envelope| envelope.seal(answer)));
            }
            Ok(0)
        };
        let ended = {
            node.unless_stopped(std::pin::pin!(answering))
                .await
                .flatten()
        };
        (ended.or_else(|outcome| outcome), current)
    }
}

impl Drop for Tenure {
    fn drop(&mut self) {
        self.mailbox.abandon();
    }
}

/// What an agent's end means to whoever was waiting on it.
fn cut_short(agent: &Node, outcome: Outcome) -> Error {
    outcome.map_or_else(
        |error| error,
        |code| Error::trapped(&agent.name, Exit(code)),
    )
}
