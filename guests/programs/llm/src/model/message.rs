//! The conversation, as the API takes it.

use serde::Serialize;
use serde_json::{Map, Value};

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
pub enum Message {
    System {
        content: String,
    },
    User {
        content: String,
    },
    Assistant(Turn),
    Tool {
        tool_call_id: String,
        content: String,
    },
}

#[derive(Default, Serialize)]
pub struct Turn {
    pub content: Option<String>,
    /// Some servers that send this require it back.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning_content: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
}

#[derive(Default, Serialize)]
#[serde(tag = "type", rename = "function")]
pub struct ToolCall {
    pub id: String,
    pub function: Function,
    /// Gemini's thought signature, which it requires back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extra_content: Option<Value>,
}

#[derive(Default, Serialize)]
pub struct Function {
    pub name: String,
    pub arguments: String,
}

impl Function {
    pub fn parse_arguments(&self) -> serde_json::Result<Value> {
        serde_json::from_str::<Map<_, _>>(&self.arguments).map(Value::Object)
    }
}

impl Turn {
    /// Servers that parse the history would refuse every later request over malformed arguments.
    pub fn repair_arguments(&mut self) {
        for ToolCall { function, .. } in &mut self.tool_calls {
            if function.parse_arguments().is_err() {
                function.arguments = "{}".into();
            }
        }
    }

    /// How many bytes the model wrote.
    pub fn size(&self) -> usize {
        let calls = self.tool_calls.iter();
        let arguments: usize = calls.map(|call| call.function.arguments.len()).sum();
        self.content.as_ref().map_or(0, String::len) + self.reasoning_content.len() + arguments
    }
}
