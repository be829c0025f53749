//! `git init`.

use std::path::Path;

use git2::{Branch, Repository, RepositoryInitOptions};

use crate::args::Args;
use crate::failure::Result;
use crate::settings;

pub fn run(words: Vec<String>) -> Result {
    let args = Args::parse("init", words, &["quiet|q bare initial-branch|b="])?;
    let directory = match args.words()[..] {
        [] => Path::new("."),
        [directory] => Path::new(directory),
        _ => exit!(129, "usage: git init [options] [directory]"),
    };
    if std::env::var_os("GIT_DIR").is_some() {
        unsupported!("GIT_DIR or --git-dir in git init");
    }
    let configured = settings::outside_repository()?
        .get_string("init.defaultBranch")
        .ok();
    let branch = args.value("initial-branch").or(configured.as_deref());
    if let Some(name) = branch.filter(|name| Branch::name_is_valid(name) != Ok(true)) {
        fatal!("invalid initial branch name: '{name}'");
    }
    let git_directory = directory.join(if args.has("bare") { "" } else { ".git" });
    let (repo, verb) = match Repository::open(&git_directory) {
        Ok(repo) => {
            if let Some(name) = args.value("initial-branch") {
                note!("warning: re-init: ignored --initial-branch={name}");
            }
            (repo, "Reinitialized existing")
        }
        Err(_) => {
            if branch.is_none() && !args.has("quiet") {
                note!(
                    "hint: The first branch is 'master'. -b or init.defaultBranch names another."
                );
            }
            let mut options = RepositoryInitOptions::new();
            options.bare(args.has("bare")).external_template(false);
            options.initial_head(branch.unwrap_or("master"))?;
            (
                Repository::init_opts(directory, &options)?,
                "Initialized empty",
            )
        }
    };
    if !args.has("quiet") {
        say!("{verb} Git repository in {}", repo.path().display());
    }
    Ok(())
}
