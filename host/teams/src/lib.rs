//! Team files and batches, for the `cohab` command and the Python package.
//!
//! A [`Team`] is a checked team file, and a [`LoadedTeam`] runs it in a new sandbox. For a batch,
//! a [`Ledger`] owns the output directory, and a [`Runner`] turns each of its [`Rollout`]s into a
//! result. This crate prints nothing: callers watch a run through [`RunOptions`].
//!
//! ```
//! # use cohab_teams::{Keep, Ledger, RunOptions, Runner, Team};
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let dir = tempfile::tempdir()?;
//! # let (path, out) = (dir.path().join("team.toml"), dir.path().join("out"));
//! let text = "score = 'judge'\nagents.judge = { program = 'echo', args = ['0.5'] }";
//! let host = cohab::Host::new()?;
//! let runner = std::sync::Arc::new(Runner::new(&host, Team::parse(text, &path)?, &out).await?);
//! let mut ledger = Ledger::open(runner.team(), None, &out, 3)?;
//! cohab_teams::run_batch(&mut ledger, &runner, 2, Keep::None, &RunOptions::default(), |_| {}).await?;
//! assert!(ledger.summary().to_string().ends_with("mean score  0.5000"));
//! # Ok(()) }
//! ```
//!
//! The stored formats are stable. This crate's Rust interface is not yet.

mod batch;
mod denials;
mod error;
mod event_log;
mod file_digest;
mod harbor;
mod image_cache;
mod options;
mod secrets;
mod session;
mod stop;
mod task_file;
mod team;
pub mod text;

pub use batch::{
    FORMAT_VERSION, INFRASTRUCTURE_ERRORS, Keep, Ledger, Manifest, RESULTS, Rollout, Runner,
    Summary, TASKS, run_batch,
};
pub use denials::Denials;
pub use error::{Error, ErrorKind, Result};
pub use options::{LiveOutput, RunOptions};
pub use secrets::read_secret;
pub use session::Session;
pub use stop::Stop;
pub use team::{
    EntryResult, HarborSettings, LoadedTeam, Scoring, Status, Task, Team, TeamResult,
    names_a_host_file,
};
