//! Whether a client's connection to a destination is tunnelled, or opened and checked.

use crate::network::access::Access;
use crate::network::dialer::Dialled;
use crate::network::failure::Failure;
use crate::network::target::{Host, Origin, Scheme};

pub(super) enum Route {
    /// The bytes pass unread, as on a wasm guest's socket.
    Tunnel(Dialled),
    /// The host acts as the server, and forwards each request as it would a wasm guest's.
    Intercept(Host, u16),
}

/// `hosts` are the names that the client may have meant, best first. There is at least one.
pub(super) async fn route(access: &Access, hosts: &[Host], port: u16) -> Result<Route, Failure> {
    if let Some(guest) = access.open_socket_to_guest(&hosts[0], port).await? {
        return Ok(Route::Tunnel(guest));
    }
    let policy = access.network.policy();
    // `*` admits the name `localhost` but none of its addresses, so such a match must not be chosen
    // over a rule that does admit them.
    let leads_somewhere = |host: &Host, scheme| {
        let (name, addresses) = (host.to_string(), host.loopback_addresses());
        let is_allowed = |ip: &_| policy.check_answer(&name, *ip, scheme, Some(port)).is_ok();
        *host != Host::localhost() || addresses.iter().any(is_allowed)
    };
    let tunnel = (hosts.iter())
        .find(|host| policy.check_tunnel(host, port).is_ok() && leads_somewhere(host, None));
    let origins = hosts.iter().flat_map(|host| {
        [Scheme::Https, Scheme::Http].map(|scheme| Origin {
            scheme,
            host: host.clone(),
            port,
        })
    });
    let has_secret = |origin: &Origin| access.grants.lock().iter().any(|g| g.is_for(origin));
    let intercepted = origins
        .filter(|origin| policy.check_request(origin).is_ok())
        .filter(|origin| leads_somewhere(&origin.host, Some(origin.scheme)))
        .find(|origin| tunnel.is_none() || has_secret(origin));
    if let Some(origin) = intercepted {
        return Ok(Route::Intercept(origin.host, port));
    }
    // With no tunnel allowed, this records the denial.
    let outside = access.open_socket_outside(tunnel.unwrap_or(&hosts[0]), port);
    outside.await.map(Route::Tunnel)
}
