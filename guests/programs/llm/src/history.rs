//! The conversation so far, in the form that the API takes.

use serde_json::Value;

use crate::model::{Completion, Protocol, ToolOutput, estimate_tokens, user_message};

/// No tokeniser gets this many bytes of ordinary text into a token.
const MOST_BYTES_PER_TOKEN: u64 = 8;
/// Less text than this may be one long run of a character, which takes few tokens.
const ORDINARY_BYTES: u64 = 8 * 1024;
/// A prompt that grows by this many bytes must grow by at least one token.
const GROWTH_BYTES: u64 = 512;

/// Valid to send at any time: every tool call in it is followed by its result.
#[derive(Default)]
pub struct History {
    pub items: Vec<Value>,
    /// The same as plain text, for an agent that may have to summarise it.
    transcript: Option<String>,
    /// The size of the messages and tool results. It leaves out the model's reasoning, which a
    /// server may or may not count.
    input_bytes: u64,
    last_call: Option<Call>,
}

/// The size of the history at a model call.
#[derive(Clone, Copy)]
struct Call {
    input_bytes: u64,
    reported_prompt: Option<u64>,
    tokens: u64,
}

/// A point to go back to. The default is the start.
#[derive(Clone, Copy, Default)]
pub struct Checkpoint {
    items: usize,
    transcript: usize,
    input_bytes: u64,
}

impl History {
    pub fn new(keeps_transcript: bool) -> Self {
        Self {
            transcript: keeps_transcript.then(String::new),
            ..Self::default()
        }
    }

    pub fn transcript(&self) -> &str {
        self.transcript.as_deref().unwrap_or_default()
    }

    pub fn add_message(&mut self, text: &str) {
        self.items.push(user_message(text));
        self.input_bytes += text.len() as u64;
        self.record("user", text);
        // Servers drop earlier reasoning at a new message, so a shorter prompt is not truncation.
        if let Some(call) = &mut self.last_call {
            call.reported_prompt = None;
        }
    }

    pub fn add_turn(&mut self, completion: Completion) {
        let answer = &completion.answer;
        self.record("assistant", &answer.text);
        for call in &answer.calls {
            self.record(&format!("assistant calls {}", call.name), &call.arguments);
        }
        self.last_call = Some(Call {
            input_bytes: self.input_bytes,
            reported_prompt: answer.usage.prompt,
            tokens: completion.tokens(),
        });
        self.items.extend(completion.answer.items);
    }

    pub fn add_outputs(&mut self, protocol: &dyn Protocol, outputs: Vec<ToolOutput>) {
        for output in &outputs {
            self.input_bytes += output.content.len() as u64;
            self.record("tool", &output.content);
        }
        self.items.extend(protocol.outputs(outputs));
    }

    fn record(&mut self, speaker: &str, text: &str) {
        if let Some(transcript) = self.transcript.as_mut().filter(|_| !text.is_empty()) {
            transcript.extend(["[", speaker, "]\n", text, "\n\n"]);
        }
    }

    /// About how long the next prompt is. None before the model's first turn.
    pub fn tokens(&self) -> Option<u64> {
        let call = self.last_call?;
        let added = estimate_tokens((self.input_bytes - call.input_bytes) as usize);
        Some(call.tokens.saturating_add(added))
    }

    /// Whether a server that counted `reported` tokens has read only part of this history.
    pub fn seems_truncated(&self, reported: u64) -> bool {
        let bytes = self.input_bytes;
        let is_too_few = bytes >= ORDINARY_BYTES && bytes / MOST_BYTES_PER_TOKEN > reported;
        let has_not_grown = self.last_call.is_some_and(|call| {
            let least_gain = u64::from(bytes - call.input_bytes >= GROWTH_BYTES);
            let earlier = call.reported_prompt;
            earlier.is_some_and(|earlier| reported < earlier.saturating_add(least_gain))
        });
        is_too_few || has_not_grown
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            items: self.items.len(),
            transcript: self.transcript().len(),
            input_bytes: self.input_bytes,
        }
    }

    pub fn go_back(&mut self, checkpoint: Checkpoint) {
        self.items.truncate(checkpoint.items);
        if let Some(transcript) = &mut self.transcript {
            transcript.truncate(checkpoint.transcript);
        }
        self.input_bytes = checkpoint.input_bytes;
        self.last_call = None;
    }
}
