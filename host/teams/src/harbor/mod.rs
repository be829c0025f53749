//! Tasks in Harbor's format: reading a directory of them, and running a team on one.

mod artifacts;
mod config;
mod environment;
mod images;
mod plan;
mod reward;
mod task;
mod trial;

pub use task::{Found, HarborTask, find_tasks};
pub use trial::{Trial, Verdict};
