//! `wasi:sockets/ip-name-lookup`.

use std::net::IpAddr;
use std::vec;

use futures::FutureExt;
use tokio_util::task::AbortOnDropHandle;
use wasmtime::component::Resource;
use wasmtime_wasi::p2::bindings::sockets::ip_name_lookup::{self, ResolveAddressStream};
use wasmtime_wasi::p2::bindings::sockets::network::{ErrorCode, IpAddress};
use wasmtime_wasi::p2::{DynPollable, Network, Pollable, SocketError, SocketResult};

use super::{Backed, SocketsView, error_code};
use crate::network::{Failure, Reservation};

/// The task, the name and the answer.
const LOOKUP_BYTES: usize = 4 << 10;

pub(super) struct Lookup {
    state: State,
    _reservation: Reservation,
}

enum State {
    /// A task, so that a lookup that the guest neglects still frees its place for the next.
    Resolving(AbortOnDropHandle<Result<Vec<IpAddr>, Failure>>),
    Answered(vec::IntoIter<IpAddr>),
    Failed(ErrorCode),
}

impl Backed for ResolveAddressStream {
    type By = Lookup;
}

#[async_trait::async_trait]
impl Pollable for Lookup {
    async fn ready(&mut self) {
        if let State::Resolving(task) = &mut self.state {
            self.state = match task.await {
                Ok(Ok(answer)) => State::Answered(answer.into_iter()),
                Ok(Err(failure)) => State::Failed(error_code(&failure)),
                Err(_) => State::Failed(ErrorCode::TemporaryResolverFailure),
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
        let task = tokio::spawn(self.ctx.access.look_up(&name)?);
        let lookup = Lookup {
            state: State::Resolving(AbortOnDropHandle::new(task)),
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
