//! A guest's UDP socket. It hears only from peers that the gate let it send to, so it cannot
//! serve as a listener.

use std::collections::HashSet;
use std::io;
use std::net::{IpAddr, SocketAddr};

use parking_lot::Mutex;
use tokio::net::UdpSocket;

use super::access::Access;
use super::failure::Failure;
use super::gate::Slot;
use crate::limits::Charge;

/// What remembering one peer costs, with the set's spare room.
const PEER_BYTES: u64 = 64;

pub(crate) struct UdpEndpoint {
    socket: UdpSocket,
    access: Access,
    peers: Mutex<Peers>,
}

struct Peers {
    admitted: HashSet<(IpAddr, u16)>,
    connected: Option<SocketAddr>,
    slot: Option<Slot>,
    memory: Charge,
}

impl Access {
    /// Opens a socket on a port of the system's choosing.
    pub fn bind_udp(&self, local: SocketAddr) -> Result<UdpEndpoint, Failure> {
        if local.port() != 0 || !(local.ip().is_unspecified() || local.ip().is_loopback()) {
            return Err(self.refuse_to_listen(&local, "guests cannot listen for UDP"));
        }
        let socket = std::net::UdpSocket::bind(local).map_err(Failure::of_opening)?;
        socket.set_nonblocking(true)?;
        Ok(UdpEndpoint {
            socket: UdpSocket::from_std(socket).map_err(Failure::of_opening)?,
            access: self.clone(),
            peers: Mutex::new(Peers {
                admitted: HashSet::new(),
                connected: None,
                slot: None,
                memory: self.allowance().memory.empty_charge(),
            }),
        })
    }
}

impl UdpEndpoint {
    pub const MAX_DATAGRAM: usize = 64 << 10;

    pub fn socket(&self) -> &UdpSocket {
        &self.socket
    }

    pub fn connected_to(&self) -> Option<SocketAddr> {
        self.peers.lock().connected
    }

    /// Talks to `peer` alone from now on or, with none, to anyone that the gate admits.
    pub fn connect(&self, peer: Option<SocketAddr>) -> Result<(), Failure> {
        let mut peers = self.peers.lock();
        match peer {
            Some(peer) => {
                self.admit(&mut peers, peer)?;
                let connected = rustix::net::connect(&self.socket, &peer);
                connected.map_err(|errno| Failure::of_opening(errno.into()))?;
            }
            None if peers.connected.is_some() => {
                // Some systems disconnect and report an error all the same.
                _ = rustix::net::connect_unspec(&self.socket);
            }
            None => {}
        }
        peers.connected = peer;
        Ok(())
    }

    /// Sends without waiting. With no `peer`, to the connected one.
    pub fn send(&self, datagram: &[u8], peer: Option<SocketAddr>) -> Result<(), Failure> {
        let _step = self.access.activity.step()?;
        let mut peers = self.peers.lock();
        match (peers.connected, peer) {
            (Some(connected), _) if peer.is_none_or(|peer| peer == connected) => {
                self.socket.try_send(datagram)?
            }
            (None, Some(peer)) => {
                self.admit(&mut peers, peer)?;
                self.socket.try_send_to(datagram, peer)?
            }
            _ => return Err(Failure::BadDestination),
        };
        Ok(())
    }

    /// The next datagram from an admitted peer. Cancel safe.
    pub async fn receive(&self, buffer: &mut [u8]) -> io::Result<(Vec<u8>, SocketAddr)> {
        loop {
            let (length, peer) = self.socket.recv_from(buffer).await?;
            if self
                .peers
                .lock()
                .admitted
                .contains(&(peer.ip(), peer.port()))
            {
                return Ok((buffer[..length].to_vec(), peer));
            }
            // A flood from other peers must not hold the thread.
            tokio::task::yield_now().await;
        }
    }

    /// The policy never changes, so each peer passes the gate once.
    fn admit(&self, peers: &mut Peers, peer: SocketAddr) -> Result<(), Failure> {
        let key = (peer.ip(), peer.port());
        if !peers.admitted.contains(&key) {
            self.access.admit_socket("send", peer, &mut peers.slot)?;
            peers.memory.grow(PEER_BYTES)?;
            peers.admitted.insert(key);
        }
        Ok(())
    }
}
