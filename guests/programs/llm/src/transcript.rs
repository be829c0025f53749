//! Puts the conversation in the event log, if the sandbox's owner has asked for that.

use cohab_guest::context;
use cohab_toolbox::Excerpt;
use serde_json::{Value, json};

use crate::model::Answer;

/// The host leaves out the data of an event that is any longer.
const MAX_EVENT: usize = 64 << 10;

/// `role` is `system` or `user`.
pub fn message(role: &str, text: &str) {
    emit(|limit| json!({"role": role, "text": Excerpt::of(text, limit)}));
}

pub fn assistant(answer: &Answer) {
    emit(|limit| {
        let calls = answer.calls.iter().map(|call| {
            let arguments = Excerpt::of(&call.arguments, limit);
            json!({"id": call.id, "name": call.name, "arguments": arguments})
        });
        let text = Excerpt::of(&answer.text, limit);
        json!({"role": "assistant", "text": text, "tool_calls": Vec::from_iter(calls)})
    });
}

pub fn tool(call_id: &str, text: &str, ok: bool) {
    emit(
        |limit| json!({"role": "tool", "text": Excerpt::of(text, limit), "call_id": call_id, "ok": ok}),
    );
}

/// `item` cuts each of its texts to the limit that it is given, which is halved until all fits.
fn emit(item: impl Fn(usize) -> Value) {
    if !context::logs_content() {
        return;
    }
    let (mut limit, mut data) = (MAX_EVENT, item(MAX_EVENT).to_string());
    while data.len() > MAX_EVENT && limit > 0 {
        limit /= 2;
        data = item(limit).to_string();
    }
    context::emit("transcript", &data);
}
