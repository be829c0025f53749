//! What differs between the three APIs: the shape of a request, and of an answer.

mod chat;
mod delta;
mod json;
mod messages;
mod protocol;
mod responses;

use serde_json::{Value, json};

pub use self::protocol::{Progress, Protocol, Reader};
use super::answer::parse_arguments;
use crate::settings::Api;

pub fn protocol(api: Api) -> &'static dyn Protocol {
    match api {
        Api::Chat => &chat::Chat,
        Api::Responses => &responses::Responses,
        Api::Messages => &messages::Messages,
    }
}

/// The same in each API.
pub fn user_message(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

/// Replaces arguments that are no JSON object. Says whether there were any.
pub fn repair_arguments(protocol: &dyn Protocol, history: &mut [Value]) -> bool {
    let mut repaired = false;
    for arguments in history.iter_mut().flat_map(|item| protocol.arguments(item)) {
        if parse_arguments(arguments.as_str().unwrap_or_default()).is_err() {
            *arguments = "{}".into();
            repaired = true;
        }
    }
    repaired
}
