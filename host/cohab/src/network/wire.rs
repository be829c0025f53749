//! The system's resolver and dialler, behind a trait so that tests can put others in their place.

use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use async_trait::async_trait;
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, oneshot};

#[async_trait]
pub(super) trait Wire: Send + Sync {
    async fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>>;
    async fn dial(&self, peer: SocketAddr) -> io::Result<TcpStream>;
    /// The wire for a fork of this sandbox.
    fn fork(&self) -> Box<dyn Wire>;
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
impl Wire for System {
    async fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        let permits = (
            self.lookups.clone().acquire_owned().await,
            LOOKUPS.acquire().await,
        );
        let name = name.to_owned();
        let (reply, answer) = oneshot::channel();
        // Not the runtime's blocking pool, whose shutdown would wait for a silent name server.
        std::thread::Builder::new()
            .name("cohab-lookup".to_owned())
            .spawn(move || {
                let found = (name, 0).to_socket_addrs();
                drop(permits);
                _ = reply.send(found.map(|found| found.map(|peer| peer.ip()).collect()));
            })?;
        answer.await.map_err(io::Error::other)?
    }

    async fn dial(&self, peer: SocketAddr) -> io::Result<TcpStream> {
        let stream = TcpStream::connect(peer).await?;
        // WASI gives guests no way to turn off Nagle's delay themselves.
        stream.set_nodelay(true)?;
        Ok(stream)
    }

    fn fork(&self) -> Box<dyn Wire> {
        Box::new(Self::default())
    }
}
