//! One rollout of a task: its environment starts, the agent works, and then the tests judge.

use std::path::Path;
use std::time::Instant;

use cohab::{Launch, Sandbox, SandboxSpec};
use indexmap::IndexMap;
use serde::Serialize;

use super::artifacts::{self, Artifact};
use super::config::User;
use super::environment::{Prepared, Running};
use super::images::Images;
use super::plan::{Environment, Phase, Plan};
use super::reward::{self, Rewards};
use super::task::HarborTask;
use crate::error::{Error, ErrorKind, Result};
use crate::options::RunOptions;
use crate::session::Session;
use crate::team::{EntryResult, LoadedTeam, Scoring, Stage, Status, Task, TeamResult};

/// A rollout whose images are all in the store.
pub struct Trial<'a> {
    team: &'a LoadedTeam,
    plan: &'a Plan,
    environment: Prepared<'a>,
    separate: Option<Prepared<'a>>,
    /// The digests of the task's image, and of what the team's set-up made of it.
    pub image: String,
    pub setup: Option<String>,
}

/// What a Harbor task adds to a result line.
#[derive(Default, Serialize)]
pub struct Verdict {
    verifier: Option<EntryResult>,
    rewards: Option<Rewards>,
    /// The policy of each phase that began.
    network: IndexMap<&'static str, Rules>,
    /// The status that the tests give the rollout if they fail it. It counts only if every entry is
    /// `ok`.
    #[serde(skip)]
    pub failure: Option<Status>,
}

#[derive(Serialize)]
struct Rules {
    allow: Vec<String>,
    block: Vec<String>,
}

impl Verdict {
    fn begin(&mut self, phase: &'static str, sandbox: &Sandbox) {
        let (allow, block) = (sandbox.policy().allow(), sandbox.policy().block());
        self.network.insert(phase, Rules { allow, block });
    }
}

impl<'a> Trial<'a> {
    /// `fixed` and `fixed_setup` are the images of the task's earlier results. Do not drop the
    /// future: like a set-up, it must clean up after a stop.
    pub async fn prepare(
        team: &'a LoadedTeam,
        task: &'a HarborTask,
        fields: &Task,
        fixed: Option<&str>,
        fixed_setup: Option<&str>,
        options: &RunOptions,
    ) -> Result<Self> {
        let (plan, images) = (&task.plan, Images { team, options });
        let image = images.of(&plan.environment, fixed).await?;
        let mut environment = prepare(team, &plan.environment, team.spec(fields)?, &image).await?;
        let setup = team
            .set_up(&mut environment.spec, fields, fixed_setup, options)
            .await?;

        let own_user = environment
            .config
            .user
            .clone()
            .unwrap_or_else(|| "root".into());
        let is_other = |user: &str| user != own_user && [user, &own_user] != ["0", "root"];
        if let Some(user) = plan.agent.user.as_deref().filter(|user| is_other(user)) {
            let base = setup.as_ref().unwrap_or(&image);
            environment.spec.image = Some(images.with_user(base, user).await?);
            environment.user = Some(own_user);
        }
        environment.has_other_users = environment.user.is_some();

        let mut separate = None;
        if let Some(own) = &plan.separate {
            // The verifier's sandbox gets only the team's network settings, limits and
            // `log_content`.
            let mut spec = SandboxSpec::default();
            spec.network = environment.spec.network.clone();
            spec.log_content = environment.spec.log_content;
            spec.limits = team.spec(fields)?.limits;
            let image = images.of(own, None).await?;
            let prepared = separate.insert(prepare(team, own, spec, &image).await?);
            prepared.plan_policy(&[&plan.verifier.allow]);
            environment.plan_policy(&[&plan.agent.allow]);
        } else {
            environment.plan_policy(&[&plan.agent.allow, &plan.verifier.allow]);
        }
        separate
            .as_mut()
            .unwrap_or(&mut environment)
            .has_other_users |= plan.verifier.user.is_some();
        Ok(Self {
            team,
            plan,
            environment,
            separate,
            image,
            setup,
        })
    }

    /// The sandbox in which it starts.
    pub fn spec(&self) -> &SandboxSpec {
        &self.environment.spec
    }

