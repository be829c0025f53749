//! The private loopback of a sandbox, where its guests listen, and which of its ports are the host's.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use super::failure::Failure;
use super::port_table::PortTable;
use super::stream::Stream;
use super::target::Host;

/// The sockets of a jail's loopback.
#[async_trait]
pub(crate) trait Loopback: Send + Sync {
    async fn socket(&self, ipv6: bool) -> io::Result<TcpSocket>;
    async fn connect(&self, peer: SocketAddr) -> io::Result<TcpStream>;
    async fn listen(&self, local: SocketAddr) -> io::Result<TcpListener>;
    /// The command whose processes hold the `client` end of this connection.
    async fn command_holding(
        &self,
        client: SocketAddr,
        server: SocketAddr,
    ) -> io::Result<Option<u64>>;
}

pub(super) enum Sockets {
    /// The jail's real sockets, which native processes share.
    Jail(Arc<dyn Loopback>),
    Table(Arc<PortTable>),
}

impl Sockets {
    async fn connect(&self, peer: SocketAddr) -> io::Result<Stream> {
        match self {
            Self::Jail(jail) => {
                let stream = jail.connect(peer).await?;
                stream.set_nodelay(true)?;
                Ok(Stream::Tcp(stream))
            }
            Self::Table(table) => table.connect(peer).await,
        }
    }
}

pub(super) struct PrivateLoopback {
    pub sockets: Sockets,
    /// The ports that always lead to the host's own loopback.
    pub reserved: BTreeSet<u16>,
}

impl PrivateLoopback {
    /// A connection to a guest's listener, if there is one.
    pub async fn connect(&self, host: &Host, port: u16) -> Result<Option<Stream>, Failure> {
        for address in host.loopback_addresses() {
            match self.sockets.connect(SocketAddr::new(address, port)).await {
                Ok(stream) => return Ok(Some(stream)),
                Err(error) => Failure::shortage(&error, "open a socket").map_or(Ok(()), Err)?,
            }
        }
        Ok(None)
    }
}

/// Who is at the other end of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Peer {
    /// A guest's listener, in this sandbox or behind a forwarded port.
    Guest,
    Outside(IpAddr),
    /// A destination behind the upstream proxy. It never counts as loopback, wherever the proxy
    /// runs.
    Proxy,
}

/// The ports of the host's loopback that lead into some sandbox of this process.
static FORWARDED: Mutex<Vec<u16>> = Mutex::new(Vec::new());

impl Peer {
    /// For a connection that the host has just made on its own network.
    pub fn at(address: IpAddr, port: u16) -> Self {
        match address.is_loopback() && FORWARDED.lock().contains(&port) {
            true => Self::Guest,
            false => Self::Outside(address),
        }
    }
}

/// While it lives, whoever answers on this port of the host's loopback counts as a guest.
#[derive(Debug)]
pub(super) struct ForwardedPort(u16);

impl ForwardedPort {
    pub fn new(port: u16) -> Self {
        FORWARDED.lock().push(port);
        Self(port)
    }
}

impl Drop for ForwardedPort {
    fn drop(&mut self) {
        let mut ports = FORWARDED.lock();
        if let Some(at) = ports.iter().position(|port| *port == self.0) {
            ports.swap_remove(at);
        }
    }
}
