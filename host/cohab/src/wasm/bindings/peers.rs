//! A guest's handles on pipes, processes, agents and replies.

use std::sync::Arc;

use async_trait::async_trait;
use wasmtime::Result;
use wasmtime::component::Resource;
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, DynPollable, Pollable, subscribe};

use super::generated::cohab::sandbox::guests;
use super::resources::{GuestResult, Peer};
use crate::error::{Error, excerpt};
use crate::streams::{StreamEnd, pipe};
use crate::supervisor::{ProcessHandle, Reply};
use crate::wasi::handles::OnBroken;
use crate::wasm::state::GuestState;

type Input = Resource<DynInputStream>;
type Output = Resource<DynOutputStream>;

impl guests::Host for GuestState {
    fn pipe(&mut self) -> Result<GuestResult<(Input, Output)>> {
        let made = pipe(&self.guest.allowance);
        let (source, sink) = match self.lower(made)? {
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
            .share_sink(&mut self.table, &handle, &self.guest.allowance.memory)?;
        self.stdio.open_sink(&mut self.table, sink, OnBroken::Fail)
    }

    fn take_descriptors(&mut self) -> Result<Vec<(u32, guests::Descriptor)>> {
        let (stdio, table) = (&mut self.stdio, &mut self.table);
        let mut taken = Vec::new();
        for (number, end) in std::mem::take(&mut stdio.streams.others) {
            let descriptor = match end {
                StreamEnd::Input(source) => {
                    guests::Descriptor::Input(stdio.open_source(table, source)?)
                }
                StreamEnd::Output(sink) => {
                    guests::Descriptor::Output(stdio.open_sink(table, sink, OnBroken::Fail)?)
                }
            };
            taken.push((number, descriptor));
        }
        Ok(taken)
    }
}

#[async_trait]
impl Pollable for ProcessHandle {
    async fn ready(&mut self) {
        self.0.ended().wait().await;
    }
}

impl guests::HostProcess for GuestState {
    fn subscribe(&mut self, process: Resource<ProcessHandle>) -> Result<Resource<DynPollable>> {
        subscribe(&mut self.table, process)
    }

    async fn wait(&mut self, process: Resource<ProcessHandle>) -> Result<GuestResult<u8>> {
        let process = self.table.get(&process)?;
        let code = process.wait(Some(&self.guest)).await;
        self.lower(code)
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
    fn find(&mut self, name: String) -> Result<GuestResult<Resource<Peer>>> {
        let found = self.launcher.published().get(&name);
        let name = excerpt(&name);
        let found =
            found.ok_or_else(|| Error::NotFound(format!("no agent is published as {name:?}")));
        self.lower_resource(found.map(Peer::found))
    }

    async fn send(
        &mut self,
        peer: Resource<Peer>,
        text: String,
    ) -> Result<GuestResult<Resource<Reply>>> {
        let mailbox = self.table.get(&peer)?.mailbox.clone();
        let reply = mailbox.send(Some(self.guest.clone()), text).await;
        self.lower_resource(reply)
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

    async fn wait(&mut self, reply: Resource<Reply>) -> Result<GuestResult<String>> {
        let reply = self.table.get(&reply)?;
        let answer = reply.wait(Some(&self.guest)).await;
        self.lower(answer)
    }

    fn drop(&mut self, reply: Resource<Reply>) -> Result<()> {
        self.discard(reply)
    }
}
