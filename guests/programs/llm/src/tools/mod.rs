//! The tools that the model may call. A tool's error goes to the model as the tool's result.

mod catalog;
mod files;
mod guests;
mod shell;

use cohab_toolbox::{Excerpt, ToolResult, parse};
use serde_json::json;
use serde_json::value::RawValue;

use self::catalog::Catalog;
use self::guests::Pending;
use self::shell::BashTool;
use crate::budget::Budget;
use crate::model::{Protocol, ToolCall, ToolOutput, parse_arguments};
use crate::progress::{self, Call};
use crate::settings::{Tool, ToolSettings};
use crate::transcript;

pub struct Tools {
    settings: ToolSettings,
    catalog: Catalog,
    bash: BashTool,
}

enum Started {
    Done(ToolOutput),
    Waiting(Pending, Call),
}

enum Outcome {
    Done(ToolResult),
    Waiting(Pending),
}

impl Tools {
    pub fn new(settings: ToolSettings, protocol: &'static dyn Protocol) -> Self {
        Self {
            settings,
            catalog: Catalog::new(protocol),
            bash: BashTool::default(),
        }
    }

    /// The `tools` of the next request.
    pub fn describe(&mut self) -> &[Box<RawValue>] {
        self.catalog.current(&self.settings)
    }

    /// Starts one turn's calls in order, and only then waits for other agents' replies.
    pub fn run(&mut self, calls: &[ToolCall], budget: &mut Budget) -> Vec<ToolOutput> {
        let is_delegation = |call: &&ToolCall| call.name == Tool::Delegate.name();
        let share = budget.share(calls.iter().filter(is_delegation).count());
        let started: Vec<_> = calls.iter().map(|call| self.start(call, share)).collect();
        let results = calls
            .iter()
            .zip(started)
            .map(|(call, started)| match started {
                Started::Done(output) => output,
                Started::Waiting(pending, logged) => {
                    self.finish(call, logged, self.cut(pending.wait(budget)))
                }
            });
        results.collect()
    }

    /// `share` is the tokens that a delegate may spend.
    fn start(&mut self, call: &ToolCall, share: u64) -> Started {
        progress::show(&format!("> {} {}", call.name, call.arguments));
        // An unknown name is the model's own text, which events do not hold.
        let tool = Tool::find(&self.settings.enabled, &call.name).map(Tool::name);
        let logged = Call::start("tool_call", json!({"tool": tool.unwrap_or("unknown")}));
        let result = match self.dispatch(call, share) {
            Ok(Outcome::Waiting(pending)) => return Started::Waiting(pending, logged),
            Ok(Outcome::Done(result)) => result,
            Err(problem) => self.cut(Err(problem)),
        };
        Started::Done(self.finish(call, logged, result))
    }

    fn dispatch(&mut self, call: &ToolCall, share: u64) -> Result<Outcome, String> {
        let settings = &self.settings;
        let tool = Tool::find(&settings.enabled, &call.name)?;
        let arguments = parse_arguments(&call.arguments).map_err(|error| {
            let text = progress::one_line(&call.arguments);
            format!("the arguments are not a JSON object ({error}): {text}")
        })?;
        let result = match tool {
            Tool::Bash => self.bash.run(parse(arguments)?, settings)?.0,
            Tool::ReadFile => self.cut(files::read(parse(arguments)?)),
            Tool::WriteFile => self.cut(files::write(parse(arguments)?)),
            Tool::EditFile => self.cut(files::edit(parse(arguments)?)),
            Tool::AskAgent => return Ok(Outcome::Waiting(guests::ask(parse(arguments)?)?)),
            Tool::Delegate => {
                let pending = guests::delegate(parse(arguments)?, settings, share)?;
                return Ok(Outcome::Waiting(pending));
            }
        };
        Ok(Outcome::Done(result))
    }

    fn cut(&self, result: ToolResult) -> ToolResult {
        let cut = |text: &str| Excerpt::of(text, self.settings.max_output);
        result
            .map(|text| cut(&text))
            .map_err(|problem| format!("error: {}", cut(&problem)))
    }

    fn finish(&self, call: &ToolCall, logged: Call, result: ToolResult) -> ToolOutput {
        let ok = result.is_ok();
        let (Ok(content) | Err(content)) = result;
        logged.finish(json!({"ok": ok, "bytes": content.len()}));
        transcript::tool(&call.id, &content, ok);
        ToolOutput {
            call_id: call.id.clone(),
            content,
            is_error: !ok,
        }
    }
}
