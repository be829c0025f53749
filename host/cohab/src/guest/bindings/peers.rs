//! A guest's handles on pipes, processes, agents and replies.

use std::sync::Arc;

use async_trait::async_trait;
use wasmtime::Result;
use wasmtime::component::Resource;
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, DynPollable, Pollable, subscribe};

use super::Fallible;
use super::generated::cohab::sandbox::guests;
use crate::error::{Error, excerpt};
use crate::guest::agent::AgentHandle;
use crate::guest::mailbox::{Mailbox, Reply};
use crate::guest::process::ProcessHandle;
use crate::guest::state::GuestState;
use crate::streams::pipe;
use crate::wasi::handles::OnBroken;

type Input = Resource<DynInputStream>;
type Output = Resource<DynOutputStream>;

/// Another agent. Only its launcher's handle keeps it alive.
pub struct Peer {
    mailbox: Arc<Mailbox>,
    _keeps_alive: Option<AgentHandle>,
}

impl Peer {
    pub(super) fn launched(handle: AgentHandle) -> Self {
        Self {
            mailbox: handle.0.clone(),
            _keeps_alive: Some(handle),
        }
    }
}

impl guests::Host for GuestState {
    fn pipe(&mut self) -> Fallible<(Input, Output)> {
        let made = pipe(&self.node.allowance);
        let (source, sink) = match self.tell(made)? {
            Ok(ends) => ends,
            Err(error) => return Ok(Err(error)),
        };
        Ok(Ok((
            self.stdio.open_source(&mut self.table, Arc::new(source))?,
            self.stdio
                .open_sink(&mut self.table, Arc::new(sink), OnBroken::Fail)?,
        )))
    }

    fn duplicate_input(&mut self, handle: Input) -> Result<Input> {
        let source = self.stdio.share_source(&mut self.table, &handle)?;
        self.stdio.open_source(&mut self.table, source)
    }

    fn duplicate_output(&mut self, handle: Output) -> Result<Output> {
        let sink = self
            .stdio
            .share_sink(&mut self.table, &handle, &self.node.allowance.memory)?;
        self.stdio.open_sink(&mut self.table, sink, OnBroken::Fail)
    }
}

#[async_trait]
impl Pollable for ProcessHandle {
    async fn ready(&mut self) {
        self.0.outcome.wait().await;
    }
}

impl guests::HostProcess for GuestState {
    fn subscribe(&mut self, process: Resource<ProcessHandle>) -> Result<Resource<DynPollable>> {
        subscribe(&mut self.table, process)
    }

    async fn wait(&mut self, process: Resource<ProcessHandle>) -> Fallible<u8> {
        let process = self.table.get(&process)?;
        let outcome = process.wait(Some(&self.node)).await;
        self.tell(outcome)
    }

    fn kill(&mut self, process: Resource<ProcessHandle>) -> Result<()> {
        self.table.get(&process)?.kill();
        Ok(())
    }

    fn drop(&mut self, process: Resource<ProcessHandle>) -> Result<()> {
        self.discard(process)
    }
}

impl guests::HostAgent for GuestState {
    fn find(&mut self, name: String) -> Fallible<Resource<Peer>> {
        let found = self.node.commons.published.lock().get(&name).cloned();
        let name = excerpt(&name);
        let found =
            found.ok_or_else(|| Error::NotFound(format!("no agent is published as {name:?}")));
        self.hand_over(found.map(|mailbox| Peer {
            mailbox,
            _keeps_alive: None,
        }))
    }

    async fn send(&mut self, peer: Resource<Peer>, text: String) -> Fallible<Resource<Reply>> {
        let mailbox = self.table.get(&peer)?.mailbox.clone();
        let reply = mailbox.send(Some(self.node.clone()), text).await;
        self.hand_over(reply)
    }

    fn drop(&mut self, peer: Resource<Peer>) -> Result<()> {
        self.discard(peer)
    }
}

#[async_trait]
impl Pollable for Reply {
    async fn ready(&mut self) {
        self.answered().await;
    }
}

impl guests::HostReply for GuestState {
    fn subscribe(&mut self, reply: Resource<Reply>) -> Result<Resource<DynPollable>> {
        subscribe(&mut self.table, reply)
    }

    async fn wait(&mut self, reply: Resource<Reply>) -> Fallible<String> {
        let reply = self.table.get(&reply)?;
        let answer = reply.wait(Some(&self.node)).await;
        self.tell(answer)
    }

    fn drop(&mut self, reply: Resource<Reply>) -> Result<()> {
        self.discard(reply)
    }
}
