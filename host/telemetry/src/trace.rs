//! The root span of what cohab exports for one job.

use std::collections::HashMap;
use std::sync::Arc;
use std::{env, fmt};

use cohab::Sandbox;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue, Value};
use opentelemetry_sdk::propagation::TraceContextPropagator;

use crate::exporter::Exporter;
use crate::spans::Spans;

/// One job's span, such as a rollout's. It ends once its clones are dropped and the sandboxes that
/// it follows have closed. With no collector, or by default, it is empty and does nothing.
#[derive(Clone, Default)]
pub struct Trace(Option<Arc<Root>>);

struct Root {
    exporter: &'static Exporter,
    context: Context,
}

impl Trace {
    /// Starts a span called `name` under `traceparent`, or else under the process's `TRACEPARENT`.
    /// As W3C Trace Context asks, a malformed one starts a new trace.
    pub fn start(name: &'static str, traceparent: Option<&str>) -> Self {
        Self::new(name, || {
            let from_env = |name: &str| Some((name.into(), env::var(name.to_uppercase()).ok()?));
            let headers: HashMap<String, String> = match traceparent {
                Some(value) => [("traceparent".into(), value.into())].into(),
                None => (["traceparent", "tracestate"].into_iter())
                    .filter_map(from_env)
                    .collect(),
            };
            TraceContextPropagator::new().extract_with_context(&Context::new(), &headers)
        })
    }

    /// Starts a span under this one, or as [`start`](Self::start) does if this one is empty.
    pub fn child(&self, name: &'static str) -> Self {
        match &self.0 {
            Some(root) => Self::new(name, || root.context.clone()),
            None => Self::start(name, None),
        }
    }

    fn new(name: &'static str, parent: impl FnOnce() -> Context) -> Self {
        Self(Exporter::get().map(|exporter| {
            let span = exporter.tracer.start_with_context(name, &parent());
            let context = Context::new().with_span(span);
            Arc::new(Root { exporter, context })
        }))
    }

    /// Whether anything recorded on this trace will be exported.
    pub fn is_recording(&self) -> bool {
        (self.0.as_ref()).is_some_and(|root| root.context.span().is_recording())
    }

    /// Adds a span for each guest, message, request and model call in `sandbox` from now on.
    pub fn follow(&self, sandbox: &Sandbox) {
        let Some(root) = self.0.clone().filter(|_| self.is_recording()) else {
            return;
        };
        let (mut events, id) = (sandbox.events(), sandbox.id().to_owned());
        root.exporter.spawn(async move {
            let mut spans = Spans::new(&root.exporter.tracer, &root.context, id);
            while let Some(event) = events.next().await {
                spans.record(&event);
                // With a backlog `next` never waits, so yield to the thread's other sandboxes.
                tokio::task::consume_budget().await;
            }
        });
    }

    /// Sets an attribute.
    pub fn set(&self, name: &'static str, value: impl Into<Value>) {
        if let Some(root) = &self.0 {
            (root.context.span()).set_attribute(KeyValue::new(name, value));
        }
    }

    /// Marks the job as failed. `kind` is a word such as `timed-out`, and never a guest's text.
    pub fn fail(&self, kind: &str) {
        if let Some(root) = &self.0 {
            self.set("error.type", kind.to_owned());
            root.context
                .span()
                .set_status(Status::error(kind.to_owned()));
        }
    }
}

impl fmt::Debug for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trace").finish_non_exhaustive()
    }
}
