//! Each span's name and attributes, by OpenTelemetry's semantic conventions.
//!
//! Only the fields that are named here are exported. Arguments, messages, paths and error texts
//! never are, even if the events hold them.

use cohab::Event;
use opentelemetry::trace::{SpanBuilder, SpanKind};
use opentelemetry::{Array, KeyValue, Value};
use serde_json::Value as Json;

/// Limits the length of a text, because a guest controls the texts in its own events.
const MAX_TEXT: usize = 256;

/// What is known of a span only at its end.
#[derive(Default)]
pub(crate) struct Outcome {
    pub attributes: Vec<KeyValue>,
    /// Its `error.type`, if it failed.
    pub error: Option<String>,
}

impl Outcome {
    pub fn failed(kind: &str) -> Self {
        Self {
            error: Some(kind.into()),
            ..Self::default()
        }
    }
}

fn text(value: &Json) -> Option<String> {
    let text = value.as_str()?;
    Some(text[..text.floor_char_boundary(MAX_TEXT)].into())
}

/// Those of `fields` that hold a text or a whole number.
fn attributes<const N: usize>(fields: [(&'static str, &Json); N]) -> Vec<KeyValue> {
    let attribute = |(name, field): (&'static str, &Json)| {
        let value = field.as_i64().map(Value::from);
        Some(KeyValue::new(name, value.or(text(field).map(Value::from))?))
    };
    fields.into_iter().filter_map(attribute).collect()
}

pub(crate) fn guest(launch: &Event) -> SpanBuilder {
    let program = launch.field("program");
    SpanBuilder::from_name(text(program).unwrap_or_default()).with_attributes(attributes([
        ("cohab.guest.name", &launch.guest().into()),
        ("cohab.guest.program", program),
        ("cohab.guest.role", launch.field("role")),
    ]))
}

pub(crate) fn message(message: &Event) -> SpanBuilder {
    let agent = text(message.field("to")).unwrap_or_default();
    // Drop the `#N` suffix of the guest's name, which would make every span's name unique.
    let stem = agent.rsplit_once('#').map_or(&*agent, |(stem, _)| stem);
    SpanBuilder::from_name(format!("invoke_agent {stem}")).with_attributes(attributes([
        ("gen_ai.operation.name", &"invoke_agent".into()),
        ("gen_ai.agent.name", &stem.into()),
        ("gen_ai.agent.id", message.field("to")),
        ("cohab.message.bytes", message.field("bytes")),
    ]))
}

/// The outcome of an `exit` or a `reply` event. A guest that was stopped has not failed.
pub(crate) fn ended(event: &Event) -> Outcome {
    let status = event.field("status");
    Outcome {
        attributes: attributes([
            ("cohab.status", status),
            ("process.exit.code", event.field("exit_code")),
            ("cohab.reply.bytes", event.field("bytes")),
        ]),
        error: text(status).filter(|status| !matches!(&**status, "ok" | "stopped")),
    }
}

/// `origin` is `scheme://host[:port]`.
pub(crate) fn request(origin: &str, method: Option<&str>) -> SpanBuilder {
    let (scheme, authority) = origin.split_once("://").unwrap_or_default();
    let explicit = authority.rsplit_once(':');
    let explicit = explicit.and_then(|(host, port)| Some((host, port.parse::<u16>().ok()?)));
    let (host, port) = explicit.unwrap_or((authority, if scheme == "https" { 443 } else { 80 }));
    let name = method
        .filter(|&method| method != "_OTHER")
        .unwrap_or("HTTP");
    let span = SpanBuilder::from_name(name.to_owned()).with_kind(SpanKind::Client);
    span.with_attributes(attributes([
        ("http.request.method", &method.into()),
        ("url.scheme", &scheme.into()),
        ("server.address", &host.trim_matches(['[', ']']).into()),
        ("server.port", &port.into()),
    ]))
}

pub(crate) fn response(http: &Event) -> Outcome {
    let status = http.field("status");
    let refusal = status.as_u64().filter(|&status| status >= 400);
    let failure = || http.field("error").is_string().then(|| "failed".into());
    Outcome {
        attributes: attributes([("http.response.status_code", status)]),
        error: refusal.map(|status| status.to_string()).or_else(failure),
    }
}

/// What an agent does between a `guest.KIND.start` event and a `guest.KIND`.
#[derive(Clone, Copy)]
pub(crate) enum Call {
    Model,
    Tool,
}

impl Call {
    pub fn span(self, data: &Json) -> SpanBuilder {
        let (operation, key, subject) = match self {
            Self::Model => ("chat", "gen_ai.request.model", &data["model"]),
            Self::Tool => ("execute_tool", "gen_ai.tool.name", &data["tool"]),
        };
        // The conventions name the provider after the API's format, whoever serves it.
        let provider = match data["api"].as_str() {
            Some("chat" | "responses") => Some("openai"),
            Some("messages") => Some("anthropic"),
            _ => None,
        };
        let name = format!("{operation} {}", text(subject).unwrap_or_default());
        let span = SpanBuilder::from_name(name.trim_end().to_owned()).with_kind(match self {
            Self::Model => SpanKind::Client,
            Self::Tool => SpanKind::Internal,
        });
        span.with_attributes(attributes([
            ("gen_ai.operation.name", &operation.into()),
            ("gen_ai.provider.name", &provider.into()),
            (key, subject),
        ]))
    }

    pub fn outcome(data: &Json) -> Outcome {
        let mut attributes = attributes([
            ("gen_ai.usage.input_tokens", &data["prompt_tokens"]),
            ("gen_ai.usage.output_tokens", &data["completion_tokens"]),
            (
                "gen_ai.usage.reasoning.output_tokens",
                &data["reasoning_tokens"],
            ),
            ("cohab.retries", &data["retries"]),
        ]);
        if let Some(reason) = text(&data["finish_reason"]) {
            let reasons = Value::Array(Array::String(vec![reason.into()]));
            attributes.push(KeyValue::new("gen_ai.response.finish_reasons", reasons));
        }
        // `llm` reports an error as one word. Anything longer is another agent's error message,
        // which must not be exported.
        let is_word =
            |kind: &String| kind.len() <= 16 && kind.bytes().all(|c| c.is_ascii_lowercase());
        let kind = || {
            text(&data["error"])
                .filter(is_word)
                .unwrap_or("failed".into())
        };
        Outcome {
            attributes,
            error: (data["ok"] == false).then(kind),
        }
    }
}
