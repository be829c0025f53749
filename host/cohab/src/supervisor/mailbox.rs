//! An agent's queue of messages, and the replies that their senders wait for.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, SetOnce};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::directory::{Directory, NameGuard};
use super::exit_status::status_of;
use super::guest::{CurrentCall, Guest};
use super::turn::{TurnClaim, TurnShare};
use crate::error::{Error, Result};
use crate::events::{Record, Status};
use crate::limits::{Charge, Limit};

/// The bytes charged for a message's bookkeeping, on top of its text.
const OVERHEAD: u64 = 256;

/// A message to an agent.
///
/// ```
/// # #[tokio::main] async fn main() -> cohab::Result<()> {
/// let sandbox = cohab::Host::new()?.sandbox().create().await?;
/// let echo = sandbox.view().host_agent("echo", |request: cohab::Request| async move {
///     let sender = request.sender.as_deref().unwrap_or("the owner");
///     Ok(format!("{sender} said {}", request.text))
/// })?;
/// assert_eq!(echo.ask("hello").await?, "the owner said hello");
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// The message.
    pub text: String,
    /// The guest that sent it, or none for the sandbox's owner.
    pub sender: Option<String>,
}

/// The agents that the owner has published.
pub(crate) type AgentDirectory = Directory<Arc<Mailbox>>;

pub(crate) struct Mailbox {
    pub agent: Arc<Guest>,
    /// Lock order: take this before a turn's lock, the stop lock or the published agents'
    /// directory.
    state: Mutex<State>,
    changed: Notify,
}

struct State {
    /// In the order of their ids.
    queue: VecDeque<Envelope>,
    is_open: bool,
    published_as: Vec<NameGuard<Arc<Mailbox>>>,
}

/// A message that an agent has accepted. Dropping it tells the sender that no answer will come.
pub(super) struct Envelope {
    id: u64,
    text: String,
    agent: Arc<Guest>,
    sender: Option<Arc<Guest>>,
    /// Paid by the sender, for the message and then for its reply.
    memory: Option<Charge>,
    /// The message's share of the turn: background work while queued, and a call once started.
    turn: Option<TurnShare>,
    work: Option<TaskTrackerToken>,
    answer: Arc<SetOnce<Answer>>,
}

struct Answer {
    result: Result<String>,
    _memory: Option<Charge>,
}

/// A pending answer. Dropping it withdraws the message if the agent has not started on it.
pub struct Reply {
    mailbox: Arc<Mailbox>,
    id: u64,
    answer: Arc<SetOnce<Answer>>,
}

