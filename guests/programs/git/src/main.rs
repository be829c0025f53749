//! git's everyday commands, over libgit2.

#[macro_use]
mod failure;
#[macro_use]
mod output;

mod args;
mod changes;
mod commands;
mod dates;
mod diff;
mod file;
mod history;
mod hooks;
mod ignores;
mod pathspec;
mod refs;
mod regex;
mod renames;
mod repo;
mod revisions;
mod sandbox;
mod settings;
mod survey;
mod system;
mod untracked;
mod work_tree;

use failure::{Result, reason};
use libc_fixes as _;

fn main() {
    cohab_guest::program::run(|| {
        let result = system::set_up().and_then(|()| run(std::env::args().skip(1)));
        output::flush();
        let Err(failure) = result else { return 0 };
        if !failure.message.is_empty() {
            note!("{}", failure.message);
        }
        failure.code
    })
}

/// Takes the options that come before the command.
fn run(mut words: impl Iterator<Item = String>) -> Result {
    while let Some(word) = words.next() {
        let (option, attached) = match word.split_once('=') {
            Some((option, value)) if word.starts_with("--") => (option, Some(value.to_owned())),
            _ => (word.as_str(), None),
        };
        let value = || match attached.or_else(|| words.next()) {
            Some(value) => Result::Ok(value),
            None => exit!(129, "error: {option} requires a value"),
        };
        match option {
            "-C" => {
                let directory = value()?;
                if !directory.is_empty()
                    && let Err(error) =
                        std::fs::canonicalize(&directory).and_then(std::env::set_current_dir)
                {
                    fatal!("cannot change to '{directory}': {}", reason(&error));
                }
            }
            "-c" => settings::add_override(&value()?),
            "--git-dir" => system::set_variable("GIT_DIR", &value()?),
            "--work-tree" => system::set_variable("GIT_WORK_TREE", &value()?),
            // There is never a pager.
            "-P" | "--no-pager" => {}
            "-v" | "--version" => return commands::run("version", words.collect()),
            "-h" | "--help" => return commands::run("help", words.collect()),
            _ if option.starts_with('-') => unsupported!("the option {option}"),
            _ => return commands::run(&word, words.collect()),
        }
    }
    commands::run("help", Vec::new())?;
    failure::succeed_if(false)
}
