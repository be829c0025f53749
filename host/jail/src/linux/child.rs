//! A running command.

use tokio::sync::{Mutex, mpsc, watch};

use super::call::{Call, Waiting};
use super::driver::{Link, Progress};
use super::terminal::Terminal;
use super::wire::Request;
use crate::command::{CommandId, Exit};

/// A command and its tree: every process that descends from it, daemons included.
///
/// Dropping it kills nothing.
///
/// ```
#[doc = include_str!("../example_jail.txt")]
/// let child = jail.spawn(Command::new("/bin/sh").args(["-c", "sleep 1000 &"])).await?;
/// assert_eq!(child.wait().await, Exit::Code(0));
/// assert!(child.has_jobs());
/// child.kill().await;
/// assert!(!child.has_jobs());
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Child {
    pub(super) id: u64,
    pub(super) link: Link,
    pub(super) progress: watch::Receiver<Progress>,
    pub(super) calls: Mutex<mpsc::UnboundedReceiver<Waiting>>,
    pub(super) terminal: Option<Terminal>,
}

impl Child {
    /// Its id, as `Jail::command_holding` gives it.
    pub fn id(&self) -> CommandId {
        CommandId(self.id)
    }

    /// Takes the command's terminal, if it has one. Later calls return `None`.
    pub fn take_terminal(&mut self) -> Option<Terminal> {
        self.terminal.take()
    }

    /// The next call from its tree, or `None` once the tree is gone. Which tree a caller is in
    /// comes from the kernel, so a caller cannot forge it.
    pub async fn next_call(&self) -> Option<Call> {
        let (call, _place) = self.calls.lock().await.recv().await?;
        Some(call)
    }

    /// Waits for the command's own process, and not for jobs that it leaves.
    pub async fn wait(&self) -> Exit {
        let mut progress = self.progress.clone();
        let ended = progress.wait_for(|progress| progress.exit.is_some()).await;
        ended
            .ok()
            .and_then(|progress| progress.exit)
            .unwrap_or(Exit::JailEnded)
    }

    /// Waits until no process of its tree is left.
    pub async fn wait_all(&self) {
        // An error means that the whole jail is gone.
        let _ = self
            .progress
            .clone()
            .wait_for(|progress| progress.gone)
            .await;
    }

    /// Whether any process of its tree is left.
    pub fn has_jobs(&self) -> bool {
        !self.progress.borrow().gone && self.progress.has_changed().is_ok()
    }

    /// Sends a signal to its process group, unless the command has ended.
    pub fn signal(&self, signal: i32) {
        self.link
            .notify(&Request::Signal(self.id, signal.cast_unsigned()));
    }

    /// Asks for its tree to be killed. It does not block, and needs no runtime.
    pub fn start_kill(&self) {
        if self.has_jobs() {
            self.link.notify(&Request::Kill(self.id));
        }
    }

    /// Stops every process of its tree, kills them, and waits until they are gone.
    pub async fn kill(&self) {
        self.start_kill();
        self.wait_all().await;
    }
}
