//! `git clean`.

use std::fs;

use crate::args::Args;
use crate::failure::{Result, reason, succeed_if};
use crate::pathspec::Pathspec;
use crate::repo::Repo;
use crate::untracked::{Collapse, Search};
use crate::work_tree::parents;

pub fn run(words: Vec<String>) -> Result {
    let args = Args::parse(
        "clean",
        words,
        &["force|f d x X dry-run|n quiet|q exclude|e="],
    )?;
    let repo = &Repo::open()?;
    if !args.has("force") && !args.has("dry-run") && repo.flag("clean.requireForce") != Some(false)
    {
        fatal!("clean.requireForce is true and -f not given: refusing to clean");
    } else if args.has("x") && args.has("X") {
        fatal!("options '-x' and '-X' cannot be used together");
    }
    let mut words: Vec<String> = args.words().into_iter().map(str::to_owned).collect();
    let enters_directories = args.has("d") || !words.is_empty();
    for rule in args.values("exclude") {
        if !args.has("x") {
            repo.add_ignore_rule(rule)?;
        } else if rule.starts_with('!') {
            unsupported!("a negated --exclude with -x");
        } else {
            // With -x only these rules apply. libgit2 cannot drop its other ignore rules, so these
            // become pathspecs.
            let rule = rule.trim_end_matches('/');
            let start = if rule.contains('/') { "" } else { "**/" };
            let glob = format!(":(top,glob,exclude){start}{}", rule.trim_start_matches('/'));
            words.extend([format!("{glob}/**"), glob]);
        }
    }
    let search = Search {
        spec: &Pathspec::new(repo, &words)?.or_here(repo),
        untracked: !args.has("X"),
        ignored: args.has("x") || args.has("X"),
        collapse: Collapse::Whole,
        empty_directories: true,
        repositories: args.count("force") > 1,
    };
    let (index, mut is_done) = (repo.index()?, true);
    let mut paths = search.run(repo)?;
    if paths == [repo.prefix.clone()] {
        // The current directory stays, and only its contents go.
        let names = fs::read_dir(".")?.flatten().map(|entry| {
            let slash = if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                "/"
            } else {
                ""
            };
            format!("{}{}{slash}", repo.prefix, entry.file_name().display())
        });
        paths = names.collect();
    }
    for path in paths {
        let directory = parents(&path)
            .next()
            .map_or(String::new(), |parent| format!("{parent}/"));
        let is_untracked = directory != repo.prefix && index.find_prefix(&directory).is_err();
        if !enters_directories && (path.ends_with('/') || is_untracked && !args.has("X")) {
            continue;
        }
        let (name, place) = (
            repo.quoting(false).quote(&repo.relative(&path)),
            repo.on_disk(&path)?,
        );
        let (verb, result) = match path.ends_with('/') {
            _ if args.has("dry-run") => ("Would remove", Ok(())),
            true => ("Removing", fs::remove_dir_all(place)),
            false => ("Removing", fs::remove_file(place)),
        };
        if let Err(error) = result {
            note!("warning: failed to remove {name}: {}", reason(&error));
            is_done = false;
        } else if !args.has("quiet") {
            say!("{verb} {name}");
        }
    }
    succeed_if(is_done)
}
