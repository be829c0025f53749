//! Making a request.

use std::collections::BTreeMap;

use cohab_guest::http::{Method, Request, header};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::api::protocol;
use super::failure::Failure;
use crate::settings::{Api, Server};

/// A larger cap is more than models write at once, and servers would refuse it.
const LARGEST_CAP: u64 = 131_072;
/// The Responses API refuses a smaller one.
const SMALLEST_RESPONSES_CAP: u64 = 16;
const ANTHROPIC_VERSION: &str = "2023-06-01";

/// The input that the model continues from.
pub struct Prompt<'a> {
    pub system: Option<&'a str>,
    pub history: &'a mut [Value],
    /// None for a request that is to be answered in text.
    pub tools: Option<&'a [Box<RawValue>]>,
}

/// The fields of a request other than its history and tools.
pub struct Options {
    fields: Map<String, Value>,
    /// Whether the output limit comes from the remaining token budget, and not from the user.
    pub is_capped: bool,
}

impl Options {
    /// `limit_field` is what the server calls the output limit, unless `EXTRA_BODY` names that.
    pub fn new(
        server: &Server,
        prompt: &Prompt,
        limit_field: &str,
        tokens_left: Option<u64>,
    ) -> Self {
        let mut fields = Map::from_iter([
            ("model".into(), server.model.as_str().into()),
            ("stream".into(), true.into()),
        ]);
        fields.extend(protocol(server.api).options(prompt.system));
        let mut names = ["max_completion_tokens", "max_tokens"].into_iter();
        let limit_field = names
            .find(|&name| server.extra_body.get(name).is_some_and(Value::is_u64))
            .unwrap_or(limit_field);
        if let Some(limit) = server.max_output_tokens {
            fields.insert(limit_field.into(), limit.get().into());
        }
        fields.extend(server.extra_body.clone());
        if prompt.tools.is_none() {
            fields.retain(|name, _| name != "tool_choice" && name != "parallel_tool_calls");
        }
        let cap = tokens_left.map(|tokens| match server.api {
            Api::Responses => tokens.max(SMALLEST_RESPONSES_CAP),
            _ => tokens,
        });
        let cap = cap.filter(|&cap| match fields.get(limit_field) {
            Some(limit) => limit.as_u64().is_some_and(|limit| cap < limit),
            None => cap <= LARGEST_CAP,
        });
        fields.extend(cap.map(|cap| (limit_field.into(), cap.into())));
        fields.retain(|_, value| !value.is_null());
        let is_capped = cap.is_some();
        Self { fields, is_capped }
    }

    pub fn has(&self, name: &str) -> bool {
        self.fields.contains_key(name)
    }
}

pub fn body(api: Api, options: &Options, prompt: &Prompt) -> Result<Vec<u8>, Failure> {
    #[derive(Serialize)]
    struct Body<'a> {
        #[serde(flatten)]
        options: &'a Map<String, Value>,
        #[serde(flatten)]
        history: BTreeMap<&'a str, Vec<&'a Value>>,
        #[serde(skip_serializing_if = "<[_]>::is_empty")]
        tools: &'a [Box<RawValue>],
    }

    let preamble = protocol(api).preamble(prompt.system);
    let items = preamble.iter().chain(prompt.history.iter()).collect();
    serde_json::to_vec(&Body {
        options: &options.fields,
        history: [(api.history_field(), items)].into(),
        tools: prompt.tools.unwrap_or_default(),
    })
    .map_err(unsendable)
}

/// A server that has answered a request with this `idempotency_key` may give that answer again.
pub fn post<'a>(
    server: &Server,
    body: &'a [u8],
    idempotency_key: &str,
    retries: u32,
) -> Result<Request<&'a [u8]>, Failure> {
    let mut request = Request::builder()
        .method(Method::POST)
        .uri(&server.endpoint)
        .header(header::CONTENT_TYPE, "application/json")
        .header(header::CONTENT_LENGTH, body.len())
        .header(header::ACCEPT, "text/event-stream, application/json")
        .header(
            header::USER_AGENT,
            concat!("cohab-llm/", env!("CARGO_PKG_VERSION")),
        )
        .header("idempotency-key", idempotency_key)
        // What OpenAI's and Anthropic's own clients send, and so what gateways read.
        .header("x-stainless-retry-count", retries);
    if server.api == Api::Messages {
        request = request.header("anthropic-version", ANTHROPIC_VERSION);
    }
    if let Some((name, value)) = &server.key_header {
        request = request.header(*name, value);
    }
    request.body(body).map_err(unsendable)
}

fn unsendable(cause: impl std::fmt::Display) -> Failure {
    Failure::protocol(format!("cannot make the request: {cause}"))
}
