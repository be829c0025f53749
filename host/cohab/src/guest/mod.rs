//! Guests: how they start, talk, wait and end, and what they share.

mod agent;
mod bindings;
mod caller;
mod clock;
mod commons;
mod instance;
mod launch;
mod life;
mod lifecycle;
mod linking;
mod mailbox;
mod node;
mod platform;
mod process;
mod program;
mod state;
mod turn;
mod waits;

pub(crate) use agent::{AgentHandle, start_host_agent};
pub use caller::Caller;
pub(crate) use commons::{Commons, Settings, check_variables};
pub(crate) use launch::{Plan, resolve_dir};
pub use linking::Inspection;
pub(crate) use linking::new_linker;
pub use mailbox::Request;
pub(crate) use platform::Platform;
pub(crate) use process::ProcessHandle;
pub use program::{Program, ProgramSource};
pub use state::GuestState;
