//! The tools that run commands: `bash`, with a new shell for each call, and `shell`, with one for all.

use std::collections::BTreeMap;
use std::time::Duration;

use cohab::{Launch, Process, Shell, Stdout};
use cohab_toolbox::{
    DEFAULT_OUTPUT_LIMIT, Excerpt, NEW_SHELL, ToolResult, argument, command_result, schema,
};
use futures::StreamExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio_util::io::ReaderStream;

use super::faults::Faults;

fn timeout_argument() -> Value {
    argument("number", "Seconds after which the command is stopped")
}

/// The duration that a call asks for in its argument `name`, capped at the owner's `longest`.
pub fn at_most(name: &str, seconds: Option<f64>, longest: Duration) -> Result<Duration, String> {
    match seconds {
        Some(seconds) if seconds <= 0.0 => Err(format!("{name} must be above zero")),
        Some(seconds) => {
            Ok(Duration::try_from_secs_f64(seconds).map_or(longest, |it| it.min(longest)))
        }
        None => Ok(longest),
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bash {
    command: String,
    env: Option<BTreeMap<String, String>>,
    timeout: Option<f64>,
    pub background: Option<bool>,
}

impl Bash {
    pub fn schema(has_jobs: bool) -> Value {
        let mut env = argument("object", "Variables for this call alone");
        env["additionalProperties"] = json!({"type": "string"});
        let mut properties = json!({
            "command": argument("string", "The script to run"),
            "env": env,
            "timeout": timeout_argument(),
        });
        if has_jobs {
            let about = "Return at once with a job's number, for read_job and stop_job";
            properties["background"] = argument("boolean", about);
        }
        schema(properties, &["command"])
    }

    pub async fn start(
        self,
        mut bash: Launch,
        longest: Duration,
        faults: &Faults,
    ) -> Result<Process, String> {
        for (key, value) in self.env.into_iter().flatten() {
            bash = bash.env(key, value);
        }
        let bash = bash.args(["-c", &self.command]);
        let bash = bash.timeout(at_most("timeout", self.timeout, longest)?);
        let process = bash.stdout(Stdout::Stream).merge_stderr().process().await;
        process.map_err(|error| faults.describe(error))
    }
}

/// Passes the output of a command from [`Bash::start`] to `keep`, and returns how it ended.
pub async fn follow(
    process: &Process,
    faults: &Faults,
    mut keep: impl FnMut(&[u8]),
) -> Result<u8, String> {
    if let Some(stdout) = process.stdio().take_stdout() {
        let mut chunks = ReaderStream::with_capacity(stdout, 64 * 1024);
        while let Some(chunk) = chunks.next().await {
            keep(&chunk.map_err(|error| error.to_string())?);
        }
    }
    let end = process.wait().await;
    end.map_err(|error| faults.describe_end(error))
}

pub async fn finish(process: Process, faults: &Faults) -> ToolResult {
    let mut output = Excerpt::new(DEFAULT_OUTPUT_LIMIT);
    let end = follow(&process, faults, |bytes| output.push(bytes)).await;
    command_result(output.finish(), end)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InSession {
    command: String,
    timeout: Option<f64>,
}

impl InSession {
    pub fn schema() -> Value {
        let properties = json!({
            "command": argument("string", "The script to run; `exit` ends the shell and its jobs"),
            "timeout": timeout_argument(),
        });
        schema(properties, &["command"])
    }
}

/// The session's shell, started at the first call. Calls run one at a time.
#[derive(Default)]
pub struct ShellTool(Mutex<Option<Shell>>);

impl ShellTool {
    /// Runs a command in the session's shell, starting it with `bash` if there is none.
    pub async fn run(
        &self,
        bash: Launch,
        call: InSession,
        longest: Duration,
        faults: &Faults,
    ) -> ToolResult {
        let timeout = at_most("timeout", call.timeout, longest)?;
        let mut session = self.0.lock().await;
        let had_ended = session.take_if(|shell| shell.has_ended()).is_some();
        let shell = match session.take() {
            Some(shell) => shell,
            None => {
                let starting = bash.name("shell").merge_stderr().shell();
                starting.await.map_err(|error| faults.describe(error))?
            }
        };
        let shell = session.insert(shell);
        let ran = shell.run_within(call.command, timeout).await;
        let end = ran.map_err(|error| faults.describe_end(error));
        let mut output = Excerpt::new(DEFAULT_OUTPUT_LIMIT);
        if had_ended {
            output.push(NEW_SHELL.as_bytes());
        }
        output.push(&shell.stdio().stdout());
        command_result(output.finish(), end.map(|ran| ran.exit_code))
    }
}
