//! Adding a chat completion's delta to the message so far. Fields that we do not know are kept.

use serde_json::{Value, json};

use super::json::{Object, append, field, into_list, into_object, nonempty, text};

/// These come in pieces. Any other string comes whole, perhaps in every chunk.
const STREAMED: [&str; 8] = [
    "content",
    "refusal",
    "reasoning",
    "reasoning_content",
    "text",
    "summary",
    "thinking",
    "arguments",
];

/// The types of a list's parts that come in pieces. Mistral's content has the first two, and
/// OpenRouter's `reasoning_details` the others.
const STREAMED_PARTS: [&str; 4] = ["text", "thinking", "reasoning.text", "reasoning.summary"];

pub fn merge(whole: &mut Object, delta: Object) {
    for (name, piece) in delta.into_iter().filter(|(_, piece)| !piece.is_null()) {
        let is_streamed = STREAMED.contains(&name.as_str());
        match (field(whole, &name), piece) {
            (Value::Object(whole), Value::Object(piece)) => merge(whole, piece),
            (whole @ Value::Null, piece) => *whole = piece,
            (Value::Array(parts), piece) => extend(parts, as_parts(piece)),
            (whole, Value::Array(more)) => {
                let mut parts = as_parts(whole.take());
                extend(&mut parts, more);
                *whole = parts.into();
            }
            (whole, Value::String(piece)) if is_streamed => append(whole, &piece),
            (_, Value::String(piece)) if piece.is_empty() => {}
            (whole, piece) => *whole = piece,
        }
    }
}

/// Content can change from a string to a list, and back, in one answer.
fn as_parts(content: Value) -> Vec<Value> {
    match nonempty(&content) {
        Some(text) => vec![json!({"type": "text", "text": text})],
        None => into_list(content),
    }
}

/// Appends a chunk's parts. Only the first can continue a part from the previous chunk.
fn extend(parts: &mut Vec<Value>, more: Vec<Value>) {
    let mut more = more.into_iter().peekable();
    let next = more.next_if(|next| parts.last().is_some_and(|last| continues(last, next)));
    if let (Some(next), Some(Value::Object(last))) = (next, parts.last_mut()) {
        merge(last, into_object(next));
    }
    parts.extend(more);
}

/// Whether `next` continues `last`. A signature covers a whole part, so a signed part is complete.
fn continues(last: &Value, next: &Value) -> bool {
    let agrees =
        |name: &str| last[name].is_null() || next[name].is_null() || last[name] == next[name];
    STREAMED_PARTS.contains(&text(&next["type"]))
        && last["type"] == next["type"]
        && ["index", "id"].into_iter().all(agrees)
        && text(&last["signature"]).is_empty()
}
