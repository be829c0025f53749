//! Turns one sandbox's events into spans, each under the span that caused it.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use cohab::Event;
use opentelemetry::trace::{Span as _, SpanBuilder, SpanId, Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::trace::{SdkTracer, Span};

use crate::conventions::{self, Call, Outcome};

/// A guest can start calls and never end them, so only this many are kept open.
const MAX_OPEN: usize = 1024;

pub(crate) struct Spans<'a> {
    maker: Maker<'a>,
    guests: HashMap<String, GuestSpans>,
    messages: HashMap<u64, Open>,
}

struct Maker<'a> {
    tracer: &'a SdkTracer,
    root: &'a Context,
    sandbox: String,
}

/// A span that has begun, and what its children need of it.
struct Open {
    span: Span,
    context: Context,
}

struct GuestSpans {
    life: Open,
    /// For a process, the guest that launched it and the span that it was launched in.
    origin: Option<(String, SpanId)>,
    /// The message that it is answering.
    message: Option<Context>,
    /// Its calls of a model or a tool, oldest first, by their numbers.
    calls: Vec<(Option<u64>, Open)>,
    requests: Vec<Request>,
}

/// An HTTP request that has been admitted. Its span is made at its end, when its method is known.
struct Request {
    origin: String,
    started: SystemTime,
    parent: Context,
}

impl<'a> Spans<'a> {
    pub fn new(tracer: &'a SdkTracer, root: &'a Context, sandbox: String) -> Self {
        Self {
            maker: Maker {
                tracer,
                root,
                sandbox,
            },
            guests: HashMap::new(),
            messages: HashMap::new(),
        }
    }

    pub fn record(&mut self, event: &Event) {
        let (maker, time) = (&self.maker, event.time());
        let id = || event.field("id").as_u64().unwrap_or_default();
        let name = event.guest().unwrap_or_default();
        match (event.kind(), self.guests.get_mut(name)) {
            ("launch", _) => {
                let launcher = event.field("parent").as_str();
                let parent = self.cause(launcher);
                let launcher = launcher.filter(|_| event.field("role") == "process");
                let guest = GuestSpans {
                    origin: launcher.map(|name| (name.into(), span_id(parent))),
                    life: maker.start(conventions::guest(event), time, parent),
                    message: None,
                    calls: Vec::new(),
                    requests: Vec::new(),
                };
                self.guests.insert(name.into(), guest);
            }
            ("exit", _) => {
                if let Some(guest) = self.guests.remove(name) {
                    guest.end(maker, event);
                }
            }
            ("message", _) => {
                let span =
                    maker.start(conventions::message(event), time, self.cause(event.guest()));
                self.messages.insert(id(), span);
            }
            ("message.start", Some(guest)) => {
                guest.message = self.messages.get(&id()).map(|open| open.context.clone());
            }
            ("reply", guest) => {
                if let Some(guest) = guest {
                    guest.message = None;
                    guest.end_calls(time);
                }
                if let Some(message) = self.messages.remove(&id()) {
                    message.end(time, conventions::ended(event));
                }
            }
            ("message.withdrawn", _) => {
                if let Some(message) = self.messages.remove(&id()) {
                    message.end(time, Outcome::failed("withdrawn"));
                }
            }
            ("network", Some(guest)) if event.field("action") == "request" => {
                guest.start_request(maker, event);
            }
            ("http", Some(guest)) => guest.end_request(maker, event),
            ("guest.model_call.start", Some(guest)) => guest.start_call(maker, Call::Model, event),
            ("guest.tool_call.start", Some(guest)) => guest.start_call(maker, Call::Tool, event),
            ("guest.model_call", Some(guest)) => guest.end_call(maker, Call::Model, event),
            ("guest.tool_call", Some(guest)) => guest.end_call(maker, Call::Tool, event),
            // A job that a native command left behind has outlived its guest.
            ("http", None) => {
                let request = Request::ending_with(event, maker.root.clone());
                request.end(maker, Some(event), time);
            }
            ("lost", _) => {
                let count = event.field("count").as_i64().unwrap_or_default();
                let count = vec![KeyValue::new("cohab.events.lost", count)];
                (maker.root.span()).add_event_with_timestamp("events lost", time, count);
            }
            _ => {}
        }
    }

    /// The span that `guest`, or else the owner, is working in.
    fn cause(&self, guest: Option<&str>) -> &Context {
        let Some(guest) = guest.and_then(|name| self.guests.get(name)) else {
            return self.maker.root;
        };
        // A shell session outlives the call that started it. Its later work belongs under its
        // owner's current call.
        let later_call = guest.origin.as_ref().and_then(|(launcher, first)| {
            let (_, call) = self.guests.get(launcher)?.calls.last()?;
            Some(&call.context).filter(|call| span_id(call) != *first)
        });
        later_call.unwrap_or(guest.current())
    }
}

