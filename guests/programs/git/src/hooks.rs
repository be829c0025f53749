//! Runs hooks and the editor, through the shell.

use std::path::PathBuf;

use cohab_guest::{Command, modes};

use crate::failure::{Result, succeed_if};
use crate::output;
use crate::repo::Repo;

/// Runs `script` at the top of the work tree, with its output on stderr.
fn shell(repo: &Repo, script: &str, arguments: &[&str]) -> Result {
    output::flush();
    let top = repo.top()?.to_string_lossy();
    let command = Command::new("sh").args(["-c", &format!("{script} \"$@\" >&2"), "sh"]);
    let command = command
        .args(arguments.iter().copied())
        .envs(std::env::vars());
    match command.env("PWD", &top).current_dir(&top).status() {
        Ok(code) => succeed_if(code == 0),
        Err(error) => fatal!("cannot run sh: {error}"),
    }
}

pub fn path(repo: &Repo, name: &str) -> Result<PathBuf> {
    let directory = match repo.config()?.get_path("core.hooksPath") {
        Ok(directory) => repo.top()?.join(directory),
        Err(_) => repo.commondir().join("hooks"),
    };
    Ok(directory.join(name))
}

/// Fails if the hook exists and fails.
pub fn run(repo: &Repo, name: &str, arguments: &[&str]) -> Result {
    let hook = path(repo, name)?;
    match modes::get(&hook) {
        Ok(mode) if mode & 0o100 != 0 => {
            shell(repo, "", &[&[&*hook.to_string_lossy()], arguments].concat())?;
            // It may have staged something.
            repo.index()?.read(false)?;
        }
        Ok(_) => note!(
            "hint: The '{}' hook was ignored because it is not executable.",
            hook.display()
        ),
        Err(_) => {}
    }
    Ok(())
}

/// A sandbox has no terminal, so the editor must be one that needs none.
pub fn edit(repo: &Repo, file: &str) -> Result {
    let variable = |name| std::env::var(name).ok();
    let chosen = variable("GIT_EDITOR").or(repo.setting("core.editor"));
    let Some(editor) = chosen.or(variable("EDITOR")) else {
        error!("there is no editor. Give the message with -m or -F, or keep it with --no-edit");
    };
    if shell(repo, &editor, &[file]).is_err() {
        error!("there was a problem with the editor '{editor}'");
    }
    Ok(())
}
