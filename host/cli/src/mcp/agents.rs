//! A tool for each agent that `--program` registers.

use anyhow::{Result, ensure};
use cohab::{Agent, Error, Launch, Stdout};
use cohab_toolbox::{ToolResult, argument, schema};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::faults::Faults;

/// Shorter than MCP's own limit, because model APIs take no more.
const LONGEST_NAME: usize = 64;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ask {
    message: String,
}

#[derive(Default)]
pub struct AgentTool {
    /// Empty before the first call, and after one that ended the agent.
    idle: Mutex<Option<Agent>>,
}

impl AgentTool {
    pub fn check_name(name: &str) -> Result<()> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
        ensure!(
            name.len() <= LONGEST_NAME && name.chars().all(is_allowed),
            "--program {name:?}: a tool's name is at most {LONGEST_NAME} ASCII letters, digits, _ and -"
        );
        Ok(())
    }

    pub fn describe(name: &str) -> String {
        format!(
            "Sends a message to the agent `{name}` and returns its reply. It has the same files and \
             network as `bash`, remembers earlier messages, and answers one at a time."
        )
    }

    pub fn schema() -> Value {
        schema(
            json!({"message": argument("string", "What to say to it")}),
            &["message"],
        )
    }

    /// Sends the message to the agent, starting it with `launch` if it is not running.
    pub async fn ask(&self, launch: Launch, call: Ask, faults: &Faults) -> ToolResult {
        let mut idle = self.idle.lock().await;
        let agent = match idle.take() {
            Some(agent) => agent,
            None => {
                let launch = launch.stdout(Stdout::Null).stderr(Stdout::Inherit);
                launch
                    .agent()
                    .await
                    .map_err(|error| faults.describe(error))?
            }
        };
        let mut unfinished = StopOnDrop(Some(agent.clone()));
        let reply = agent.ask(call.message).await;
        if matches!(reply, Ok(_) | Err(Error::Failed(_))) {
            *idle = unfinished.0.take();
        }
        reply.map_err(|error| faults.describe(error))
    }
}

/// Stops the agent on drop. Only dropping its handles would let it finish the current message.
struct StopOnDrop(Option<Agent>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        if let Some(agent) = self.0.take() {
            tokio::spawn(async move { agent.stop().await });
        }
    }
}
