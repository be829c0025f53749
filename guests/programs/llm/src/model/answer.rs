//! A model's answer, whichever API it came through.

use serde_json::{Map, Value};

/// For servers that report no usage.
const BYTES_PER_TOKEN: usize = 4;

pub struct Answer {
    /// The items to add to the history, as the server sent them.
    pub items: Vec<Value>,
    pub text: String,
    pub calls: Vec<ToolCall>,
    /// In the server's own words.
    pub finish_reason: Option<String>,
    pub usage: Usage,
}

pub enum Stop {
    Done,
    OutputLimit,
    Filtered,
    /// The model meant to call a tool.
    ToolUse,
}

impl Answer {
    pub fn stop(&self) -> Stop {
        let reason = self.finish_reason.as_deref().unwrap_or_default();
        match reason.to_lowercase().as_str() {
            "length" | "model_length" | "max_tokens" | "max_output_tokens" => Stop::OutputLimit,
            "model_context_window_exceeded" => Stop::OutputLimit,
            "content_filter" | "refusal" => Stop::Filtered,
            "tool_calls" | "tool_use" => Stop::ToolUse,
            gemini if gemini.contains("malformed_function_call") => Stop::ToolUse,
            _ => Stop::Done,
        }
    }
}

pub struct ToolCall {
    pub id: String,
    pub name: String,
    pub arguments: String,
}

pub fn parse_arguments(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str::<Map<_, _>>(text).map(Value::Object)
}

/// What a call returned, or what went wrong with it.
pub struct ToolOutput {
    pub call_id: String,
    pub content: String,
    pub is_error: bool,
}

/// As the server reports it. `completion` includes `reasoning`.
pub struct Usage {
    pub prompt: Option<u64>,
    pub completion: Option<u64>,
    pub reasoning: Option<u64>,
}

impl Usage {
    /// xAI and Gemini leave reasoning out of the completion's count, but not out of the total.
    pub fn new(prompt: Option<u64>, completion: &Value, reasoning: &Value, total: &Value) -> Self {
        // No prompt is empty, so a count of 0 means that the server does not count tokens.
        let prompt = prompt.filter(|&tokens| tokens > 0);
        let reasoning = reasoning.as_u64();
        let completion = completion.as_u64().map(|tokens| match reasoning {
            Some(reasoning) if reasoning > tokens => reasoning.saturating_add(tokens),
            _ => tokens,
        });
        let rest = total.as_u64().zip(prompt);
        let rest = rest.map(|(total, prompt)| total.saturating_sub(prompt));
        Self {
            prompt,
            completion: completion.max(rest).filter(|&tokens| tokens > 0),
            reasoning,
        }
    }
}

pub fn estimate_tokens(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}

/// About how many bytes of `value` the model wrote.
pub fn written_bytes(value: &Value) -> usize {
    let is_label = |name: &str| matches!(name, "role" | "type" | "id" | "format");
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(written_bytes).sum(),
        Value::Object(fields) => {
            let written = fields.iter().filter(|(name, _)| !is_label(name));
            written.map(|(_, value)| written_bytes(value)).sum()
        }
        _ => 0,
    }
}
