//! The tools that involve other guests: a peer or a delegate.

use std::env;

use cohab_guest::{Agent, Command, Error, Reply, context};
use cohab_toolbox::ToolResult;
use serde::Deserialize;

use crate::budget::Budget;
use crate::settings::{self, ToolSettings};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AskAgent {
    name: String,
    message: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Delegate {
    task: String,
}

/// A reply to come, and the handle that keeps a delegate alive until then.
pub struct Pending {
    reply: Reply,
    /// The tokens that a delegate was given. A peer spends its own.
    share: Option<u64>,
    _agent: Agent,
}

impl Pending {
    fn send(agent: Agent, message: &str, share: Option<u64>) -> Result<Self, Error> {
        Ok(Self {
            reply: agent.send(message)?,
            share,
            _agent: agent,
        })
    }

    /// Blocks rather than polls, because only then does the host see a deadlock.
    pub fn wait(self, budget: &mut Budget) -> ToolResult {
        let mut settle = |text| match self.share {
            Some(share) => budget.settle(text, share),
            None => text,
        };
        match self.reply.wait().map(&mut settle) {
            Ok(reply) if reply.is_empty() => Ok("[empty reply]".into()),
            reply => reply.map_err(|error| settle(error.to_string())),
        }
    }
}

pub fn peers() -> Vec<String> {
    let own_name = context::guest_name();
    let mut names = context::agents();
    names.retain(|name| *name != own_name);
    names.sort();
    names
}

pub fn ask(call: AskAgent) -> Result<Pending, String> {
    let agent = Agent::find(&call.name).map_err(|_| {
        format!(
            "there is no agent {:?}; the agents are [{}]",
            call.name,
            peers().join(", ")
        )
    })?;
    Pending::send(agent, &call.message, None).map_err(|error| error.to_string())
}

pub fn delegate(call: Delegate, settings: &ToolSettings, share: u64) -> Result<Pending, String> {
    if share == 0 {
        return Err("no tokens are left for a delegate".into());
    }
    let depth_left = settings.delegation_depth.saturating_sub(1);
    let prompt = settings.delegate_prompt.iter();
    with_own_environment("llm", &[])
        .name("delegate")
        .env(settings::DELEGATION_DEPTH, &depth_left.to_string())
        .env(settings::TOTAL_TOKENS, &share.to_string())
        .env(settings::IS_DELEGATE, "1")
        .envs(prompt.map(|prompt| (settings::SYSTEM_PROMPT, prompt)))
        .agent()
        .and_then(|agent| Pending::send(agent, &call.task, Some(share)))
        .map_err(|error| error.to_string())
}

/// Gives `program` this agent's variables and secrets, except those in `withheld`. Inheriting the
/// environment would pass on an API key that was given as a plain variable.
pub fn with_own_environment(program: &str, withheld: &[&str]) -> Command {
    let secrets = context::secrets();
    env::vars()
        .filter(|(name, _)| !withheld.contains(&name.as_str()))
        .fold(
            Command::new(program).env_clear(),
            |command, (name, value)| match secrets.contains(&name) {
                true => command.secret(&name),
                false => command.env(&name, &value),
            },
        )
}
