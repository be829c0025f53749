//! Why a model call failed, and whether another try could help.

use std::io::Read;
use std::time::{Duration, SystemTime};

use cohab_guest::http::{self, Body, ErrorCode, HeaderMap, Response, StatusCode};
use serde_json::Value;

use crate::progress::one_line;
use crate::settings::Server;

const LONGEST_ERROR: u64 = 64 * 1024;

/// The API has no code for a full context that all servers use.
const FULL_CONTEXT_PHRASES: [&str; 7] = [
    "context_length_exceeded",
    "context length",
    "context size",
    "context window",
    "maximum model length",
    "prompt is too long",
    "exceeds the maximum number of tokens",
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
    Denied,
    BadKey,
    ContextFull,
    /// The model takes `max_completion_tokens` in place of `max_tokens`.
    RenamedLimit,
    Refused,
    Protocol,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Unavailable(_) => "unavailable",
            Self::Connection => "connection",
            Self::Denied => "denied",
            Self::BadKey => "key",
            Self::ContextFull => "context",
            Self::RenamedLimit | Self::Refused => "refused",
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

    /// No response came.
    pub fn of_request(error: &http::Error, server: &Server) -> Self {
        use ErrorCode::*;
        let kind = match error {
            http::Error::Host(HttpRequestDenied | DestinationIpProhibited) => Kind::Denied,
            http::Error::Host(TlsCertificateError | TlsProtocolError | HttpRequestUriInvalid) => {
                Kind::Protocol
            }
            // It counts over the sandbox's life, so waiting cannot help.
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
            StatusCode::UNAUTHORIZED if server.authorization.is_some() => (
                Kind::BadKey,
                format!("{said}: check {key}, and that the secret's rules cover this server"),
            ),
            StatusCode::UNAUTHORIZED => (
                Kind::BadKey,
                format!("{said}, and this agent has no {key}; give it that secret"),
            ),
            StatusCode::TOO_MANY_REQUESTS if error.mentions("insufficient_quota") => {
                (Kind::Refused, format!("{said}: {detail}"))
            }
            StatusCode::PAYLOAD_TOO_LARGE => return Self::context_full(&error),
            status if status != StatusCode::TOO_MANY_REQUESTS && error.is_context_full() => {
                return Self::context_full(&error);
            }
            status if is_transient(status.as_u16().into()) => (
                Kind::Unavailable(retry_after(&head.headers)),
                format!("{said}: {detail}"),
            ),
            StatusCode::BAD_REQUEST if error.mentions("max_completion_tokens") => {
                (Kind::RenamedLimit, format!("{said}: {detail}"))
            }
            status if status == StatusCode::NOT_FOUND || status.is_redirection() => (
                Kind::Refused,
                format!(
                    "{said}; check MODEL ({}) and OPENAI_BASE_URL: {detail}",
                    server.model
                ),
            ),
            _ => (
                Kind::Refused,
                format!("{said} for model {}: {detail}", server.model),
            ),
        };
        Self::new(kind, message)
    }

    /// An error that came in place of a chunk.
    pub fn in_stream(error: &ServerError) -> Self {
        if error.is_context_full() {
            return Self::context_full(error);
        }
        let transient = error.status.is_some_and(is_transient)
            || ["server_error", "overloaded", "rate_limit"]
                .iter()
                .any(|word| error.mentions(word));
        let kind = if transient {
            Kind::Unavailable(None)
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

/// An error's body. Servers differ in where they put its message and its code.
pub struct ServerError {
    message: String,
    status: Option<u64>,
    lowercase_body: String,
}

impl ServerError {
    fn read(body: Body) -> Self {
        let mut bytes = Vec::new();
        // The status is the failure; whatever came of the body only explains it.
        let _ = body.take(LONGEST_ERROR).read_to_end(&mut bytes);
        let json = serde_json::from_slice(&bytes);
        Self::from_json(&json.unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into()))
    }

    pub fn from_json(body: &Value) -> Self {
        let places = [
            "/error/message",
            "/0/error/message",
            "/message",
            "/error",
            "/detail",
            "",
        ];
        let message = places
            .iter()
            .find_map(|place| body.pointer(place)?.as_str());
        let whole = body.to_string();
        Self {
            message: match one_line(message.unwrap_or(&whole)) {
                blank if blank.is_empty() => "(no explanation)".into(),
                message => message,
            },
            status: body["code"].as_u64(),
            lowercase_body: whole.to_lowercase(),
        }
    }

    fn mentions(&self, phrase: &str) -> bool {
        self.lowercase_body.contains(phrase)
    }

    fn is_context_full(&self) -> bool {
        FULL_CONTEXT_PHRASES
            .iter()
            .any(|phrase| self.mentions(phrase))
    }
}

fn is_transient(status: u64) -> bool {
    matches!(status, 408 | 429 | 500..=599)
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

/// Without the path and query, which may hold a token.
fn address(server: &Server) -> String {
    let host = server.endpoint.host().unwrap_or_default();
    match server.endpoint.port() {
        Some(port) => format!("{host}:{port}"),
        None => host.into(),
    }
}
