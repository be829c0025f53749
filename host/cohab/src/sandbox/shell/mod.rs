//! A shell that runs one command after another, and keeps its state between them.
//!
//! The shell is an ordinary process. It reads commands on its stdin, and after each it writes a
//! report to both of its outputs, which tells the host that it has all of the command's output.

mod dialect;
mod driver;
mod transcript;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};

use self::driver::{Driver, Request};
use super::guests::{Output, Process};
use super::launch::Launch;
use super::stdio::Stdio;
use crate::error::{Error, Result};
use crate::limits::Limit;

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
    process: Arc<Process>,
    requests: mpsc::Sender<Request>,
    timeout: Duration,
    stdio: Stdio,
}

impl Launch {
    /// Starts the program as a [`Shell`]. It must be the bundled `sh` or `bash`, or a POSIX shell of
    /// the image. The launch's [`timeout`](Self::timeout) is that of each command.
    ///
    /// # Errors
    /// Those of [`process`](Self::process). [`Error::Invalid`] for a program that does not answer
    /// as a shell, and for a launch with arguments, a terminal, an input or uncaptured output.
    ///
    /// # Cancel safety
    /// Dropping the future stops a shell that has begun to start.
    pub async fn shell(self) -> Result<Shell> {
        let timeout = self.effective_timeout();
        let driver = Driver::start(self, timeout).await?;
        let (process, (requests, inbox)) = (driver.process.clone(), mpsc::channel(1));
        tokio::spawn(driver.serve(inbox));
        Ok(Shell {
            process,
            requests,
            timeout,
            stdio: Stdio::default(),
        })
    }
}

impl Shell {
    /// Runs `command`, which may have many lines, with no input and the launch's timeout. A command
    /// that ends the shell, as `exit 3` does, gives the shell's exit code.
    ///
    /// # Errors
    /// [`Error::TimedOut`], after which all that the command started is gone and the shell lives
    /// on. [`Error::Closed`] if the shell has ended, and the errors of [`Process::wait`].
    /// [`Error::Invalid`] for a NUL, and [`Error::Limit`] for a command over the `message` limit.
    ///
    /// # Cancel safety
    /// Dropping the future stops the command as a timeout does, and discards its output.
    pub async fn run(&mut self, command: impl Into<String>) -> Result<Output> {
        self.run_within(command, self.timeout).await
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
        let (command, guest) = (command.into(), self.process.guest());
        if command.contains('\0') {
            return Err(Error::Invalid("the command contains a NUL".into()));
        }
        let max = guest.shared.limits.message;
        if command.len() as u64 > max {
            let subject = format!("a command for {}", guest.name);
            return Err(Error::over(Limit::Message, max, &subject));
        }
        let (reply, answer) = oneshot::channel();
        let request = Request {
            command,
            timeout,
            reply,
        };
        self.requests
            .send(request)
            .await
            .map_err(|_| guest.gone())?;
        let (exit_code, stdio) = answer.await.map_err(|_| guest.gone())?;
        self.stdio = stdio;
        Ok(Output {
            exit_code: exit_code?,
            stdout: self.stdio.stdout(),
            stderr: self.stdio.stderr(),
        })
    }

    /// What the last command wrote, even if it timed out.
    pub fn stdio(&self) -> &Stdio {
        &self.stdio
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

impl Drop for Shell {
    fn drop(&mut self) {
        self.process.kill();
    }
}

impl fmt::Debug for Shell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Shell").field(&self.process.name()).finish()
    }
}
