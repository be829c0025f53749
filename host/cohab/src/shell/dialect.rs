//! What the host says to each kind of shell. A `tag` is what the shell's report is to start with.

use std::sync::Arc;
use std::time::Duration;

use super::transcript::Report;
use crate::env::Env;
use crate::error::Result;
use crate::launch::{LaunchRequest, Launcher};
use crate::streams::Streams;
use crate::supervisor::Guest;

pub(crate) enum Dialect {
    /// `sh --session`, which stops its command when the next request comes.
    Bundled,
    /// A POSIX shell from the image. A second launch of the same program interrupts its commands.
    Native(NativeShell),
}

/// What is needed to launch the same shell program again.
pub(crate) struct NativeShell {
    launcher: Arc<dyn Launcher>,
    program: String,
    path: Option<String>,
    cwd: Option<String>,
}

impl Dialect {
    /// The dialect of the shell that `request` would start. `program` is its name in the image, if
    /// any.
    pub async fn of(
        launcher: Arc<dyn Launcher>,
        program: Option<&str>,
        request: &LaunchRequest,
    ) -> Result<Self> {
        let program = match program {
            Some(program) if launcher.finds_native(program, request).await? => program,
            _ => return Ok(Self::Bundled),
        };
        Ok(Self::Native(NativeShell {
            launcher,
            program: program.into(),
            path: request.env.get("PATH").cloned(),
            // Use `/` unless the program's path is relative: any other directory may have been
            // removed by the time of an interrupt.
            cwd: match program.contains('/') && !program.starts_with('/') {
                true => request.cwd.clone(),
                false => Some("/".into()),
            },
        }))
    }

    pub(super) fn arguments(&self) -> &'static [&'static str] {
        match self {
            Self::Bundled => &["--session"],
            Self::Native(shell) if shell.program.rsplit('/').next() == Some("bash") => {
                &["--norc", "--noediting", "-i"]
            }
            Self::Native(_) => &["-i"],
        }
    }

    pub(super) fn setup(&self) -> &'static str {
        match self {
            Self::Bundled => "",
            Self::Native(_) => include_str!("setup.sh"),
        }
    }

    /// The text that makes the shell run `command` and then report.
    pub(super) fn run(&self, command: &str, tag: &str) -> String {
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

    pub(super) fn report(&self, tag: &str) -> String {
        match self {
            Self::Bundled => format!("s{tag}\n"),
            Self::Native(_) => format!("__cohab_report '{tag}'\n"),
        }
    }

    /// Makes `shell` abandon its command. `before` is its last report from before that command.
    pub(super) async fn interrupt(
        &self,
        shell: &Arc<Guest>,
        before: &Report,
        timeout: Duration,
    ) -> Result<()> {
        let Self::Native(native) = self else {
            return Ok(());
        };
        let script = ["-c", include_str!("interrupt.sh"), "interrupt"].map(String::from);
        let pids = before.pids.iter().map(u32::to_string);
        let request = LaunchRequest {
            name: Some("interrupt".into()),
            is_named_by_owner: true,
            // As the shell's child, it has the shell's user and needs no turn of its own.
            parent: Some(shell.clone()),
            args: script.into_iter().chain(pids).collect(),
            env: Env::from_iter(native.path.clone().map(|path| ("PATH".into(), path))),
            grants: Vec::new(),
            cwd: native.cwd.clone(),
            umask: None,
            user: None,
            terminal: None,
            is_background: false,
            timeout,
            streams: Streams::null(),
        };
        let (launcher, program) = (native.launcher.clone(), native.program.clone());
        let process = launcher.process(program, request).await?;
        process.wait(None).await.map(drop)
    }
}
