//! Reading an answer from a response's body.

use std::io::{self, BufRead, Read};
use std::time::{Duration, Instant};

use cohab_guest::http::Body;
use sse_core::{SseDecoder, SseEvent};

use super::answer::{Answer, written_bytes};
use super::api::{Progress, Reader, protocol};
use super::failure::{Failure, LONGEST_ANSWER, LONGEST_STREAM, MOST_TOOL_CALLS};
use crate::settings::Server;

/// How long to wait after the last event for the body's end, which frees the connection for reuse.
const LINGER: Duration = Duration::from_millis(100);

pub struct Incoming<'a> {
    reader: Box<dyn Reader>,
    server: &'a Server,
    /// The bytes that the model has written so far.
    written: usize,
}

impl<'a> Incoming<'a> {
    pub fn new(server: &'a Server) -> Self {
        Self {
            reader: protocol(server.api).reader(),
            server,
            written: 0,
        }
    }

    /// Reads server-sent events. Either the model's finish or `[DONE]` shows that all of them came.
    pub fn read_stream(mut self, mut body: Body) -> Result<Answer, Failure> {
        let mut decoder = SseDecoder::with_limit(LONGEST_ANSWER);
        let (mut progress, mut size) = (Progress::Partial, 0);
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
            size += consumed;
            if size > LONGEST_STREAM {
                return Err(Failure::too_long());
            }
            let event = event.transpose().map_err(|_| Failure::too_long())?;
            let Some(SseEvent::Message(event)) = event else {
                continue;
            };
            progress = match event.data.trim() {
                "" => continue,
                "[DONE]" => Progress::Closed,
                json => self.add(json.as_bytes())?,
            };
            if progress == Progress::Closed {
                body.set_deadline(Instant::now() + LINGER);
                let _ = io::copy(&mut body, &mut io::sink());
                return self.finish(event.data.as_bytes());
            }
        };
        match progress {
            Progress::Partial => Err(Failure::cut_off(&cause)),
            _ => self.finish(b""),
        }
    }

    /// Reads the one document of a server that ignored `stream`.
    pub fn read_document(mut self, body: Body) -> Result<Answer, Failure> {
        let mut json = Vec::new();
        body.take(LONGEST_ANSWER.get() as u64 + 1)
            .read_to_end(&mut json)
            .map_err(|error| Failure::cut_off(&error.to_string()))?;
        if json.len() > LONGEST_ANSWER.get() {
            return Err(Failure::too_long());
        }
        match self.add(&json)? {
            Progress::Partial => Err(Failure::malformed(self.server, "it is not finished", &json)),
            _ => self.finish(&json),
        }
    }

    fn add(&mut self, json: &[u8]) -> Result<Progress, Failure> {
        let event = serde_json::from_slice(json)
            .map_err(|error| Failure::malformed(self.server, &error.to_string(), json))?;
        Failure::check_event(&event)?;
        let deltas = ["choices", "delta"]
            .iter()
            .filter_map(|&name| event.get(name));
        self.written += deltas.map(written_bytes).sum::<usize>();
        if self.written > LONGEST_ANSWER.get() {
            return Err(Failure::too_long());
        }
        self.reader.add(event)
    }

    fn finish(self, last: &[u8]) -> Result<Answer, Failure> {
        let malformed = |cause| Failure::malformed(self.server, cause, last);
        let answer = self.reader.finish();
        let answer = answer.ok_or_else(|| malformed("it has no message"))?;
        if answer.calls.len() > MOST_TOOL_CALLS {
            return Err(Failure::too_long());
        }
        if (answer.calls.iter()).any(|call| call.name.is_empty() || call.id.is_empty()) {
            return Err(malformed("a tool call lacks its name or id"));
        }
        Ok(answer)
    }
}
