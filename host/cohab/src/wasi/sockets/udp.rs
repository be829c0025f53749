//! `wasi:sockets/udp`.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use futures::FutureExt;
use wasmtime::component::Resource;
use wasmtime_wasi::p2::bindings::sockets::network::{ErrorCode, IpAddressFamily, IpSocketAddress};
use wasmtime_wasi::p2::bindings::sockets::udp::{
    self, IncomingDatagram, IncomingDatagramStream, OutgoingDatagram, OutgoingDatagramStream,
};
use wasmtime_wasi::p2::bindings::sockets::udp_create_socket;
use wasmtime_wasi::p2::{DynPollable, Network, Pollable, SocketError, SocketResult, UdpSocket};

use super::{
    BUFFER_SIZE, Backed, DEFAULT_HOP_LIMIT, SocketsView, apply_hop_limit, as_peer, in_family,
    nonzero,
};
use crate::network::{Failure, Reservation, UdpEndpoint};

type Handle = Resource<UdpSocket>;

/// The most datagrams that one call moves.
const BATCH: u64 = 16;

pub(super) struct Socket {
    family: IpAddressFamily,
    state: State,
    hop_limit: u8,
    _reservation: Reservation,
}

enum State {
    /// `start-bind` leads to `Binding`.
    New,
    /// `finish-bind` leads to `Bound`.
    Binding(Arc<UdpEndpoint>),
    Bound(Arc<UdpEndpoint>),
}

pub(super) struct Incoming {
    endpoint: Arc<UdpEndpoint>,
    buffer: Vec<u8>,
    /// Only a datagram from an admitted peer makes the stream ready, so one is read ahead.
    next: Option<io::Result<(Vec<u8>, SocketAddr)>>,
}

pub(super) struct Outgoing {
    endpoint: Arc<UdpEndpoint>,
    family: IpAddressFamily,
}

impl Backed for UdpSocket {
    type By = Socket;
}

impl Backed for IncomingDatagramStream {
    type By = Incoming;
}

impl Backed for OutgoingDatagramStream {
    type By = Outgoing;
}

impl Socket {
    fn endpoint(&self) -> SocketResult<&Arc<UdpEndpoint>> {
        match &self.state {
            State::Bound(endpoint) => Ok(endpoint),
            _ => Err(ErrorCode::InvalidState.into()),
        }
    }
}

#[async_trait::async_trait]
impl Pollable for Socket {
    async fn ready(&mut self) {}
}

#[async_trait::async_trait]
impl Pollable for Incoming {
    async fn ready(&mut self) {
        if self.next.is_none() {
            self.next = Some(self.endpoint.receive(&mut self.buffer).await);
        }
    }
}

#[async_trait::async_trait]
impl Pollable for Outgoing {
    async fn ready(&mut self) {
        // The next send reports any error.
        _ = self.endpoint.socket().writable().await;
    }
}

impl udp_create_socket::Host for SocketsView<'_> {
    async fn create_udp_socket(&mut self, family: IpAddressFamily) -> SocketResult<Handle> {
        // The incoming stream's buffer, and the datagram that it reads ahead.
        let reservation = self.ctx.access.reserve(2 * UdpEndpoint::MAX_DATAGRAM)?;
        let socket = Socket {
            family,
            state: State::New,
            hop_limit: DEFAULT_HOP_LIMIT,
            _reservation: reservation,
        };
        self.push(socket).map_err(SocketError::trap)
    }
}

impl udp::Host for SocketsView<'_> {}

