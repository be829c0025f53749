//! The `bash` tool: a new shell for each call, or one session for all.

use std::io;
use std::time::Instant;

use cohab_guest::{Command, Error, ErrorKind, Shell, pipe};
use cohab_toolbox::{Excerpt, NEW_SHELL, ToolResult, command_result};
use serde::Deserialize;

use super::guests::with_own_environment;
use crate::settings::{self, ToolSettings};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bash {
    command: String,
}

/// The result of a command that was started, however it ended.
pub struct Finished(pub ToolResult);

#[derive(Default)]
pub struct BashTool {
    session: Option<Shell>,
}

impl BashTool {
    pub fn run(&mut self, call: Bash, settings: &ToolSettings) -> Result<Finished, String> {
        let started = Instant::now();
        let (output, end) = match settings.has_shell_session {
            true => self.in_session(&call.command, settings),
            false => in_new_shell(&call.command, settings),
        }
        .map_err(|error| error.to_string())?;
        let end = end.map_err(|error| match error.kind() {
            // The host's message suggests raising a limit, which the model cannot do.
            ErrorKind::TimedOut => format!("timed out after {} s", started.elapsed().as_secs()),
            _ => error.to_string(),
        });
        Ok(Finished(command_result(output, end)))
    }

    fn in_session(&mut self, command: &str, settings: &ToolSettings) -> Ran {
        let had_ended = self.session.take_if(|shell| shell.has_ended()).is_some();
        let shell = match self.session.take() {
            Some(shell) => shell,
            None => bash(settings).shell(settings.max_output.try_into().unwrap_or(u32::MAX))?,
        };
        let (output, end) = self.session.insert(shell).run(command);
        let note = if had_ended { NEW_SHELL } else { "" };
        Ok((note.to_owned() + &String::from_utf8_lossy(&output), end))
    }
}

/// The output and the end of a command, unless it could not be started.
type Ran = Result<(String, Result<u8, Error>), Box<dyn std::error::Error>>;

fn in_new_shell(command: &str, settings: &ToolSettings) -> Ran {
    let (mut source, sink) = pipe()?;
    let shell = bash(settings).args(["-c", command]);
    let child = shell.stdout(sink).merge_stderr().spawn()?;
    let mut output = Excerpt::new(settings.max_output);
    io::copy(&mut source, &mut output)?;
    Ok((output.finish(), child.wait()))
}

fn bash(settings: &ToolSettings) -> Command {
    with_own_environment("bash", &[settings::KEY, &settings.key_variable])
        .timeout(settings.command_timeout)
}
