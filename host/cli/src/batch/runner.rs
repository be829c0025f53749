//! Turns one rollout into one result.

use std::fs;
use std::path::Path;
use std::str::FromStr;
use std::time::Instant;

use anyhow::{Context as _, Result, anyhow};
use clap::ValueEnum;
use cohab::{Host, Sandbox};
use tokio_util::sync::CancellationToken;

use super::directory::{EVENTS, WORKSPACES, cannot_write};
use super::rollout::{Ending, Rollout};
use crate::context::Context;
use crate::exit::is_shortage;
use crate::session::{Session, refuse_writable};
use crate::signals::unless_stopped;
use crate::team::{Console, LoadedTeam, Team};

/// Which rollouts' workspaces to keep.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Keep {
    /// No workspace
    #[default]
    None,
    /// Those of rollouts that are not `ok`
    Failed,
    /// Every workspace
    All,
}

impl FromStr for Keep {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        ValueEnum::from_str(text, false)
            .map_err(|_| anyhow!("keep {text:?} is not none, failed or all"))
    }
}

/// Runs a team's rollouts, any number at once.
pub struct Runner {
    team: LoadedTeam,
    stop: CancellationToken,
}

impl Runner {
    /// Compiles the team's programs, and refuses a team whose every rollout would be an error,
    /// or whose guests could write to `out`.
    pub async fn new(host: &Host, team: Team, out: &Path) -> Result<Self> {
        Self::checked(host, team, out, CancellationToken::new()).await
    }

    pub(crate) async fn for_command(
        host: &Host,
        team: Team,
        out: &Path,
        context: &Context,
    ) -> Result<Self> {
        let checking = Self::checked(host, team, out, context.stop.clone());
        context.unless_stopped(checking).await
    }

    async fn checked(host: &Host, team: Team, out: &Path, stop: CancellationToken) -> Result<Self> {
        let team = LoadedTeam::new(host, team).await?;
        let trial = team.bare_sandbox().await?;
        let placed = refuse_writable(&trial, "--out", out);
        trial.close().await?;
        placed.map(|()| Self { team, stop })
    }

    pub(crate) fn team(&self) -> &Team {
        self.team.team()
    }

    pub(super) fn loaded_team(&self) -> &LoadedTeam {
        &self.team
    }

    /// Ends the rollouts under way, and any later ones, with an error once they have cleaned up.
    pub fn stop(&self) {
        self.stop.cancel();
    }

    /// Runs `rollout` in a new sandbox, and returns its result line.
    ///
    /// Its events and any kept workspace go below `out`, where the line says.
    ///
    /// # Errors
    /// If its events cannot be written, if the machine is out of disk or open files, or after
    /// [`stop`](Self::stop). It has no result then.
    pub async fn run(&self, rollout: &Rollout, out: &Path, keep: Keep) -> Result<String> {
        self.run_shown(rollout, out, keep, None, None).await
    }

    /// The same, with a second copy of the events and with live output.
    pub(crate) async fn run_shown(
        &self,
        rollout: &Rollout,
        out: &Path,
        keep: Keep,
        second_log: Option<&Path>,
        console: Option<&Console>,
    ) -> Result<String> {
        let started = Instant::now();
        let creating = self.team.sandbox(&rollout.task);
        let sandbox = match unless_stopped(&self.stop, creating).await {
            Ok(sandbox) => sandbox,
            Err(error) if self.stop.is_cancelled() || is_shortage(&error) => return Err(error),
            Err(error) => return Ok(rollout.failure(&format!("{error:#}"))),
        };
        let events = format!("{EVENTS}/{}.jsonl", rollout.file_stem());
        let mut logs = vec![out.join(&events)];
        logs.extend(second_log.map(Path::to_owned));
        let events_dir = out.join(EVENTS);
        fs::create_dir_all(&events_dir).with_context(|| cannot_write(&events_dir))?;
        let session = Session::new(sandbox, &logs, self.team.denials(), &self.stop).await?;
        let job = async {
            let mut ending = Ending {
                events: Some(events),
                ..Ending::default()
            };
            match self.team.run(&session, &rollout.task, console).await {
                Ok(outcome) => ending.outcome = outcome,
                Err(error) if error.is::<cohab::Error>() && !is_shortage(&error) => {
                    ending.error = Some(format!("{error:#}"))
                }
                Err(error) => return Err(error),
            }
            ending.duration = started.elapsed();
            let workspace = format!("{WORKSPACES}/{}", rollout.file_stem());
            remove_earlier_copy(&out.join(&workspace)).await?;
            if keep == Keep::All || (keep == Keep::Failed && !ending.outcome.ok) {
                ending.keep_error =
                    keep_workspace(session.sandbox(), &out.join(&workspace)).await?;
                ending.workspace = Some(workspace);
            }
            Ok(rollout.result(ending))
        };
        session.supervise(job).await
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
    let copied = sandbox.view().copy_out("/", path).await;
    match copied.map_err(anyhow::Error::from) {
        Ok(()) => Ok(None),
        Err(error) if is_shortage(&error) => Err(error).with_context(|| cannot_write(path)),
        Err(error) => Ok(Some(error.to_string())),
    }
}
