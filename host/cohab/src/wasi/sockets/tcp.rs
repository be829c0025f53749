//! `wasi:sockets/tcp`. A socket has no descriptor until the gate has admitted its connection.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use rustix::net::sockopt;
use wasmtime::component::Resource;
use wasmtime_wasi::p2::bindings::sockets::network::{ErrorCode, IpAddressFamily, IpSocketAddress};
use wasmtime_wasi::p2::bindings::sockets::tcp::{self, ShutdownType};
use wasmtime_wasi::p2::bindings::sockets::tcp_create_socket;
use wasmtime_wasi::p2::{
    DynInputStream, DynOutputStream, DynPollable, Network, Pollable, SocketError, SocketResult,
    TcpSocket,
};

use super::tcp_streams::streams;
use super::{
    BUFFER_SIZE, Backed, DEFAULT_HOP_LIMIT, SocketsView, apply_hop_limit, as_peer, in_family,
    nonzero,
};
use crate::network::{Failure, Reservation, TcpConnection};

type Handle = Resource<TcpSocket>;
type Streams = (Resource<DynInputStream>, Resource<DynOutputStream>);
type Dialled = Result<Arc<TcpConnection>, Failure>;

pub(super) struct Socket {
    family: IpAddressFamily,
    state: State,
    options: Options,
    _reservation: Reservation,
}

enum State {
    /// `start-connect` leads to `Dialling`, or to `Closed` if the gate refuses.
    New,
    /// Leads to `Dialled`.
    Dialling(BoxFuture<'static, Dialled>),
    /// `finish-connect` leads to `Connected` or `Closed`.
    Dialled(Dialled),
    Connected(Arc<TcpConnection>),
    Closed,
}

#[derive(Clone, Copy, PartialEq)]
struct Options {
    keep_alive: bool,
    idle_time: Duration,
    interval: Duration,
    count: u32,
    hop_limit: u8,
}

/// Linux's defaults.
const DEFAULT_OPTIONS: Options = Options {
    keep_alive: false,
    idle_time: Duration::from_secs(7200),
    interval: Duration::from_secs(75),
    count: 9,
    hop_limit: DEFAULT_HOP_LIMIT,
};

/// Rounds and clamps to what Linux takes.
fn keep_alive_time(nanoseconds: u64) -> SocketResult<Duration> {
    let seconds = nonzero(nanoseconds)?.div_ceil(1_000_000_000);
    Ok(Duration::from_secs(seconds.min(i16::MAX as u64)))
}

impl Backed for TcpSocket {
    type By = Socket;
}

impl Socket {
    fn connection(&self) -> SocketResult<&TcpConnection> {
        match &self.state {
            State::Connected(connection) => Ok(connection),
            _ => Err(ErrorCode::InvalidState.into()),
        }
    }

    /// Options that are set before there is a connection wait for it.
    fn configure(&mut self, change: impl FnOnce(&mut Options)) -> SocketResult<()> {
        change(&mut self.options);
        let State::Connected(connection) = &self.state else {
            return Ok(());
        };
        let stream = connection.stream();
        sockopt::set_socket_keepalive(stream, self.options.keep_alive)?;
        sockopt::set_tcp_keepidle(stream, self.options.idle_time)?;
        sockopt::set_tcp_keepintvl(stream, self.options.interval)?;
        sockopt::set_tcp_keepcnt(stream, self.options.count)?;
        apply_hop_limit(stream, self.family, self.options.hop_limit)
    }
}

#[async_trait::async_trait]
impl Pollable for Socket {
    async fn ready(&mut self) {
        if let State::Dialling(dial) = &mut self.state {
            self.state = State::Dialled(dial.await);
        }
    }
}

impl tcp_create_socket::Host for SocketsView<'_> {
    fn create_tcp_socket(&mut self, family: IpAddressFamily) -> SocketResult<Handle> {
        let socket = Socket {
            family,
            state: State::New,
            options: DEFAULT_OPTIONS,
            _reservation: self.ctx.access.reserve(size_of::<Socket>())?,
        };
        self.push(socket).map_err(SocketError::trap)
    }
}

impl tcp::Host for SocketsView<'_> {}

