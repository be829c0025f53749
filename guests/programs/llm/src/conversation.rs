//! The loop: ask the model, run the tools that it calls, and ask again.

use crate::budget::Budget;
use crate::model::{Completion, Message, Model, Turn};
use crate::progress;
use crate::settings::Settings;
use crate::tools::Tools;

pub struct Conversation {
    model: Model,
    tools: Tools,
    max_turns: u32,
    max_total_tokens: u64,
    is_delegate: bool,
    /// Valid to send at any time: every tool call in it is followed by its result.
    history: Vec<Message>,
}

impl Conversation {
    pub fn new(settings: Settings) -> Self {
        let prompt = settings.system_prompt;
        Self {
            model: Model::new(settings.server),
            tools: Tools::new(settings.tools),
            max_turns: settings.max_turns,
            max_total_tokens: settings.max_total_tokens,
            is_delegate: settings.is_delegate,
            history: Vec::from_iter(prompt.map(|content| Message::System { content })),
        }
    }

    pub fn answer(&mut self, content: String) -> Result<String, String> {
        let mut budget = Budget::new(self.max_total_tokens);
        let answer = self.work(content, &mut budget);
        if !self.is_delegate {
            return answer;
        }
        let with_receipt = |text| budget.with_receipt(text);
        answer.map(with_receipt).map_err(with_receipt)
    }

    fn work(&mut self, content: String, budget: &mut Budget) -> Result<String, String> {
        let earlier = self.history.len();
        self.history.push(Message::User { content });
        for turn in 0..self.max_turns {
            budget.check()?;
            let completion = match self.model.complete(&self.history, self.tools.describe()) {
                Ok(completion) => completion,
                Err(failure) => {
                    // Work that was done stays, unless it would fail every later message too.
                    if turn == 0 || failure.is_context_full() {
                        self.history.truncate(earlier);
                    }
                    return Err(failure.message);
                }
            };
            budget.spend(completion.usage.total());
            if completion.turn.tool_calls.is_empty() {
                return self.conclude(completion);
            }
            self.use_tools(completion.turn, budget);
        }
        Err(format!(
            "stopped without an answer after {} turns, which is MAX_TURNS",
            self.max_turns
        ))
    }

    fn use_tools(&mut self, mut turn: Turn, budget: &mut Budget) {
        if let Some(text) = turn.content.as_ref().filter(|text| !text.trim().is_empty()) {
            progress::show(text);
        }
        let results = self.tools.run(&turn.tool_calls, budget);
        turn.repair_arguments();
        self.history.push(Message::Assistant(turn));
        self.history.extend(results);
    }

    fn conclude(&mut self, completion: Completion) -> Result<String, String> {
        let text = completion.turn.content.clone().unwrap_or_default();
        // Servers refuse a history that has an empty turn.
        if !text.is_empty() {
            self.history.push(Message::Assistant(completion.turn));
        }
        match completion.finish_reason.as_deref() {
            Some("content_filter") => Err("the server's content filter stopped the answer".into()),
            Some("length" | "model_length") if text.is_empty() => Err(
                "the model reached its output limit before it answered; see MAX_OUTPUT_TOKENS"
                    .into(),
            ),
            Some("length" | "model_length") => Ok(text + "\n[cut off at the model's output limit]"),
            _ => Ok(text),
        }
    }
}
