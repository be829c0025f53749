//! Reading JSON of which a server may have left out any part, or given it another type.

use serde_json::{Map, Value};

pub type Object = Map<String, Value>;

/// Removes a field. A missing one is null.
pub fn take(object: &mut Object, name: &str) -> Value {
    object.shift_remove(name).unwrap_or_default()
}

pub fn into_object(value: Value) -> Object {
    match value {
        Value::Object(fields) => fields,
        _ => Object::new(),
    }
}

pub fn into_list(value: Value) -> Vec<Value> {
    match value {
        Value::Array(items) => items,
        _ => Vec::new(),
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn nonempty(value: &Value) -> Option<String> {
    Some(text(value).to_owned()).filter(|text| !text.is_empty())
}

/// Adds the next piece of a streamed string.
pub fn append(whole: &mut Value, piece: &str) {
    match whole {
        Value::String(whole) => whole.push_str(piece),
        _ => *whole = piece.into(),
    }
}

/// The field, which starts as null.
pub fn field<'a>(object: &'a mut Object, name: &str) -> &'a mut Value {
    object.entry(name).or_insert(Value::Null)
}

/// What is meant for the user in a message's content, which is a string or a list of parts.
pub fn visible_text(content: &Value) -> String {
    let Value::Array(parts) = content else {
        return text(content).into();
    };
    let texts = parts.iter().map(|part| match text(&part["type"]) {
        "text" | "output_text" => text(&part["text"]),
        "refusal" => text(&part["refusal"]),
        _ => text(part),
    });
    texts.collect()
}
