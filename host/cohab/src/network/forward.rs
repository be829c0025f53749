//! A port of the host's loopback that leads to a port in a sandbox.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::loopback::{ForwardedPort, PrivateLoopback};
use super::target::Host;
use crate::error::{Error, Result};

/// The pause after `accept` fails. While the host is short of a resource, it fails at once.
pub(super) const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Lets the host reach one port of a sandbox's private loopback, until this is dropped or the sandbox
/// is closed or reset. Any process on the host can connect to it.
///
/// ```
/// # #[tokio::main] async fn main() -> cohab::Result<()> {
/// let sandbox = cohab::Host::new()?.sandbox().create().await?;
/// let server = sandbox.forward(8000).await?;
/// assert!(server.address().ip().is_loopback());
/// # sandbox.close().await }
/// ```
#[derive(Debug)]
#[must_use = "the port closes when this is dropped"]
pub struct Forward {
    address: SocketAddr,
    listener: Weak<TcpListener>,
    _stop: DropGuard,
}

impl Forward {
    pub(super) async fn start(
        loopback: &Arc<PrivateLoopback>,
        port: u16,
        stop: CancellationToken,
    ) -> Result<Self> {
        if port == 0 || loopback.reserved.contains(&port) {
            let why = match port {
                0 => "nothing can listen there",
                _ => "a network rule or a secret reserves it for the host's service",
            };
            return Err(Error::Invalid(format!("cannot forward port {port}: {why}")));
        }
        let failed = |cause| Error::io(format!("cannot forward port {port}"), cause);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await;
        let listener = Arc::new(listener.map_err(failed)?);
        let address = listener.local_addr().map_err(failed)?;
        let forward = Self {
            address,
            listener: Arc::downgrade(&listener),
            _stop: stop.clone().drop_guard(),
        };
        let (marked, loopback) = (ForwardedPort::new(address.port()), loopback.clone());
        tokio::spawn(async move {
            stop.run_until_cancelled(serve(listener, loopback, port))
                .await;
            drop(marked);
        });
        Ok(forward)
    }

    /// Where to connect, on the host's loopback.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Forward {
    /// Stops listening now, since the task closes the socket only when it next runs.
    fn drop(&mut self) {
        if let Some(listener) = self.listener.upgrade() {
            _ = rustix::net::shutdown(&listener, rustix::net::Shutdown::Both);
        }
    }
}

async fn serve(listener: Arc<TcpListener>, loopback: Arc<PrivateLoopback>, port: u16) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((client, _)) => _ = connections.spawn(relay(client, loopback.clone(), port)),
                Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
            },
            Some(_) = connections.join_next() => {}
        }
    }
}

/// If no guest listens, the client's connection just closes.
async fn relay(mut client: TcpStream, loopback: Arc<PrivateLoopback>, port: u16) {
    if let Ok(Some(mut server)) = loopback.connect(&Host::localhost(), port).await {
        _ = client.set_nodelay(true);
        _ = copy_bidirectional(&mut client, &mut server).await;
    }
}
