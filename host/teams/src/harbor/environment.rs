//! One of a task's environments while it runs: what a container is to Harbor.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use cohab::{Gate, ImageConfig, Launch, Process, Sandbox, SandboxSpec};
use tokio::time::{sleep, timeout};

use super::config::{Healthcheck, Seconds};
use super::plan::Environment;
use super::{artifacts, reward};
use crate::error::{Error, ErrorKind, Result};
use crate::session::Session;
use crate::team::{EntryResult, LoadedTeam, Status};
use crate::text::list;

const LOGS: [&str; 3] = ["/logs/agent", reward::DIRECTORY, artifacts::DIRECTORY];
const TESTS: &str = "/tests";
/// What the command that we pass to an entrypoint prints, to show that it has run.
const STARTED: &str = "cohab: the entrypoint has run its command";
/// An entrypoint may never run its command, so the wait for that is short.
const ENTRYPOINT_PATIENCE: Duration = Duration::from_secs(5);

/// An environment whose images are in the store.
pub struct Prepared<'a> {
    pub plan: &'a Environment,
    /// Its first sandbox.
    pub spec: SandboxSpec,
    pub config: ImageConfig,
    /// The image's own user, if the sandbox has another as its default.
    pub user: Option<String>,
    /// Whether any phase names a user.
    pub has_other_users: bool,
    /// Whether every phase has the policy of the first sandbox.
    pub keeps_policy: bool,
}

impl Prepared<'_> {
    /// Sets the first sandbox's policy, given that of each phase. The environment's own policy is
    /// used only if there is an entrypoint or a healthcheck to run.
    pub fn plan_policy(&mut self, phases: &[&Vec<String>]) {
        let starts_something =
            !self.config.entrypoint.is_empty() || self.plan.healthcheck.is_some();
        let first = phases.first().copied().filter(|_| !starts_something);
        let first = first.unwrap_or(&self.plan.allow);
        self.keeps_policy = phases.iter().all(|allow| *allow == first);
        self.spec.network.allow.clone_from(first);
    }
}

pub struct Running<'a> {
    pub sandbox: Arc<Sandbox>,
    prepared: &'a Prepared<'a>,
    team: &'a LoadedTeam,
    session: &'a Session,
    /// The image's entrypoint, kept here because dropping it would stop it.
    entrypoint: Option<Process>,
    /// What the image itself has in `/tests`.
    own_tests: Vec<String>,
}

impl<'a> Running<'a> {
    /// Readies a new sandbox of `prepared`. No agent has run yet, so a failure is an infrastructure
    /// error.
    pub async fn start(
        prepared: &'a Prepared<'a>,
        sandbox: Arc<Sandbox>,
        team: &'a LoadedTeam,
        session: &'a Session,
    ) -> Result<Self> {
        let mut running = Self {
            sandbox,
            prepared,
            team,
            session,
            entrypoint: None,
            own_tests: Vec::new(),
        };
        let starting = async {
            running.make_files().await?;
            running.own_tests = running.names_in_tests().await?;
            running.run_entrypoint().await?;
            match &prepared.plan.healthcheck {
                Some(check) => running.wait_until_healthy(check).await,
                None => Ok(()),
            }
        };
        starting.await.map_err(Error::into_infrastructure)?;
        Ok(running)
    }

    pub fn directory(&self) -> &str {
        let Prepared { plan, config, .. } = self.prepared;
        let directory = plan.workdir.as_ref().or(config.working_dir.as_ref());
        directory.map_or("/", String::as_str)
    }

    /// A shell command in the working directory, as `user` or else as the image's user.
    pub fn command(&self, name: &str, command: &str, user: Option<&str>) -> Launch {
        let launch = self.sandbox.view().launch("bash").args(["-c", command]);
        as_user(launch, user.or(self.prepared.user.as_deref()))
            .name(name)
            .cwd(self.directory())
    }

    async fn make_files(&self) -> Result<()> {
        let view = self.sandbox.view();
        for directory in LOGS.into_iter().chain([self.directory()]) {
            view.create_dir(directory).await?;
        }
        if let Some(files) = &self.prepared.plan.files {
            view.copy_in(files, self.directory()).await?;
        }
        if self.prepared.has_other_users {
            let chmod = view.launch("chmod").arg("777").args(LOGS).user("0");
            let ran = EntryResult::run(chmod).await?;
            if ran.status != Status::Ok {
                return Err(ran.into_error("opening /logs to the task's `user`"));
            }
        }
        Ok(())
    }

