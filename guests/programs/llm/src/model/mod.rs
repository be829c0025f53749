//! Calling the model: one request, its retries and its event.

mod failure;
mod message;
mod stream;

use std::time::{Duration, Instant};

use cohab_guest::http::{Client, Method, Request, header};
use cohab_guest::wasip2::random::random::get_random_u64;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use self::failure::{Failure, Kind};
pub use self::message::{Message, ToolCall, Turn};
use self::stream::Answer;
use crate::progress;
use crate::settings::Server;

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(120);
/// For servers that report no usage.
const BYTES_PER_TOKEN: usize = 4;

pub struct Model {
    server: Server,
    /// Most servers know only `max_tokens`, which OpenAI's newer models refuse.
    limit_field: &'static str,
}

pub struct Completion {
    pub turn: Turn,
    pub finish_reason: Option<String>,
    pub usage: Usage,
}

pub struct Usage {
    prompt: u64,
    completion: u64,
    estimated: bool,
}

impl Usage {
    fn of(answer: &Answer, request_size: usize) -> Self {
        let reported = answer.usage.as_ref();
        let prompt = reported.and_then(|usage| usage.prompt_tokens);
        let completion = reported.and_then(|usage| usage.completion_tokens);
        let estimate = |size: usize| size.div_ceil(BYTES_PER_TOKEN) as u64;
        Self {
            prompt: prompt.unwrap_or(estimate(request_size)),
            completion: completion.unwrap_or(estimate(answer.turn.size())),
            estimated: prompt.and(completion).is_none(),
        }
    }

    pub fn total(&self) -> u64 {
        self.prompt.saturating_add(self.completion)
    }
}

impl Model {
    pub fn new(server: Server) -> Self {
        Self {
            server,
            limit_field: "max_tokens",
        }
    }

    /// The model's next turn.
    pub fn complete(
        &mut self,
        history: &[Message],
        tools: &[Box<RawValue>],
    ) -> Result<Completion, Failure> {
        let started = Instant::now();
        let mut retries = 0;
        let outcome = loop {
            let failure = match self.attempt(history, tools) {
                Ok(completion) => break Ok(completion),
                Err(failure) => failure,
            };
            if let Err(failure) = self.prepare_retry(failure, &mut retries) {
                break Err(failure);
            }
        };
        let mut event = match &outcome {
            Ok(completion) => json!({
                "prompt_tokens": completion.usage.prompt,
                "completion_tokens": completion.usage.completion,
                "estimated": completion.usage.estimated,
                "finish_reason": completion.finish_reason,
                "tool_calls": completion.turn.tool_calls.len(),
            }),
            Err(failure) => json!({"error": failure.kind.name()}),
        };
        event["model"] = self.server.model.as_str().into();
        event["ok"] = outcome.is_ok().into();
        event["retries"] = retries.into();
        progress::emit("model_call", started, event);
        outcome
    }

    /// Waits until the next attempt is due, or hands back a failure that is final.
    fn prepare_retry(&mut self, mut failure: Failure, retries: &mut u32) -> Result<(), Failure> {
        let delay = match failure.kind {
            Kind::RenamedLimit
                if self.server.max_output_tokens.is_some() && self.limit_field == "max_tokens" =>
            {
                self.limit_field = "max_completion_tokens";
                return Ok(());
            }
            Kind::Unavailable(Some(delay)) => delay,
            Kind::Unavailable(None) | Kind::Connection => backoff(*retries),
            _ => return Err(failure),
        };
        let seconds = delay.as_secs_f64();
        if delay > LONGEST_RETRY_AFTER {
            failure.message += &format!(" (it asks for a wait of {seconds:.0} s)");
            return Err(failure);
        }
        if *retries == self.server.max_retries {
            failure.message += &format!(" (MAX_RETRIES is {retries})");
            return Err(failure);
        }
        progress::show(&format!("retrying in {seconds:.1} s: {}", failure.message));
        std::thread::sleep(delay);
        *retries += 1;
        Ok(())
    }

    fn attempt(&self, history: &[Message], tools: &[Box<RawValue>]) -> Result<Completion, Failure> {
        let body = self.body(history, tools)?;
        let mut request = Request::builder()
            .method(Method::POST)
            .uri(&self.server.endpoint)
            .header(header::CONTENT_TYPE, "application/json")
            .header(header::CONTENT_LENGTH, body.len())
            .header(header::ACCEPT, "text/event-stream, application/json")
            .header(
                header::USER_AGENT,
                concat!("cohab-llm/", env!("CARGO_PKG_VERSION")),
            );
        if let Some(authorization) = &self.server.authorization {
            request = request.header(header::AUTHORIZATION, authorization);
        }
        let request = request.body(body.as_slice()).map_err(unsendable)?;
        let response = Client::new()
            .send(request)
            .map_err(|error| Failure::of_request(&error, &self.server))?;
        if !response.status().is_success() {
            return Err(Failure::of_response(response, &self.server));
        }
        let media_type = response.headers().get(header::CONTENT_TYPE);
        let answer =
            if media_type.is_none_or(|name| name.as_bytes().starts_with(b"text/event-stream")) {
                Answer::from_stream(response.into_body())?
            } else {
                Answer::from_document(response.into_body())?
            };
        Ok(Completion {
            usage: Usage::of(&answer, body.len()),
            turn: answer.turn,
            finish_reason: answer.finish_reason,
        })
    }

    fn body(&self, messages: &[Message], tools: &[Box<RawValue>]) -> Result<Vec<u8>, Failure> {
        #[derive(Serialize)]
        struct Body<'a> {
            #[serde(flatten)]
            options: Map<String, Value>,
            messages: &'a [Message],
            #[serde(skip_serializing_if = "<[_]>::is_empty")]
            tools: &'a [Box<RawValue>],
        }

        let mut options = Map::from_iter([
            ("model".into(), self.server.model.as_str().into()),
            ("stream".into(), true.into()),
            ("stream_options".into(), json!({"include_usage": true})),
        ]);
        if let Some(limit) = self.server.max_output_tokens {
            options.insert(self.limit_field.into(), limit.get().into());
        }
        options.extend(self.server.extra_body.clone());
        options.retain(|_, value| !value.is_null());
        serde_json::to_vec(&Body {
            options,
            messages,
            tools,
        })
        .map_err(unsendable)
    }
}

fn unsendable(cause: impl std::fmt::Display) -> Failure {
    Failure::protocol(format!("cannot make the request: {cause}"))
}

/// Doubles each time, less up to a quarter at random so that agents do not all return at once.
fn backoff(retries: u32) -> Duration {
    let full = FIRST_BACKOFF
        .saturating_mul(2u32.saturating_pow(retries))
        .min(LONGEST_BACKOFF);
    full.mul_f64(1.0 - get_random_u64() as f64 / u64::MAX as f64 / 4.0)
}
