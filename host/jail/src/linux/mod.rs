//! The jail's implementation, on the systems that support one.

mod advice;
pub mod call;
mod census;
mod cgroup;
mod channel;
pub mod child;
pub mod diagnose;
mod driver;
pub mod file_owner;
pub mod host_image;
mod ids;
mod init_process;
pub mod jail;
pub mod other_users;
pub mod overlay;
mod seccomp;
mod sources;
mod spawn;
mod start;
pub mod terminal;
mod users;
#[path = "../../init/wire.rs"]
mod wire;
