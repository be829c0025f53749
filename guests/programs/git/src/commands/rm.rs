//! `git rm`.

use std::collections::HashSet;

use crate::args::Args;
use crate::changes;
use crate::failure::Result;
use crate::file::Change;
use crate::pathspec::{Pathspec, is_within};
use crate::repo::Repo;
use crate::work_tree::{self, Target};

pub fn run(words: Vec<String>) -> Result {
    let args = Args::parse(
        "rm",
        words,
        &["r force|f cached quiet|q dry-run|n ignore-unmatch"],
    )?;
    let repo = &Repo::open()?;
    let spec = Pathspec::new(repo, &args.words())?;
    if spec.is_empty() {
        fatal!("No pathspec was given. Which files should I remove?");
    }
    let files = changes::files_in_index(repo, &spec)?;
    let paths = files.iter().map(|file| file.path.as_str());
    if let Some(pattern) = spec
        .unmatched(paths.clone())
        .filter(|_| !args.has("ignore-unmatch"))
    {
        fatal!("pathspec '{}' did not match any files", pattern.given);
    }
    for pattern in spec.included.iter().filter(|_| !args.has("r")) {
        if paths
            .clone()
            .any(|path| path != pattern.path && is_within(path, &pattern.path))
        {
            fatal!("not removing '{}' recursively without -r", pattern.given);
        }
    }
    if !args.has("force") {
        check_nothing_is_lost(repo, &spec, paths.clone(), args.has("cached"))?;
    }
    if !args.has("quiet") {
        paths.clone().for_each(|path| say!("rm '{path}'"));
    }
    if args.has("dry-run") {
        return Ok(());
    }
    let target = if args.has("cached") {
        Target::Index
    } else {
        Target::Both
    };
    work_tree::apply(
        repo,
        &paths.map(|path| (path.to_owned(), None)).collect(),
        target,
    )
}

fn check_nothing_is_lost<'a>(
    repo: &Repo,
    spec: &Pathspec,
    paths: impl Iterator<Item = &'a str>,
    keeps_files: bool,
) -> Result {
    let (staged, unstaged) = (
        changes::staged(repo, repo.head_tree()?, spec)?,
        changes::unstaged(repo, spec)?,
    );
    let [staged, unstaged] = [&staged, &unstaged].map(|changes| {
        changes
            .iter()
            .filter(|c| c.after().is_some())
            .map(Change::path)
            .collect::<HashSet<_>>()
    });
    for path in paths {
        let problem = match (staged.contains(path), unstaged.contains(path)) {
            (true, true) => "staged content different from both the file and the HEAD",
            _ if keeps_files || repo.on_disk(path)?.symlink_metadata().is_err() => continue,
            (true, false) => "changes staged in the index",
            (false, true) => "local modifications",
            (false, false) => continue,
        };
        error!("the following file has {problem}:\n    {path}\n(use -f to force removal)");
    }
    Ok(())
}
