//! Every way out of a sandbox: name lookup, TCP, UDP and HTTP, behind one policy and one gate
//! (invariants 3 and 4).

mod access;
mod activity;
mod address;
mod basic_auth;
mod connect;
mod dialer;
mod failure;
mod forward;
mod gate;
mod http;
mod listener;
mod loopback;
mod policy;
mod port_table;
mod proxy;
mod request;
mod reservation;
mod rule;
mod secret;
mod self_signed;
mod state;
mod stream;
mod target;
mod tcp;
#[cfg(test)]
mod tests;
mod trust;
mod udp;
mod upstream;

pub(crate) use self::http::connection::MAX_HEAD;
pub(crate) use self::http::download::Download;
pub(crate) use access::Access;
pub(crate) use activity::{Activity, Deadline, EndOnDrop};
pub(crate) use failure::Failure;
pub use forward::Forward;
pub use gate::Gate;
pub(crate) use listener::{Bound, Listener};
pub(crate) use loopback::Loopback;
pub use policy::Policy;
pub(crate) use proxy::{Authority, Proxy, ProxyClient, ProxySettings, is_proxy_variable};
pub(crate) use request::Timeouts;
pub(crate) use reservation::Reservation;
pub(crate) use secret::{Grant, random_token};
pub(crate) use state::{Network, NetworkSettings};
pub(crate) use stream::Stream;
pub(crate) use tcp::{TcpConnection, TcpWriter};
pub(crate) use udp::UdpEndpoint;
pub(crate) use upstream::Upstream;
