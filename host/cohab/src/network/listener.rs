//! A wasm guest's server socket, which is only ever on the sandbox's private loopback.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use futures::FutureExt;
use rustix::net::sockopt;
use tokio::net::{TcpListener, TcpSocket};

use super::access::Access;
use super::failure::Failure;
use super::gate::Slot;
use super::loopback::{Loopback, PrivateLoopback, Sockets};
use super::port_table::{Port, Queue};
use super::stream::Stream;
use super::tcp::TcpConnection;

const JAIL_BACKLOG: u32 = 128;

/// An address that a guest has bound, but is not listening on yet.
pub(crate) struct Bound {
    socket: BoundSocket,
    lease: Lease,
}

enum BoundSocket {
    Jail(TcpSocket),
    Table(Port),
}

pub(crate) struct Listener {
    socket: ListeningSocket,
    /// What `ready` has taken from the socket, and `accept` has yet to hand on.
    next: Option<io::Result<Stream>>,
    lease: Lease,
}

enum ListeningSocket {
    Jail(TcpListener),
    Table(Queue),
}

struct Lease {
    local: SocketAddr,
    _loopback: Arc<PrivateLoopback>,
    _slot: Slot,
}

impl Access {
    pub async fn bind(&self, local: SocketAddr) -> Result<Bound, Failure> {
        if !(local.ip().is_loopback() || local.ip().is_unspecified()) {
            return Err(Failure::Io(io::ErrorKind::AddrNotAvailable.into()));
        }
        if self.network.reserved_ports().contains(&local.port()) {
            let why = "a network rule or a secret reserves this port for the host's service";
            return Err(match self.refuse_to_listen(&local, why) {
                Failure::Denied(_) => Failure::Io(io::ErrorKind::AddrInUse.into()),
                other => other,
            });
        }
        let slot = self.take_slot()?;
        let loopback = self.network.start_loopback();
        let bound = match &loopback.sockets {
            Sockets::Jail(jail) => bind_in_jail(&**jail, local).await,
            Sockets::Table(table) => (table.bind(local, &loopback.reserved))
                .map(|port| (port.local, BoundSocket::Table(port))),
        };
        let (local, socket) = bound.map_err(Failure::of_opening)?;
        let lease = Lease {
            local,
            _loopback: loopback,
            _slot: slot,
        };
        Ok(Bound { socket, lease })
    }

    pub fn listen(&self, Bound { socket, lease }: Bound) -> Result<Listener, Failure> {
        let _step = self.activity.step()?;
        // Logged first, so that no connection to it comes earlier in the log.
        (self.network.gate).admit_listener(&self.recorder, lease.local)?;
        let socket = match socket {
            BoundSocket::Jail(socket) => {
                ListeningSocket::Jail(socket.listen(JAIL_BACKLOG).map_err(Failure::of_opening)?)
            }
            BoundSocket::Table(port) => ListeningSocket::Table(port.listen()),
        };
        Ok(Listener {
            socket,
            next: None,
            lease,
        })
    }

    /// None if no connection is waiting. A connection that would exceed a limit is closed.
    pub fn accept(&self, listener: &mut Listener) -> Result<Option<Arc<TcpConnection>>, Failure> {
        listener.ready().now_or_never();
        let Some(next) = listener.next.take() else {
            return Ok(None);
        };
        let stream = next.map_err(Failure::of_opening)?;
        let (slot, buffer) = (self.take_slot()?, self.charge_buffer()?);
        let activity = self.activity.clone();
        Ok(Some(
            TcpConnection::new(stream, activity, slot, buffer).into(),
        ))
    }

    fn take_slot(&self) -> Result<Slot, Failure> {
        let _step = self.activity.step()?;
        let make_room = || self.network.pool.close_oldest();
        Ok(self.network.gate.take_slot(&make_room)?)
    }
}

async fn bind_in_jail(
    jail: &dyn Loopback,
    local: SocketAddr,
) -> io::Result<(SocketAddr, BoundSocket)> {
    let socket = jail.socket(local.is_ipv6()).await?;
    // WASI requires both `SO_REUSEADDR` and `IPV6_V6ONLY`.
    socket.set_reuseaddr(true)?;
    if local.is_ipv6() {
        sockopt::set_ipv6_v6only(&socket, true)?;
    }
    // Accepted sockets inherit this option.
    socket.set_nodelay(true)?;
    socket.bind(local)?;
    Ok((socket.local_addr()?, BoundSocket::Jail(socket)))
}

impl Bound {
    pub fn local_addr(&self) -> SocketAddr {
        self.lease.local
    }
}

impl Listener {
    pub fn local_addr(&self) -> SocketAddr {
        self.lease.local
    }

    /// Waits until there is a connection to accept. Cancel safe.
    pub async fn ready(&mut self) {
        if self.next.is_none() {
            self.next = Some(match &mut self.socket {
                ListeningSocket::Jail(socket) => {
                    let accepted = socket.accept().await;
                    accepted.map(|(stream, _)| Stream::Tcp(stream))
                }
                ListeningSocket::Table(queue) => queue.accept().await,
            });
        }
    }
}
