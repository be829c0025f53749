//! Runs a team once per task.
//!
//! A [`Ledger`] owns the output directory: it hands out the rollouts that are left, and records
//! each result exactly once. A [`Runner`] turns one [`Rollout`] into one result. They share only
//! text, so they may be on different machines.

mod attempt;
mod diff;
mod directory;
mod drive;
mod images;
mod ledger;
mod pass_at_k;
mod placeholders;
mod rollout;
mod runner;
mod summary;
mod tasks;

pub use attempt::Keep;
pub use directory::{FORMAT_VERSION, INFRASTRUCTURE_ERRORS, Manifest, RESULTS, TASKS};
pub use drive::run_batch;
pub use ledger::Ledger;
pub use rollout::Rollout;
pub use runner::Runner;
pub use summary::Summary;
