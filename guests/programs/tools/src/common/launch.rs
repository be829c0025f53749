//! Running other commands, as guests.

use std::sync::LazyLock;

use cohab_guest::{Command, context};

use super::stdout;

static PROGRAMS: LazyLock<Vec<String>> = LazyLock::new(context::programs);

/// How much goes on one command line, as with GNU's xargs.
pub const MOST_ARGUMENT_BYTES: usize = 128 * 1024;

pub fn is_program(name: &str) -> bool {
    PROGRAMS.iter().any(|known| known == name)
}

fn program(name: &str) -> Command {
    stdout::flush();
    context::secrets()
        .iter()
        .fold(Command::new(name), |command, secret| command.secret(secret))
}

pub fn shell(script: &str) -> Command {
    program("sh").args(["-c", script])
}

/// Scripts, and commands that only the shell has, go through the shell.
pub fn command(name: &str, args: &[String]) -> Command {
    if is_program(name) {
        program(name).args(args)
    } else {
        shell(r#""$@""#).args(["sh", name]).args(args)
    }
}