impl tcp::HostTcpSocket for SocketsView<'_> {
    fn start_connect(
        &mut self,
        this: Handle,
        _: Resource<Network>,
        peer: IpSocketAddress,
    ) -> SocketResult<()> {
        let access = self.ctx.access.clone();
        let socket = self.get(&this)?;
        match socket.state {
            State::New => {}
            State::Dialling(_) | State::Dialled(_) => {
                return Err(ErrorCode::ConcurrencyConflict.into());
            }
            State::Connected(_) | State::Closed => return Err(ErrorCode::InvalidState.into()),
        }
        let peer = as_peer(peer, socket.family)?;
        socket.state = State::Closed;
        socket.state = State::Dialling(access.connect(peer)?.boxed());
        // The first poll starts the handshake, which the system then carries on by itself.
        socket.ready().now_or_never();
        Ok(())
    }

    fn finish_connect(&mut self, this: Handle) -> SocketResult<Streams> {
        let socket = self.get(&this)?;
        socket.ready().now_or_never();
        let connection = match std::mem::replace(&mut socket.state, State::Closed) {
            State::Dialled(dialled) => dialled?,
            other => {
                socket.state = other;
                return Err(match socket.state {
                    State::Dialling(_) => ErrorCode::WouldBlock.into(),
                    _ => ErrorCode::NotInProgress.into(),
                });
            }
        };
        let (input, output) = streams(&connection);
        socket.state = State::Connected(connection);
        if socket.options != DEFAULT_OPTIONS {
            socket.configure(|_| {})?;
        }
        let input = self.table.push_child(input, &this)?;
        Ok((input, self.table.push_child(output, &this)?))
    }

    fn shutdown(&mut self, this: Handle, how: ShutdownType) -> SocketResult<()> {
        let connection = self.get(&this)?.connection()?;
        if matches!(how, ShutdownType::Receive | ShutdownType::Both) {
            connection.shut_down_reading();
        }
        if matches!(how, ShutdownType::Send | ShutdownType::Both) {
            connection.shut_down_writing();
        }
        Ok(())
    }

    async fn start_bind(
        &mut self,
        this: Handle,
        _: Resource<Network>,
        local: IpSocketAddress,
    ) -> SocketResult<()> {
        let local: SocketAddr = in_family(local, self.get(&this)?.family)?;
        Err(self.ctx.access.refuse_to_listen(&local).into())
    }

    fn finish_bind(&mut self, _: Handle) -> SocketResult<()> {
        Err(ErrorCode::NotInProgress.into())
    }

    async fn start_listen(&mut self, _: Handle) -> SocketResult<()> {
        Err(ErrorCode::AccessDenied.into())
    }

    fn finish_listen(&mut self, _: Handle) -> SocketResult<()> {
        Err(ErrorCode::NotInProgress.into())
    }

    fn accept(
        &mut self,
        _: Handle,
    ) -> SocketResult<(Handle, Resource<DynInputStream>, Resource<DynOutputStream>)> {
        Err(ErrorCode::InvalidState.into())
    }

    fn is_listening(&mut self, _: Handle) -> wasmtime::Result<bool> {
        Ok(false)
    }

    fn set_listen_backlog_size(&mut self, _: Handle, size: u64) -> SocketResult<()> {
        nonzero(size).map(drop)
    }

    fn local_address(&mut self, this: Handle) -> SocketResult<IpSocketAddress> {
        Ok(self.get(&this)?.connection()?.stream().local_addr()?.into())
    }

    fn remote_address(&mut self, this: Handle) -> SocketResult<IpSocketAddress> {
        Ok(self.get(&this)?.connection()?.stream().peer_addr()?.into())
    }

    fn address_family(&mut self, this: Handle) -> wasmtime::Result<IpAddressFamily> {
        Ok(self.get(&this)?.family)
    }

    fn keep_alive_enabled(&mut self, this: Handle) -> SocketResult<bool> {
        Ok(self.get(&this)?.options.keep_alive)
    }

    fn set_keep_alive_enabled(&mut self, this: Handle, enabled: bool) -> SocketResult<()> {
        self.get(&this)?
            .configure(|options| options.keep_alive = enabled)
    }

    fn keep_alive_idle_time(&mut self, this: Handle) -> SocketResult<u64> {
        Ok(self.get(&this)?.options.idle_time.as_nanos() as u64)
    }

    fn set_keep_alive_idle_time(&mut self, this: Handle, nanoseconds: u64) -> SocketResult<()> {
        let time = keep_alive_time(nanoseconds)?;
        self.get(&this)?
            .configure(|options| options.idle_time = time)
    }

    fn keep_alive_interval(&mut self, this: Handle) -> SocketResult<u64> {
        Ok(self.get(&this)?.options.interval.as_nanos() as u64)
    }

    fn set_keep_alive_interval(&mut self, this: Handle, nanoseconds: u64) -> SocketResult<()> {
        let time = keep_alive_time(nanoseconds)?;
        self.get(&this)?
            .configure(|options| options.interval = time)
    }

    fn keep_alive_count(&mut self, this: Handle) -> SocketResult<u32> {
        Ok(self.get(&this)?.options.count)
    }

    fn set_keep_alive_count(&mut self, this: Handle, count: u32) -> SocketResult<()> {
        let count = nonzero(count)?.min(i8::MAX as u32);
        self.get(&this)?.configure(|options| options.count = count)
    }

    fn hop_limit(&mut self, this: Handle) -> SocketResult<u8> {
        Ok(self.get(&this)?.options.hop_limit)
    }

    fn set_hop_limit(&mut self, this: Handle, hops: u8) -> SocketResult<()> {
        let hops = nonzero(hops)?;
        self.get(&this)?
            .configure(|options| options.hop_limit = hops)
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
