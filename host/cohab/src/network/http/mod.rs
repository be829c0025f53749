//! Outgoing HTTP/1.1, in the clear or over TLS. Redirects go back to the guest, and no proxy is
//! ever used.

mod connection;
mod download;
mod pool;
mod send;
mod upload;

pub(crate) use connection::MAX_HEAD;
pub(crate) use download::Download;
pub(super) use pool::Pool;
pub(crate) use send::Timeouts;
