//! Why a model call failed, and whether another try could help.

use std::num::NonZeroUsize;
use std::time::{Duration, SystemTime};

use cohab_guest::http::{self, Body, ErrorCode, HeaderMap, Response, StatusCode};
use serde_json::{Map, Value};

use super::server_error::ServerError;
use crate::progress::one_line;
use crate::settings::Server;

pub const LONGEST_ANSWER: NonZeroUsize = NonZeroUsize::new(16 << 20).unwrap();
/// Each token of a stream comes in some 300 bytes of JSON.
pub const LONGEST_STREAM: usize = 256 << 20;
pub const MOST_TOOL_CALLS: usize = 1024;

const LIMIT_NAMES: [&str; 4] = [
    "max_tokens",
    "max_output_tokens",
    "maxoutputtokens",
    "max_new_tokens",
];

pub struct Failure {
    pub kind: Kind,
    pub message: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A rate limit or a server's fault, and how long it asked us to wait.
    Unavailable(Option<Duration>),
    Connection,
    /// The server itself broke the answer off.
    Aborted,
    Denied,
    BadKey,
    ContextFull,
    /// The model takes `max_completion_tokens` in place of `max_tokens`.
    RenamedLimit,
    BadLimit,
    BadRequest,
    /// llama.cpp's status 500 for malformed tool arguments, in the history or in the answer.
    BadArguments,
    Refused,
    Protocol,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Unavailable(_) | Self::Aborted | Self::BadArguments => "unavailable",
            Self::Connection => "connection",
            Self::Denied => "denied",
            Self::BadKey => "key",
            Self::ContextFull => "context",
            Self::RenamedLimit | Self::BadLimit | Self::BadRequest | Self::Refused => "refused",
            Self::Protocol => "protocol",
        }
    }
}

impl Failure {
    fn new(kind: Kind, message: String) -> Self {
        Self { kind, message }
    }

    pub fn is_context_full(&self) -> bool {
        self.kind == Kind::ContextFull
    }

    pub fn protocol(message: String) -> Self {
        Self::new(Kind::Protocol, message)
    }

    pub fn cut_off(cause: &str) -> Self {
        Self::new(
            Kind::Connection,
            format!("the model's answer was cut off: {cause}"),
        )
    }

    pub fn aborted(reason: &str) -> Self {
        let message = format!("the model's answer was cut off: its finish reason is {reason}");
        Self::new(Kind::Aborted, message)
    }

    pub fn too_long() -> Self {
        Self::protocol(format!(
            "the model's answer went over {} MiB, {} MiB of events or {MOST_TOOL_CALLS} \
             tool calls",
            LONGEST_ANSWER.get() >> 20,
            LONGEST_STREAM >> 20,
        ))
    }

    pub fn malformed(server: &Server, cause: &str, body: &[u8]) -> Self {
        Self::protocol(format!(
            "the server's answer is not {} ({cause}); check {} and LLM_API: {}",
            server.api.answer_name(),
            server.url_variable,
            one_line(&String::from_utf8_lossy(body))
        ))
    }

    /// No response came.
    pub fn of_request(error: &http::Error, server: &Server) -> Self {
        use ErrorCode::*;
        let kind = match error {
            http::Error::Host(HttpRequestDenied | DestinationIpProhibited) => Kind::Denied,
            http::Error::Host(TlsCertificateError | TlsProtocolError | HttpRequestUriInvalid) => {
                Kind::Protocol
            }
            // This limit counts over the sandbox's whole life, so waiting cannot help.
            http::Error::Host(InternalError(Some(cause))) if cause.contains("`requests` limit") => {
                Kind::Denied
            }
            _ => Kind::Connection,
        };
        Self::new(kind, format!("cannot reach {}: {error}", address(server)))
    }

