//! OpenAI's Responses API. Nothing is stored on the server, so each request has the whole history.

use serde_json::{Value, json};

use super::json::{Object, into_list, into_object, nonempty, take, text, visible_text};
use super::protocol::{Progress, Protocol, Reader};
use crate::model::answer::{Answer, ToolCall, ToolOutput, Usage};
use crate::model::failure::Failure;

pub struct Responses;

impl Protocol for Responses {
    fn options(&self, system_prompt: Option<&str>) -> Object {
        into_object(json!({"store": false, "instructions": system_prompt}))
    }

    fn tool(&self, name: &str, description: &str, parameters: Value) -> Value {
        // A strict schema can have no optional argument.
        json!({
            "type": "function",
            "name": name,
            "description": description,
            "parameters": parameters,
            "strict": false,
        })
    }

    fn outputs(&self, outputs: Vec<ToolOutput>) -> Vec<Value> {
        let item = |output: ToolOutput| json!({"type": "function_call_output", "call_id": output.call_id, "output": output.content});
        outputs.into_iter().map(item).collect()
    }

    fn arguments<'a>(&self, item: &'a mut Value) -> Vec<&'a mut Value> {
        Vec::from_iter(item.get_mut("arguments"))
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::<Events>::default()
    }
}

/// Items come whole after their deltas, so the deltas are not read.
#[derive(Default)]
struct Events {
    items: Vec<Value>,
    response: Option<Value>,
}

impl Reader for Events {
    fn add(&mut self, mut event: Object) -> Result<Progress, Failure> {
        let mut response = match text(&take(&mut event, "type")) {
            "response.output_item.done" => {
                self.items.push(take(&mut event, "item"));
                return Ok(Progress::Partial);
            }
            "response.completed" | "response.incomplete" | "response.failed" => {
                into_object(take(&mut event, "response"))
            }
            "" if event.contains_key("output") => event,
            _ => return Ok(Progress::Partial),
        };
        Failure::check_event(&response)?;
        let output = into_list(take(&mut response, "output"));
        let response = Value::Object(response);
        if let status @ ("failed" | "cancelled" | "in_progress" | "queued") =
            text(&response["status"])
        {
            return Err(Failure::aborted(status));
        }
        // Some servers send the items only in their own events, and some only here.
        if output.len() > self.items.len() {
            self.items = output;
        }
        self.response = Some(response);
        Ok(Progress::Closed)
    }

    fn finish(self: Box<Self>) -> Option<Answer> {
        let (response, items) = (self.response?, self.items);
        let of_type = |name: &'static str| items.iter().filter(move |item| item["type"] == name);
        let texts = of_type("message").map(|message| visible_text(&message["content"]));
        let calls = of_type("function_call").map(|call| ToolCall {
            id: text(&call["call_id"]).into(),
            name: text(&call["name"]).into(),
            arguments: text(&call["arguments"]).into(),
        });
        let usage = &response["usage"];
        Some(Answer {
            text: Vec::from_iter(texts).join("\n"),
            calls: calls.collect(),
            finish_reason: nonempty(&response["incomplete_details"]["reason"])
                .or(nonempty(&response["status"])),
            usage: Usage::new(
                usage["input_tokens"].as_u64(),
                &usage["output_tokens"],
                &usage["output_tokens_details"]["reasoning_tokens"],
                &usage["total_tokens"],
            ),
            items,
        })
    }
}
