//! The steps of one rollout, and the files that it leaves in the output directory.

use std::fs;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Context;
use cohab::{Sandbox, SandboxSpec};

use super::diff::Baseline;
use super::directory::{ARTIFACTS, DIFFS, EVENTS, WORKSPACES, cannot_write};
use super::rollout::{Rollout, RolloutResult};
use crate::error::{Error, ErrorKind, Result, lost_write};
use crate::harbor::Trial;
use crate::options::RunOptions;
use crate::session::Session;
use crate::team::{LoadedTeam, Stage, Status, TeamResult};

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

pub struct Attempt<'a> {
    pub team: &'a LoadedTeam,
    pub rollout: &'a Rollout,
    pub out: &'a Path,
    pub result: RolloutResult,
}

impl<'a> Attempt<'a> {
    /// `events` is the path of its log within the output directory.
    pub async fn run(
        mut self,
        events: &str,
        keep: Keep,
        options: &RunOptions,
    ) -> Result<RolloutResult> {
        let (team, out) = (self.team, self.out);
        let events_dir = out.join(EVENTS);
        fs::create_dir_all(&events_dir).with_context(|| cannot_write(&events_dir))?;
        let prepared = self.prepare(options).await;
        let started = Instant::now();
        let creating = async {
            let (spec, trial) = prepared?;
            Result::<_>::Ok((team.create(spec, "[sandbox]").await?, trial))
        };
        let (sandbox, trial) = match options.stop.guard(creating).await {
            // A registry that is down, or a machine that allows no jail, says nothing about the task.
            Err(error) if team.team().has_image() || team.team().has_setup() => {
                return Err(error.into_infrastructure());
            }
            Err(error) if error.kind() == ErrorKind::Other => {
                self.result.error = Some(error);
                return Ok(self.result);
            }
            created => created?,
        };
        let mut options = options.clone();
        options.event_logs.insert(0, out.join(events));
        self.result.events = Some(events.to_owned());
        let session = Session::new(sandbox, &options).await?;
        let job = async {
            let mut sandbox = session.shared_sandbox();
            let played = match &trial {
                Some(trial) => Box::pin(self.play_trial(trial, &session, &mut sandbox)).await,
                None => self.play(&session).await,
            };
            match played {
                Err(error) if error.kind() == ErrorKind::Other => self.result.error = Some(error),
                played => played?,
            }
            self.result.duration = started.elapsed();
            let workspace = self.name_in(WORKSPACES);
            let copy = out.join(&workspace);
            remove_earlier_copy(&copy).await?;
            if keep == Keep::All || (keep == Keep::Failed && self.result.status() != Status::Ok) {
                self.result.keep_error = keep_workspace(&sandbox, &copy).await?;
                self.result.workspace = Some(workspace);
            }
            Ok(self.result)
        };
        session.supervise(job).await
    }

    fn name_in(&self, directory: &str) -> String {
        format!("{directory}/{}", self.rollout.file_stem())
    }

    /// The rollout's first sandbox, with every image that it needs in the store.
    async fn prepare(&mut self, options: &RunOptions) -> Result<(SandboxSpec, Option<Trial<'a>>)> {
        let (team, task, image) = (self.team, &self.rollout.task, self.rollout.image.as_deref());
        let setup = self.rollout.setup.as_deref();
        if let Some(harbor) = &self.rollout.harbor {
            let trial = Box::pin(Trial::prepare(team, harbor, task, image, setup, options)).await?;
            self.result.image = Some(trial.image.clone());
            self.result.setup.clone_from(&trial.setup);
            return Ok((trial.spec().clone(), Some(trial)));
        }
        let mut spec = team.spec(task)?;
        spec.image = options.stop.guard(team.image(task, image)).await?;
        self.result.setup = team.set_up(&mut spec, task, setup, options).await?;
        Ok((spec, None))
    }

    async fn play(&mut self, session: &Session) -> Result<()> {
        let stage = Stage::new(session.shared_sandbox());
        let entries = self.team.run_in(session, &stage, &self.rollout.task);
        self.work(session, &stage.sandbox, entries).await
    }

    /// Runs a Harbor trial. `last` is kept pointing at the sandbox that has the agent's files.
    async fn play_trial(
        &mut self,
        trial: &Trial<'_>,
        session: &Session,
        last: &mut Arc<Sandbox>,
    ) -> Result<()> {
        let artifacts = self.name_in(ARTIFACTS);
        let saved = self.out.join(&artifacts);
        remove_earlier_copy(&saved).await?;
        let mut running = trial
            .start(session, self.result.verdict.insert(Default::default()))
            .await?;
        *last = running.sandbox.clone();
        let agent = trial.solve(session, &running, &self.rollout.task);
        self.work(session, last, agent).await?;
        let RolloutResult { team, verdict, .. } = &mut self.result;
        let verdict = verdict.get_or_insert_default();
        let verified = trial
            .verify(session, &mut running, &saved, team, verdict)
            .await;
        *last = running.sandbox.clone();
        self.result.artifacts = saved.exists().then_some(artifacts);
        verified
    }

    /// Runs the entries, and keeps what they changed if that is wanted.
    async fn work(
        &mut self,
        session: &Session,
        sandbox: &Sandbox,
        entries: impl Future<Output = Result<TeamResult>>,
    ) -> Result<()> {
        let mut baseline = None;
        if session.options().diff {
            baseline = match Baseline::take(session, sandbox).await {
                Err(error) if error.kind() != ErrorKind::Other => return Err(error),
                taken => Some(taken),
            };
        }
        self.result.team = entries.await?;
        if let Some(baseline) = baseline {
            let name = self.name_in(DIFFS) + ".diff";
            let diff = match baseline {
                Ok(baseline) => baseline.diff(sandbox).await?,
                Err(error) => format!("The files could not be copied for a diff: {error}\n"),
            };
            let path = self.out.join(&name);
            let written =
                fs::create_dir_all(self.out.join(DIFFS)).and_then(|()| fs::write(&path, diff));
            written.map_err(|cause| lost_write(&path, "", cause))?;
            self.result.diff = Some(name);
        }
        Ok(())
    }
}

/// An earlier attempt at the rollout may have left its files, or part of them.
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
