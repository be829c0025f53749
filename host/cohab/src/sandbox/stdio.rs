//! Where the owner connects a guest's stdio, and what it keeps of it.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use crate::error::Result;
use crate::limits::Budget;
use crate::state::SandboxState;
use crate::streams::{
    Capture, Null, PipeReader, PipeWriter, SharedSink, Sink, Source, Streams, host_stderr,
    host_stdin, host_stdout, is_host_output_merged, pipe,
};

/// Where a guest's input comes from.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let sandbox = cohab::Host::new()?.sandbox().create().await?;
/// let input = cohab::Stdin::Bytes(b"hello".to_vec());
/// let output = sandbox.view().launch("cat").stdin(input).output().await?;
/// assert_eq!(output.stdout, b"hello");
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Stdin {
    /// There is none.
    #[default]
    Null,
    /// These bytes, then the end.
    Bytes(Vec<u8>),
    /// What is written to [`Stdio::take_stdin`].
    Piped,
    /// The host process's own stdin.
    Inherit,
}

/// Where a guest's stdout or stderr goes.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let sandbox = cohab::Host::new()?.sandbox().create().await?;
/// let launch = sandbox.view().launch("sh").args(["-c", "echo noise"]);
/// assert!(launch.stdout(cohab::Stdout::Null).output().await?.stdout.is_empty());
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stdout {
    /// It is kept, up to the `output` limit.
    #[default]
    Capture,
    /// The output is captured, and all of it also goes to a [`PipeReader`]. The guest waits when
    /// the reader falls behind.
    Stream,
    /// It is discarded.
    Null,
    /// The output goes to the host process's own stdout or stderr.
    Inherit,
}

/// The owner's side of a guest's stdio.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let sandbox = cohab::Host::new()?.sandbox().create().await?;
/// let launch = sandbox.view().launch("sh").args(["-c", "echo oops >&2"]);
/// let process = launch.process().await?;
/// process.wait().await?;
/// assert_eq!(process.stdio().stderr(), b"oops\n");
/// # Ok(()) }
/// ```
#[derive(Debug, Default)]
pub struct Stdio {
    stdin: Mutex<Option<PipeWriter>>,
    stdout: OutputEnd,
    stderr: OutputEnd,
}

#[derive(Debug, Default)]
struct OutputEnd {
    capture: Option<Arc<Capture>>,
    reader: Mutex<Option<PipeReader>>,
}

impl Stdio {
    /// The stdout captured so far. Past the `output` limit, a marker stands for its middle.
    pub fn stdout(&self) -> Vec<u8> {
        self.stdout.contents()
    }

    /// Like [`stdout`](Self::stdout).
    pub fn stderr(&self) -> Vec<u8> {
        self.stderr.contents()
    }

    /// Whether the middle of stdout or stderr was cut.
    pub fn truncated(&self) -> bool {
        let mut captures = self.stdout.capture.iter().chain(&self.stderr.capture);
        captures.any(|capture| capture.is_truncated())
    }

    /// Takes the writer for [`Stdin::Piped`]. Later calls return `None`.
    pub fn take_stdin(&self) -> Option<PipeWriter> {
        self.stdin.lock().take()
    }

    /// Takes the reader for [`Stdout::Stream`]. Later calls return `None`.
    pub fn take_stdout(&self) -> Option<PipeReader> {
        self.stdout.reader.lock().take()
    }

    /// Like [`take_stdout`](Self::take_stdout).
    pub fn take_stderr(&self) -> Option<PipeReader> {
        self.stderr.reader.lock().take()
    }

    pub(super) fn captured(stdout: Option<Arc<Capture>>, stderr: Option<Arc<Capture>>) -> Self {
        let mut ours = Self::default();
        (ours.stdout.capture, ours.stderr.capture) = (stdout, stderr);
        ours
    }

    /// Makes the owner's and the guest's ends. If `stderr` is `None`, it goes wherever stdout does.
    pub(super) fn connect(
        state: &SandboxState,
        stdin: Stdin,
        stdout: Stdout,
        stderr: Option<Stdout>,
    ) -> Result<(Self, Streams)> {
        let mut ours = Self::default();
        let stdin: Arc<dyn Source> = match stdin {
            Stdin::Null => Arc::new(Null),
            Stdin::Bytes(bytes) => Arc::new(Mutex::new(Bytes::from(bytes))),
            Stdin::Inherit => Arc::new(host_stdin()),
            Stdin::Piped => {
                let (source, sink) = pipe(&state.shared().owner)?;
                *ours.stdin.get_mut() = Some(PipeWriter(Some(sink)));
                Arc::new(source)
            }
        };
        // If the host's stdout and stderr go to the same place, merge the guest's too. Two pipes
        // from a native process would lose the order of its writes.
        let is_one_place = |stderr: &Stdout| {
            [stdout, *stderr] == [Stdout::Inherit; 2]
                && state.settings.image.is_some()
                && is_host_output_merged()
        };
        let stderr = stderr.filter(|stderr| !is_one_place(stderr));
        let stdout = ours.stdout.connect(state, stdout, host_stdout)?;
        let stderr = match stderr {
            Some(stderr) => ours.stderr.connect(state, stderr, host_stderr)?,
            None => stdout.clone(),
        };
        Ok((
            ours,
            Streams {
                stdin,
                stdout,
                stderr,
                others: Default::default(),
            },
        ))
    }
}

impl OutputEnd {
    fn connect(
        &mut self,
        state: &SandboxState,
        target: Stdout,
        inherit: fn(&Budget) -> SharedSink,
    ) -> Result<Arc<dyn Sink>> {
        let limit = state.settings.limits.output;
        let mut capture = || self.capture.insert(Capture::new(limit)).clone();
        Ok(match target {
            Stdout::Null => Arc::new(Null),
            Stdout::Inherit => Arc::new(inherit(&state.shared().owner.memory)),
            Stdout::Capture => capture().before(Null),
            Stdout::Stream => {
                let (source, sink) = pipe(&state.shared().owner)?;
                *self.reader.get_mut() = Some(PipeReader(source));
                capture().before(sink)
            }
        })
    }

    fn contents(&self) -> Vec<u8> {
        self.capture
            .as_ref()
            .map(|capture| capture.contents())
            .unwrap_or_default()
    }
}