impl udp::HostUdpSocket for SocketsView<'_> {
    async fn start_bind(
        &mut self,
        this: Handle,
        _: Resource<Network>,
        local: IpSocketAddress,
    ) -> SocketResult<()> {
        let access = self.ctx.access.clone();
        let socket = self.get(&this)?;
        if !matches!(socket.state, State::New) {
            return Err(ErrorCode::InvalidState.into());
        }
        let endpoint = access.bind_udp(in_family(local, socket.family)?)?;
        apply_hop_limit(endpoint.socket(), socket.family, socket.hop_limit)?;
        socket.state = State::Binding(Arc::new(endpoint));
        Ok(())
    }

    fn finish_bind(&mut self, this: Handle) -> SocketResult<()> {
        let socket = self.get(&this)?;
        let State::Binding(endpoint) = &socket.state else {
            return Err(ErrorCode::NotInProgress.into());
        };
        socket.state = State::Bound(endpoint.clone());
        Ok(())
    }

    async fn stream(
        &mut self,
        this: Handle,
        peer: Option<IpSocketAddress>,
    ) -> SocketResult<(
        Resource<IncomingDatagramStream>,
        Resource<OutgoingDatagramStream>,
    )> {
        let socket = self.get(&this)?;
        let (endpoint, family) = (socket.endpoint()?, socket.family);
        // The earlier pair of streams must be dropped first.
        if Arc::strong_count(endpoint) > 1 {
            return Err(ErrorCode::InvalidState.into());
        }
        endpoint.connect(peer.map(|peer| as_peer(peer, family)).transpose()?)?;
        let incoming = Incoming {
            endpoint: endpoint.clone(),
            buffer: vec![0; UdpEndpoint::MAX_DATAGRAM],
            next: None,
        };
        let endpoint = endpoint.clone();
        let incoming = self.table.push_child(incoming, &this)?;
        let outgoing = self
            .table
            .push_child(Outgoing { endpoint, family }, &this)?;
        Ok((
            Resource::new_own(incoming.rep()),
            Resource::new_own(outgoing.rep()),
        ))
    }

    fn local_address(&mut self, this: Handle) -> SocketResult<IpSocketAddress> {
        Ok(self.get(&this)?.endpoint()?.socket().local_addr()?.into())
    }

    fn remote_address(&mut self, this: Handle) -> SocketResult<IpSocketAddress> {
        let peer = self.get(&this)?.endpoint()?.connected_to();
        Ok(peer.ok_or(ErrorCode::InvalidState)?.into())
    }

    fn address_family(&mut self, this: Handle) -> wasmtime::Result<IpAddressFamily> {
        Ok(self.get(&this)?.family)
    }

    fn unicast_hop_limit(&mut self, this: Handle) -> SocketResult<u8> {
        Ok(self.get(&this)?.hop_limit)
    }

    fn set_unicast_hop_limit(&mut self, this: Handle, hops: u8) -> SocketResult<()> {
        let socket = self.get(&this)?;
        socket.hop_limit = nonzero(hops)?;
        match &socket.state {
            State::New => Ok(()),
            State::Binding(endpoint) | State::Bound(endpoint) => {
                apply_hop_limit(endpoint.socket(), socket.family, hops)
            }
        }
    }

    fn receive_buffer_size(&mut self, _: Handle) -> SocketResult<u64> {
        Ok(BUFFER_SIZE)
    }

    fn set_receive_buffer_size(&mut self, _: Handle, size: u64) -> SocketResult<()> {
        nonzero(size).map(drop)
    }

    fn send_buffer_size(&mut self, _: Handle) -> SocketResult<u64> {
        Ok(BUFFER_SIZE)
    }

    fn set_send_buffer_size(&mut self, _: Handle, size: u64) -> SocketResult<()> {
        nonzero(size).map(drop)
    }

    fn subscribe(&mut self, this: Handle) -> wasmtime::Result<Resource<DynPollable>> {
        self.pollable(this)
    }

    fn drop(&mut self, this: Handle) -> wasmtime::Result<()> {
        self.delete(this)
    }
}

impl udp::HostIncomingDatagramStream for SocketsView<'_> {
    fn receive(
        &mut self,
        this: Resource<IncomingDatagramStream>,
        max: u64,
    ) -> SocketResult<Vec<IncomingDatagram>> {
        let stream = self.get(&this)?;
        let mut datagrams = Vec::new();
        for _ in 0..max.min(BATCH) {
            stream.ready().now_or_never();
            // An error that follows a datagram is kept for the next call.
            let Some(next) = stream
                .next
                .take_if(|next| next.is_ok() || datagrams.is_empty())
            else {
                break;
            };
            let (data, peer) = next?;
            datagrams.push(IncomingDatagram {
                data,
                remote_address: peer.into(),
            });
        }
        Ok(datagrams)
    }

    fn subscribe(
        &mut self,
        this: Resource<IncomingDatagramStream>,
    ) -> wasmtime::Result<Resource<DynPollable>> {
        self.pollable(this)
    }

    fn drop(&mut self, this: Resource<IncomingDatagramStream>) -> wasmtime::Result<()> {
        self.delete(this)
    }
}

impl Outgoing {
    /// False if the system's buffer is full.
    fn send(&self, datagram: &OutgoingDatagram) -> SocketResult<bool> {
        let peer = datagram
            .remote_address
            .map(|peer| as_peer(peer, self.family));
        match self.endpoint.send(&datagram.data, peer.transpose()?) {
            Ok(()) => Ok(true),
            Err(Failure::Io(error)) if error.kind() == io::ErrorKind::WouldBlock => Ok(false),
            Err(failure) => Err(failure.into()),
        }
    }
}

impl udp::HostOutgoingDatagramStream for SocketsView<'_> {
    fn check_send(&mut self, this: Resource<OutgoingDatagramStream>) -> SocketResult<u64> {
        Ok(self
            .get(&this)?
            .ready()
            .now_or_never()
            .map_or(0, |()| BATCH))
    }

    fn send(
        &mut self,
        this: Resource<OutgoingDatagramStream>,
        datagrams: Vec<OutgoingDatagram>,
    ) -> SocketResult<u64> {
        let stream = self.get(&this)?;
        let mut sent = 0;
        for datagram in datagrams.iter().take(BATCH as usize) {
            match stream.send(datagram) {
                Ok(true) => sent += 1,
                // WASI reports an error only if nothing was sent.
                Err(error) if sent == 0 => return Err(error),
                _ => break,
            }
        }
        Ok(sent)
    }

    fn subscribe(
        &mut self,
        this: Resource<OutgoingDatagramStream>,
    ) -> wasmtime::Result<Resource<DynPollable>> {
        self.pollable(this)
    }

    async fn drop(&mut self, this: Resource<OutgoingDatagramStream>) -> wasmtime::Result<()> {
        self.delete(this)
    }
}
