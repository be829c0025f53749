//! One sandbox's proxy: its listeners, and the launches that it serves.

use std::collections::BTreeSet;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::authority::Authority;
use super::clients::{Client, Clients, ProxyClient, USER};
use super::session::{serve_direct, serve_proxy};
use super::variables::variables;
use crate::error::{Error, Result};
use crate::events::Recorder;
use crate::limits::Allowance;
use crate::network::access::Access;
use crate::network::activity::Activity;
use crate::network::failure::Failure;
use crate::network::forward::{ACCEPT_PAUSE, Forward};
use crate::network::gate::Attempt;
use crate::network::loopback::{Loopback, PrivateLoopback, Sockets};
use crate::network::policy::Denial;
use crate::network::reservation::Reservation;
use crate::network::secret::{Grant, random_token};
use crate::network::state::Network;

/// Not 127.0.0.1, since apt mistakes an HTTPS server at its proxy's address for the proxy.
const ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);
/// About what the host holds for a connection that has no request under way.
const CONNECTION_BYTES: usize = 64 << 10;
/// Clients keep idle connections, so the proxy takes this many more than the `connections` limit.
const SPARE_CONNECTIONS: u64 = 64;
const TOO_MANY_CONNECTIONS: &[u8] =
    b"HTTP/1.1 503 cohab: too many connections; raise the limit with --limit connections=N\r\n\
      connection: close\r\ncontent-length: 0\r\n\r\n";

pub(crate) struct ProxySettings {
    pub network: Arc<Network>,
    pub authority: Authority,
    pub loopback: Arc<dyn Loopback>,
    /// The sandbox's name for itself, for which clients skip the proxy.
    pub hostname: String,
    /// The sandbox's budgets. They pay for connections, whose guest is not known when they open.
    pub allowance: Allowance,
    /// The sandbox's own recorder, for a connection whose command is not known.
    pub log: Recorder,
    pub takes_turns: bool,
}

/// Serves one jail.
pub(crate) struct Proxy {
    shared: Arc<Shared>,
    address: SocketAddr,
    no_proxy: String,
    stop: CancellationToken,
}

struct Shared {
    authority: Authority,
    clients: Arc<Clients>,
    network: Arc<Network>,
    jail: Arc<dyn Loopback>,
    loopback: Arc<PrivateLoopback>,
    allowance: Allowance,
    connections: Semaphore,
    log: Recorder,
    takes_turns: bool,
}

#[derive(Clone, Copy)]
enum Port {
    Proxy,
    Reserved(u16),
}

impl Proxy {
    /// Call it before any native process starts, since it takes the reserved ports.
    pub async fn start(settings: ProxySettings) -> Result<Self> {
        let (network, jail) = (settings.network, settings.loopback);
        let loopback = Arc::new(PrivateLoopback {
            sockets: Sockets::Jail(jail.clone()),
            reserved: network.reserved_ports(),
        });
        let mut listeners = reserve_ports(&*jail, &loopback.reserved).await?;
        let failed = |cause| Error::io("cannot listen for the sandbox's proxy", cause);
        let listener = jail.listen((ADDRESS, 0).into());
        let listener = listener.await.map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        listeners.push((listener, Port::Proxy));

        let connections = network.gate.max_connections();
        let connections = connections.saturating_add(SPARE_CONNECTIONS);
        let shared = Arc::new(Shared {
            authority: settings.authority,
            clients: Arc::default(),
            network: network.clone(),
            jail,
            loopback,
            allowance: settings.allowance,
            log: settings.log,
            takes_turns: settings.takes_turns,
            connections: Semaphore::new(connections.min(1 << 20) as usize),
        });
        let stop = CancellationToken::new();
        for (listener, port) in listeners {
            let accepting = shared.clone().accept(listener, port);
            tokio::spawn(stop.clone().run_until_cancelled_owned(accepting));
        }

        // Ports that are not reserved lead to the host's loopback only through the proxy.
        let mut no_proxy = format!("{},0.0.0.0", settings.hostname);
        if !network.policy().allows_any_loopback_port() {
            no_proxy += ",localhost,127.0.0.1,::1";
        }
        Ok(Self {
            shared,
            address,
            no_proxy,
            stop,
        })
    }

    /// Lets the sandbox's wasm guests reach the private loopback too, until this is dropped.
    pub fn share_loopback(&self) {
        *self.shared.network.loopback.lock() = Some(self.shared.loopback.clone());
    }

