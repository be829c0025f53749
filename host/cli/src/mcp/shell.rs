//! The `bash` tool.

use std::collections::BTreeMap;
use std::time::Duration;

use cohab::{Error, Launch, Sandbox, Stdout};
use cohab_toolbox::{
    DEFAULT_OUTPUT_LIMIT, Excerpt, ToolResult, argument, command_result, describe_image_shell,
    describe_shell, schema,
};
use futures::StreamExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::io::ReaderStream;

use super::faults::Faults;
use crate::flags::{SandboxFlags, UserFlag};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bash {
    command: String,
    env: Option<BTreeMap<String, String>>,
    timeout: Option<f64>,
}

impl Bash {
    pub fn schema() -> Value {
        let mut env = argument("object", "Variables for this call alone");
        env["additionalProperties"] = json!({"type": "string"});
        let properties = json!({
            "command": argument("string", "The script to run"),
            "env": env,
            "timeout": argument("number", "Seconds after which the command is stopped"),
        });
        schema(properties, &["command"])
    }
}

pub struct Shell {
    description: String,
    has_network: bool,
    /// The owner's limit, which a model can only lower.
    longest: Duration,
    user: UserFlag,
}

impl Shell {
    pub fn new(
        sandbox: &Sandbox,
        commands: &[String],
        flags: &SandboxFlags,
        user: UserFlag,
    ) -> Self {
        let (allow, block) = (sandbox.policy().allow(), sandbox.policy().block());
        let longest = sandbox.limits().timeout;
        let (shell, start) = if flags.has_image() {
            let start = "the image's working directory, but the other tools' paths start at /";
            (describe_image_shell(&allow, &block), start)
        } else {
            (describe_shell(commands, &allow, &block), "the workspace, /")
        };
        let mut description = format!(
            "{shell} A command runs for at most {}. It starts in {start}.",
            humantime::format_duration(longest)
        );
        for (path, is_read_only) in flags.mounts() {
            let access = if is_read_only {
                "read-only"
            } else {
                "writable"
            };
            description += &format!(" {path} is a {access} directory of the user's.");
        }
        Self {
            description,
            has_network: !allow.is_empty(),
            longest,
            user,
        }
    }

    pub fn has_network(&self) -> bool {
        self.has_network
    }

    pub fn describe(&self, secrets: &[String]) -> String {
        if secrets.is_empty() {
            return self.description.clone();
        }
        format!(
            "{} These variables stand for secrets, and work only in HTTP request headers: {}.",
            self.description,
            secrets.join(", ")
        )
    }

    pub async fn run(&self, mut bash: Launch, call: Bash, faults: &Faults) -> ToolResult {
        let timeout = match call.timeout {
            Some(seconds) if seconds <= 0.0 => return Err("timeout must be above zero".into()),
            Some(seconds) => Duration::try_from_secs_f64(seconds)
                .map_or(self.longest, |asked| asked.min(self.longest)),
            None => self.longest,
        };
        for (key, value) in call.env.into_iter().flatten() {
            bash = bash.env(key, value);
        }
        let bash = self
            .user
            .apply(bash)
            .args(["-c", &call.command])
            .timeout(timeout);
        let process = bash.stdout(Stdout::Stream).merge_stderr().process().await;
        let process = process.map_err(|error| faults.describe(error))?;
        let mut output = Excerpt::new(DEFAULT_OUTPUT_LIMIT);
        if let Some(stdout) = process.stdio().take_stdout() {
            let mut chunks = ReaderStream::with_capacity(stdout, 64 * 1024);
            while let Some(chunk) = chunks.next().await {
                output.push(&chunk.map_err(|error| error.to_string())?);
            }
        }
        let end = process.wait().await.map_err(|error| match error {
            // The library's own words name a flag, which a model cannot set.
            Error::TimedOut { after, .. } => {
                format!("timed out after {}", humantime::format_duration(after))
            }
            other => faults.describe(other),
        });
        command_result(output.finish(), end)
    }
}
