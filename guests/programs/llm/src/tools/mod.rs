//! The tools that the model may call. Whatever goes wrong in one is its result.

mod catalog;
mod files;
mod guests;

use std::time::Instant;

use cohab_toolbox::{Excerpt, ToolResult, parse};
use serde_json::json;
use serde_json::value::RawValue;

use self::catalog::Catalog;
use self::guests::Pending;
use crate::budget::Budget;
use crate::model::{Protocol, ToolCall, ToolOutput, parse_arguments};
use crate::progress;
use crate::settings::{Tool, ToolSettings};

pub struct Tools {
    settings: ToolSettings,
    catalog: Catalog,
}

enum Started {
    Done(ToolOutput),
    Waiting(Pending, Instant),
}

impl Tools {
    pub fn new(settings: ToolSettings, protocol: &'static dyn Protocol) -> Self {
        Self {
            settings,
            catalog: Catalog::new(protocol),
        }
    }

    /// The `tools` of the next request.
    pub fn describe(&mut self) -> &[Box<RawValue>] {
        self.catalog.current(&self.settings)
    }

    /// Starts one turn's calls in order, and only then waits for other agents' replies.
    pub fn run(&self, calls: &[ToolCall], budget: &mut Budget) -> Vec<ToolOutput> {
        let is_delegation = |call: &&ToolCall| call.name == Tool::Delegate.name();
        let share = budget.share(calls.iter().filter(is_delegation).count());
        let started: Vec<_> = calls.iter().map(|call| self.start(call, share)).collect();
        let results = calls
            .iter()
            .zip(started)
            .map(|(call, started)| match started {
                Started::Done(output) => output,
                Started::Waiting(pending, since) => {
                    self.finish(call, since, self.cut(pending.wait(budget)))
                }
            });
        results.collect()
    }

    /// `share` is the tokens that a delegate may spend.
    fn start(&self, call: &ToolCall, share: u64) -> Started {
        progress::show(&format!("> {} {}", call.name, call.arguments));
        let since = Instant::now();
        self.dispatch(call, since, share).unwrap_or_else(|problem| {
            Started::Done(self.finish(call, since, self.cut(Err(problem))))
        })
    }

    fn dispatch(&self, call: &ToolCall, since: Instant, share: u64) -> Result<Started, String> {
        let settings = &self.settings;
        let tool = Tool::find(&settings.enabled, &call.name)?;
        let arguments = parse_arguments(&call.arguments).map_err(|error| {
            let text = progress::one_line(&call.arguments);
            format!("the arguments are not a JSON object ({error}): {text}")
        })?;
        let result = match tool {
            Tool::Bash => guests::bash(parse(arguments)?, settings)?.0,
            Tool::ReadFile => self.cut(files::read(parse(arguments)?)),
            Tool::WriteFile => self.cut(files::write(parse(arguments)?)),
            Tool::EditFile => self.cut(files::edit(parse(arguments)?)),
            Tool::AskAgent => return Ok(Started::Waiting(guests::ask(parse(arguments)?)?, since)),
            Tool::Delegate => {
                let pending = guests::delegate(parse(arguments)?, settings, share)?;
                return Ok(Started::Waiting(pending, since));
            }
        };
        Ok(Started::Done(self.finish(call, since, result)))
    }

    fn cut(&self, result: ToolResult) -> ToolResult {
        let cut = |text: &str| Excerpt::of(text, self.settings.max_output);
        result
            .map(|text| cut(&text))
            .map_err(|problem| format!("error: {}", cut(&problem)))
    }

    fn finish(&self, call: &ToolCall, since: Instant, result: ToolResult) -> ToolOutput {
        let ok = result.is_ok();
        let (Ok(content) | Err(content)) = result;
        // An unknown name is the model's own text, which events do not hold.
        let tool = Tool::find(&self.settings.enabled, &call.name).map(Tool::name);
        let event = json!({"tool": tool.unwrap_or("unknown"), "ok": ok, "bytes": content.len()});
        progress::emit("tool_call", since, event);
        ToolOutput {
            call_id: call.id.clone(),
            content,
            is_error: !ok,
        }
    }
}
