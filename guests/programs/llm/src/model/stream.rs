//! Putting an answer together from its chunks.

use std::io::{self, BufRead, Read};
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use cohab_guest::http::Body;
use cohab_guest::wasip2::random::random::get_random_u64;
use serde::Deserialize;
use serde_json::Value;
use sse_core::{SseDecoder, SseEvent};

use super::failure::{Failure, ServerError};
use super::message::{ToolCall, Turn};
use crate::progress::one_line;

const LONGEST_ANSWER: NonZeroUsize = NonZeroUsize::new(16 << 20).unwrap();
const MOST_TOOL_CALLS: usize = 1024;
/// How long to wait after `[DONE]` for the body's end, which frees the connection for reuse.
const LINGER: Duration = Duration::from_millis(100);
/// The finish reasons with which vLLM, Mistral and DeepSeek break off an answer.
const BROKEN_OFF: [&str; 4] = ["error", "abort", "aborted", "insufficient_system_resource"];

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<ReportedUsage>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    /// In place of `delta`, from a server that does not stream.
    message: Option<Delta>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Delta {
    content: Option<String>,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    tool_calls: Option<Vec<CallDelta>>,
}

#[derive(Deserialize)]
struct CallDelta {
    index: Option<u64>,
    id: Option<String>,
    function: Option<FunctionDelta>,
    extra_content: Option<Value>,
}

#[derive(Deserialize)]
struct FunctionDelta {
    name: Option<String>,
    arguments: Option<Value>,
}

#[derive(Deserialize)]
pub struct ReportedUsage {
    pub prompt_tokens: Option<u64>,
    pub completion_tokens: Option<u64>,
}

#[derive(Default)]
pub struct Answer {
    pub turn: Turn,
    pub finish_reason: Option<String>,
    pub usage: Option<ReportedUsage>,
    /// The server's index for each of the turn's calls.
    indices: Vec<Option<u64>>,
}

impl Answer {
    /// Reads server-sent events. Either a finish reason or `[DONE]` shows that all of them came.
    pub fn from_stream(mut body: Body) -> Result<Self, Failure> {
        let mut answer = Self::default();
        let mut decoder = SseDecoder::with_limit(LONGEST_ANSWER);
        let cause = loop {
            let mut unread = match body.fill_buf() {
                Ok([]) => break "it ended before the model did".into(),
                Ok(bytes) => bytes,
                Err(error) => break error.to_string(),
            };
            let available = unread.len();
            let event = decoder.next(&mut unread);
            let consumed = available - unread.len();
            body.consume(consumed);
            match event.transpose().map_err(|_| too_long())? {
                Some(SseEvent::Message(event)) => match event.data.trim() {
                    "" => {}
                    "[DONE]" => {
                        body.set_deadline(Instant::now() + LINGER);
                        let _ = io::copy(&mut body, &mut io::sink());
                        return Ok(answer.finish());
                    }
                    json => answer.add(json.as_bytes())?,
                },
                Some(SseEvent::Retry(_)) | None => {}
            }
        };
        match answer.finish_reason {
            Some(_) => Ok(answer.finish()),
            None => Err(Failure::cut_off(&cause)),
        }
    }

    /// Reads the one document of a server that ignored `stream`.
    pub fn from_document(body: Body) -> Result<Self, Failure> {
        let mut json = Vec::new();
        body.take(LONGEST_ANSWER.get() as u64)
            .read_to_end(&mut json)
            .map_err(|error| Failure::cut_off(&error.to_string()))?;
        let mut answer = Self::default();
        answer.add(&json)?;
        match answer.finish_reason {
            Some(_) => Ok(answer.finish()),
            None => Err(not_a_completion(&json, "it has no finished choice")),
        }
    }

    fn add(&mut self, json: &[u8]) -> Result<(), Failure> {
        let chunk: Chunk = serde_json::from_slice(json)
            .map_err(|error| not_a_completion(json, &error.to_string()))?;
        if let Some(error) = chunk.error {
            return Err(Failure::in_stream(&ServerError::from_json(&error)));
        }
        self.usage = chunk.usage.or(self.usage.take());
        for choice in chunk.choices.into_iter().flatten() {
            let reason = choice.finish_reason.filter(|reason| !reason.is_empty());
            if let Some(reason) = reason.as_deref().filter(|name| BROKEN_OFF.contains(name)) {
                return Err(Failure::cut_off(&format!("its finish reason is {reason}")));
            }
            self.finish_reason = reason.or(self.finish_reason.take());
            let Some(delta) = choice.delta.or(choice.message) else {
                continue;
            };
            for text in [delta.content, delta.refusal].into_iter().flatten() {
                self.turn.content.get_or_insert_default().push_str(&text);
            }
            self.turn.reasoning_content.extend(delta.reasoning_content);
            for call in delta.tool_calls.into_iter().flatten() {
                self.add_to_call(call)?;
            }
        }
        if self.turn.size() > LONGEST_ANSWER.get() {
            return Err(too_long());
        }
        Ok(())
    }

    /// Some servers send no index, or the same for every call, so a new id starts a call too.
    fn add_to_call(&mut self, delta: CallDelta) -> Result<(), Failure> {
        let calls = &mut self.turn.tool_calls;
        let id = delta.id.filter(|id| !id.is_empty());
        let position = self
            .indices
            .iter()
            .rposition(|&index| delta.index.is_none() || index == delta.index)
            .filter(|&at| {
                calls[at].id.is_empty() || id.as_ref().is_none_or(|id| *id == calls[at].id)
            });
        let call = match position {
            Some(at) => &mut calls[at],
            None if calls.len() == MOST_TOOL_CALLS => return Err(too_long()),
            None => {
                self.indices.push(delta.index);
                calls.push_mut(ToolCall::default())
            }
        };
        if let Some(id) = id {
            call.id = id;
        }
        call.extra_content = delta.extra_content.or(call.extra_content.take());
        let Some(function) = delta.function else {
            return Ok(());
        };
        // A name may come in parts, or whole in every chunk.
        let name = function.name.filter(|name| *name != call.function.name);
        call.function.name.extend(name);
        match function.arguments {
            Some(Value::String(part)) => call.function.arguments += &part,
            Some(parsed) => call.function.arguments += &parsed.to_string(),
            None => {}
        }
        Ok(())
    }

    fn finish(mut self) -> Self {
        for call in &mut self.turn.tool_calls {
            if call.id.is_empty() {
                call.id = format!("call_{:016x}", get_random_u64());
            }
        }
        self
    }
}

fn too_long() -> Failure {
    let mib = LONGEST_ANSWER.get() >> 20;
    Failure::protocol(format!(
        "the model's answer went over {mib} MiB or {MOST_TOOL_CALLS} tool calls"
    ))
}

fn not_a_completion(body: &[u8], cause: &str) -> Failure {
    let body = one_line(&String::from_utf8_lossy(body));
    Failure::protocol(format!(
        "the server's answer is not a chat completion ({cause}); check OPENAI_BASE_URL: {body}"
    ))
}
