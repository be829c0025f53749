//! Reads a client's message, or says what is wrong with it. rmcp would drop such a request, and
//! its client would wait for ever.

use std::fmt;
use std::io::Read;

use rmcp::ErrorData;
use rmcp::model::{ClientJsonRpcMessage, RequestId, ServerJsonRpcMessage};
use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde_json::Value;
use serde_json::error::Category;

pub const LONGEST: usize = 16 << 20;

pub enum Received {
    Message(Box<ClientJsonRpcMessage>),
    Refused(Box<ServerJsonRpcMessage>),
    /// A notification that makes no sense. No notification is ever answered.
    Ignored,
}

pub fn parse(bytes: &[u8]) -> Received {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let problem = match serde_json::from_slice(bytes) {
        // A request whose id is not a string or an integer also parses as a notification.
        Ok(ClientJsonRpcMessage::Notification(_)) if Envelope::of(bytes).id.is_some() => {
            ErrorData::invalid_request("the id must be a string or an integer", None)
        }
        Ok(message) => return Received::Message(Box::new(message)),
        Err(error) if error.classify() == Category::Data => {
            ErrorData::invalid_request("this is not a JSON-RPC 2.0 request of MCP", None)
        }
        Err(error) => ErrorData::parse_error(explain(&error), None),
    };
    Envelope::of(bytes).refuse(problem)
}

/// The answer to a message that is over the limit. `message` is as much of it as can be read.
pub fn too_long(message: impl Read) -> Received {
    let problem = format!("the message is over the limit of {} MiB", LONGEST >> 20);
    Envelope::of(message).refuse(ErrorData::invalid_request(problem, None))
}

fn explain(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let cause = if text.contains("surrogate") || text.contains("end of hex escape") {
        "a string has half of a surrogate pair, as when text is cut inside a character"
    } else if text.contains("recursion limit") {
        "it is nested over 128 levels deep"
    } else if error.is_eof() {
        "it is cut short"
    } else {
        "it is not JSON"
    };
    format!("cannot read the message: {cause} ({text})")
}

/// What can be told of a message without reading its values.
#[derive(Default)]
struct Envelope {
    id: Option<Value>,
    has_method: bool,
    is_whole: bool,
}

impl Envelope {
    /// The skipped values may be of any size or depth, and need not be valid Unicode.
    fn of(message: impl Read) -> Self {
        let mut envelope = Self::default();
        let read = serde_json::Deserializer::from_reader(message).deserialize_map(&mut envelope);
        envelope.is_whole = read.is_ok();
        envelope
    }

    fn refuse(self, problem: ErrorData) -> Received {
        if self.is_whole && self.has_method && self.id.is_none() {
            return Received::Ignored;
        }
        let id = self
            .id
            .and_then(|id| serde_json::from_value::<RequestId>(id).ok());
        Received::Refused(Box::new(ServerJsonRpcMessage::error(problem, id)))
    }
}

impl<'de> Visitor<'de> for &mut Envelope {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(name) = fields.next_key::<String>()? {
            self.has_method |= name == "method";
            if name == "id" {
                self.id = Some(fields.next_value()?);
            } else {
                fields.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}
