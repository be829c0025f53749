//! The owner's description of a guest to start.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::guests::{Agent, Output, Process};
use super::stdio::{Stdin, Stdio, Stdout};
use crate::env::Env;
use crate::error::{Error, Result};
use crate::files::GuestPath;
use crate::launch::LaunchRequest;
use crate::state::SandboxState;
use crate::streams::TerminalSize;
use crate::wasm::ProgramSource;

/// A guest to start, from [`View::launch`](crate::View::launch). By default it has no input, and its output is captured.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let sandbox = cohab::Host::new()?.sandbox().create().await?;
/// let launch = sandbox.view().launch("sh").args(["-c", "echo $ROLE in $PWD"]);
/// let output = launch.name("judge").env("ROLE", "judge").cwd("/tmp").output().await?;
/// assert_eq!(output.stdout, b"judge in /tmp\n");
/// # Ok(()) }
/// ```
#[must_use = "nothing runs until it is started"]
pub struct Launch {
    state: Arc<SandboxState>,
    view_env: Arc<Env>,
    program: ProgramSource,
    name: Option<String>,
    args: Vec<String>,
    env: Env,
    cwd: Option<String>,
    secrets: Vec<String>,
    user: Option<String>,
    terminal: Option<watch::Sender<TerminalSize>>,
    timeout: Option<Duration>,
    stdin: Stdin,
    stdout: Stdout,
    /// None if it goes wherever stdout does.
    stderr: Option<Stdout>,
}

impl Launch {
    pub(super) fn new(
        state: Arc<SandboxState>,
        view_env: Arc<Env>,
        program: ProgramSource,
    ) -> Self {
        Self {
            state,
            view_env,
            program,
            name: None,
            args: Vec::new(),
            env: Env::new(),
            cwd: None,
            secrets: Vec::new(),
            user: None,
            terminal: None,
            timeout: None,
            stdin: Stdin::default(),
            stdout: Stdout::default(),
            stderr: Some(Stdout::default()),
        }
    }

    /// What events and errors call the guest. A name that was used before gets a number, as in
    /// `judge#2`. The default is the program's name and a number.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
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

    /// Sets a variable, over the sandbox's and the view's.
    pub fn env(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.insert(key.into(), value.into());
        self
    }

    /// Sets the guest's initial directory and `PWD`. The launch fails if there is no such directory.
    pub fn cwd(mut self, dir: impl Into<String>) -> Self {
        self.cwd = Some(GuestPath::ROOT.resolve(&dir.into()).into());
        self
    }

    /// Lets the guest use one of the sandbox's secrets, through a placeholder in that variable.
    pub fn secret(mut self, name: impl Into<String>) -> Self {
        let name = name.into();
        if !self.secrets.contains(&name) {
            self.secrets.push(name);
        }
        self
    }

    /// Runs a program of the image as `USER[:GROUP]`, by name or number. The launch fails for a
    /// component, and if the jail has no id for that user.
    pub fn user(mut self, user: impl Into<String>) -> Self {
        self.user = Some(user.into());
        self
    }

    /// Gives a program of the image a terminal of this size. Stdin is what is typed, ending with
    /// Ctrl-D, and stdout gets all that the terminal shows. The launch fails for a component.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let sandbox = cohab::Host::new()?.sandbox().image("host").create().await?;
    /// let launch = sandbox.view().launch("stty").arg("size").terminal(24, 80);
    /// assert_eq!(launch.output().await?.stdout, b"24 80\r\n");
    /// # Ok(sandbox.close().await?) }
    /// ```
    pub fn terminal(mut self, rows: u16, columns: u16) -> Self {
        self.terminal = Some(watch::Sender::new(TerminalSize { rows, columns }));
        self
    }

    /// Bounds a process's life, each of an agent's answers or each of a shell's commands, in place
    /// of the sandbox's timeout.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Connects stdin.
    pub fn stdin(mut self, source: Stdin) -> Self {
        self.stdin = source;
        self
    }

    /// Connects stdout.
    pub fn stdout(mut self, target: Stdout) -> Self {
        self.stdout = target;
        self
    }

    /// Connects stderr.
    pub fn stderr(mut self, target: Stdout) -> Self {
        self.stderr = Some(target);
        self
    }

    /// Sends stderr wherever stdout goes, in the order that they were written.
    pub fn merge_stderr(mut self) -> Self {
        self.stderr = None;
        self
    }