    /// Starts the environment in the session's sandbox, and readies it for the agent.
    pub async fn start(
        &'a self,
        session: &'a Session,
        verdict: &mut Verdict,
    ) -> Result<Running<'a>> {
        let sandbox = session.shared_sandbox();
        let mut running = Running::start(&self.environment, sandbox, self.team, session).await?;
        running.enter_phase("agent", &self.plan.agent.allow).await?;
        if let Some(solution) = &self.plan.solution {
            running
                .copy_scripts(solution, "/solution", "solve.sh")
                .await?;
        }
        verdict.begin("agent", &running.sandbox);
        Ok(running)
    }

    /// Runs the team's entries, or the solution in their place.
    pub async fn solve(
        &self,
        session: &Session,
        running: &Running<'_>,
        fields: &Task,
    ) -> Result<TeamResult> {
        let time = self
            .plan
            .agent_timeout
            .filter(|_| !self.team.team().overrides_timeout());
        let stage = Stage {
            sandbox: running.sandbox.clone(),
            directory: Some(running.directory().to_owned()),
            time: time.map(|time| (Instant::now(), time)),
        };
        if self.plan.solution.is_none() {
            return self.team.run_in(session, &stage, fields).await;
        }
        let launch = running.sandbox.view().launch("bash").name("oracle");
        let launch = launch.args(["-c", "/solution/solve.sh"]);
        let launch = stage.apply(launch.env("DEBIAN_FRONTEND", "noninteractive"));
        let ran = EntryResult::run(with_env(launch, &self.plan.agent)).await?;
        Ok(TeamResult::new([("oracle".to_owned(), ran)].into(), None))
    }

    /// Saves the artifacts in `saved`, runs the tests, and gives `result` its score.
    pub async fn verify(
        &'a self,
        session: &'a Session,
        running: &mut Running<'a>,
        saved: &Path,
        result: &mut TeamResult,
        verdict: &mut Verdict,
    ) -> Result<()> {
        for hook in &self.plan.collect {
            let user = hook.user.as_ref().map(User::name);
            let launch = running.command("collect", &hook.command, user.as_deref());
            // As in Harbor, a hook's failure is ignored, and the tests judge whatever it left.
            EntryResult::run(launch.timeout(hook.timeout_sec.0)).await?;
        }
        let (view, base) = (running.sandbox.view(), running.directory());
        let artifacts = artifacts::save(&self.plan.artifacts, &view, base, saved).await?;
        let mut separate;
        let running = match &self.separate {
            None => running,
            Some(prepared) => {
                separate = self
                    .start_separate(prepared, session, &artifacts, saved)
                    .await?;
                &mut separate
            }
        };
        running
            .enter_phase("verifier", &self.plan.verifier.allow)
            .await?;
        verdict.begin("verifier", &running.sandbox);

        let rewards = self.run_tests(running, verdict).await?;
        let score = rewards
            .as_ref()
            .map_err(String::clone)
            .and_then(reward::score);
        let cut_short = verdict.verifier.as_ref().filter(|ran| ran.error.is_some());
        verdict.failure = match (&rewards, &score) {
            (Err(_), _) => Some(cut_short.map_or(Status::Failed, |ran| ran.status)),
            (_, Ok(score)) if self.plan.solution.is_some() && *score < 1.0 => Some(Status::Failed),
            _ => None,
        };
        verdict.rewards = rewards.ok();
        result.scoring = Some(Scoring::from(score));
        Ok(())
    }

    async fn start_separate(
        &'a self,
        prepared: &'a Prepared<'a>,
        session: &'a Session,
        artifacts: &[Artifact],
        saved: &Path,
    ) -> Result<Running<'a>> {
        let sandbox = self.team.create(prepared.spec.clone(), "[sandbox]").await;
        let sandbox = session.adopt(sandbox.map_err(Error::into_infrastructure)?);
        let running = Running::start(prepared, sandbox, self.team, session).await?;
        artifacts::restore(artifacts, &running.sandbox.view(), saved).await?;
        Ok(running)
    }

    /// The rewards, or why there are none.
    async fn run_tests(
        &self,
        running: &Running<'_>,
        verdict: &mut Verdict,
    ) -> Result<Result<Rewards, String>> {
        let view = running.sandbox.view();
        let mut command = "/tests/test.sh";
        let placing = async {
            // Recreate the working directory, or an agent that removed it would escape a bad score.
            view.create_dir(running.directory()).await?;
            match &self.plan.tests {
                Some(tests) => running.copy_tests(tests).await?,
                None => command = "chmod +x /tests/test.sh 2>/dev/null; /tests/test.sh",
            }
            Result::<()>::Ok(reward::clear(&view).await?)
        };
        match placing.await {
            // The agent can cause this, as by filling the disk.
            Err(error) if error.kind() == ErrorKind::Other => {
                return Ok(Err(format!("cannot put the tests in place: {error}")));
            }
            placed => placed?,
        }
        let phase = &self.plan.verifier;
        let launch = running.command("verifier", command, phase.user.as_deref());
        let launch = with_env(launch, phase).timeout(self.plan.verifier_timeout);
        match &verdict
            .verifier
            .insert(EntryResult::run(launch).await?)
            .error
        {
            Some(error) => Ok(Err(format!("the tests did not finish: {error}"))),
            None => reward::read(&view).await,
        }
    }
}

/// Adds what the task says to the team's `spec`. The team's variables and the limit flags win.
async fn prepare<'a>(
    team: &LoadedTeam,
    plan: &'a Environment,
    mut spec: SandboxSpec,
    image: &str,
) -> Result<Prepared<'a>> {
    spec.image = Some(image.to_owned());
    spec.env.splice(..0, plan.env.iter().cloned());
    for (limit, text) in plan.limits.iter().chain(team.team().limit_overrides()) {
        spec.limits.set(*limit, text)?;
    }
    Ok(Prepared {
        plan,
        spec,
        config: team.host.image_config(image).await?,
        user: None,
        has_other_users: false,
        keeps_policy: true,
    })
}

fn with_env(launch: Launch, phase: &Phase) -> Launch {
    let env = phase.env.iter();
    env.fold(launch, |launch, (key, value)| launch.env(key, value))
}
