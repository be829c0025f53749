//! OpenAI's chat completions, and the many servers that are compatible with it.

use cohab_guest::wasip2::random::random::get_random_u64;
use serde_json::{Value, json};

use super::delta::merge;
use super::json::{Object, field, into_list, into_object, nonempty, take, text, visible_text};
use super::protocol::{Progress, Protocol, Reader};
use crate::model::answer::{Answer, ToolCall, ToolOutput, Usage};
use crate::model::failure::{Failure, MOST_TOOL_CALLS};

/// The finish reasons with which vLLM, Mistral and DeepSeek break off an answer.
const BROKEN_OFF: [&str; 4] = ["error", "abort", "aborted", "insufficient_system_resource"];
/// These describe a chunk. Groq sends `channel`, and refuses it in a message.
const CHUNK_FIELDS: [&str; 2] = ["index", "channel"];

pub struct Chat;

impl Protocol for Chat {
    fn options(&self, _: Option<&str>) -> Object {
        into_object(json!({"stream_options": {"include_usage": true}}))
    }

    fn preamble(&self, system_prompt: Option<&str>) -> Option<Value> {
        system_prompt.map(|prompt| json!({"role": "system", "content": prompt}))
    }

    fn tool(&self, name: &str, description: &str, parameters: Value) -> Value {
        let function = json!({"name": name, "description": description, "parameters": parameters});
        json!({"type": "function", "function": function})
    }

    fn outputs(&self, outputs: Vec<ToolOutput>) -> Vec<Value> {
        let message = |output: ToolOutput| json!({"role": "tool", "tool_call_id": output.call_id, "content": output.content});
        outputs.into_iter().map(message).collect()
    }

    fn arguments<'a>(&self, item: &'a mut Value) -> Vec<&'a mut Value> {
        let calls = item.get_mut("tool_calls").and_then(Value::as_array_mut);
        let calls = calls.into_iter().flatten();
        calls
            .filter_map(|call| call.pointer_mut("/function/arguments"))
            .collect()
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::<Chunks>::default()
    }
}

#[derive(Default)]
struct Chunks {
    message: Option<Object>,
    calls: Vec<Call>,
    finish_reason: Option<String>,
    usage: Value,
}

#[derive(Default)]
struct Call {
    index: Option<u64>,
    id: Option<String>,
    name: String,
    fields: Object,
}

impl Reader for Chunks {
    fn add(&mut self, mut chunk: Object) -> Result<Progress, Failure> {
        if let usage @ Value::Object(_) = take(&mut chunk, "usage") {
            self.usage = usage;
        }
        for choice in into_list(take(&mut chunk, "choices")) {
            let mut choice = into_object(choice);
            Failure::check_event(&choice)?;
            let reason = nonempty(&take(&mut choice, "finish_reason"));
            if let Some(reason) = reason.as_deref().filter(|name| BROKEN_OFF.contains(name)) {
                return Err(Failure::aborted(reason));
            }
            self.finish_reason = reason.or(self.finish_reason.take());
            let mut delta = match take(&mut choice, "delta") {
                Value::Null => into_object(take(&mut choice, "message")),
                delta => into_object(delta),
            };
            for call in into_list(take(&mut delta, "tool_calls")) {
                self.add_to_call(into_object(call))?;
            }
            delta.retain(|name, _| !CHUNK_FIELDS.contains(&name.as_str()));
            let start = || into_object(json!({"role": "assistant", "content": null}));
            merge(self.message.get_or_insert_with(start), delta);
        }
        Ok(match self.finish_reason {
            Some(_) => Progress::Finished,
            None => Progress::Partial,
        })
    }

    fn finish(self: Box<Self>) -> Option<Answer> {
        let mut message = self.message?;
        let (calls, sent): (Vec<_>, Vec<_>) = self.calls.into_iter().map(Call::finish).unzip();
        if !sent.is_empty() {
            message.insert("tool_calls".into(), sent.into());
        }
        let (message, usage) = (Value::Object(message), self.usage);
        Some(Answer {
            text: visible_text(&message["content"]) + text(&message["refusal"]),
            items: vec![message],
            calls,
            finish_reason: self.finish_reason,
            usage: Usage::new(
                usage["prompt_tokens"].as_u64(),
                &usage["completion_tokens"],
                &usage["completion_tokens_details"]["reasoning_tokens"],
                &usage["total_tokens"],
            ),
        })
    }
}

impl Chunks {
    /// Some servers send no index, or the same for every call, so a new id starts a call too.
    fn add_to_call(&mut self, mut delta: Object) -> Result<(), Failure> {
        let index = take(&mut delta, "index").as_u64();
        let id = nonempty(&take(&mut delta, "id"));
        let calls = &mut self.calls;
        let position = calls
            .iter()
            .rposition(|call| index.is_none() || call.index == index)
            .filter(|&at| calls[at].id.is_none() || id.is_none() || calls[at].id == id);
        let call = match position {
            Some(at) => &mut calls[at],
            None if calls.len() == MOST_TOOL_CALLS => return Err(Failure::too_long()),
            None => calls.push_mut(Call {
                index,
                ..Call::default()
            }),
        };
        call.id = id.or(call.id.take());
        if let Some(Value::Object(function)) = delta.get_mut("function") {
            // A name may come in parts, or whole in every chunk.
            let name = nonempty(&take(function, "name")).filter(|name| *name != call.name);
            call.name.extend(name);
            match field(function, "arguments") {
                Value::String(_) | Value::Null => {}
                parsed => *parsed = parsed.to_string().into(),
            }
        }
        merge(&mut call.fields, delta);
        Ok(())
    }
}

impl Call {
    /// The call to run, and the call to send back.
    fn finish(mut self) -> (ToolCall, Value) {
        let made_up = || format!("call_{:016x}", get_random_u64());
        let (id, name) = (self.id.unwrap_or_else(made_up), self.name);
        let function = json!({"name": name, "arguments": ""});
        let mut sent = into_object(json!({"id": id, "type": "function", "function": function}));
        let function = into_object(take(&mut self.fields, "function"));
        self.fields.insert("function".into(), function.into());
        merge(&mut sent, self.fields);
        let sent = Value::Object(sent);
        let arguments = text(&sent["function"]["arguments"]).into();
        let call = ToolCall {
            id,
            name,
            arguments,
        };
        (call, sent)
    }
}
