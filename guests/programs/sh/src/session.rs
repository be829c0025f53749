//! `sh --session`, which runs commands for the host's `Shell`.
//!
//! A request on stdin is `rLENGTH TAG`, a newline and a command of that many bytes, or `sTAG` and a
//! newline. Any request stops the command that is running. The shell answers each, unless it was
//! stopped, by writing a record separator, the tag and `$?` to both stdout and stderr.

use std::rc::Rc;

use crate::exec::{Then, jobs};
use crate::io::{Fds, Input};
use crate::runtime;
use crate::state::options::Switch;
use crate::state::{Exec, Script, Shell, Unwind};
use crate::text::decode;

/// `$?` after a command was stopped, as after Ctrl-C.
const INTERRUPTED: u8 = 130;

/// Jobs end with the session, without the wait that follows a script.
pub async fn serve(shell: &mut Shell) -> ! {
    shell.mode = "i";
    shell.import_functions();
    let result = answer_requests(shell).await;
    cohab_guest::program::exit(shell.finish(result).await)
}

async fn answer_requests(shell: &mut Shell) -> Exec {
    let (own, requests) = (shell.fds.clone(), shell.fds.input(0)?);
    let mut next = requests.read_byte().await?;
    while let Some(kind) = next {
        let header = decode(&requests.read_line(b'\n').await?);
        let mut tag = header.trim_end();
        if kind == b'r' {
            let malformed = || Unwind::usage("--session: malformed request");
            let length;
            (length, tag) = tag.split_once(' ').ok_or_else(malformed)?;
            let command = read_text(&requests, length.parse().map_err(|_| malformed())?).await?;
            prepare(shell, &own, command);
            let before = shell.clone();
            match runtime::unless(requests.read_byte(), shell.run_script(1, Then::GoOn)).await {
                Ok(result) => shell.status = shell.report(result).await?,
                Err(interruption) => {
                    jobs::cancel_group();
                    leave_calls(shell, before);
                    next = interruption?;
                    continue;
                }
            }
        }
        let report = format!("\x1e{tag} {}\n", shell.status);
        for number in [1, 2] {
            own.output(number)?.write(report.as_bytes()).await?;
        }
        next = requests.read_byte().await?;
    }
    Ok(shell.status)
}

async fn read_text(input: &Input, length: usize) -> Exec<String> {
    let mut bytes = Vec::new();
    while bytes.len() < length {
        match input.read(length - bytes.len()).await? {
            more if more.is_empty() => return Err(Unwind::usage("--session: the input ended")),
            more => bytes.extend(more),
        }
    }
    Ok(decode(&bytes))
}

fn prepare(shell: &mut Shell, own: &Fds, text: String) {
    runtime::start_group();
    shell.script = Rc::new(Script { path: None, text });
    // Otherwise `set -n` would skip every later command, and `set +n` too.
    shell.options.set(Switch::NoExec, false);
    shell.fds.set(0, Input::bytes(Vec::new()));
    for number in [1, 2] {
        shell.fds.replace(number, own.get(number).cloned());
    }
    shell.follow_directory();
}

/// Restores the state that a stopped command's calls, loops and redirections would have restored on
/// finishing.
fn leave_calls(shell: &mut Shell, before: Shell) {
    shell.variables.pop_all();
    if !shell.frames.is_empty() {
        shell.arguments = before.arguments;
    }
    (shell.fds, shell.frames) = (before.fds, before.frames);
    shell.search_path = None;
    (shell.loops, shell.depth, shell.arithmetic_depth) = (0, 0, 0);
    (shell.is_tested, shell.is_in_trap) = (false, false);
    shell.substitutions.clear();
    shell.status = INTERRUPTED;
}
