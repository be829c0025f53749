//! A request to start a guest, whoever makes it and whatever will run it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::watch;

use crate::env::{Env, check_variables};
use crate::error::{Error, Result};
use crate::limits::{Budget, Charge};
use crate::network::{Grant, Policy};
use crate::streams::{Streams, TerminalSize};
use crate::supervisor::{AgentDirectory, AgentHandle, Guest, Naming, ProcessHandle};

/// The most extra descriptors for a guest. Few, because every descendant process inherits a copy.
const MAX_DESCRIPTORS: usize = 256;

/// Everything about a new guest except its program.
pub(crate) struct LaunchRequest {
    pub name: Option<String>,
    /// Whether the owner chose `name`, so that it may be used without a number.
    pub is_named_by_owner: bool,
    pub parent: Option<Arc<Guest>>,
    pub args: Vec<String>,
    /// All of the guest's variables, including the placeholders for its secrets.
    pub env: Env,
    pub grants: Vec<Grant>,
    pub cwd: Option<String>,
    /// None to use the sandbox's default umask.
    pub umask: Option<u32>,
    /// Who runs a native process, in place of the image's user.
    pub user: Option<String>,
    /// If a native process is to have a terminal, its size from now on.
    pub terminal: Option<watch::Receiver<TerminalSize>>,
    /// Whether it and its descendants count as idle, as a guest's shell does. While such a shell
    /// runs a command, the guest that waits for it counts as busy.
    pub is_background: bool,
    pub timeout: Duration,
    pub streams: Streams,
}

/// A sandbox as its guests see it. An executor launches through this, so it need not know which
/// executor will run the new guest.
#[async_trait]
pub(crate) trait Launcher: Send + Sync {
    /// `program` is a name, never a path on the host.
    async fn process(
        self: Arc<Self>,
        program: String,
        request: LaunchRequest,
    ) -> Result<ProcessHandle>;

    async fn agent(self: Arc<Self>, program: String, request: LaunchRequest)
    -> Result<AgentHandle>;

    /// Whether `process` would start a program of the image.
    async fn finds_native(&self, program: &str, request: &LaunchRequest) -> Result<bool>;

    /// The names that can be launched, sorted.
    fn programs(&self) -> Vec<String>;

    fn has_native_programs(&self) -> bool;

    fn published(&self) -> &AgentDirectory;

    /// The variables that every guest gets.
    fn shared_env(&self) -> &Env;

    fn policy(&self) -> &Policy;
}

impl LaunchRequest {
    pub fn check(&self) -> Result<()> {
        check_variables(&self.env)?;
        let others = &self.streams.others;
        if others.len() > MAX_DESCRIPTORS || others.range(..3).next().is_some() {
            return Err(Error::Invalid(format!(
                "a guest gets at most {MAX_DESCRIPTORS} further descriptors, numbered from 3"
            )));
        }
        match self.args.iter().position(|arg| arg.contains('\0')) {
            Some(index) => Err(Error::Invalid(format!(
                "argument {} contains a NUL",
                index + 1
            ))),
            None => Ok(()),
        }
    }

    pub fn naming<'a>(&'a self, program: &'a str) -> Naming<'a> {
        match (&self.name, self.is_named_by_owner) {
            (Some(name), true) => Naming::Chosen(name),
            (Some(name), false) => Naming::Numbered(name),
            (None, _) => Naming::Numbered(program),
        }
    }

    /// Charges the arguments and variables, which the host keeps for the guest's life.
    pub fn charge(&self, memory: &Budget) -> Result<Charge> {
        let variables = self.env.iter().flat_map(|(key, value)| [key, value]);
        let texts = self.args.iter().chain(variables);
        memory.charge(texts.map(|text| weight(text)).sum())
    }
}

/// The bytes that the host needs to store `text` in a list.
pub(crate) fn weight(text: &str) -> u64 {
    (text.len() + 2 * size_of::<String>()) as u64
}
