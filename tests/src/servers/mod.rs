//! Real servers on loopback, for guests to talk to. Each stops when it is dropped.

mod certificates;
mod http;
mod tcp;

pub use self::certificates::Authority;
pub use self::http::{HttpServer, Seen};
pub use self::tcp::TcpServer;
