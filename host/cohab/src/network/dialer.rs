//! The system's resolver and dialer, behind a trait so that tests can put others in their place.

use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use rustix::net::{AddressFamily, SocketType};
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, oneshot};

use super::failure::Failure;
use super::gate::Slot;
use super::loopback::Peer;
use super::stream::Stream;

/// How long one address is tried alone before the next is tried in parallel.
const HEAD_START: Duration = Duration::from_millis(250);

/// A TCP connection that the gate admitted.
pub(super) struct Dialled {
    pub stream: Stream,
    pub peer: Peer,
    pub slot: Slot,
}

impl Dialled {
    pub fn new(stream: Stream, peer: Peer, slot: Slot) -> Self {
        Self { stream, peer, slot }
    }
}

#[async_trait]
pub(super) trait Dialer: Send + Sync {
    async fn resolve(&self, name: &str) -> Result<Vec<IpAddr>, Failure>;
    async fn dial(&self, peer: SocketAddr) -> io::Result<TcpStream>;
    /// The dialer for a fork of this sandbox.
    fn fork(&self) -> Box<dyn Dialer>;
}

// A lookup holds a thread and cannot be cancelled. The bound per sandbox keeps one sandbox's slow
// lookups from taking all of the process's.
const LOOKUPS_PER_SANDBOX: usize = 8;
static LOOKUPS: Semaphore = Semaphore::const_new(256);

pub(super) struct System {
    lookups: Arc<Semaphore>,
}

impl Default for System {
    fn default() -> Self {
        Self {
            lookups: Arc::new(Semaphore::new(LOOKUPS_PER_SANDBOX)),
        }
    }
}

#[async_trait]
impl Dialer for System {
    async fn resolve(&self, name: &str) -> Result<Vec<IpAddr>, Failure> {
        let permits = (
            self.lookups.clone().acquire_owned().await,
            LOOKUPS.acquire().await,
        );
        let name = name.to_owned();
        let (reply, answer) = oneshot::channel();
        // Use a plain thread: tokio's blocking pool would make shutdown wait for a silent name
        // server.
        std::thread::Builder::new()
            .name("cohab-lookup".to_owned())
            .spawn(move || {
                let found = look_up(&name);
                drop(permits);
                _ = reply.send(found);
            })
            .map_err(|cause| Failure::of_host(format!("cannot start a lookup: {cause}")))?;
        answer
            .await
            .map_err(|_| Failure::of_host("a lookup panicked"))?
    }

    async fn dial(&self, peer: SocketAddr) -> io::Result<TcpStream> {
        let stream = TcpStream::connect(peer).await?;
        // WASI gives guests no way to turn off Nagle's delay themselves.
        stream.set_nodelay(true)?;
        Ok(stream)
    }

    fn fork(&self) -> Box<dyn Dialer> {
        Box::new(Self::default())
    }
}

fn look_up(name: &str) -> Result<Vec<IpAddr>, Failure> {
    const WHAT: &str = "look up a name";
    let found = (name, 0).to_socket_addrs().map_err(|error| {
        // A resolver that cannot open a socket reports an unknown name. Open one here to detect
        // that.
        let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None);
        Failure::shortage(&error, WHAT)
            .or_else(|| Failure::shortage(&socket.err()?.into(), WHAT))
            .unwrap_or(Failure::Unresolved(error))
    })?;
    Ok(found.map(|peer| peer.ip()).collect())
}

/// Dials up to two addresses at a time, of different families if there are both, so that a
/// broken route for one family costs only the head start.
pub(super) async fn dial_any(
    dialer: &dyn Dialer,
    mut addresses: Vec<IpAddr>,
    port: u16,
) -> Result<(TcpStream, IpAddr), Failure> {
    let other_family = |ip: &IpAddr| ip.is_ipv4() != addresses[0].is_ipv4();
    if let Some(at) = addresses.iter().position(other_family) {
        addresses[1..=at].rotate_right(1);
    }
    let mut waiting = addresses.into_iter();
    let mut dialling = FuturesUnordered::new();
    let mut failure = None;
    loop {
        dialling.extend(waiting.next().map(|ip| async move {
            let stream = dialer.dial(SocketAddr::new(ip, port)).await;
            stream
                .map(|stream| (stream, ip))
                .map_err(Failure::of_opening)
        }));
        let room_for_more = dialling.len() < 2 && waiting.len() > 0;
        tokio::select! {
            biased;
            dialled = dialling.next() => match dialled {
                Some(Ok(connected)) => return Ok(connected),
                // A host fault overrides other errors, since the address that was not tried might
                // have worked.
                Some(Err(shortage @ Failure::Host(_))) => failure = Some(shortage),
                Some(Err(other)) => _ = failure.get_or_insert(other),
                None => return Err(failure.unwrap_or(Failure::BadDestination)),
            },
            () = tokio::time::sleep(HEAD_START), if room_for_more => {}
        }
    }
}
