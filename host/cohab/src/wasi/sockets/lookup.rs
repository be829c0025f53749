//! `wasi:sockets/ip-name-lookup`.

use std::net::IpAddr;
use std::vec;

use futures::FutureExt;
use futures::future::BoxFuture;
use wasmtime::component::Resource;
use wasmtime_wasi::p2::bindings::sockets::ip_name_lookup::{self, ResolveAddressStream};
use wasmtime_wasi::p2::bindings::sockets::network::{ErrorCode, IpAddress};
use wasmtime_wasi::p2::{DynPollable, Network, Pollable, SocketError, SocketResult};

use super::{Backed, SocketsView, error_code};
use crate::error::Error;
use crate::network::{Failure, Reservation};

/// The memory charged for one lookup: its task, the name and the answer.
const LOOKUP_BYTES: usize = 4 << 10;

pub(super) struct Lookup {
    state: State,
    _reservation: Reservation,
}

enum State {
    Resolving(BoxFuture<'static, Result<Vec<IpAddr>, Failure>>),
    Answered(vec::IntoIter<IpAddr>),
    Failed(ErrorCode),
    /// The host is at fault.
    Fatal(Error),
}

impl Backed for ResolveAddressStream {
    type By = Lookup;
}

#[async_trait::async_trait]
impl Pollable for Lookup {
    async fn ready(&mut self) {
        if let State::Resolving(lookup) = &mut self.state {
            self.state = match lookup.await {
                Ok(answer) => State::Answered(answer.into_iter()),
                Err(failure) => error_code(failure).map_or_else(State::Fatal, State::Failed),
            };
        }
    }
}

impl ip_name_lookup::Host for SocketsView<'_> {
    fn resolve_addresses(
        &mut self,
        _: Resource<Network>,
        name: String,
    ) -> SocketResult<Resource<ResolveAddressStream>> {
        let reservation = self.ctx.access.reserve(LOOKUP_BYTES)?;
        let lookup = Lookup {
            state: State::Resolving(self.ctx.access.look_up(&name)?.boxed()),
            _reservation: reservation,
        };
        self.push(lookup).map_err(SocketError::trap)
    }
}

impl ip_name_lookup::HostResolveAddressStream for SocketsView<'_> {
    fn resolve_next_address(
        &mut self,
        this: Resource<ResolveAddressStream>,
    ) -> SocketResult<Option<IpAddress>> {
        let lookup = self.get(&this)?;
        lookup.ready().now_or_never();
        match &mut lookup.state {
            State::Resolving(_) => Err(ErrorCode::WouldBlock.into()),
            State::Answered(addresses) => Ok(addresses.next().map(IpAddress::from)),
            State::Failed(code) => Err((*code).into()),
            State::Fatal(error) => Err(SocketError::trap(error.clone())),
        }
    }

    fn subscribe(
        &mut self,
        this: Resource<ResolveAddressStream>,
    ) -> wasmtime::Result<Resource<DynPollable>> {
        self.pollable(this)
    }

    fn drop(&mut self, this: Resource<ResolveAddressStream>) -> wasmtime::Result<()> {
        self.delete(this)
    }
}
