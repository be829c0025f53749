//! `RUN`: one command in a sandbox of its own, whose snapshot is the step's image.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::Duration;

use bytesize::GIB;
use cohab_images::{Image, Source, Store};
use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

use super::dockerfile::Place;
use super::instruction::{Command, Run};
use super::settings::Settings;
use super::shell_form::Script;
use super::spec::{BuildProgress, ImageBuild};
use crate::env::Env;
use crate::error::{Error, Result, excerpt};
use crate::events::Event;
use crate::limits::Limits;

use crate::sandbox::{NetworkSpec, Process, Sandbox, SandboxBuilder, SandboxSpec, Stdout};
use crate::streams::PipeReader;
use crate::wasm::ProgramSource;

pub(crate) type OnProgress = Arc<dyn Fn(BuildProgress<'_>) + Send + Sync>;

/// Where a here-document that starts with `#!` is mounted.
const SCRIPT_DIR: &str = "/.cohab-build";
const SCRIPT_NAME: &str = "script";
const LONGEST_LINE: u64 = 4096;
/// How much of a failed command's output its error repeats.
const TAIL_BYTES: usize = 300;

pub(super) struct Runner<'a> {
    pub spec: &'a ImageBuild,
    pub store: &'a Store,
    pub sandbox: SandboxBuilder,
    pub on_progress: Option<&'a OnProgress>,
}

/// One `RUN`, with all that it depends on.
pub(super) struct Step<'a> {
    pub files: &'a Image,
    pub settings: &'a Settings,
    pub args: Env,
    pub run: &'a Run,
    pub place: &'a Place,
}

/// Why a step's image is not cached for every policy.
enum NotShared {
    Failed(Error),
    /// The command was denied something, so another policy could give other files.
    Denied(Image),
}

impl From<cohab_images::Error> for NotShared {
    fn from(error: cohab_images::Error) -> Self {
        Self::Failed(Error::from_store(error))
    }
}

