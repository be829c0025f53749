//! Turns one rollout into one result.

use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::time::Instant;

use cohab::Host;
use futures::FutureExt;

use super::attempt::{Attempt, Keep};
use super::directory::EVENTS;
use super::rollout::{Rollout, RolloutResult};
use crate::error::{Error, ErrorKind, Result};
use crate::options::RunOptions;
use crate::session::refuse_writable;
use crate::team::{LoadedTeam, Team, trace_end};

/// Runs a team's rollouts, any number at once.
///
/// ```
/// # use cohab_teams::{Keep, Ledger, RunOptions, Runner, Team};
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let dir = tempfile::tempdir()?;
/// # let out = dir.path();
/// let team = Team::parse("agents.a.program = 'true'", "team.toml".as_ref())?;
/// let runner = Runner::new(&cohab::Host::new()?, team, out).await?;
/// let mut ledger = Ledger::open(runner.team(), None, out, 2)?;
/// while let Some(rollout) = ledger.next_rollout()? {
///     ledger.record(&runner.run(&rollout, out, Keep::None, &RunOptions::default()).await?)?;
/// }
/// ledger.check_host()?;
/// assert_eq!((ledger.summary().recorded, ledger.summary().failures()), (2, 0));
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Runner {
    team: LoadedTeam,
}

impl Runner {
    /// Compiles the team's programs.
    ///
    /// # Errors
    /// If every rollout would be an error, or the team's guests could write to `out`.
    pub async fn new(host: &Host, team: Team, out: &Path) -> Result<Self> {
        let team = LoadedTeam::new(host, team).await?;
        let trial = team.bare_sandbox().await?;
        let placed = refuse_writable(&trial, "--out", out);
        trial.close().await?;
        placed?;
        Ok(Self { team })
    }

    /// The team file.
    pub fn team(&self) -> &Team {
        self.team.team()
    }

    /// Runs `rollout` in a new sandbox, and returns its line for [`Ledger::record`](crate::Ledger::record).
    ///
    /// Its events and any kept workspace go below `out`, where the line says. If the host is at
    /// fault, the line has the status `infrastructure` and nothing of what the entries did.
    ///
    /// # Errors
    /// If a stop is requested, or `out` cannot be used. It has no line then.
    pub async fn run(
        &self,
        rollout: &Rollout,
        out: &Path,
        keep: Keep,
        options: &RunOptions,
    ) -> Result<String> {
        let started = Instant::now();
        let options = &options.for_rollout();
        rollout.describe_in(&options.trace);
        let events = format!("{EVENTS}/{}.jsonl", rollout.file_stem());
        let attempt = Attempt {
            team: &self.team,
            rollout,
            out,
            result: RolloutResult::default(),
        };
        // A panic is safe to catch: all that the attempt changes is its own, and is dropped with
        // it.
        let attempt = AssertUnwindSafe(attempt.run(&events, keep, options));
        let panicked = |_| Err(Error::new(ErrorKind::Infrastructure, "cohab panicked"));
        let result = match attempt.catch_unwind().await.unwrap_or_else(panicked) {
            Err(error) if error.kind() == ErrorKind::Infrastructure => RolloutResult {
                error: Some(error),
                duration: started.elapsed(),
                events: out.join(&events).exists().then_some(events),
                ..RolloutResult::default()
            },
            result => result.inspect_err(|error| trace_end(&options.trace, Err(error)))?,
        };
        trace_end(&options.trace, Ok((result.status(), result.team.score())));
        Ok(rollout.line(result))
    }
}
