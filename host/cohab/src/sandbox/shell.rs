//! The owner's handle on a shell session.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::guests::{Output, Process};
use super::launch::Launch;
use super::stdio::Stdio;
use crate::error::Result;
use crate::shell::{Dialect, ShellSession, ShellSettings};

/// A shell whose directory, variables, functions and background jobs last from one command to the
/// next. Dropping it ends the shell and its jobs. Until then it is a live guest, for which
/// [`close`](crate::Sandbox::close) and [`settle`](crate::Sandbox::settle) wait.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let sandbox = cohab::Host::new()?.sandbox().create().await?;
/// let mut shell = sandbox.view().shell().await?;
/// shell.run("cd /tmp; name=world").await?;
/// let late = shell.run_within("sleep 60", std::time::Duration::from_millis(50)).await;
/// assert!(matches!(late, Err(cohab::Error::TimedOut { .. })));
/// assert_eq!(shell.run("echo $name in $PWD").await?.stdout, b"world in /tmp\n");
/// # Ok(()) }
/// ```
#[must_use = "dropping it ends the shell"]
pub struct Shell {
    /// Declared first, so that it is dropped first and the shell's exit status is `Killed`.
    session: ShellSession,
    process: Arc<Process>,
    stdio: Stdio,
}

impl Launch {
    /// Starts the program as a [`Shell`]. It must be the bundled `sh` or `bash`, or a POSIX shell of
    /// the image. The launch's [`timeout`](Self::timeout) is that of each command.
    ///
    /// # Errors
    /// Those of [`process`](Self::process). [`Error::Invalid`](crate::Error::Invalid) for a program that does not answer
    /// as a shell, and for a launch with arguments, a terminal, an input or uncaptured output.
    ///
    /// # Cancel safety
    /// Dropping the future stops a shell that has begun to start.
    pub async fn shell(self) -> Result<Shell> {
        self.check_for_shell()?;
        let (state, merges_stderr) = (self.state().clone(), self.merges_stderr());
        let (program, request, stdio) = self.into_request()?;
        let shared = state.shared();
        let settings = ShellSettings {
            dialect: Dialect::of(state.clone(), program.name_in_image(), &request).await?,
            shared,
            payer: &shared.owner,
            merges_stderr,
            max_output: shared.limits.output,
        };
        let launch = |request| state.start_process(program, request);
        let (session, process) = ShellSession::start(request, settings, launch).await?;
        Ok(Shell {
            session,
            process: Arc::new(Process::new(process, stdio, None)),
            stdio: Stdio::default(),
        })
    }
}

impl Shell {
    /// Runs `command`, which may have many lines, with no input and the launch's timeout. A command
    /// that ends the shell, as `exit 3` does, gives the shell's exit code.
    ///
    /// # Errors
    /// [`Error::TimedOut`](crate::Error::TimedOut), after which all that the command started is gone and the shell lives
    /// on. [`Error::Closed`](crate::Error::Closed) if the shell has ended, and the errors of [`Process::wait`].
    /// [`Error::Invalid`](crate::Error::Invalid) for a NUL, and [`Error::Limit`](crate::Error::Limit) for a command over the `message` limit.
    ///
    /// # Cancel safety
    /// Dropping the future stops the command as a timeout does, and discards its output.
    pub async fn run(&mut self, command: impl Into<String>) -> Result<Output> {
        self.run_within(command, self.session.timeout).await
    }

    /// Like [`run`](Self::run), with a timeout of its own.
    ///
    /// # Errors
    /// As [`run`](Self::run).
    pub async fn run_within(
        &mut self,
        command: impl Into<String>,
        timeout: Duration,
    ) -> Result<Output> {
        self.stdio = Stdio::default();
        let ran = self.session.run(command.into(), timeout).await?;
        self.stdio = Stdio::captured(Some(ran.stdout), ran.stderr);
        Ok(Output {
            exit_code: ran.exit_code?,
            stdout: self.stdio.stdout(),
            stderr: self.stdio.stderr(),
        })
    }

    /// What the last command wrote, even if it timed out.
    pub fn stdio(&self) -> &Stdio {
        &self.stdio
    }

    /// Whether the shell has ended, as after `exit`.
    pub fn has_ended(&self) -> bool {
        self.process.guest().exit_status().is_some()
    }

    /// The shell's process, to name it, or to kill it while a command runs.
    pub fn process(&self) -> Arc<Process> {
        self.process.clone()
    }

    /// Ends the shell and its jobs, and waits until they are gone.
    pub async fn close(self) {
        self.process.kill();
        self.process.guest().ended().wait().await;
    }
}

impl fmt::Debug for Shell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Shell").field(&self.process.name()).finish()
    }
}
