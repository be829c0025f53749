//! How a caller watches and stops a run.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use cohab::{Event, PipeReader};
use cohab_telemetry::Trace;
use futures::future::BoxFuture;

use crate::stop::Stop;

type EventHandler = Arc<dyn Fn(&Event) + Send + Sync>;

/// How a run is watched and stopped. By default, nothing watches or stops it.
///
/// ```
/// let mut options = cohab_teams::RunOptions::default();
/// options.event_logs.push("events.jsonl".into());
/// options.on_event = Some(std::sync::Arc::new(|event| println!("{}", event.kind())));
/// ```
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct RunOptions {
    /// Ends the run early.
    pub stop: Stop,
    /// Files that get the events, as JSON Lines. Each is created or emptied.
    pub event_logs: Vec<PathBuf>,
    /// Called with each event of the sandbox and its forks.
    pub on_event: Option<EventHandler>,
    /// Gets what a team's entries print, as they print it. Their results then lack it.
    pub output: Option<Arc<dyn LiveOutput>>,
    /// Whether set-ups and builds run again though they are cached. Each still runs only once.
    pub rebuild: bool,
    /// Whether a batch keeps what each rollout's entries changed.
    pub diff: bool,
    /// The span that follows a session's sandboxes. A rollout starts its own under it.
    pub trace: Trace,
}

impl RunOptions {
    /// The same options, with a new span for one rollout.
    pub(crate) fn for_rollout(&self) -> Self {
        let trace = self.trace.child("rollout");
        Self {
            trace,
            ..self.clone()
        }
    }
}

impl fmt::Debug for RunOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunOptions")
            .field("event_logs", &self.event_logs)
            .finish_non_exhaustive()
    }
}

/// Receives what a team's entries print and reply. `entry` is a position in the team file.
///
/// ```
/// use cohab::PipeReader;
/// use futures::future::BoxFuture;
/// use tokio::io::{copy, sink};
///
/// struct RepliesOnly;
///
/// impl cohab_teams::LiveOutput for RepliesOnly {
///     fn follow(&self, _: usize, mut out: PipeReader, mut err: PipeReader) -> BoxFuture<'_, ()> {
///         Box::pin(async move {
///             let (mut first, mut second) = (sink(), sink());
///             let _ = tokio::join!(copy(&mut out, &mut first), copy(&mut err, &mut second));
///         })
///     }
///
///     fn reply<'a>(&'a self, entry: usize, text: &'a str) -> BoxFuture<'a, ()> {
///         Box::pin(async move { println!("{entry}: {text}") })
///     }
/// }
/// ```
pub trait LiveOutput: Send + Sync {
    /// Reads an entry's stdout and stderr to their ends. The entry waits while they are full.
    fn follow(&self, entry: usize, stdout: PipeReader, stderr: PipeReader) -> BoxFuture<'_, ()>;

    /// Takes an agent's reply to its `message`.
    fn reply<'a>(&'a self, entry: usize, text: &'a str) -> BoxFuture<'a, ()>;
}
