use std::time::Duration;

use wasip2::io::poll::poll;
use wasip2::io::streams::StreamError;

use crate::bindings::cohab::sandbox::guests::{Launch, Process};
use crate::pipe::write_some;
use crate::{Agent, Error, PipeReader, PipeWriter, Shell, pipe};

const READ_SIZE: u64 = 64 * 1024;

/// Describes a guest to start in this sandbox, like [`std::process::Command`].
///
/// By default the guest has an empty stdin and this guest's stdout and stderr. A process inherits
/// this guest's environment, less its secrets; an agent gets the sandbox's shared variables only.
///
/// Starting fails with `NotFound` for an unknown program, `Invalid` for one of the other kind,
/// `Denied` for a secret that this guest lacks, and `Limit` if the sandbox is full.
///
/// ```
/// let output = cohab_guest::Command::new("sh")
///     .args(["-c", "echo $GREETING; cat"])
///     .env("GREETING", "hello")
///     .output_with_input(b"world")?;
/// assert_eq!(output.stdout, b"hello\nworld");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[must_use = "nothing runs until it is started"]
pub struct Command {
    launch: Launch,
    args: Vec<String>,
    merges_stderr: bool,
}

impl Command {
    /// `program` is one of [`context::programs`](crate::context::programs), never a path.
    pub fn new(program: &str) -> Self {
        crate::bindings::link();
        Self {
            launch: Launch::new(program),
            args: Vec::new(),
            merges_stderr: false,
        }
    }

    /// What events call the new guest, in place of its program's name. The host adds a number.
    pub fn name(self, name: &str) -> Self {
        self.launch.name(name);
        self
    }

    /// Adds an argument.
    pub fn arg(self, arg: impl Into<String>) -> Self {
        self.args([arg])
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets a variable.
    pub fn env(self, key: &str, value: &str) -> Self {
        self.launch.env(key, value);
        self
    }

    /// Sets variables.
    pub fn envs(self, vars: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Self {
        for (key, value) in vars {
            self.launch.env(key.as_ref(), value.as_ref());
        }
        self
    }

    /// Leaves out every variable but those set on this command.
    pub fn env_clear(self) -> Self {
        self.launch.env_clear();
        self
    }

    /// Passes on one of [`context::secrets`](crate::context::secrets).
    pub fn secret(self, name: &str) -> Self {
        self.launch.secret(name);
        self
    }

    /// Sets the directory that the guest starts in.
    pub fn current_dir(self, path: &str) -> Self {
        self.launch.cwd(path);
        self
    }

    /// Connects stdin to a pipe, or to [`PipeReader::stdin`].
    pub fn stdin(self, source: PipeReader) -> Self {
        self.launch.stdin(source.0);
        self
    }

    /// Connects stdout to a pipe.
    pub fn stdout(self, sink: PipeWriter) -> Self {
        self.launch.stdout(sink.0);
        self
    }

    /// Connects stderr to a pipe.
    pub fn stderr(self, sink: PipeWriter) -> Self {
        self.launch.stderr(sink.0);
        self
    }

    /// Sends stderr wherever stdout goes.
    pub fn merge_stderr(mut self) -> Self {
        self.launch.merge_stderr();
        self.merges_stderr = true;
        self
    }

    /// Bounds a process's life, or each of an agent's answers. It can only lower this guest's own.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.launch
            .timeout(timeout.as_millis().try_into().unwrap_or(u64::MAX));
        self
    }

    /// Starts the program as an agent.
    pub fn agent(self) -> Result<Agent, Error> {
        self.launch.args(&self.args);
        Ok(Agent(Launch::agent(self.launch)?))
    }

    /// Starts the program as a process.
    pub fn spawn(self) -> Result<Child, Error> {
        self.launch.args(&self.args);
        Ok(Child(Launch::process(self.launch)?))
    }

    /// Starts `sh` or `bash` as a session, with no arguments or streams of the caller's. The
    /// [`timeout`](Self::timeout) is that of each command, and the middle of a command's output is
    /// cut past `max_output` bytes.
    pub fn shell(self, max_output: u32) -> Result<Shell, Error> {
        self.launch.args(&self.args);
        Ok(Shell(Launch::shell(self.launch, max_output)?))
    }

    /// Runs the process to its end and returns its exit code.
    pub fn status(self) -> Result<u8, Error> {
        self.spawn()?.wait()
    }

    /// Runs the process to its end and collects what it printed.
    pub fn output(self) -> Result<Output, Error> {
        self.collect(None, &[])
    }

    /// Like [`output`](Self::output), and feeds `input` to its stdin meanwhile. No size of input
    /// or output makes the two wait for each other.
    pub fn output_with_input(self, input: &[u8]) -> Result<Output, Error> {
        let (source, sink) = pipe()?;
        self.stdin(source).collect(Some(sink), input)
    }

    fn collect(mut self, mut stdin: Option<PipeWriter>, mut input: &[u8]) -> Result<Output, Error> {
        let (mut stdout, mut stderr) = (Capture::default(), Capture::default());
        self = self.stdout(stdout.open()?);
        if !self.merges_stderr {
            self = self.stderr(stderr.open()?);
        }
        let child = self.spawn()?;
        loop {
            if let Some(sink) = &stdin {
                // A process is free to leave its input unread.
                input = write_some(&sink.0, input).map_or(&[], |written| &input[written..]);
                if input.is_empty() {
                    stdin = None;
                }
            }
            stdout.read_some()?;
            stderr.read_some()?;
            let readers = stdout.source.iter().chain(&stderr.source);
            let open: Vec<_> = readers
                .map(|source| source.0.subscribe())
                .chain(stdin.iter().map(|sink| sink.0.subscribe()))
                .collect();
            if open.is_empty() {
                break;
            }
            poll(&open.iter().collect::<Vec<_>>());
        }
        Ok(Output {
            code: child.wait()?,
            stdout: stdout.bytes,
            stderr: stderr.bytes,
        })
    }
}

#[derive(Default)]
struct Capture {
    source: Option<PipeReader>,
    bytes: Vec<u8>,
}

impl Capture {
    fn open(&mut self) -> Result<PipeWriter, Error> {
        let (source, sink) = pipe()?;
        self.source = Some(source);
        Ok(sink)
    }

