//! The tools that cohab offers to models, apart from their I/O: what a model is told about each,
//! and what it reads in return. They are the same in the `llm` agent and in `cohab mcp`.

mod excerpt;
mod files;
mod shell;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use excerpt::Excerpt;
pub use files::{EditFile, ReadFile, WriteFile, as_text, check_readable};
pub use shell::{NEW_SHELL, SESSION, ShellFacts, command_result, with_note};

/// How many bytes of a tool's output a model sees, unless the user says otherwise.
pub const DEFAULT_OUTPUT_LIMIT: usize = 30_000;

/// The text that the model reads, whether the call succeeded or failed.
pub type ToolResult = Result<String, String>;

/// Reads a call's arguments.
pub fn parse<T: DeserializeOwned>(arguments: Value) -> Result<T, String> {
    serde_json::from_value(arguments).map_err(|error| format!("invalid arguments: {error}"))
}

/// The JSON Schema of a tool's arguments.
pub fn schema(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required})
}

/// The JSON Schema of one argument.
pub fn argument(json_type: &str, description: &str) -> Value {
    json!({"type": json_type, "description": description})
}
