//! An agent's queue of messages, and the replies that their senders wait for.

use std::collections::VecDeque;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, SetOnce};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::commons::Standing;
use super::life::status_of;
use super::node::{Errand, Node};
use super::turn::{Background, Call};
use crate::error::{Error, Result};
use crate::events::{Record, Status};
use crate::limits::{Charge, Limit};

/// What the host keeps for a message, beside its text.
const OVERHEAD: u64 = 256;

/// A message to an agent.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// The message.
    pub text: String,
    /// The guest that sent it, or none for the sandbox's owner.
    pub sender: Option<String>,
}

pub(crate) struct Mailbox {
    pub agent: Arc<Node>,
    /// Locked before a turn, and before the list of published agents.
    state: Mutex<State>,
    changed: Notify,
}

struct State {
    /// In the order of their ids.
    queue: VecDeque<Envelope>,
    is_open: bool,
    published_as: Vec<String>,
}

/// A message that an agent has accepted. Dropping it tells the sender that no answer will come.
pub(super) struct Envelope {
    id: u64,
    text: String,
    agent: Arc<Node>,
    sender: Option<Arc<Node>>,
    /// Paid by the sender, for the message and then for its reply.
    memory: Option<Charge>,
    ticket: Ticket,
    work: Option<TaskTrackerToken>,
    answer: Arc<SetOnce<Answer>>,
}

/// A message's part in a turn.
enum Ticket {
    None,
    Queued(Background),
    Call(Call),
}

struct Answer {
    result: Result<String>,
    _memory: Option<Charge>,
}

/// An answer to come. Dropping it withdraws a message that the agent has not started on.
pub struct Reply {
    mailbox: Arc<Mailbox>,
    id: u64,
    answer: Arc<SetOnce<Answer>>,
}

impl Mailbox {
    pub fn new(agent: Arc<Node>) -> Arc<Self> {
        Arc::new(Self {
            agent,
            state: Mutex::new(State {
                queue: VecDeque::new(),
                is_open: true,
                published_as: Vec::new(),
            }),
            changed: Notify::new(),
        })
    }

    /// Queues a message. This waits only for a turn, and only if `sender` is on none.
    pub async fn send(self: &Arc<Self>, sender: Option<Arc<Node>>, text: String) -> Result<Reply> {
        let (agent, commons) = (&self.agent, &self.agent.commons);
        let limits = &commons.settings.limits;
        let bytes = text.len() as u64;
        if bytes > limits.message {
            let subject = format!("a message to {}", agent.name);
            return Err(Error::over(Limit::Message, limits.message, &subject));
        }
        let (payer, log) = match &sender {
            Some(sender) => (&sender.allowance, &sender.log),
            None => (&commons.owner, &commons.log),
        };
        let memory = payer.memory.charge(bytes + OVERHEAD)?;
        let work = commons.work.token();
        let standing = commons.standing(sender.as_ref(), &agent.name, limits.timeout);
        let standing = agent
            .unless_stopped(standing)
            .await
            .map_err(|_| agent.gone())??;

        let mut state = self.state.lock();
        if !state.is_open {
            return Err(agent.gone());
        }
        if state.queue.len() as u64 >= limits.mailbox {
            let subject = format!("the mailbox of {}", agent.name);
            return Err(Error::over(Limit::Mailbox, limits.mailbox, &subject));
        }
        let (id, answer) = (commons.number_message(), Arc::<SetOnce<_>>::default());
        log.emit(|| Record::Message {
            id,
            to: agent.name.clone(),
            bytes,
        });
        let ticket = match standing {
            Standing::Free => Ticket::None,
            Standing::TopLevel(call) => Ticket::Call(call),
            Standing::Nested(turn) => {
                let mailbox = self.clone();
                Ticket::Queued(turn.background(move || mailbox.withdraw(id)))
            }
        };
        state.queue.push_back(Envelope {
            agent: agent.clone(),
            memory: Some(memory),
            work: Some(work),
            answer: answer.clone(),
            id,
            text,
            sender,
            ticket,
        });
        drop(state);
        self.changed.notify_one();
        let mailbox = self.clone();
        Ok(Reply {
            mailbox,
            id,
            answer,
        })
    }

    /// The next message, or none once the mailbox is closed and empty.
    pub(super) async fn receive(&self) -> Option<Envelope> {
        loop {
            {
                let mut state = self.state.lock();
                let next = state.queue.pop_front();
                if next.is_some() || !state.is_open {
                    return next;
                }
            }
            self.changed.notified().await;
        }
    }