    /// The response's status is not a success.
    pub fn of_response(response: Response<Body>, server: &Server) -> Self {
        let (head, body) = response.into_parts();
        let error = ServerError::read(body);
        let said = format!("{} answered {}", address(server), head.status);
        let (key, detail) = (&server.key_variable, &error.message);
        let (kind, message) = match head.status {
            // The body is left out, because servers quote the key that they refuse.
            StatusCode::UNAUTHORIZED if server.key_header.is_some() => (
                Kind::BadKey,
                format!("{said}: check {key}, and that the secret's rules cover this server"),
            ),
            StatusCode::UNAUTHORIZED => (
                Kind::BadKey,
                format!("{said}, and this agent has no {key}; give it that secret"),
            ),
            StatusCode::TOO_MANY_REQUESTS if error.mentions(&["insufficient_quota"]) => {
                (Kind::Refused, format!("{said}: {detail}"))
            }
            StatusCode::PAYLOAD_TOO_LARGE => return Self::context_full(&error),
            status if status != StatusCode::TOO_MANY_REQUESTS && error.is_context_full() => {
                return Self::context_full(&error);
            }
            StatusCode::INTERNAL_SERVER_ERROR if error.mentions(&["parse tool call arguments"]) => {
                (Kind::BadArguments, format!("{said}: {detail}"))
            }
            status if should_retry(status, &head.headers) => (
                Kind::Unavailable(retry_after(&head.headers)),
                format!("{said}: {detail}"),
            ),
            StatusCode::BAD_REQUEST if error.mentions(&["max_completion_tokens"]) => {
                (Kind::RenamedLimit, format!("{said}: {detail}"))
            }
            status if status == StatusCode::NOT_FOUND || status.is_redirection() => (
                Kind::Refused,
                format!(
                    "{said}; check MODEL ({}), {} and LLM_API: {detail}",
                    server.model, server.url_variable
                ),
            ),
            status => (
                match status.as_u16() {
                    400 | 422 if error.mentions(&LIMIT_NAMES) => Kind::BadLimit,
                    400 | 422 => Kind::BadRequest,
                    _ => Kind::Refused,
                },
                format!("{said} for model {}: {detail}", server.model),
            ),
        };
        Self::new(kind, message)
    }

    /// Fails for an event, or a part of one, that reports an error.
    pub fn check_event(event: &Map<String, Value>) -> Result<(), Self> {
        let error = match event.get("error").filter(|error| !error.is_null()) {
            Some(error) => ServerError::from_json(error),
            None if event.get("type").is_some_and(|name| name == "error") => {
                ServerError::from_json(&event.clone().into())
            }
            None => return Ok(()),
        };
        Err(Self::in_stream(&error))
    }

    fn in_stream(error: &ServerError) -> Self {
        if error.is_context_full() {
            return Self::context_full(error);
        }
        let transient = error.status.is_some_and(is_transient)
            || error.mentions(&["server_error", "api_error", "overloaded", "rate_limit"]);
        let kind = if transient {
            Kind::Aborted
        } else {
            Kind::Refused
        };
        Self::new(
            kind,
            format!("the server failed while it answered: {}", error.message),
        )
    }

    fn context_full(error: &ServerError) -> Self {
        let message = format!("the model's context is full: {}", error.message);
        Self::new(Kind::ContextFull, message)
    }
}

fn is_transient(status: u64) -> bool {
    matches!(status, 408 | 409 | 429 | 500..=599)
}

/// OpenAI and Anthropic may send `x-should-retry`, which overrides the status.
fn should_retry(status: StatusCode, headers: &HeaderMap) -> bool {
    let said = headers.get("x-should-retry");
    let said = said.and_then(|said| said.to_str().ok()?.parse().ok());
    said.unwrap_or(is_transient(status.as_u16().into()))
}

/// `Retry-After` is seconds or a date. OpenAI and Azure send the finer `retry-after-ms` too.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    let number = |name, per_second: f64| {
        Duration::try_from_secs_f64(text(name)?.trim().parse::<f64>().ok()? / per_second).ok()
    };
    let date = || {
        let moment = httpdate::parse_http_date(text("retry-after")?).ok()?;
        moment.duration_since(SystemTime::now()).ok()
    };
    number("retry-after-ms", 1000.0)
        .or(number("retry-after", 1.0))
        .or_else(date)
}

/// The server's host and port. The path and query are left out, as they may hold a token.
fn address(server: &Server) -> String {
    let host = server.endpoint.host().unwrap_or_default();
    match server.endpoint.port() {
        Some(port) => format!("{host}:{port}"),
        None => host.into(),
    }
}