fn span_id(context: &Context) -> SpanId {
    context.span().span_context().span_id()
}

impl Maker<'_> {
    fn start(&self, span: SpanBuilder, time: SystemTime, parent: &Context) -> Open {
        let mut span = (self.tracer).build_with_context(span.with_start_time(time), parent);
        span.set_attribute(KeyValue::new("cohab.sandbox.id", self.sandbox.clone()));
        let context = Context::new().with_remote_span_context(span.span_context().clone());
        Open { span, context }
    }
}

impl Open {
    fn end(mut self, time: SystemTime, outcome: Outcome) {
        self.span.set_attributes(outcome.attributes);
        if let Some(kind) = outcome.error {
            (self.span).set_attribute(KeyValue::new("error.type", kind.clone()));
            self.span.set_status(Status::error(kind));
        }
        self.span.end_with_timestamp(time);
    }
}

impl GuestSpans {
    fn current(&self) -> &Context {
        let call = self.calls.last().map(|(_, call)| &call.context);
        call.or(self.message.as_ref()).unwrap_or(&self.life.context)
    }

    fn start_call(&mut self, maker: &Maker, call: Call, event: &Event) {
        let data = event.field("data");
        if self.calls.len() < MAX_OPEN {
            // Calls that overlap are siblings.
            let parent = self.message.as_ref().unwrap_or(&self.life.context);
            let span = maker.start(call.span(data), event.time(), parent);
            self.calls.push((data["call"].as_u64(), span));
        }
    }

    fn end_call(&mut self, maker: &Maker, call: Call, event: &Event) {
        let (data, time) = (event.field("data"), event.time());
        let number = data["call"].as_u64();
        let span = match self.calls.iter().position(|(open, _)| *open == number) {
            Some(at) => self.calls.remove(at).1,
            // An agent may log only the end.
            None => {
                let seconds = data["duration_ms"].as_f64().unwrap_or_default() / 1000.0;
                let duration = Duration::try_from_secs_f64(seconds).unwrap_or_default();
                maker.start(call.span(data), before(time, duration), self.current())
            }
        };
        span.end(time, Call::outcome(data));
    }

    fn end_calls(&mut self, time: SystemTime) {
        for (_, call) in self.calls.drain(..) {
            call.end(time, Outcome::failed("unfinished"));
        }
    }

    fn start_request(&mut self, maker: &Maker, event: &Event) {
        let origin = event.field("destination").as_str().unwrap_or_default();
        if event.field("allowed") == false {
            let span = maker.start(
                conventions::request(origin, None),
                event.time(),
                self.current(),
            );
            span.end(event.time(), Outcome::failed("denied"));
        } else if self.requests.len() < MAX_OPEN {
            self.requests.push(Request {
                origin: origin.into(),
                started: event.time(),
                parent: self.current().clone(),
            });
        }
    }

    fn end_request(&mut self, maker: &Maker, event: &Event) {
        let ended = Request::ending_with(event, self.current().clone());
        let distance = |request: &Request| match request.started.duration_since(ended.started) {
            Ok(later) => later,
            Err(earlier) => earlier.duration(),
        };
        let candidates = self.requests.iter().enumerate();
        let nearest = candidates
            .filter(|(_, request)| request.origin == ended.origin)
            .min_by_key(|(_, request)| distance(request));
        let request = nearest.map(|(at, _)| at);
        let request = request.map_or(ended, |at| self.requests.swap_remove(at));
        request.end(maker, Some(event), event.time());
    }

    fn end(mut self, maker: &Maker, exit: &Event) {
        for request in self.requests.drain(..) {
            request.end(maker, None, exit.time());
        }
        self.end_calls(exit.time());
        self.life.end(exit.time(), conventions::ended(exit));
    }
}

impl Request {
    fn ending_with(http: &Event, parent: Context) -> Self {
        let duration = http.field("duration_us").as_u64().unwrap_or_default();
        Self {
            origin: http.field("destination").as_str().unwrap_or("").into(),
            started: before(http.time(), Duration::from_micros(duration)),
            parent,
        }
    }

    /// `http` is None if the guest ended before the request finished.
    fn end(self, maker: &Maker, http: Option<&Event>, time: SystemTime) {
        let method = http.and_then(|http| http.field("method").as_str());
        let span = conventions::request(&self.origin, method);
        let outcome = http.map_or(Outcome::failed("unfinished"), conventions::response);
        (maker.start(span, self.started, &self.parent)).end(time, outcome);
    }
}

fn before(time: SystemTime, duration: Duration) -> SystemTime {
    let start = time.checked_sub(duration);
    start
        .filter(|start| *start > SystemTime::UNIX_EPOCH)
        .unwrap_or(time)
}
