//! The state behind the public handles, and the wiring of supervision, executors and resources.

mod host;
mod launch;
mod resources;
mod sandbox;
mod snapshot;
mod teardown;

pub(crate) use host::HostState;
pub(crate) use resources::Resources;
pub(crate) use sandbox::{SandboxState, Settings};
