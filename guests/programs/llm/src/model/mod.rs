//! Calling the model: one request, its retries and its event.

mod answer;
mod api;
mod failure;
mod request;
mod retry;
mod server_error;
mod stream;

use cohab_guest::http::{Client, header};
use cohab_guest::wasip2::random::random::get_random_u64;
use serde_json::{Value, json};

use self::answer::written_bytes;
pub use self::answer::{Answer, Stop, ToolCall, ToolOutput, estimate_tokens, parse_arguments};
pub use self::api::{Protocol, user_message};
pub use self::failure::Failure;
use self::failure::Kind;
use self::request::Options;
pub use self::request::Prompt;
use self::retry::Retries;
use self::stream::Incoming;
use crate::budget::Budget;
use crate::progress::Call;
use crate::settings::{Api, Server};

pub struct Model {
    server: Server,
    /// Most chat servers know only `max_tokens`, which OpenAI's newer models refuse.
    limit_field: &'static str,
    has_answered: bool,
}

pub struct Completion {
    pub answer: Answer,
    /// These are estimates where the server reported none.
    pub prompt_tokens: u64,
    pub completion_tokens: u64,
}

impl Completion {
    fn new(answer: Answer, request_size: usize) -> Self {
        let written = || estimate_tokens(answer.items.iter().map(written_bytes).sum());
        Self {
            prompt_tokens: answer.usage.prompt.unwrap_or(estimate_tokens(request_size)),
            completion_tokens: answer.usage.completion.unwrap_or_else(written),
            answer,
        }
    }

    pub fn tokens(&self) -> u64 {
        self.prompt_tokens.saturating_add(self.completion_tokens)
    }

    fn event(&self) -> Value {
        let usage = &self.answer.usage;
        let mut event = json!({
            "prompt_tokens": self.prompt_tokens,
            "completion_tokens": self.completion_tokens,
            "estimated": usage.prompt.and(usage.completion).is_none(),
            "finish_reason": self.answer.finish_reason,
            "tool_calls": self.answer.calls.len(),
        });
        if let Some(tokens) = usage.reasoning {
            event["reasoning_tokens"] = tokens.into();
        }
        event
    }
}

impl Model {
    pub fn new(server: Server) -> Self {
        Self {
            limit_field: match server.api {
                Api::Responses => "max_output_tokens",
                Api::Chat | Api::Messages => "max_tokens",
            },
            server,
            has_answered: false,
        }
    }

    pub fn protocol(&self) -> &'static dyn Protocol {
        api::protocol(self.server.api)
    }

    /// Gets the model's next turn, and charges its tokens to `budget`.
    pub fn complete(&mut self, prompt: Prompt, budget: &mut Budget) -> Result<Completion, Failure> {
        let about = json!({"model": self.server.model, "api": self.server.api.name()});
        let logged = Call::start("model_call", about);
        let mut retries = Retries::new(self.server.max_retries);
        let outcome = self.negotiate(prompt, budget.left(), &mut retries);
        let mut event = match &outcome {
            Ok(completion) => {
                budget.spend(completion.tokens());
                completion.event()
            }
            Err(failure) => json!({"error": failure.kind.name()}),
        };
        event["ok"] = outcome.is_ok().into();
        event["retries"] = retries.count.into();
        logged.finish(event);
        outcome
    }

    /// Sends the request. If the server refuses a part that the request can do without, changes
    /// that part and sends it again. Each change is made once.
    fn negotiate(
        &mut self,
        prompt: Prompt,
        tokens_left: u64,
        retries: &mut Retries,
    ) -> Result<Completion, Failure> {
        let (api, mut cap) = (self.server.api, Some(tokens_left));
        loop {
            let options = Options::new(&self.server, &prompt, self.limit_field, cap);
            let failure = match self.send(&request::body(api, &options, &prompt)?, retries) {
                Ok(completion) => return Ok(completion),
                Err(failure) => failure,
            };
            let can_rename =
                api == Api::Chat && self.limit_field == "max_tokens" && options.has("max_tokens");
            match failure.kind {
                Kind::RenamedLimit if can_rename => self.limit_field = "max_completion_tokens",
                // The cap is too low for the thinking that `EXTRA_BODY` asks for.
                Kind::BadLimit
                    if options.is_capped && failure.message.contains("budget_tokens") =>
                {
                    let message = format!(
                        "stopped without an answer, with {tokens_left} tokens of MAX_TOTAL_TOKENS \
                         left: {}",
                        failure.message
                    );
                    return Err(Failure { message, ..failure });
                }
                // The server's own limit is lower than the cap, so the cap is not needed.
                Kind::RenamedLimit | Kind::BadLimit | Kind::ContextFull if options.is_capped => {
                    cap = None;
                }
                // Some servers parse the history, and would refuse every later request too.
                Kind::BadRequest | Kind::BadArguments
                    if api::repair_arguments(self.protocol(), prompt.history) => {}
                Kind::BadArguments => {
                    let kind = Kind::Unavailable(None);
                    retries.wait(Failure { kind, ..failure }, self.has_answered)?;
                }
                _ => return Err(failure),
            }
        }
    }

    fn send(&mut self, body: &[u8], retries: &mut Retries) -> Result<Completion, Failure> {
        let new_key = || format!("cohab-{:016x}{:016x}", get_random_u64(), get_random_u64());
        let mut key = new_key();
        loop {
            let failure = match self.attempt(body, &key, retries.count) {
                Ok(answer) => return Ok(Completion::new(answer, body.len())),
                Err(failure) => failure,
            };
            // The same idempotency key would bring the same broken answer back.
            if failure.kind == Kind::Aborted {
                key = new_key();
            }
            retries.wait(failure, self.has_answered)?;
        }
    }

    fn attempt(&mut self, body: &[u8], key: &str, retries: u32) -> Result<Answer, Failure> {
        let server = &self.server;
        let response = Client::new()
            .send(request::post(server, body, key, retries)?)
            .map_err(|error| Failure::of_request(&error, server))?;
        // 502 and 504 come from a proxy or a gateway, not from the server itself.
        self.has_answered |= !matches!(response.status().as_u16(), 502 | 504);
        if !response.status().is_success() {
            return Err(Failure::of_response(response, server));
        }
        let incoming = Incoming::new(server);
        let media_type = response.headers().get(header::CONTENT_TYPE);
        if media_type.is_none_or(|name| name.as_bytes().starts_with(b"text/event-stream")) {
            incoming.read_stream(response.into_body())
        } else {
            incoming.read_document(response.into_body())
        }
    }
}
