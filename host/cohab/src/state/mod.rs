//! The state behind the public handles, and the wiring of supervision, executors and resources.

mod host;
mod launch;
mod sandbox;
mod teardown;

pub(crate) use host::HostState;
pub(crate) use sandbox::{SandboxState, Settings};
