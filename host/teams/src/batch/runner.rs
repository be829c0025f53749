//! Turns one rollout into one result.

use std::fs;
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::str::FromStr;
use std::time::Instant;

use anyhow::Context;
use cohab::{Host, Sandbox, SandboxSpec};
use futures::FutureExt;

use super::diff::Baseline;
use super::directory::{DIFFS, EVENTS, WORKSPACES, cannot_write};
use super::rollout::{Rollout, RolloutResult};
use crate::error::{Error, ErrorKind, Result, lost_write};
use crate::options::RunOptions;
use crate::session::{Session, refuse_writable};
use crate::team::{LoadedTeam, Stage, Team};

/// Which rollouts' workspaces to keep.
///
/// ```
/// assert_eq!("failed".parse::<cohab_teams::Keep>()?, cohab_teams::Keep::Failed);
/// # Ok::<(), cohab_teams::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Keep {
    /// No workspace.
    #[default]
    None,
    /// Those of rollouts that are not `ok`.
    Failed,
    /// Every workspace.
    All,
}

impl FromStr for Keep {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "none" => Ok(Self::None),
            "failed" => Ok(Self::Failed),
            "all" => Ok(Self::All),
            _ => {
                let message = format!("keep {text:?} is not none, failed or all");
                Err(Error::new(ErrorKind::Other, message))
            }
        }
    }
}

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
        let events = format!("{EVENTS}/{}.jsonl", rollout.file_stem());
        // Everything that the attempt changes is its own, and is dropped with it.
        let attempt = AssertUnwindSafe(self.attempt(rollout, out, &events, keep, options));
        let panicked = |_| Err(Error::new(ErrorKind::Infrastructure, "cohab panicked"));
        let result = match attempt.catch_unwind().await.unwrap_or_else(panicked) {
            Err(error) if error.kind() == ErrorKind::Infrastructure => RolloutResult {
                error: Some(error),
                duration: started.elapsed(),
                events: out.join(&events).exists().then_some(events),
                ..RolloutResult::default()
            },
            result => result?,
        };
        Ok(rollout.line(result))
    }

    async fn attempt(
        &self,
        rollout: &Rollout,
        out: &Path,
        events: &str,
        keep: Keep,
        options: &RunOptions,
    ) -> Result<RolloutResult> {
        let mut result = RolloutResult::default();
        let events_dir = out.join(EVENTS);
        fs::create_dir_all(&events_dir).with_context(|| cannot_write(&events_dir))?;
        let spec = self.prepare(rollout, options, &mut result).await;
        let started = Instant::now();
        let creating = async { self.team.create(spec?, "[sandbox]").await };
        let sandbox = match options.stop.guard(creating).await {
            // A registry that is down, or a machine that allows no jail, says nothing about the task.
            Err(error) if rollout.image.is_some() || self.team().has_setup() => {
                return Err(error.into_infrastructure());
            }
            Err(error) if error.kind() == ErrorKind::Other => {
                result.error = Some(error);
                return Ok(result);
            }
            sandbox => sandbox?,
        };
        let mut options = options.clone();
        options.event_logs.insert(0, out.join(events));
        result.events = Some(events.to_owned());
        let session = Session::new(sandbox, &options).await?;
        let job = async {
            let stage = Stage::new(session.shared_sandbox());
            match self.play(rollout, out, &session, &stage, &mut result).await {
                Err(error) if error.kind() == ErrorKind::Other => result.error = Some(error),
                played => played?,
            }
            result.duration = started.elapsed();
            let workspace = format!("{WORKSPACES}/{}", rollout.file_stem());
            let copy = out.join(&workspace);
            remove_earlier_copy(&copy).await?;
            if keep == Keep::All || (keep == Keep::Failed && !result.team.ok) {
                result.keep_error = keep_workspace(&stage.sandbox, &copy).await?;
                result.workspace = Some(workspace);
            }
            Ok(result)
        };
        session.supervise(job).await
    }

    /// The rollout's sandbox, with every image that it needs in the store.
    async fn prepare(
        &self,
        rollout: &Rollout,
        options: &RunOptions,
        result: &mut RolloutResult,
    ) -> Result<SandboxSpec> {
        let mut spec = self.team.spec(&rollout.task)?;
        let fetching = self.team.image(&rollout.task, rollout.image.as_deref());
        spec.image = options.stop.guard(fetching).await?;
        result.setup = self.team.set_up(&mut spec, &rollout.task, options).await?;
        Ok(spec)
    }

    async fn play(
        &self,
        rollout: &Rollout,
        out: &Path,
        session: &Session,
        stage: &Stage,
        result: &mut RolloutResult,
    ) -> Result<()> {
        let mut baseline = None;
        if session.options().diff {
            baseline = Some(Baseline::take(session, &stage.sandbox).await?);
        }
        result.team = self.team.run_in(session, stage, &rollout.task).await?;
        if let Some(baseline) = baseline {
            let name = format!("{DIFFS}/{}.diff", rollout.file_stem());
            let (diff, path) = (baseline.diff(&stage.sandbox).await?, out.join(&name));
            let written = fs::create_dir_all(out.join(DIFFS)).and_then(|()| fs::write(&path, diff));
            written.map_err(|cause| lost_write(&path, "", cause))?;
            result.diff = Some(name);
        }
        Ok(())
    }
}

/// An earlier attempt at the rollout may have left its workspace, or part of it.
async fn remove_earlier_copy(path: &Path) -> Result<()> {
    if path.exists() {
        tokio::fs::remove_dir_all(path)
            .await
            .with_context(|| cannot_write(path))?;
    }
    Ok(())
}

/// A guest can make a workspace that cannot be copied. That must not stop the batch, so it is
/// returned as text. A full disk is an error.
async fn keep_workspace(sandbox: &Sandbox, path: &Path) -> Result<Option<String>> {
    match sandbox.view().copy_out("/", path).await {
        Ok(()) => Ok(None),
        Err(error) if error.is_infrastructure() => Err(anyhow::Error::from(error)
            .context(cannot_write(path))
            .into()),
        Err(error) => Ok(Some(Error::from(error).to_string())),
    }
}
