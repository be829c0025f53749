//! The loop: ask the model, run the tools that it calls, and ask again.

use std::time::Instant;

use serde_json::json;

use crate::budget::Budget;
use crate::compaction::compact;
use crate::history::{Checkpoint, History};
use crate::model::{Completion, Model, Prompt, Stop};
use crate::progress;
use crate::settings::{Compaction, Settings};
use crate::tools::Tools;
use crate::transcript;

pub struct Conversation {
    model: Model,
    tools: Tools,
    system_prompt: Option<String>,
    max_turns: u32,
    max_total_tokens: u64,
    compaction: Compaction,
    is_delegate: bool,
    history: History,
}

/// The work on one message.
struct Task {
    text: String,
    budget: Budget,
    /// The history without this message.
    start: Checkpoint,
    /// Whether the history holds work on this message, or a summary.
    has_progress: bool,
    has_warned: bool,
}

impl Conversation {
    pub fn new(settings: Settings) -> Self {
        let model = Model::new(settings.server);
        if let Some(prompt) = &settings.system_prompt {
            transcript::message("system", prompt);
        }
        Self {
            tools: Tools::new(settings.tools, model.protocol()),
            model,
            system_prompt: settings.system_prompt,
            max_turns: settings.max_turns,
            max_total_tokens: settings.max_total_tokens,
            history: History::new(settings.compaction != Compaction::Never),
            compaction: settings.compaction,
            is_delegate: settings.is_delegate,
        }
    }

    pub fn answer(&mut self, text: String) -> Result<String, String> {
        let mut task = Task {
            text,
            budget: Budget::new(self.max_total_tokens),
            start: self.history.checkpoint(),
            has_progress: false,
            has_warned: false,
        };
        let answer = self.work(&mut task);
        if !task.has_progress {
            self.history.go_back(task.start);
        }
        if !self.is_delegate {
            return answer;
        }
        let with_receipt = |text| task.budget.with_receipt(text);
        answer.map(with_receipt).map_err(with_receipt)
    }

    fn work(&mut self, task: &mut Task) -> Result<String, String> {
        self.history.add_message(&task.text);
        transcript::message("user", &task.text);
        for _ in 0..self.max_turns {
            let completion = self.next_turn(task)?;
            self.warn_of_truncation(&completion, task);
            let answer = &completion.answer;
            transcript::assistant(answer);
            if answer.calls.is_empty() {
                return self.conclude(completion, task);
            }
            if !answer.text.trim().is_empty() {
                progress::show(&answer.text);
            }
            let outputs = self.tools.run(&answer.calls, &mut task.budget);
            self.history.add_turn(completion);
            self.history.add_outputs(self.model.protocol(), outputs);
            task.has_progress = true;
        }
        Err(format!(
            "stopped without an answer after {} turns, which is MAX_TURNS",
            self.max_turns
        ))
    }

    fn next_turn(&mut self, task: &mut Task) -> Result<Completion, String> {
        let mut is_due = match self.compaction {
            Compaction::At(limit) => self.history.tokens().is_some_and(|tokens| tokens >= limit),
            Compaction::Never | Compaction::WhenFull => false,
        };
        let mut uncompacted = None;
        loop {
            if is_due {
                let replaced = compact(
                    &mut self.history,
                    &task.text,
                    &mut self.model,
                    &mut task.budget,
                )?;
                uncompacted = Some((replaced, task.start));
                (task.start, task.has_progress) = (Checkpoint::default(), true);
            }
            task.budget.check()?;
            let prompt = Prompt {
                system: self.system_prompt.as_deref(),
                history: &mut self.history.items,
                tools: Some(self.tools.describe()),
            };
            let failure = match self.model.complete(prompt, &mut task.budget) {
                Ok(completion) => return Ok(completion),
                Err(failure) if failure.is_context_full() => failure,
                Err(failure) => return Err(failure.message),
            };
            // Compacting leaves one message, so it cannot be due twice.
            is_due = self.compaction != Compaction::Never && self.history.items.len() > 1;
            if !is_due {
                // Drop the work on this message, or every later message would overflow too.
                task.has_progress = false;
                if let Some(earlier) = uncompacted {
                    (self.history, task.start) = earlier;
                }
                return Err(failure.message);
            }
        }
    }

    fn warn_of_truncation(&self, completion: &Completion, task: &mut Task) {
        let reported = completion.answer.usage.prompt.filter(|_| !task.has_warned);
        let Some(tokens) = reported.filter(|&tokens| self.history.seems_truncated(tokens)) else {
            return;
        };
        task.has_warned = true;
        progress::show(&format!(
            "warning: the server read only {tokens} tokens, so it seems to have cut the prompt; \
             raise its context length (OLLAMA_CONTEXT_LENGTH for Ollama), or set COMPACT_AT"
        ));
        let data = json!({"prompt_tokens": tokens});
        progress::emit("prompt_truncated", Instant::now(), data);
    }

    fn conclude(&mut self, completion: Completion, task: &mut Task) -> Result<String, String> {
        let (text, stop) = (completion.answer.text.clone(), completion.answer.stop());
        let is_empty = text.trim().is_empty();
        // Servers refuse a history that has an empty turn.
        if !is_empty {
            self.history.add_turn(completion);
        }
        task.has_progress = true;
        match stop {
            Stop::Filtered => Err("the server's content filter stopped the answer".into()),
            Stop::ToolUse => {
                Err("the model tried to call a tool, but the server sent no call".into())
            }
            Stop::OutputLimit if is_empty => task.budget.check().and(Err(
                "the model reached its output limit before it answered; see MAX_OUTPUT_TOKENS"
                    .into(),
            )),
            Stop::OutputLimit => Ok(text + "\n[cut off at the model's output limit]"),
            Stop::Done if is_empty => Err("the model's answer is empty".into()),
            Stop::Done => Ok(text),
        }
    }
}
