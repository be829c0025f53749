//! What the model is told about its tools.

use cohab_guest::context;
use cohab_toolbox::{EditFile, ReadFile, ShellFacts, WriteFile, argument, schema};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::guests;
use crate::model::Protocol;
use crate::settings::{Tool, ToolSettings};

/// The `tools` of a request, kept serialised: making them costs more than the rest of a turn.
pub struct Catalog {
    protocol: &'static dyn Protocol,
    /// The peers that `entries` was built for. Nothing else that it depends on can change.
    peers: Option<Vec<String>>,
    entries: Vec<Box<RawValue>>,
}

impl Catalog {
    pub fn new(protocol: &'static dyn Protocol) -> Self {
        Self {
            protocol,
            peers: None,
            entries: Vec::new(),
        }
    }

    pub fn current(&mut self, settings: &ToolSettings) -> &[Box<RawValue>] {
        let peers = guests::peers();
        if self.peers.as_ref() != Some(&peers) {
            let enabled = settings.enabled.iter();
            self.entries = enabled
                .filter_map(|&tool| describe(tool, settings, &peers, self.protocol))
                .map(|entry| to_raw_value(&entry).expect("a `Value` is valid JSON"))
                .collect();
            self.peers = Some(peers);
        }
        &self.entries
    }
}

fn describe_bash(settings: &ToolSettings) -> String {
    let facts = ShellFacts {
        programs: (!context::has_native_programs()).then(context::programs),
        allow: context::network_allow(),
        block: context::network_block(),
    };
    let shell = match settings.has_shell_session {
        true => facts.describe_session(),
        false => facts.describe(),
    };
    let seconds = settings.command_timeout.as_secs();
    format!("{shell} A command is stopped after {seconds} seconds.")
}

fn describe(
    tool: Tool,
    settings: &ToolSettings,
    peers: &[String],
    protocol: &dyn Protocol,
) -> Option<Value> {
    let (description, parameters) = match tool {
        Tool::Bash => (
            describe_bash(settings),
            schema(
                json!({"command": argument("string", "The script to run")}),
                &["command"],
            ),
        ),
        Tool::ReadFile => (ReadFile::DESCRIPTION.into(), ReadFile::schema()),
        Tool::WriteFile => (WriteFile::DESCRIPTION.into(), WriteFile::schema()),
        Tool::EditFile => (EditFile::DESCRIPTION.into(), EditFile::schema()),
        Tool::AskAgent if peers.is_empty() => return None,
        Tool::AskAgent => {
            let description = format!(
                "Sends a message to another agent and returns its reply. It has the same \
                 files, but does not see this conversation. The agents are: {}.",
                peers.join(", ")
            );
            let properties = json!({
                "name": argument("string", "The agent's name"),
                "message": argument("string", "What to say to it"),
            });
            (description, schema(properties, &["name", "message"]))
        }
        Tool::Delegate => {
            let description = "Gives a task to a new agent like you and returns its reply. It \
                has the same files, but does not see this conversation. Several calls in one \
                turn run at the same time, so give each its own files to change.";
            let task = argument("string", "The task, with all that is needed to do it");
            (description.into(), schema(json!({"task": task}), &["task"]))
        }
    };
    Some(protocol.tool(tool.name(), &description, parameters))
}