    /// Starts the program as a process. Under the `per-agent` gate this waits for a turn.
    ///
    /// # Errors
    /// [`Error::Closed`]; [`Error::NotFound`] for an unknown program or secret; [`Error::Invalid`]
    /// for a program that is no process; [`Error::Limit`]; [`Error::TimedOut`] if no turn came.
    ///
    /// # Cancel safety
    /// Dropping the future starts nothing.
    pub async fn process(self) -> Result<Process> {
        let (state, terminal) = (self.state.clone(), self.terminal.clone());
        let (program, request, stdio) = self.into_request()?;
        let handle = state.start_process(program, request).await?;
        Ok(Process::new(handle, stdio, terminal))
    }

    /// Starts the program as an agent, and waits until it can take messages.
    ///
    /// # Errors
    /// As [`process`](Self::process), and [`Error::Trapped`] if it crashes while starting.
    ///
    /// # Cancel safety
    /// Dropping the future stops an agent that has begun to start.
    pub async fn agent(self) -> Result<Agent> {
        let state = self.state.clone();
        let (program, request, stdio) = self.into_request()?;
        Ok(Agent::new(
            state.start_agent(program, request).await?,
            stdio,
        ))
    }

    /// Runs the program as a process, to its end. Nothing is streamed, as nobody could read it.
    ///
    /// # Errors
    /// Those of [`process`](Self::process) and [`Process::wait`]. Use these two yourself to see
    /// what a process wrote before it failed.
    ///
    /// # Cancel safety
    /// Dropping the future stops the process.
    pub async fn output(mut self) -> Result<Output> {
        for target in [&mut self.stdout].into_iter().chain(&mut self.stderr) {
            if *target == Stdout::Stream {
                *target = Stdout::Capture;
            }
        }
        let process = self.process().await?;
        drop(process.stdio().take_stdin());
        Ok(Output {
            exit_code: process.wait().await?,
            stdout: process.stdio().stdout(),
            stderr: process.stdio().stderr(),
        })
    }

    /// Whether [`process`](Self::process) would run a program of the image, and not a component.
    ///
    /// # Errors
    /// [`Error::Closed`], or [`Error::NotFound`] if the sandbox has an image but no such program.
    pub async fn is_native(self) -> Result<bool> {
        let state = self.state.clone();
        let (program, request, _) = self.into_request()?;
        Ok(state.native_name(&program, &request).await?.is_some())
    }

    pub(super) fn state(&self) -> &Arc<SandboxState> {
        &self.state
    }

    pub(super) fn merges_stderr(&self) -> bool {
        self.stderr.is_none()
    }

    /// Refuses the settings that a shell's session needs for itself.
    pub(super) fn check_for_shell(&self) -> Result<()> {
        let is_captured = |target| target == Stdout::Capture;
        let refused = match self.stdin {
            _ if !self.args.is_empty() => "arguments",
            _ if self.terminal.is_some() => "a terminal",
            _ if !is_captured(self.stdout) || !self.stderr.is_none_or(is_captured) => {
                "output that is not captured"
            }
            Stdin::Null => return Ok(()),
            _ => "an input",
        };
        Err(Error::Invalid(format!(
            "a shell session cannot have {refused}"
        )))
    }

    pub(super) fn into_request(self) -> Result<(ProgramSource, LaunchRequest, Stdio)> {
        let state = &self.state;
        let timeout = self.timeout.unwrap_or(state.settings.limits.timeout);
        let grants = self.secrets.iter().map(|name| state.network.grant(name));
        let grants = grants.collect::<Result<Vec<_>>>()?;
        let mut env = state.settings.env.clone();
        env.extend(
            self.view_env
                .iter()
                .map(|(key, value)| (key.clone(), value.clone())),
        );
        env.extend(
            grants
                .iter()
                .map(|grant| (grant.name().into(), grant.placeholder().into())),
        );
        env.extend(self.env);
        env.extend(self.cwd.clone().map(|dir| ("PWD".into(), dir)));
        let (stdio, streams) = Stdio::connect(state, self.stdin, self.stdout, self.stderr)?;
        let request = LaunchRequest {
            name: self.name,
            is_named_by_owner: true,
            parent: state.caller(),
            args: self.args,
            cwd: self.cwd,
            umask: None,
            user: self.user,
            terminal: self.terminal.map(|sizes| sizes.subscribe()),
            is_background: false,
            timeout,
            env,
            grants,
            streams,
        };
        Ok((self.program, request, stdio))
    }
}

impl fmt::Debug for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launch")
            .field("program", &self.program)
            .finish_non_exhaustive()
    }
}
