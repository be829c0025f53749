//! Supervision: who may start, who waits for whom, and how each guest ended.
//!
//! Nothing here knows what a guest runs on. An executor implements [`ProcessRunner`] or
//! [`AgentRunner`], and calls [`Guest::exit_status`] before it lets its guest act.
//!
//! Two rules keep a timeout or a kill from looking like success:
//!
//! 1. A guest has one [`ExitStatus`], and the first to be recorded stands. Recording it also stops
//!    the guest's whole subtree, under a lock that every stopped guest passes before it lets go of
//!    anything. So no guest sees a relative die of the same cause and carries on.
//! 2. A deadline needs no timer to take effect. Every check of a guest reads the deadlines of that
//!    guest and its ancestors, and records the timeout if one has passed.

mod admission;
mod agent;
mod caller;
mod clock;
mod directory;
mod exit_status;
mod guest;
mod host_agent;
mod lifecycle;
mod mailbox;
mod process;
mod registration;
mod shared;
mod stop_lock;
mod turn;
mod waits;

pub(crate) use admission::{Naming, Supervisor};
pub(crate) use agent::{AgentHandle, AgentRunner, Response, supervise_agent};
pub use caller::Caller;
pub(crate) use exit_status::ExitStatus;
pub(crate) use guest::{Guest, Hold};
pub(crate) use host_agent::HostAgent;
pub(crate) use mailbox::{AgentDirectory, Mailbox};
pub use mailbox::{Reply, Request};
pub use process::ProcessHandle;
pub(crate) use process::{ProcessRunner, supervise_process};
pub(crate) use registration::Admitted;
pub(crate) use shared::Shared;
pub(crate) use turn::TurnClaim;