impl Runner<'_> {
    /// A step that was denied nothing is cached for any network policy, so an image built with a
    /// network can be used without one. Any other step is cached only for its own policy.
    pub async fn run(&self, step: &Step<'_>) -> Result<Image> {
        let Step { settings, run, .. } = step;
        let mut env = Vec::from_iter(settings.env.iter().chain(&step.args));
        env.sort();
        let is_file = matches!(run.command, Command::Script(Script::Executable(_)));
        let command = (settings.arguments(&run.command), is_file, run.is_offline);
        let (user, dir) = (&settings.user, &settings.working_dir);
        let key = json!(["run 1", step.files.digest(), env, user, dir, command]);
        let NetworkSpec { allow, block, .. } = &self.spec.network;
        let own_key = json!([key, allow, block]).to_string();

        let (rebuild, key) = (self.spec.rebuild, key.to_string());
        let shared = self.store.cached_image(&key, rebuild, async {
            let mut got_all = false;
            let own = self.store.cached_image(&own_key, rebuild, async {
                let (image, denial) = Box::pin(self.execute(step))
                    .await
                    .map_err(NotShared::Failed)?;
                got_all = denial.is_none();
                Ok::<_, NotShared>(image)
            });
            match (own.await?, got_all) {
                (image, true) => Ok(image),
                (image, false) => Err(NotShared::Denied(image)),
            }
        });
        match shared.await {
            Ok(image) | Err(NotShared::Denied(image)) => Ok(image),
            Err(NotShared::Failed(error)) => Err(error),
        }
    }

    /// Returns the step's image, and the first thing that the policy denied it.
    async fn execute(&self, step: &Step<'_>) -> Result<(Image, Option<String>)> {
        if !step.files.native() {
            return Err(Error::Denied(
                "the base image may not run native programs".into(),
            ));
        }
        self.tell(BuildProgress::Step(&step.place.to_string()));
        let base = self
            .store
            .configure(Some(step.files), step.settings.to_json());
        let base = base.await.map_err(Error::from_store)?;
        let mut builder = self
            .sandbox
            .clone()
            .spec(self.sandbox_spec(&base, step.run));
        let mut arguments = step.settings.arguments(&step.run.command);
        let mut _script = None;
        if let Command::Script(Script::Executable(text)) = &step.run.command {
            let directory = _script.insert(write_script(text)?);
            builder = builder.mount_read_only(directory.path(), SCRIPT_DIR);
            arguments = vec![format!("{SCRIPT_DIR}/{SCRIPT_NAME}")];
        }
        let sandbox = builder.create().await?;
        let made = async {
            let denial = self.command(&sandbox, arguments, step).await?;
            let digest = sandbox.snapshot_unnamed().await?;
            let source: Source = digest.parse().map_err(Error::from_store)?;
            Ok((
                self.store
                    .resolve(&source)
                    .await
                    .map_err(Error::from_store)?,
                denial,
            ))
        };
        let made = made.await;
        let closed = sandbox.shutdown(Duration::ZERO).await;
        made.and_then(|made| closed.map(|()| made))
    }

    fn sandbox_spec(&self, image: &Image, run: &Run) -> SandboxSpec {
        // A build installs compilers and runs them, which the usual defaults are too small for.
        let defaults = Limits {
            timeout: self.spec.timeout.unwrap_or(Duration::from_secs(3600)),
            memory: 8 * GIB,
            disk: 64 * GIB,
            files: 2_000_000,
            ..Limits::default()
        };
        let network = Some(self.spec.network.clone()).filter(|_| !run.is_offline);
        SandboxSpec {
            image: Some(image.digest().to_string()),
            network: network.unwrap_or_default(),
            limits: self.spec.limits.over(defaults).into(),
            ..SandboxSpec::default()
        }
    }

    /// Runs the command, and returns the first thing that the policy denied it.
    async fn command(
        &self,
        sandbox: &Sandbox,
        arguments: Vec<String>,
        step: &Step<'_>,
    ) -> Result<Option<String>> {
        let mut events = sandbox.events();
        let mut arguments = arguments.into_iter();
        // Only a name, so that a Dockerfile cannot name a component among the host's files.
        let program = ProgramSource::name_only(arguments.next().unwrap_or_default());
        let launch = sandbox.view().with_env(step.args.clone()).launch(program);
        let launch = launch.args(arguments).name("RUN");
        let process = launch
            .stdout(Stdout::Stream)
            .merge_stderr()
            .process()
            .await?;

        let mut denial = None;
        let mut note = |event: Event| denial = denial.take().or_else(|| describe_denial(&event));
        let showing = self.show_output(process.stdio().take_stdout());
        let mut ending = std::pin::pin!(futures::future::join(process.wait(), showing));
        let code = loop {
            tokio::select! {
                (code, ()) = &mut ending => break code?,
                Some(event) = events.next() => note(event),
            }
        };
        std::iter::from_fn(|| events.try_next()).for_each(note);
        let denial = denial.filter(|_| !step.run.is_offline);
        match (sandbox.infrastructure_error(), code) {
            (Some(fault), _) => Err(fault),
            (None, 0) => Ok(denial),
            (None, code) => Err(failure(code, denial, &process)),
        }
    }

    async fn show_output(&self, output: Option<PipeReader>) {
        let Some(mut output) = output.map(BufReader::new) else {
            return;
        };
        let mut line = Vec::new();
        while let Ok(1..) = (&mut output)
            .take(LONGEST_LINE)
            .read_until(b'\n', &mut line)
            .await
        {
            self.tell(BuildProgress::Output(
                String::from_utf8_lossy(&line).trim_end(),
            ));
            line.clear();
        }
    }

    fn tell(&self, progress: BuildProgress) {
        self.on_progress.iter().for_each(|tell| tell(progress));
    }
}

fn write_script(text: &str) -> Result<TempDir> {
    let write = || {
        let directory = tempfile::tempdir()?;
        let script = directory.path().join(SCRIPT_NAME);
        fs::write(&script, text)?;
        for path in [directory.path(), &script] {
            fs::set_permissions(path, Permissions::from_mode(0o755))?;
        }
        Ok(directory)
    };
    write().map_err(|cause: std::io::Error| Error::io("cannot write the here-document", cause))
}

fn describe_denial(event: &Event) -> Option<String> {
    if event.kind() != "network" || event.field("allowed") != false {
        return None;
    }
    let text = |field| event.field(field).as_str().map(excerpt);
    let destination = text("destination").unwrap_or_default();
    Some(match text("rule") {
        Some(rule) => format!("it was denied {destination}, which the rule {rule} would allow"),
        None => format!("it was denied {destination}"),
    })
}

fn failure(code: u8, denial: Option<String>, process: &Process) -> Error {
    let mut message = format!("it exited with code {code}");
    message.extend(denial.map(|denial| format!("; {denial}")));
    let output = process.stdio().stdout();
    let output = String::from_utf8_lossy(&output);
    let output = output.trim_end();
    let start = output.ceil_char_boundary(output.len().saturating_sub(TAIL_BYTES));
    if !output.is_empty() {
        message += &format!("; its output ends:\n{}", &output[start..]);
    }
    Error::Failed(message)
}
