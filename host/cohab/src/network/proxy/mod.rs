//! The HTTP proxy through which native processes leave a sandbox. It only translates: each request
//! and tunnel goes through the [`Access`](super::access::Access) of the launch that asked for it, and
//! so passes the same gate as a wasm guest's.

mod authority;
mod clients;
mod reply;
mod route;
mod server;
mod session;
#[cfg(test)]
mod tests;
mod variables;

pub(crate) use authority::Authority;
pub(crate) use clients::ProxyClient;
pub(crate) use server::{Proxy, ProxySettings};
pub(crate) use variables::is_proxy_variable;
