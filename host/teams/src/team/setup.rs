//! Runs `[setup]` in a sandbox of its own, once for each input, and keeps the result as an image.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use anyhow::Context;
use cohab::{Limit, Policy, SandboxSpec};
use serde_json::json;

use super::loaded::LoadedTeam;
use super::model::Setup;
use super::results::{EntryResult, EntryResults, Status};
use super::task::Task;
use crate::denials::Denials;
use crate::error::{Error, ErrorKind, Result};
use crate::file_digest::{WHOLE_MODE, digest};
use crate::options::RunOptions;
use crate::secrets::read_secret;
use crate::session::Session;

impl LoadedTeam {
    /// Changes `spec` to start from the files that the team's set-up leaves, and returns their
    /// image. It does nothing for a team that has no set-up. `fixed` is the image to use if the
    /// store still has it.
    ///
    /// A stop ends this once it has cleaned up, so do not drop it.
    pub(crate) async fn set_up(
        &self,
        spec: &mut SandboxSpec,
        task: &Task,
        fixed: Option<&str>,
        options: &RunOptions,
    ) -> Result<Option<String>> {
        let Some(setup) = &self.team.setup else {
            return Ok(None);
        };
        if let Some(image) = fixed
            && self.images.is_stored(image).await
        {
            (spec.image, spec.files) = (Some(image.to_owned()), None);
            return Ok(Some(image.to_owned()));
        }
        let script = setup.run.render(task, &EntryResults::new())?;
        let mut own = spec.clone();
        own.network.clone_from(&setup.network);
        own.secrets.clone_from(&setup.secrets);
        if let Some(timeout) = &setup.timeout {
            own.limits.set(Limit::Timeout, timeout)?;
        }
        if let Some(image) = &own.image {
            let resolving =
                async { Result::<_>::Ok(Box::pin(self.host.resolve_image(image)).await?) };
            own.image = Some(options.stop.guard(resolving).await?);
        }
        let policy = Policy::new(&own.network.allow, &own.network.block)?;
        let secrets = own
            .secrets
            .iter()
            .map(|secret| (&secret.name, &secret.rules));
        let settings = json!({
            "setup": 1,
            "image": own.image,
            "script": script,
            "env": own.env,
            "mounts": serde_json::to_value(&own.mounts).context("a mount's path is not UTF-8")?,
            "policy": [policy.allow(), policy.block()],
            "secrets": Vec::from_iter(secrets),
            "programs": Vec::from_iter(self.team.sandbox.programs.keys()),
        });
        let settings = blake3::hash(settings.to_string().as_bytes());
        let place = format!("{settings} {:?}", own.files);
        let make = async {
            let key = format!("setup {settings} {}", self.hash_inputs(&own).await?);
            // Boxed, as each layer that passes a future on would hold another copy of it.
            let running = Box::pin(self.run_setup(setup, own, &script, options));
            self.cached(&key, options, running).await
        };
        let image = self
            .images
            .get(&place, &options.stop, Box::pin(make))
            .await?;
        (spec.image, spec.files) = (Some(image.clone()), None);
        Ok(Some(image))
    }

    async fn hash_inputs(&self, spec: &SandboxSpec) -> Result<String> {
        let programs = self.team.sandbox.programs.values();
        let programs = programs.map(|program| self.team.base.join(&program.text));
        let mut paths: Vec<PathBuf> = spec.files.iter().chain(&spec.network.ca).cloned().collect();
        paths.extend(programs.filter(|path| path.is_file()));
        let hashing = tokio::task::spawn_blocking(|| digest(paths, WHOLE_MODE));
        Ok(hashing.await.context("cannot hash the set-up's files")??)
    }

    /// Asks the store for the image. The store runs `make` unless it has the image or another
    /// process is making it.
    async fn cached(
        &self,
        key: &str,
        options: &RunOptions,
        make: impl Future<Output = Result<String>>,
    ) -> Result<String> {
        let (has_begun, failure) = (AtomicBool::new(false), OnceLock::new());
        let make = async {
            has_begun.store(true, Ordering::Relaxed);
            make.await
                .map_err(|error| cohab::Error::Failed(failure.get_or_init(|| error).to_string()))
        };
        let mut asking = Box::pin(self.host.cached_image(key, options.rebuild, make));
        let waiting = async { Result::<_>::Ok(asking.as_mut().await) };
        let answer = match options.stop.guard(waiting).await {
            // If `make` has begun, wait for it: it sees the stop too, and must remove its sandbox.
            Err(_) if has_begun.load(Ordering::Relaxed) => asking.await,
            answer => answer?,
        };
        answer.map_err(|error| failure.get().cloned().unwrap_or_else(|| error.into()))
    }

    async fn run_setup(
        &self,
        setup: &Setup,
        mut spec: SandboxSpec,
        script: &str,
        options: &RunOptions,
    ) -> Result<String> {
        let place = &setup.run.place;
        for secret in &mut spec.secrets {
            read_secret(secret).with_context(|| format!("{place}: [setup]"))?;
        }
        let denials = Denials::new(|rule| format!("add {rule:?} to `network.allow` under [setup]"));
        let first_denial = Arc::new(OnceLock::new());
        let seen = first_denial.clone();
        let options = RunOptions {
            stop: options.stop.clone(),
            trace: options.trace.child("setup"),
            on_event: Some(Arc::new(move |event| {
                if let Some(hint) = denials.hint(event) {
                    seen.get_or_init(|| hint);
                }
            })),
            ..RunOptions::default()
        };
        let sandbox = options.stop.guard(self.create(spec, "[setup]")).await?;
        let session = Session::new(sandbox, &options).await?;
        let job = async {
            let mut launch = session.sandbox().view().launch("sh").name("setup");
            for secret in &setup.secrets {
                launch = launch.secret(&secret.name);
            }
            // Without -e, a step that failed before the last would be cached as a success.
            let ran = EntryResult::run(launch.args(["-e", "-c", script])).await?;
            if ran.status != Status::Ok {
                return Err(ran.into_error(format_args!("{place}: the set-up")));
            }
            let image = session.sandbox().snapshot_unnamed().await;
            image.map_err(|cause| {
                let message = format!("{place}: cannot keep what the set-up made: {cause}");
                Error::new(ErrorKind::Infrastructure, message)
            })
        };
        let made = session.supervise(Box::pin(job)).await;
        made.map_err(|error| match first_denial.get() {
            Some(hint) => error.followed_by(format_args!("\n{hint}")),
            None => error,
        })
    }
}
