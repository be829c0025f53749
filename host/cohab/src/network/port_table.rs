//! The loopback of a sandbox that has no jail. Its ports exist only in this table, and each
//! connection is a pair of unnamed sockets, so nothing outside the sandbox can reach them.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::stream::Stream;

/// Linux's default range.
const EPHEMERAL: RangeInclusive<u16> = 32768..=60999;
/// How many connections may wait to be accepted by one listener, and by all. Each holds a
/// descriptor even after its client has gone.
const BACKLOG: usize = 128;
const TOTAL_BACKLOG: usize = 2 * BACKLOG;

type Waiting = (Stream, OwnedSemaphorePermit);

pub(super) struct PortTable {
    state: Mutex<State>,
    backlog: Arc<Semaphore>,
}

#[derive(Default)]
struct State {
    /// An address has a queue once its socket listens.
    bound: BTreeMap<(u16, IpAddr), Option<mpsc::Sender<Waiting>>>,
    ports_chosen: usize,
}

impl State {
    fn addresses_on(&self, port: u16) -> impl Iterator<Item = IpAddr> {
        let from = self.bound.range((port, Ipv4Addr::UNSPECIFIED.into())..);
        from.map_while(move |((at, ip), _)| (*at == port).then_some(*ip))
    }

    fn choose_port(&mut self, reserved: &BTreeSet<u16>) -> io::Result<u16> {
        for _ in EPHEMERAL {
            let port = EPHEMERAL.start() + (self.ports_chosen % EPHEMERAL.len()) as u16;
            self.ports_chosen += 1;
            if !reserved.contains(&port) && self.addresses_on(port).next().is_none() {
                return Ok(port);
            }
        }
        Err(io::ErrorKind::AddrInUse.into())
    }
}

impl PortTable {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::default(),
            backlog: Arc::new(Semaphore::new(TOTAL_BACKLOG)),
        })
    }

    /// Port 0 means any that is neither bound nor `reserved`.
    pub fn bind(
        self: &Arc<Self>,
        mut local: SocketAddr,
        reserved: &BTreeSet<u16>,
    ) -> io::Result<Port> {
        let mut state = self.state.lock();
        if local.port() == 0 {
            local.set_port(state.choose_port(reserved)?);
        }
        let ip = local.ip();
        let overlaps = |other: IpAddr| {
            other.is_ipv4() == ip.is_ipv4()
                && (other == ip || other.is_unspecified() || ip.is_unspecified())
        };
        if state.addresses_on(local.port()).any(overlaps) {
            return Err(io::ErrorKind::AddrInUse.into());
        }
        state.bound.insert((local.port(), ip), None);
        let table = self.clone();
        Ok(Port { table, local })
    }

    /// Waits while the listener's queue is full, as TCP does.
    pub async fn connect(&self, mut server: SocketAddr) -> io::Result<Stream> {
        let (own, any): (IpAddr, IpAddr) = match server {
            SocketAddr::V4(_) => (Ipv4Addr::LOCALHOST.into(), Ipv4Addr::UNSPECIFIED.into()),
            SocketAddr::V6(_) => (Ipv6Addr::LOCALHOST.into(), Ipv6Addr::UNSPECIFIED.into()),
        };
        if server.ip() == any {
            server.set_ip(own);
        }
        let refused = || io::Error::from(io::ErrorKind::ConnectionRefused);
        let (queue, client) = {
            let mut state = self.state.lock();
            let queue_at = |ip| state.bound.get(&(server.port(), ip))?.clone();
            let queue = queue_at(server.ip()).or_else(|| queue_at(any));
            let queue = queue.ok_or_else(refused)?;
            (queue, (own, state.choose_port(&BTreeSet::new())?).into())
        };
        let place = queue.reserve().await.map_err(|_| refused())?;
        let share = self.backlog.clone().acquire_owned().await;
        let (ours, theirs) = Stream::pair(client, server)?;
        place.send((theirs, share.map_err(|_| refused())?));
        Ok(ours)
    }
}

/// A bound address, which is free again when this is dropped.
pub(super) struct Port {
    table: Arc<PortTable>,
    pub local: SocketAddr,
}

impl Port {
    fn key(&self) -> (u16, IpAddr) {
        (self.local.port(), self.local.ip())
    }

    pub fn listen(self) -> Queue {
        let (sender, waiting) = mpsc::channel(BACKLOG);
        (self.table.state.lock().bound).insert(self.key(), Some(sender));
        Queue {
            _port: self,
            waiting,
        }
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        self.table.state.lock().bound.remove(&self.key());
    }
}

/// The connections that wait at a port. Dropping it closes them.
pub(super) struct Queue {
    _port: Port,
    waiting: mpsc::Receiver<Waiting>,
}

impl Queue {
    pub async fn accept(&mut self) -> io::Result<Stream> {
        let next = self.waiting.recv().await;
        Ok(next.ok_or(io::ErrorKind::ConnectionAborted)?.0)
    }
}