impl Mailbox {
    pub(super) fn new(agent: Arc<Guest>) -> Arc<Self> {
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

    /// Queues a message. This waits only for a turn, and only if `sender` is not already on one.
    pub async fn send(self: &Arc<Self>, sender: Option<Arc<Guest>>, text: String) -> Result<Reply> {
        let (agent, shared) = (&self.agent, &self.agent.shared);
        let limits = &shared.limits;
        let bytes = text.len() as u64;
        if bytes > limits.message {
            let subject = format!("a message to {}", agent.name);
            return Err(Error::over(Limit::Message, limits.message, &subject));
        }
        let (payer, log) = match &sender {
            Some(sender) => (&sender.allowance, &sender.log),
            None => (&shared.owner, &shared.log),
        };
        let memory = payer.memory.charge(bytes + OVERHEAD)?;
        let work = shared.work.token();
        let claim = tokio::select! {
            biased;
            claim = agent.claim_turn(sender.as_deref(), limits.timeout) => claim?,
            _ = agent.ended.wait() => return Err(agent.gone()),
        };

        let mut state = self.state.lock();
        if !state.is_open {
            return Err(agent.gone());
        }
        if state.queue.len() as u64 >= limits.mailbox {
            let subject = format!("the mailbox of {}", agent.name);
            return Err(Error::over(Limit::Mailbox, limits.mailbox, &subject));
        }
        let (id, answer) = (shared.next_message_id(), Arc::<SetOnce<_>>::default());
        log.emit(|| Record::Message {
            id,
            to: agent.name.clone(),
            bytes,
            text: shared.content(&text),
        });
        let turn = match claim {
            TurnClaim::NoTurns => None,
            TurnClaim::TopLevel(call) => Some(TurnShare::Call(call)),
            TurnClaim::Nested(turn) => {
                let mailbox = self.clone();
                let queued = turn.add_message(move || mailbox.withdraw(id));
                Some(TurnShare::Background(queued))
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
            turn,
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
                // Withdraw the message of a stopped sender, which may not have dropped its `Reply`
                // yet.
                if state.queue.front().is_some_and(Envelope::sender_is_stopped) {
                    Self::withdraw_at(state, 0);
                    continue;
                }
                let next = state.queue.pop_front();
                if next.is_some() || !state.is_open {
                    return next;
                }
            }
            self.changed.notified().await;
        }
    }

    /// Refuses new messages, and lets the agent finish those that it has accepted.
    pub fn close(&self) {
        self.state.lock().is_open = false;
        self.changed.notify_one();
    }

    /// Refuses new messages, and fails those that are queued.
    pub fn abandon(&self) {
        let mut state = self.state.lock();
        state.is_open = false;
        state.published_as.clear();
        let queued = std::mem::take(&mut state.queue);
        drop(state);
        drop(queued);
    }

    /// Lets guests find the agent as `name` until it ends.
    pub fn publish(self: &Arc<Self>, directory: &Arc<AgentDirectory>, name: &str) -> Result<()> {
        let mut state = self.state.lock();
        if !state.is_open {
            return Err(self.agent.gone());
        }
        let taken = || Error::Invalid(format!("an agent is already published as {name:?}"));
        let guard = directory.insert(name, self.clone()).ok_or_else(taken)?;
        state.published_as.push(guard);
        Ok(())
    }

    fn withdraw(&self, id: u64) {
        let state = self.state.lock();
        if let Ok(place) = state.queue.binary_search_by_key(&id, |queued| queued.id) {
            Self::withdraw_at(state, place);
        }
    }

    fn withdraw_at(mut state: MutexGuard<'_, State>, place: usize) {
        let Some(mut envelope) = state.queue.remove(place) else {
            return;
        };
        let (agent, sender) = (envelope.agent.clone(), envelope.sender.as_ref());
        // Log under the lock. An ending sender waits for it, so this event precedes the sender's
        // exit.
        let log = sender.map_or(&agent.shared.log, |sender| &sender.log);
        log.emit(|| Record::MessageWithdrawn { id: envelope.id });
        drop(state);
        envelope.deliver(Err(Error::Closed(format!(
            "the message to {} was withdrawn when the call that sent it ended",
            agent.name
        ))));
    }
}

impl Envelope {
    fn sender_is_stopped(&self) -> bool {
        let sender = self.sender.as_ref();
        sender.is_some_and(|sender| sender.exit_status().is_some())
    }

    /// Marks the message as started, after which it cannot be withdrawn.
    pub fn open(&mut self) -> (Request, CurrentCall) {
        if let Some(queued @ TurnShare::Background(_)) = &self.turn {
            self.turn = Some(TurnShare::Call(queued.turn().call()));
        }
        self.agent.log.emit(|| Record::MessageStart { id: self.id });
        let request = Request {
            text: std::mem::take(&mut self.text),
            sender: self.sender.as_ref().map(|sender| sender.name.to_string()),
        };
        let turn = self.turn.as_ref().map(|share| share.turn().clone());
        let sender = self.sender.clone();
        (request, CurrentCall { turn, sender })
    }

    /// Logs the reply. The sender gets it when the result is dropped.
    pub fn reply(mut self, result: Result<String>) -> PendingReply {
        let (bytes, text) = match &result {
            Ok(text) | Err(Error::Failed(text)) => {
                (text.len() as u64, self.agent.shared.content(text))
            }
            Err(_) => (0, None),
        };
        let result = self.charge_for_reply(bytes).and(result);
        self.agent.log.emit(|| Record::Reply {
            id: self.id,
            status: result.as_ref().map_or_else(status_of, |_| Status::Ok),
            bytes,
            text,
        });
        PendingReply(self, Some(result))
    }

    fn charge_for_reply(&mut self, reply_bytes: u64) -> Result<()> {
        let max = self.agent.shared.limits.message;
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
        // Release these first, so that the sender wakes to a free turn and a settled sandbox.
        self.turn = None;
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

pub(super) struct PendingReply(Envelope, Option<Result<String>>);

impl Drop for PendingReply {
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
    pub(crate) async fn wait(&self, waiter: Option<&Guest>) -> Result<String> {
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
