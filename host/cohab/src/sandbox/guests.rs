//! The owner's handles on running guests.

use std::fmt;
use std::sync::Arc;

use tokio::sync::watch;

use super::stdio::Stdio;
use crate::error::{Error, Result};
use crate::streams::TerminalSize;
use crate::supervisor::{AgentHandle, Caller, Guest, ProcessHandle};

/// The exit code and captured output of a finished process.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let sandbox = cohab::Host::new()?.sandbox().create().await?;
/// let output = sandbox.view().exec("sh", ["-c", "echo hello; exit 1"]).await?;
/// assert_eq!((output.exit_code, &output.stdout[..]), (1, &b"hello\n"[..]));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Output {
    /// Its exit code.
    pub exit_code: u8,
    /// Its captured stdout.
    pub stdout: Vec<u8>,
    /// Its captured stderr.
    pub stderr: Vec<u8>,
}

/// A running command. Dropping it stops the command, with all that it launched.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let sandbox = cohab::Host::new()?.sandbox().create().await?;
/// let process = sandbox.view().launch("sh").args(["-c", "sleep 60"]).process().await?;
/// process.kill();
/// assert_eq!(process.wait().await?, 137);
/// # Ok(()) }
/// ```
#[must_use = "dropping it stops the process"]
pub struct Process {
    handle: ProcessHandle,
    stdio: Stdio,
    terminal: Option<watch::Sender<TerminalSize>>,
}

impl Process {
    pub(super) fn new(
        handle: ProcessHandle,
        stdio: Stdio,
        terminal: Option<watch::Sender<TerminalSize>>,
    ) -> Self {
        Self {
            handle,
            stdio,
            terminal,
        }
    }

    pub(super) fn guest(&self) -> &Arc<Guest> {
        &self.handle.0
    }

    /// The process's name in events.
    pub fn name(&self) -> &str {
        &self.handle.0.name
    }

    /// Its input and output.
    pub fn stdio(&self) -> &Stdio {
        &self.stdio
    }

    /// Changes the size of its [terminal](crate::Launch::terminal).
    ///
    /// # Errors
    /// [`Error::Invalid`] if it has none.
    pub fn resize(&self, rows: u16, columns: u16) -> Result<()> {
        let none = || Error::Invalid(format!("{} has no terminal", self.name()));
        let terminal = self.terminal.as_ref().ok_or_else(none)?;
        terminal.send_replace(TerminalSize { rows, columns });
        Ok(())
    }

    /// Ends it with code 137.
    pub fn kill(&self) {
        self.handle.kill();
    }

    /// The exit code, once it and all that it launched have ended. Repeatable, and cancel safe.
    ///
    /// # Errors
    /// [`Error::TimedOut`], [`Error::Trapped`], [`Error::Limit`] or [`Error::Closed`] if it ended
    /// without one, and [`Error::Infrastructure`] if the host failed it or a guest that it waited on.
    pub async fn wait(&self) -> Result<u8> {
        let caller = Caller::within(&self.handle.0.shared);
        self.handle.wait(caller.as_deref()).await
    }
}

/// A guest that answers messages one at a time, in order, and keeps its state between them.
///
/// Once the last clone is dropped, it finishes the messages that it has accepted and ends.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let sandbox = cohab::Host::new()?.sandbox().create().await?;
/// let shout = |request: cohab::Request| async move { Ok(request.text.to_uppercase()) };
/// let agent = sandbox.view().host_agent("shouter", shout)?;
/// assert_eq!(agent.ask("hello").await?, "HELLO");
/// agent.finish().await;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Agent(Arc<(AgentHandle, Stdio)>);

impl Agent {
    pub(super) fn new(handle: AgentHandle, stdio: Stdio) -> Self {
        Self(Arc::new((handle, stdio)))
    }

    pub(super) fn handle(&self) -> &AgentHandle {
        &self.0.0
    }

    /// The agent's name in events.
    pub fn name(&self) -> &str {
        &self.handle().guest().name
    }

    /// Its input and output.
    pub fn stdio(&self) -> &Stdio {
        &self.0.1
    }

    /// Sends a message and waits for the answer.
    ///
    /// # Errors
    /// [`Error::Failed`] with the agent's own error, after which it lives on. [`Error::TimedOut`] or
    /// [`Error::Trapped`] if this message ended it, and [`Error::Closed`] if something else did.
    /// [`Error::Limit`] for a full mailbox, a long message or reply, or an agent out of memory.
    ///
    /// # Cancel safety
    /// Dropping the future withdraws a queued message. A started one finishes, and its answer is
    /// discarded.
    pub async fn ask(&self, message: impl Into<String>) -> Result<String> {
        self.handle().ask(message.into()).await
    }

    /// The trap, timeout or limit that ended the agent. None while it lives, or if it was simply
    /// stopped or dropped.
    pub fn fault(&self) -> Option<Error> {
        let error = self.handle().guest().ended().get()?.code().err();
        error.filter(|error| !matches!(error, Error::Closed(_)))
    }

    /// Ends it now, with all that it launched, and waits until they are gone.
    pub async fn stop(&self) {
        let guest = self.handle().guest();
        guest.dismiss("by its launcher");
        guest.ended().wait().await;
    }

    /// Drops this handle and waits for the agent's end, which other clones delay.
    pub async fn finish(self) {
        let guest = self.handle().guest().clone();
        drop(self);
        guest.ended().wait().await;
    }
}

impl fmt::Debug for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Process").field(&self.name()).finish()
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Agent").field(&self.name()).finish()
    }
}