    fn read_some(&mut self) -> Result<(), Error> {
        match self.source.as_ref().map(|source| source.0.read(READ_SIZE)) {
            Some(Ok(bytes)) => self.bytes.extend(bytes),
            Some(Err(StreamError::LastOperationFailed(cause))) => {
                return Err(Error::broken_pipe(cause));
            }
            Some(Err(StreamError::Closed)) | None => self.source = None,
        }
        Ok(())
    }
}

/// A running process.
///
/// ```
/// let child = cohab_guest::Command::new("sh").args(["-c", "sleep 3600"]).spawn()?;
/// assert!(!child.has_ended());
/// child.kill();
/// assert_eq!(child.wait()?, 137);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[must_use = "dropping it stops the process"]
pub struct Child(Process);

impl Child {
    /// Whether [`wait`](Self::wait) would return at once.
    pub fn has_ended(&self) -> bool {
        self.0.subscribe().ready()
    }

    /// Waits for the exit code.
    ///
    /// # Errors
    ///
    /// `TimedOut`, `Trapped` or `Limit` if it ended without one; `Deadlock` if it is waiting for
    /// this guest.
    pub fn wait(&self) -> Result<u8, Error> {
        Ok(self.0.wait()?)
    }

    /// Ends the process with code 137.
    pub fn kill(&self) {
        self.0.kill();
    }
}

/// What a finished process left.
///
/// ```
/// let script = "echo found; echo missing >&2; exit 3";
/// let output = cohab_guest::Command::new("sh").args(["-c", script]).output()?;
/// assert_eq!(output.code, 3);
/// assert_eq!(output.stdout, b"found\n");
/// assert_eq!(output.stderr, b"missing\n");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output {
    /// Its exit code.
    pub code: u8,
    /// All that it wrote to stdout.
    pub stdout: Vec<u8>,
    /// All that it wrote to stderr.
    pub stderr: Vec<u8>,
}
