//! The process's one exporter, as its `OTEL_*` variables describe it.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{Once, OnceLock};
use std::time::{Duration, Instant};
use std::{env, process, thread};

use anyhow::{Result, bail};
use opentelemetry::trace::TracerProvider;
use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_otlp::WithTonicConfig;
use opentelemetry_otlp::tonic_types::transport::ClientTlsConfig;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{
    BatchConfigBuilder, BatchSpanProcessor, SdkTracer, SdkTracerProvider, SpanData, SpanExporter,
};
use tokio::runtime::{Builder, Runtime};
use tokio_util::task::TaskTracker;

/// How long an exiting process waits for its last spans to be exported.
const LAST_EXPORT: Duration = Duration::from_secs(3);
/// The SDK's default queue holds only a fraction of a second of a busy batch's spans.
const QUEUED_SPANS: usize = 16_384;

static EXPORTER: OnceLock<Option<Exporter>> = OnceLock::new();

pub(crate) struct Exporter {
    pub tracer: SdkTracer,
    provider: SdkTracerProvider,
    runtime: Runtime,
    followers: TaskTracker,
    /// Detects a forked child, which has none of the exporter's threads.
    pid: u32,
}

impl Exporter {
    /// None if no collector is named. A mistake in the variables must not fail the work that was
    /// to be traced, so it is only a warning.
    pub fn get() -> Option<&'static Self> {
        let start = || Self::start().inspect_err(warn).ok().flatten();
        EXPORTER.get_or_init(start).as_ref()
    }

    fn start() -> Result<Option<Self>> {
        if !is_wanted()? {
            return Ok(None);
        }
        #[expect(
            deprecated,
            reason = "the post-quantum provider is a large C library to build"
        )]
        let _already_set = rustls::crypto::ring::default_provider().install_default();
        // Build on another thread: an error drops the runtime, which is not allowed inside another
        // runtime.
        let building = thread::Builder::new().spawn(Self::build)?;
        let Ok(built) = building.join() else {
            bail!("the exporter panicked");
        };
        built.map(Some)
    }

    fn build() -> Result<Self> {
        let mut runtime = Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).thread_name("cohab-traces");
        let runtime = runtime.enable_all().build()?;
        let exporter = {
            let _for_grpc = runtime.enter();
            otlp_exporter()?
        };
        let mut batches = BatchConfigBuilder::default();
        if variable("OTEL_BSP_MAX_QUEUE_SIZE").is_none() {
            batches = batches.with_max_queue_size(QUEUED_SPANS);
        }
        let processor = BatchSpanProcessor::builder(WarnOnFailure(exporter));
        let provider = SdkTracerProvider::builder()
            .with_span_processor(processor.with_batch_config(batches.build()).build())
            .with_resource(resource())
            .build();
        let scope = InstrumentationScope::builder("cohab").with_version(env!("CARGO_PKG_VERSION"));
        Ok(Self {
            tracer: provider.tracer_with_scope(scope.build()),
            followers: TaskTracker::new(),
            pid: process::id(),
            provider,
            runtime,
        })
    }

    /// Runs `work` on the exporter's thread. [`shut_down`] waits for it.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.followers.spawn_on(work, self.runtime.handle());
    }
}

/// Sends the spans that are left, and waits up to three seconds for the collector. Call it as the
/// process ends, after its sandboxes have closed. Later spans are dropped.
pub fn shut_down() {
    let exporter = EXPORTER.get().and_then(Option::as_ref);
    let Some(exporter) = exporter.filter(|exporter| exporter.pid == process::id()) else {
        return;
    };
    let deadline = Instant::now() + LAST_EXPORT;
    let (followers, (done, finished)) = (exporter.followers.clone(), std::sync::mpsc::channel());
    followers.close();
    exporter.runtime.spawn(async move {
        followers.wait().await;
        done.send(())
    });
    // Wait with a timeout, because the events of a sandbox that is still open never end.
    let _ = finished.recv_timeout(LAST_EXPORT / 3);
    let left = deadline.saturating_duration_since(Instant::now());
    if let Err(error) = exporter.provider.shutdown_with_timeout(left) {
        warn(&error);
    }
}

fn variable(name: &str) -> Option<String> {
    let value = env::var(name).ok()?.trim().to_lowercase();
    Some(value).filter(|value| !value.is_empty())
}

/// An OTLP exporter setting. The variable for traces takes precedence over the general one.
fn otlp_setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn is_wanted() -> Result<bool> {
    if variable("OTEL_SDK_DISABLED").as_deref() == Some("true") {
        return Ok(false);
    }
    Ok(match variable("OTEL_TRACES_EXPORTER").as_deref() {
        None => otlp_setting("ENDPOINT").is_some(),
        Some("none") => false,
        Some(names) if names.split(',').any(|name| name.trim() == "otlp") => true,
        Some(other) => bail!("OTEL_TRACES_EXPORTER is {other:?}, and cohab has only otlp"),
    })
}

fn otlp_exporter() -> Result<opentelemetry_otlp::SpanExporter> {
    // The SDK would ignore these.
    for name in ["CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"] {
        if otlp_setting(name).is_some() {
            bail!("OTEL_EXPORTER_OTLP_{name} is not supported; SSL_CERT_FILE names a CA to trust");
        }
    }
    let builder = opentelemetry_otlp::SpanExporter::builder();
    let is_plain = otlp_setting("ENDPOINT").is_none_or(|url| url.starts_with("http://"))
        || otlp_setting("INSECURE").as_deref() == Some("true");
    Ok(match otlp_setting("PROTOCOL").as_deref() {
        None | Some("http/protobuf" | "http/json") => builder.with_http().build()?,
        Some("grpc") if is_plain => builder.with_tonic().build()?,
        // By default, tonic trusts no root certificate.
        Some("grpc") => (builder.with_tonic())
            .with_tls_config(ClientTlsConfig::new().with_native_roots())
            .build()?,
        Some(other) => {
            bail!("OTEL_EXPORTER_OTLP_PROTOCOL is {other:?}, not grpc, http/protobuf or http/json")
        }
    })
}

/// What the variables say, with `cohab` as the service unless they name one.
fn resource() -> Resource {
    const SERVICE: &str = "service.name";
    let name = Resource::builder().build().get(&SERVICE.into());
    let is_named = name.is_some_and(|name| !name.as_str().starts_with("unknown_service"));
    let default = (!is_named).then(|| KeyValue::new(SERVICE, "cohab"));
    Resource::builder().with_attributes(default).build()
}

/// Only the first problem is shown, as a dead collector fails every batch.
fn warn(problem: &impl Display) {
    static WARNED: Once = Once::new();
    WARNED.call_once(|| {
        // There is nowhere left to report a failure of stderr.
        let _ = writeln!(io::stderr(), "cohab: cannot export traces: {problem}");
    });
}

/// The SDK drops a batch that it cannot send, and says nothing.
#[derive(Debug)]
struct WarnOnFailure(opentelemetry_otlp::SpanExporter);

impl SpanExporter for WarnOnFailure {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.0.export(batch).await.inspect_err(warn)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }
}
