//! Anthropic's Messages API.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::json::{
    Object, append, field, into_list, into_object, nonempty, take, text, visible_text,
};
use super::protocol::{Progress, Protocol, Reader};
use crate::model::answer::{Answer, ToolCall, ToolOutput, Usage, parse_arguments};
use crate::model::failure::Failure;

/// The API requires a limit.
const DEFAULT_OUTPUT_TOKENS: u64 = 16_384;
/// `input_tokens` leaves out what was cached.
const PROMPT_COUNTS: [&str; 3] = [
    "input_tokens",
    "cache_creation_input_tokens",
    "cache_read_input_tokens",
];

pub struct Messages;

impl Protocol for Messages {
    fn options(&self, system_prompt: Option<&str>) -> Object {
        into_object(json!({"max_tokens": DEFAULT_OUTPUT_TOKENS, "system": system_prompt}))
    }

    fn tool(&self, name: &str, description: &str, parameters: Value) -> Value {
        json!({"name": name, "description": description, "input_schema": parameters})
    }

    fn outputs(&self, outputs: Vec<ToolOutput>) -> Vec<Value> {
        let blocks = outputs.into_iter().map(|output| {
            json!({
                "type": "tool_result",
                "tool_use_id": output.call_id,
                "content": output.content,
                "is_error": output.is_error,
            })
        });
        vec![json!({"role": "user", "content": Vec::from_iter(blocks)})]
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::<Events>::default()
    }
}

#[derive(Default)]
struct Events {
    /// By index.
    blocks: BTreeMap<u64, Block>,
    stop_reason: Option<String>,
    usage: Object,
}

#[derive(Default)]
struct Block {
    fields: Object,
    /// A tool's input, which is JSON only once all of it has come.
    input: String,
}

impl Reader for Events {
    fn add(&mut self, mut event: Object) -> Result<Progress, Failure> {
        let index = take(&mut event, "index").as_u64().unwrap_or_default();
        let delta = take(&mut event, "delta");
        match text(&take(&mut event, "type")) {
            "message" => self.add_message(event),
            "message_start" => self.add_message(into_object(take(&mut event, "message"))),
            "content_block_start" => self.start_block(index, take(&mut event, "content_block")),
            "content_block_delta" => self.blocks.entry(index).or_default().add(&delta),
            "message_delta" => {
                event.extend(into_object(delta));
                self.add_message(event);
            }
            "message_stop" => return Ok(Progress::Closed),
            _ => {}
        }
        Ok(match self.stop_reason {
            Some(_) => Progress::Finished,
            None => Progress::Partial,
        })
    }

    fn finish(self: Box<Self>) -> Option<Answer> {
        let stop_reason = self.stop_reason?;
        let (mut content, calls): (Vec<_>, Vec<_>) =
            self.blocks.into_values().map(Block::finish).unzip();
        // The API sends blank text blocks, but refuses them in a request.
        content.retain(|block| block["type"] != "text" || !text(&block["text"]).trim().is_empty());
        let message = json!({"role": "assistant", "content": content});
        let usage = Value::Object(self.usage);
        let prompt = PROMPT_COUNTS.iter().filter_map(|name| usage[name].as_u64());
        Some(Answer {
            text: visible_text(&message["content"]),
            items: vec![message],
            calls: calls.into_iter().flatten().collect(),
            finish_reason: Some(stop_reason),
            usage: Usage::new(
                prompt.reduce(u64::saturating_add),
                &usage["output_tokens"],
                &usage["output_tokens_details"]["thinking_tokens"],
                &Value::Null,
            ),
        })
    }
}

impl Events {
    /// Usage counts are running totals, and one that is left out keeps its earlier value.
    fn add_message(&mut self, mut message: Object) {
        for (index, block) in (0..).zip(into_list(take(&mut message, "content"))) {
            self.start_block(index, block);
        }
        let counts = into_object(take(&mut message, "usage")).into_iter();
        self.usage
            .extend(counts.filter(|(_, count)| !count.is_null()));
        let reason = nonempty(&take(&mut message, "stop_reason"));
        self.stop_reason = reason.or(self.stop_reason.take());
    }

    fn start_block(&mut self, index: u64, block: Value) {
        self.blocks.entry(index).or_default().fields = into_object(block);
    }
}

impl Block {
    fn add(&mut self, delta: &Value) {
        let mut add_to = |name| append(field(&mut self.fields, name), text(&delta[name]));
        match text(&delta["type"]) {
            "text_delta" => add_to("text"),
            "thinking_delta" => add_to("thinking"),
            "signature_delta" => add_to("signature"),
            "input_json_delta" => self.input += text(&delta["partial_json"]),
            _ => {}
        }
    }

    /// The block to send back, and the call that it makes.
    fn finish(mut self) -> (Value, Option<ToolCall>) {
        // The API takes only an object, so input that was cut off goes back as the empty one.
        if let Ok(input) = parse_arguments(&self.input) {
            self.fields.insert("input".into(), input);
        }
        let block = Value::Object(self.fields);
        let call = (block["type"] == "tool_use").then(|| ToolCall {
            id: text(&block["id"]).into(),
            name: text(&block["name"]).into(),
            arguments: match self.input.is_empty() {
                true => block["input"].to_string(),
                false => self.input,
            },
        });
        (block, call)
    }
}
