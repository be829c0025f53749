//! The commands. Each takes the words that follow its name.

mod add;
mod apply;
mod blame;
mod branch;
mod checkout;
mod clean;
mod clone;
mod commit;
mod config;
mod diff;
mod fetch;
mod grep;
mod init;
mod log;
mod ls_files;
mod merge;
mod mv;
mod plumbing;
mod remote;
mod reset;
mod restore;
mod rev_parse;
mod rm;
mod stash;
mod status;
mod tag;

use crate::args::Args;
use crate::failure::Result;
use crate::repo::Repo;
use crate::settings;

type Command = fn(Vec<String>) -> Result;

const COMMANDS: &[(&str, Command)] = &[
    ("add", add::run),
    ("apply", apply::run),
    ("blame", blame::run),
    ("branch", branch::run),
    ("cat-file", plumbing::cat_file),
    ("check-ignore", plumbing::check_ignore),
    ("checkout", checkout::run),
    ("clean", clean::run),
    ("clone", clone::run),
    ("commit", commit::run),
    ("config", config::run),
    ("describe", plumbing::describe),
    ("diff", diff::run),
    ("fetch", fetch::run),
    ("grep", grep::run),
    ("help", help),
    ("init", init::run),
    ("log", log::run),
    ("ls-files", ls_files::run),
    ("ls-tree", plumbing::ls_tree),
    ("merge", merge::run),
    ("merge-base", plumbing::merge_base),
    ("mv", mv::run),
    ("pull", fetch::pull),
    ("reflog", log::reflog),
    ("remote", remote::run),
    ("reset", reset::run),
    ("restore", restore::run),
    ("rev-list", log::rev_list),
    ("rev-parse", rev_parse::run),
    ("rm", rm::run),
    ("show", log::show),
    ("show-ref", plumbing::show_ref),
    ("stash", stash::run),
    ("status", status::run),
    ("switch", checkout::switch),
    ("symbolic-ref", plumbing::symbolic_ref),
    ("tag", tag::run),
    ("version", version),
];

fn find(name: &str) -> Option<Command> {
    let found = COMMANDS.iter().find(|(known, _)| *known == name);
    found.map(|(_, command)| *command)
}

pub fn run(name: &str, words: Vec<String>) -> Result {
    if let Some(command) = find(name) {
        return command(words);
    }
    let config = match Repo::find()? {
        Some(repo) => repo.config()?,
        None => settings::outside_repository()?,
    };
    let Ok(alias) = config.get_string(&format!("alias.{name}")) else {
        exit!(
            1,
            "git: '{name}' is not a command of the bundled git. See 'git help', or use an image."
        );
    };
    let mut expansion = alias.split_whitespace();
    match expansion.next().and_then(find) {
        Some(command) if !alias.contains(['"', '\'', '\\']) => {
            command(expansion.map(str::to_owned).chain(words).collect())
        }
        _ => unsupported!("the alias {name}, which is more than a command and plain words"),
    }
}

fn help(words: Vec<String>) -> Result {
    if let Some(name) = words.first() {
        return run(name, vec!["-h".into()]);
    }
    let names: Vec<_> = COMMANDS.iter().map(|(name, _)| *name).collect();
    say!("usage: git [-C <path>] [-c <name>=<value>] <command> [<args>]\n");
    say!(
        "{}\n\n'git <command> -h' lists a command's options.",
        names.join(" ")
    );
    Ok(())
}

/// Names the git whose output this one follows, since scripts compare the number.
fn version(words: Vec<String>) -> Result {
    Args::parse("version", words, &[])?;
    say!("git version 2.47.0 (cohab, over libgit2)");
    Ok(())
}
