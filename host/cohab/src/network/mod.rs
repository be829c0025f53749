//! Every way out of a sandbox: name lookup, TCP, UDP and HTTP, behind one policy and one gate
//! (invariants 3 and 4).

mod access;
mod address;
mod failure;
mod gate;
mod http;
mod policy;
mod rule;
mod secret;
mod self_signed;
mod state;
mod target;
mod tcp;
#[cfg(test)]
mod tests;
mod trust;
mod udp;
mod wire;

pub(crate) use self::http::{Download, MAX_HEAD, Timeouts};
pub(crate) use access::{Access, Reservation};
pub(crate) use failure::Failure;
pub use gate::Gate;
pub use policy::Policy;
pub(crate) use secret::Grant;
pub(crate) use state::{Network, NetworkSettings};
pub(crate) use tcp::{TcpConnection, TcpWriter};
pub(crate) use udp::UdpEndpoint;