    async fn run_entrypoint(&mut self) -> Result<()> {
        let Some((program, args)) = self.prepared.config.entrypoint.split_first() else {
            return Ok(());
        };
        // The command stays idle, as in Harbor, unless it would hold the turn under `per-agent` or
        // count as a lost process when the policy changes. Its jobs live on either way.
        let idles = self.prepared.keeps_policy && self.prepared.spec.network.gate != Gate::PerAgent;
        let rest = if idles { "; exec sleep infinity" } else { "" };
        let launch = self.sandbox.view().launch(program).args(args);
        let launch = launch.args(["sh", "-c", &format!("echo '{STARTED}'{rest}")]);
        let launch = as_user(launch, self.prepared.user.as_deref()).name("entrypoint");
        let process = launch
            .timeout(Seconds::FOREVER)
            .merge_stderr()
            .process()
            .await;
        let process = process.context("cannot run the image's ENTRYPOINT")?;
        let has_started = || String::from_utf8_lossy(&process.stdio().stdout()).contains(STARTED);
        let began = Instant::now();
        while !(idles && has_started()) && began.elapsed() < ENTRYPOINT_PATIENCE {
            if let Ok(ended) = timeout(Duration::from_millis(10), process.wait()).await {
                let ran = EntryResult::ended(ended, &process.stdio().stdout())?;
                return match ran.status {
                    Status::Ok => Ok(()),
                    _ => Err(ran.into_error("the image's ENTRYPOINT")),
                };
            }
        }
        self.entrypoint = Some(process);
        Ok(())
    }

    async fn wait_until_healthy(&self, check: &Healthcheck) -> Result<()> {
        let (began, mut failures) = (Instant::now(), 0);
        loop {
            let is_starting = began.elapsed() < check.start_period_sec.0;
            let launch = self.command("healthcheck", &check.command, None);
            let ran = EntryResult::run(launch.timeout(check.timeout_sec.0)).await?;
            if ran.status == Status::Ok {
                return Ok(());
            }
            if is_starting {
                sleep(check.start_interval_sec.0).await;
                continue;
            }
            failures += 1;
            if failures >= check.retries {
                return Err(ran.into_error("the task's `healthcheck`"));
            }
            sleep(check.interval_sec.0).await;
        }
    }

    /// Goes on under the rules `allow`. A sandbox's policy never changes, so other rules take a
    /// new sandbox with the same files.
    pub async fn enter_phase(&mut self, phase: &str, allow: &[String]) -> Result<()> {
        if self.sandbox.policy().allow() == allow {
            return Ok(());
        }
        let live = self.sandbox.live_processes()?;
        if !live.is_empty() {
            let live = list(live.iter().map(String::as_str), ", ");
            let message = format!(
                "the {phase} needs another network policy, and so a new sandbox, which would lose \
                 these processes: {live}"
            );
            return Err(Error::new(ErrorKind::Other, message));
        }
        let mut spec = self.prepared.spec.clone();
        spec.network.allow = allow.to_vec();
        (spec.image, spec.files) = (Some(self.sandbox.snapshot_unnamed().await?), None);
        let next = self.team.create(spec, "[sandbox]").await;
        let next = self
            .session
            .adopt(next.map_err(Error::into_infrastructure)?);
        let last = std::mem::replace(&mut self.sandbox, next);
        Ok(self.session.options().stop.remove(&last).await?)
    }

    async fn names_in_tests(&self) -> Result<Vec<String>> {
        match self.sandbox.view().list(TESTS).await {
            Ok(entries) => Ok(entries.into_iter().map(|entry| entry.name).collect()),
            Err(error) if error.is_infrastructure() => Err(error.into()),
            Err(_) => Ok(Vec::new()),
        }
    }

    /// Puts the tests in place, without what the agent has left there, such as a `conftest.py`.
    pub async fn copy_tests(&self, directory: &Path) -> Result<()> {
        let (view, mut planted) = (self.sandbox.view(), self.names_in_tests().await?);
        planted.retain(|name| !self.own_tests.contains(name));
        if self.own_tests.is_empty() && view.metadata(TESTS).await.is_ok() {
            // Remove `/tests` itself, since the agent may have made it a link.
            view.remove(TESTS).await?;
        } else {
            for name in planted {
                view.remove(format!("{TESTS}/{name}")).await?;
            }
        }
        self.copy_scripts(directory, TESTS, "test.sh").await
    }

    /// Copies a directory of the task to `target`, and makes its `script` executable.
    pub async fn copy_scripts(&self, directory: &Path, target: &str, script: &str) -> Result<()> {
        let view = self.sandbox.view();
        if view.create_dir(target).await.is_err() {
            view.remove(target).await?;
        }
        view.copy_in(directory, target).await?;
        let copy = tempfile::NamedTempFile::new().and_then(|copy| {
            std::fs::copy(directory.join(script), &copy)?;
            std::fs::set_permissions(&copy, PermissionsExt::from_mode(0o755))?;
            Ok(copy)
        });
        let copy = copy.with_context(|| format!("cannot copy {script}"))?;
        Ok(view.copy_in(&copy, format!("{target}/{script}")).await?)
    }
}

fn as_user(launch: Launch, user: Option<&str>) -> Launch {
    match user {
        Some(user) => launch.user(user),
        None => launch,
    }
}
