//! What each API supplies.

use serde_json::{Map, Value};

use crate::model::answer::{Answer, ToolOutput};
use crate::model::failure::Failure;

pub trait Protocol {
    /// Fields of every request, beside `model`, `stream`, the history and the tools.
    fn options(&self, system_prompt: Option<&str>) -> Map<String, Value>;
    /// What comes before the history, for an API that has no field for the system prompt.
    fn preamble(&self, _system_prompt: Option<&str>) -> Option<Value> {
        None
    }
    fn tool(&self, name: &str, description: &str, parameters: Value) -> Value;
    fn outputs(&self, outputs: Vec<ToolOutput>) -> Vec<Value>;
    /// The arguments of the tool calls in an item of the history, where they are JSON in a string.
    fn arguments<'a>(&self, _item: &'a mut Value) -> Vec<&'a mut Value> {
        Vec::new()
    }
    fn reader(&self) -> Box<dyn Reader>;
}

/// Puts one answer together.
pub trait Reader {
    /// Takes an event of a stream, or the one document of a server that ignored `stream`.
    fn add(&mut self, event: Map<String, Value>) -> Result<Progress, Failure>;
    /// None if nothing of an answer came.
    fn finish(self: Box<Self>) -> Option<Answer>;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    Partial,
    /// The model has finished, but its usage may follow.
    Finished,
    /// The stream has no more events.
    Closed,
}