    /// Admits one launch. `on_fault` is told if the host runs short while it serves that launch.
    pub fn register(
        &self,
        recorder: Recorder,
        allowance: Allowance,
        grants: Vec<Grant>,
        on_fault: impl Fn(Error) + Send + Sync + 'static,
    ) -> Result<ProxyClient> {
        let Shared {
            authority,
            clients,
            network,
            ..
        } = &*self.shared;
        let network = network.clone();
        let access = Access::new(network, recorder, allowance, grants, Activity::default());
        let client = Client::new(access, on_fault);
        let password = random_token()?;
        let url = format!("http://{USER}:{password}@{}", self.address);
        let variables = variables(&url, &self.no_proxy, &authority.files);
        Ok(ProxyClient::new(
            client,
            clients.clone(),
            password,
            variables,
        ))
    }

    /// Opens a port on the host's loopback that leads to `port` on the sandbox's.
    pub async fn forward(&self, port: u16) -> Result<Forward> {
        Forward::start(&self.shared.loopback, port, self.stop.child_token()).await
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.stop.cancel();
        let Shared {
            clients,
            network,
            loopback,
            ..
        } = &*self.shared;
        clients.all().iter().for_each(|client| client.cut_off());
        let mut current = network.loopback.lock();
        current.take_if(|current| Arc::ptr_eq(current, loopback));
    }
}

/// Listens on each reserved port, at every address, so that no guest can.
async fn reserve_ports(
    jail: &dyn Loopback,
    ports: &BTreeSet<u16>,
) -> Result<Vec<(TcpListener, Port)>> {
    let mut listeners = Vec::new();
    for &port in ports {
        let failed = |cause| Error::io(format!("cannot reserve port {port} in the sandbox"), cause);
        let v4 = jail.listen((Ipv4Addr::UNSPECIFIED, port).into());
        listeners.push((v4.await.map_err(failed)?, Port::Reserved(port)));
        let v6 = jail.listen((Ipv6Addr::LOCALHOST, port).into());
        match v6.await.map_err(failed) {
            Ok(listener) => listeners.push((listener, Port::Reserved(port))),
            Err(error) if error.is_infrastructure() => return Err(error),
            // The system has no IPv6.
            Err(_) => {}
        }
    }
    Ok(listeners)
}

impl Shared {
    async fn accept(self: Arc<Self>, listener: TcpListener, port: Port) {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                accepted = listener.accept() => match accepted {
                    Ok((stream, _)) => _ = connections.spawn(self.clone().serve(stream, port)),
                    Err(error) => {
                        self.clients.report(Failure::of_opening(error));
                        tokio::time::sleep(ACCEPT_PAUSE).await;
                    }
                },
                Some(ended) = connections.join_next() => {
                    ended.unwrap_or_else(|panic| self.clients.report(panic.into()));
                }
            }
        }
    }

    async fn serve(self: Arc<Self>, mut stream: TcpStream, port: Port) {
        let Ok(_place) = self.connections.try_acquire() else {
            if matches!(port, Port::Proxy) {
                _ = stream.write_all(TOO_MANY_CONNECTIONS).await;
            }
            return;
        };
        let _reservation = match Reservation::new(&self.allowance, CONNECTION_BYTES) {
            Ok(reservation) => reservation,
            Err(error) => return self.clients.report(error.into()),
        };
        _ = stream.set_nodelay(true);
        match port {
            Port::Proxy => serve_proxy(stream, &self.clients, &self.authority).await,
            Port::Reserved(port) => {
                let served = self.serve_reserved(stream, port).await;
                served.unwrap_or_else(|error| self.clients.report(Failure::of_opening(error)));
            }
        }
    }

    /// Serves a connection to a reserved port. It has no credentials, so it is traced to the
    /// command that holds its other end.
    async fn serve_reserved(&self, stream: TcpStream, port: u16) -> io::Result<()> {
        let (from, to) = (stream.peer_addr()?, stream.local_addr()?);
        let client = match self.jail.command_holding(from, to).await? {
            Some(command) => self.clients.with_command(command).await,
            None => None,
        };
        let destination = SocketAddr::from((to.ip(), port));
        if let Some(client) = client.or_else(|| self.untraced_client(destination)) {
            serve_direct(stream, destination, &client, &self.authority).await;
        }
        Ok(())
    }

    /// A stand-in for a client that closed before it could be traced. It has no name and no
    /// secrets.
    fn untraced_client(&self, destination: SocketAddr) -> Option<Arc<Client>> {
        if self.takes_turns {
            let denial = Denial::outright("it was closed before its turn could be checked");
            Attempt::new(&self.log, "connect", &destination).record(Some(denial));
            return None;
        }
        let (network, allowance) = (self.network.clone(), self.allowance.clone());
        let access = Access::new(
            network,
            self.log.clone(),
            allowance,
            Vec::new(),
            Activity::default(),
        );
        let others = self.clients.clone();
        let on_fault = move |error| others.report(Failure::Host(error));
        Some(Arc::new(Client::new(access, on_fault)))
    }
}
