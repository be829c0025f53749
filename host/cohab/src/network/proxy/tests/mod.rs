//! The proxy with real curl and git, but with no jail, so that any name can lead to a test's server.

mod fixtures;
mod gate;
mod loopback;
