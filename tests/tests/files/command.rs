//! Runs the command, for what needs a process, limits or mounts of its own.

use std::path::Path;

use cohab_tests::{cohab_binary, guest};
use tokio::process::Command;

/// Asks the `files` guest to make `calls`, with `temp` as the temporary directory.
pub fn ask(temp: &Path, calls: &str) -> Command {
    ask_with(&[], temp, calls)
}

pub fn ask_with(flags: &[&str], temp: &Path, calls: &str) -> Command {
    let mut command = Command::new(cohab_binary());
    command
        .arg("ask")
        .args(flags)
        .arg(guest("files"))
        .arg(calls)
        .env("TMPDIR", temp)
        .kill_on_drop(true);
    command
}

pub async fn reply(command: &mut Command) -> String {
    let output = command.output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// `command`, run by a shell after `setup`.
pub fn after(setup: &str, command: &Command) -> Command {
    wrapped(
        &["sh", "-ec", &format!("{setup}\nexec \"$@\""), "sh"],
        command,
    )
}

/// Like [`after`], in new namespaces where `setup` can mount.
pub fn after_mounting(setup: &str, command: &Command) -> Command {
    wrapped(
        &["unshare", "--map-root-user", "--mount"],
        &after(setup, command),
    )
}

fn wrapped(prefix: &[&str], inner: &Command) -> Command {
    let (inner, mut command) = (inner.as_std(), Command::new(prefix[0]));
    command
        .args(&prefix[1..])
        .arg(inner.get_program())
        .args(inner.get_args());
    command.envs(
        inner
            .get_envs()
            .filter_map(|(key, value)| Some((key, value?))),
    );
    command.kill_on_drop(true);
    command
}
