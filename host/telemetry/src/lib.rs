//! Exports what happens in cohab's sandboxes as OpenTelemetry traces, if the standard `OTEL_*`
//! variables name a collector.
//!
//! Spans are made from a sandbox's [events](cohab::Events), on a thread of their own. Guests never
//! wait for a subscriber, so they never wait for the collector either.
//!
//! ```
//! # #[tokio::main] async fn main() -> cohab::Result<()> {
//! let sandbox = cohab::Host::new()?.sandbox().create().await?;
//! cohab_telemetry::Trace::start("rollout", None).follow(&sandbox);
//! sandbox.view().exec("sh", ["-c", "true"]).await?;
//! sandbox.close().await?;
//! cohab_telemetry::shut_down();
//! # Ok(()) }
//! ```

mod conventions;
mod exporter;
mod spans;
mod trace;

pub use exporter::shut_down;
pub use trace::Trace;
