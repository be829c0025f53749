//! What the host says to each kind of shell. A `tag` is what the shell's report is to start with.

use std::time::Duration;

use super::transcript::Report;
use crate::error::Result;
use crate::sandbox::guests::Process;
use crate::sandbox::launch::Launch;
use crate::supervisor::Caller;

pub(super) enum Dialect {
    /// `sh --session`, which stops its command when the next request comes.
    Bundled,
    /// A POSIX shell, with a launch of the same program to stop its commands.
    Native(Box<Launch>),
}

impl Dialect {
    pub async fn of(launch: &Launch) -> Result<Self> {
        Ok(match launch.same_program().is_native().await? {
            true => Self::Native(Box::new(launch.same_program())),
            false => Self::Bundled,
        })
    }

    pub fn arguments(&self) -> &'static [&'static str] {
        match self {
            Self::Bundled => &["--session"],
            Self::Native(launch) if launch.is_named("bash") => &["--norc", "--noediting", "-i"],
            Self::Native(_) => &["-i"],
        }
    }

    pub fn setup(&self) -> &'static str {
        match self {
            Self::Bundled => "",
            Self::Native(_) => include_str!("setup.sh"),
        }
    }

    /// Runs `command` and then reports.
    pub fn run(&self, command: &str, tag: &str) -> String {
        match self {
            Self::Bundled => format!("r{} {tag}\n{command}", command.len()),
            // As a sourced file, a command with a syntax error cannot swallow what follows it.
            Self::Native(_) => format!(
                "__cohab_begin && :; command . /dev/fd/9 9<<'{tag}' </dev/null >&7 2>&8 7>&- 8>&-\n\
                 {command}\n{tag}\n{}",
                self.report(tag)
            ),
        }
    }

    pub fn report(&self, tag: &str) -> String {
        match self {
            Self::Bundled => format!("s{tag}\n"),
            Self::Native(_) => format!("__cohab_report '{tag}'\n"),
        }
    }

    /// Makes `shell` abandon its command. `before` is its last report from before that command.
    pub async fn interrupt(&self, shell: &Process, before: &Report, limit: Duration) -> Result<()> {
        let Self::Native(launch) = self else {
            return Ok(());
        };
        let launch = launch.same_program().name("interrupt").timeout(limit);
        let launch = launch.args(["-c", include_str!("interrupt.sh"), "interrupt"]);
        let launch = launch.args(before.pids.iter().map(u32::to_string));
        // As the shell's child, it has the shell's user and needs no turn of its own.
        let as_child = Caller::of(shell.guest().clone()).scope(launch.output());
        as_child.await.map(drop)
    }
}
