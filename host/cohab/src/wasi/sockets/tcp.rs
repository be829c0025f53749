//! `wasi:sockets/tcp`. A socket has no descriptor until the gate has admitted it.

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
use crate::network::{Bound, Failure, Listener, Reservation, Stream, TcpConnection};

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
    /// `start-connect` leads to `Dialling`, or to `Closed` if the gate refuses. `start-bind` leads
    /// to `Binding`.
    New,
    /// `finish-bind` leads to `Bound`.
    Binding(Bound),
    /// `start-listen` leads to `StartingToListen` or `Closed`.
    Bound(Bound),
    /// `finish-listen` leads to `Listening`.
    StartingToListen(Box<Listener>),
    Listening(Box<Listener>),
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

    /// Runs `step` on the state. If the step does not apply, it returns the old state as its error.
    fn advance(&mut self, step: fn(State) -> Result<State, State>) -> SocketResult<()> {
        let stepped = step(std::mem::replace(&mut self.state, State::Closed));
        let applied = stepped.is_ok();
        let (Ok(state) | Err(state)) = stepped;
        self.state = state;
        applied.then_some(()).ok_or(ErrorCode::NotInProgress.into())
    }

    /// Changes the options. Those set before there is a connection are applied once there is one.
    fn configure(&mut self, change: impl FnOnce(&mut Options)) -> SocketResult<()> {
        change(&mut self.options);
        let State::Connected(connection) = &self.state else {
            return Ok(());
        };
        // A pair of local sockets needs neither a hop limit nor keep-alive.
        let Stream::Tcp(stream) = connection.stream() else {
            return Ok(());
        };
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
        match &mut self.state {
            State::Dialling(dial) => self.state = State::Dialled(dial.await),
            State::Listening(listener) => listener.ready().await,
            _ => {}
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
            // A guest cannot choose where its connections come from.
            State::Bound(_) => return Err(ErrorCode::NotSupported.into()),
            _ => return Err(ErrorCode::InvalidState.into()),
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
        let access = self.ctx.access.clone();
        let socket = self.get(&this)?;
        let local: SocketAddr = in_family(local, socket.family)?;
        if !matches!(socket.state, State::New) {
            return Err(ErrorCode::InvalidState.into());
        }
        socket.state = State::Binding(access.bind(local).await?);
        Ok(())
    }

    fn finish_bind(&mut self, this: Handle) -> SocketResult<()> {
        self.get(&this)?.advance(|state| match state {
            State::Binding(bound) => Ok(State::Bound(bound)),
            other => Err(other),
        })
    }

    async fn start_listen(&mut self, this: Handle) -> SocketResult<()> {
        let access = self.ctx.access.clone();
        let socket = self.get(&this)?;
        match std::mem::replace(&mut socket.state, State::Closed) {
            State::Bound(bound) => {
                socket.state = State::StartingToListen(Box::new(access.listen(bound)?));
            }
            other => {
                socket.state = other;
                return Err(ErrorCode::InvalidState.into());
            }
        }
        Ok(())
    }

    fn finish_listen(&mut self, this: Handle) -> SocketResult<()> {
        self.get(&this)?.advance(|state| match state {
            State::StartingToListen(listener) => Ok(State::Listening(listener)),
            other => Err(other),
        })
    }

    fn accept(
        &mut self,
        this: Handle,
    ) -> SocketResult<(Handle, Resource<DynInputStream>, Resource<DynOutputStream>)> {
        let access = self.ctx.access.clone();
        let server = self.get(&this)?;
        let State::Listening(listener) = &mut server.state else {
            return Err(ErrorCode::InvalidState.into());
        };
        let connection = access.accept(listener)?.ok_or(ErrorCode::WouldBlock)?;
        let (input, output) = streams(&connection);
        let mut socket = Socket {
            family: server.family,
            state: State::Connected(connection),
            options: server.options,
            _reservation: access.reserve(size_of::<Socket>())?,
        };
        if socket.options != DEFAULT_OPTIONS {
            socket.configure(|_| {})?;
        }
        let socket: Handle = self.push(socket).map_err(SocketError::trap)?;
        let input = self.table.push_child(input, &socket)?;
        let output = self.table.push_child(output, &socket)?;
        Ok((socket, input, output))
    }

    fn is_listening(&mut self, this: Handle) -> wasmtime::Result<bool> {
        Ok(matches!(self.get(&this)?.state, State::Listening(_)))
    }

    fn set_listen_backlog_size(&mut self, _: Handle, size: u64) -> SocketResult<()> {
        nonzero(size).map(drop)
    }

    fn local_address(&mut self, this: Handle) -> SocketResult<IpSocketAddress> {
        let socket = self.get(&this)?;
        let address = match &socket.state {
            State::Bound(bound) => bound.local_addr(),
            State::StartingToListen(listener) | State::Listening(listener) => listener.local_addr(),
            _ => socket.connection()?.stream().local_addr()?,
        };
        Ok(address.into())
    }

    fn remote_address(&mut self, this: Handle) -> SocketResult<IpSocketAddress> {
        Ok(self.get(&this)?.connection()?.peer_addr()?.into())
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
