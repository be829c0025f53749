//! Where a new TCP connection goes: to a guest's listener if one is there, and otherwise outside.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use super::access::{Access, CONNECT_TIMEOUT};
use super::dialer::{Dialled, dial_any};
use super::failure::Failure;
use super::gate::Slot;
use super::loopback::Peer;
use super::state::Network;
use super::stream::Stream;
use super::target::{Host, Origin, Scheme};
use super::upstream::UpstreamProxy;

impl Access {
    /// Connects for a request that the gate has admitted.
    pub(super) async fn open_for_request(
        &self,
        origin: &Origin,
        timeout: Duration,
    ) -> Result<Dialled, Failure> {
        let Network { gate, pool, .. } = &*self.network;
        let (host, port) = (&origin.host, origin.port);
        if let Some(stream) = self.dial_guest(host, port, timeout).await? {
            let slot = gate.admit_guest_dial(&self.recorder, origin, &|| pool.close_oldest())?;
            return Ok(Dialled::new(stream, Peer::Guest, slot));
        }
        let proxy = self.network.upstream.proxy_for(origin.scheme, host);
        let answer = self.resolve_unless(proxy.is_some(), host, timeout).await?;
        let admitted = gate.admit_dial(&self.recorder, origin, answer, &|| pool.close_oldest());
        let admitted = admitted.map_err(|failure| self.explain(host, port, failure))?;
        let Some(proxy) = proxy else {
            return self.dial(admitted, port, timeout).await;
        };
        // Proxies commonly refuse a tunnel to port 80, so plain requests go to the proxy itself.
        let tunnel = (origin.scheme == Scheme::Https).then_some((host, port));
        self.dial_proxy(&proxy, tunnel, admitted.1, timeout).await
    }

    /// A socket to a guest's listener, which needs no rule. None if no guest listens there.
    pub(super) async fn open_socket_to_guest(
        &self,
        host: &Host,
        port: u16,
    ) -> Result<Option<Dialled>, Failure> {
        let Some(stream) = self.dial_guest(host, port, CONNECT_TIMEOUT).await? else {
            return Ok(None);
        };
        let Network { gate, pool, .. } = &*self.network;
        let destination = format!("{host}:{port}");
        let slot = gate.admit_guest_socket(&self.recorder, &destination, &|| pool.close_oldest());
        Ok(Some(Dialled::new(stream, Peer::Guest, slot?)))
    }

    /// A socket to anything else, if the policy allows one.
    pub(super) async fn open_socket_outside(
        &self,
        host: &Host,
        port: u16,
    ) -> Result<Dialled, Failure> {
        let admitted = match host {
            Host::Address(address) => self.admit_connection(SocketAddr::new(*address, port)),
            Host::Name(name) => self.admit_connection_by_name(name, port).await,
        };
        let admitted = admitted.map_err(|failure| self.explain(host, port, failure))?;
        self.dial_socket(admitted, host, port).await
    }

    /// Connects a socket that the gate has admitted.
    pub(super) async fn dial_socket(
        &self,
        admitted: (Vec<IpAddr>, Slot),
        host: &Host,
        port: u16,
    ) -> Result<Dialled, Failure> {
        match self.network.upstream.proxy_for(Scheme::Https, host) {
            Some(proxy) => {
                self.dial_proxy(&proxy, Some((host, port)), admitted.1, CONNECT_TIMEOUT)
                    .await
            }
            None => self.dial(admitted, port, CONNECT_TIMEOUT).await,
        }
    }

    pub(super) fn admit_connection(
        &self,
        peer: SocketAddr,
    ) -> Result<(Vec<IpAddr>, Slot), Failure> {
        let mut slot = None;
        self.admit_socket("connect", peer, &mut slot)?;
        let slot = slot.expect("the gate fills the slot of a socket that it admits");
        Ok((vec![peer.ip()], slot))
    }

    async fn admit_connection_by_name(
        &self,
        name: &str,
        port: u16,
    ) -> Result<(Vec<IpAddr>, Slot), Failure> {
        let Network { gate, pool, .. } = &*self.network;
        let host = Host::Name(name.to_owned());
        gate.admit_tunnel(&self.recorder, &host, port)?;
        let proxy = self.network.upstream.proxy_for(Scheme::Https, &host);
        let answer = self.resolve_unless(proxy.is_some(), &host, CONNECT_TIMEOUT);
        let answer = answer.await?;
        gate.admit_tunnel_dial(&self.recorder, name, port, answer, &|| pool.close_oldest())
    }

    /// Resolves `host` unless it is proxied. The proxy resolves names itself, and the host often
    /// cannot.
    async fn resolve_unless(
        &self,
        is_proxied: bool,
        host: &Host,
        timeout: Duration,
    ) -> Result<Vec<IpAddr>, Failure> {
        match is_proxied {
            true => Ok(Vec::new()),
            false => self.resolve(host, timeout).await,
        }
    }

    /// The owner chose the proxy, so its address needs no rule.
    async fn dial_proxy(
        &self,
        proxy: &UpstreamProxy,
        tunnel: Option<(&Host, u16)>,
        slot: Slot,
        timeout: Duration,
    ) -> Result<Dialled, Failure> {
        let dialling = Box::pin(async {
            let addresses = self.resolve(&proxy.origin.host, timeout).await?;
            let dialled = dial_any(&*self.network.dialer, addresses, proxy.origin.port);
            let (mut stream, _) = dialled.await?;
            if let Some((host, port)) = tunnel {
                proxy.tunnel(&mut stream, host, port).await?;
            }
            Ok(stream)
        });
        let stream = self.activity.timeout(timeout, dialling).await;
        let stream = stream.unwrap_or(Err(Failure::ConnectTimedOut));
        let stream = Stream::Tcp(stream.map_err(|failure| proxy.blame(failure))?);
        Ok(Dialled::new(stream, Peer::Proxy, slot))
    }

    /// Connects to one of the addresses that the gate has admitted.
    async fn dial(
        &self,
        (addresses, slot): (Vec<IpAddr>, Slot),
        port: u16,
        timeout: Duration,
    ) -> Result<Dialled, Failure> {
        let dialled = dial_any(&*self.network.dialer, addresses, port);
        let dialled = self.activity.timeout(timeout, dialled).await;
        let (stream, address) = dialled.unwrap_or(Err(Failure::ConnectTimedOut))?;
        Ok(Dialled::new(
            Stream::Tcp(stream),
            Peer::at(address, port),
            slot,
        ))
    }

    async fn dial_guest(
        &self,
        host: &Host,
        port: u16,
        timeout: Duration,
    ) -> Result<Option<Stream>, Failure> {
        let Some(loopback) = self.network.private_loopback(host, port) else {
            return Ok(None);
        };
        let dialled = self.activity.timeout(timeout, loopback.connect(host, port));
        dialled.await.unwrap_or(Err(Failure::ConnectTimedOut))
    }

    /// Turns a denial on the private loopback into a refused connection, which is what a guest that
    /// waits for its own server to start expects.
    fn explain(&self, host: &Host, port: u16, failure: Failure) -> Failure {
        match failure {
            Failure::Denied(denial) if self.network.private_loopback(host, port).is_some() => {
                Failure::NotListening(denial)
            }
            other => other,
        }
    }
}