    /// Accepts no more, and leaves the agent to finish what it has accepted.
    pub fn close(&self) {
        self.state.lock().is_open = false;
        self.changed.notify_one();
    }

    /// Accepts no more, and turns away those who are queued.
    pub fn abandon(&self) {
        let mut state = self.state.lock();
        state.is_open = false;
        for name in std::mem::take(&mut state.published_as) {
            self.agent.commons.published.lock().remove(&name);
        }
        let queued = std::mem::take(&mut state.queue);
        drop(state);
        drop(queued);
    }

    /// Lets guests find the agent as `name` until it ends.
    pub fn publish(self: &Arc<Self>, name: &str) -> Result<()> {
        let mut state = self.state.lock();
        if !state.is_open {
            return Err(self.agent.gone());
        }
        match self.agent.commons.published.lock().entry(name.to_owned()) {
            Entry::Vacant(entry) => entry.insert(self.clone()),
            Entry::Occupied(_) => {
                return Err(Error::Invalid(format!(
                    "an agent is already published as {name:?}"
                )));
            }
        };
        state.published_as.push(name.to_owned());
        Ok(())
    }

    fn withdraw(&self, id: u64) {
        let mut state = self.state.lock();
        let place = state
            .queue
            .binary_search_by_key(&id, |envelope| envelope.id);
        let Some(mut envelope) = place.ok().and_then(|place| state.queue.remove(place)) else {
            return;
        };
        drop(state);
        let log = envelope
            .sender
            .as_ref()
            .map_or(&self.agent.commons.log, |sender| &sender.log);
        log.emit(|| Record::MessageWithdrawn { id });
        envelope.deliver(Err(Error::Closed(format!(
            "the message to {} was withdrawn when the call that sent it ended",
            self.agent.name
        ))));
    }
}

impl Envelope {
    /// Marks the message as started, after which it cannot be withdrawn.
    pub fn open(&mut self) -> (Request, Errand) {
        if let Ticket::Queued(queued) = &self.ticket {
            self.ticket = Ticket::Call(queued.turn().call());
        }
        self.agent.log.emit(|| Record::MessageStart { id: self.id });
        let request = Request {
            text: std::mem::take(&mut self.text),
            sender: self.sender.as_ref().map(|sender| sender.name.to_string()),
        };
        let turn = match &self.ticket {
            Ticket::Call(call) => Some(call.turn().clone()),
            _ => None,
        };
        let sender = self.sender.clone();
        (request, Errand { turn, sender })
    }

    /// Logs the reply and makes it ready to be delivered, which dropping the result does.
    pub fn seal(mut self, result: Result<String>) -> Sealed {
        let bytes = match &result {
            Ok(text) | Err(Error::Failed(text)) => text.len() as u64,
            Err(_) => 0,
        };
        let result = self.afford(bytes).and(result);
        self.agent.log.emit(|| Record::Reply {
            id: self.id,
            status: result.as_ref().map_or_else(status_of, |_| Status::Ok),
            bytes,
        });
        Sealed(self, Some(result))
    }

    fn afford(&mut self, reply_bytes: u64) -> Result<()> {
        let max = self.agent.commons.settings.limits.message;
        if reply_bytes > max {
            return Err(Error::over(
                Limit::Message,
                max,
                &format!("a reply of {}", self.agent.name),
            ));
        }
        let memory = self.memory.as_mut();
        memory.map_or(Ok(()), |memory| memory.resize(reply_bytes + OVERHEAD))
    }

    fn deliver(&mut self, result: Result<String>) {
        // First, so that the sender finds the turn free and the sandbox settled.
        self.ticket = Ticket::None;
        self.work = None;
        let _memory = self.memory.take();
        self.answer.set(Answer { result, _memory }).ok();
    }
}

impl Drop for Envelope {
    fn drop(&mut self) {
        if !self.answer.initialized() {
            self.deliver(Err(self.agent.gone()));
        }
    }
}

pub(super) struct Sealed(Envelope, Option<Result<String>>);

impl Drop for Sealed {
    fn drop(&mut self) {
        if let Some(result) = self.1.take() {
            self.0.deliver(result);
        }
    }
}

impl Reply {
    pub(crate) async fn answered(&self) {
        self.answer.wait().await;
    }

    /// Fails with [`Error::Deadlock`] if the agent is waiting for `waiter`.
    pub(crate) async fn wait(&self, waiter: Option<&Node>) -> Result<String> {
        if let Some(waiter) = waiter {
            waiter.wait_for(&self.mailbox.agent, &self.answer).await?;
        }
        self.answer.wait().await.result.clone()
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        if !self.answer.initialized() {
            self.mailbox.withdraw(self.id);
        }
    }
}
