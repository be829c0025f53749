//! WASI's interfaces, as thin adapters over the sandbox's files, network and streams.

pub mod filesystem;
pub mod handles;
pub mod http;
pub mod invocation;
pub mod random;
pub mod sockets;
pub mod stdio;
mod stream_adapters;
