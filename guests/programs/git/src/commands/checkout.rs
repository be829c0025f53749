//! `git checkout` and `git switch`.

use git2::{BranchType, Commit};

use super::restore;
use crate::args::Args;
use crate::failure::Result;
use crate::output::text;
use crate::pathspec::Pathspec;
use crate::refs::{self, Tracking};
use crate::repo::{Repo, short_name};
use crate::work_tree::{self, Operation};
use crate::{changes, hooks, revisions};

const SHARED: &str = "quiet|q track|t no-track orphan=";

pub fn run(words: Vec<String>) -> Result {
    let args = Args::parse(
        "checkout",
        words,
        &[SHARED, "b= B= force|f detach ours theirs"],
    )?;
    let repo = &Repo::open()?;
    let first = args.operands.first().map(|word| previous(repo, word));
    let is_revision = first.as_deref().is_some_and(|name| {
        revisions::find(repo, name).is_some()
            || args.operands.len() == 1 && remote_branch(repo, name).is_some()
    });
    let creates = args
        .last_of(&["b", "B", "orphan", "track", "detach"])
        .is_some();
    let (source, paths) = match (&args.paths, args.operands.len()) {
        (Some(paths), 0 | 1) => (first.as_deref(), &paths[..]),
        (Some(_), count) => fatal!("only one reference expected, {count} given."),
        (None, 1..) if is_revision || creates => (first.as_deref(), &args.operands[1..]),
        (None, _) => (None, &args.operands[..]),
    };
    if paths.is_empty() {
        args.forbid(&["ours", "theirs"], "without paths")?;
        go(repo, &args, source, true)
    } else if creates {
        fatal!("Cannot update paths and switch to a branch at the same time.");
    } else {
        restore::check_out(repo, &args, source, paths)
    }
}

pub fn switch(words: Vec<String>) -> Result {
    let options = "b|c|create= B|C|force-create= force|f|discard-changes detach|d";
    let (args, repo) = (
        Args::parse("switch", words, &[SHARED, options])?,
        &Repo::open()?,
    );
    if repo.merge_head().is_some() {
        fatal!("cannot switch branch while merging");
    }
    match args.words()[..] {
        [] if args.last_of(&["b", "B", "orphan", "detach"]).is_some() => {
            go(repo, &args, None, false)
        }
        [] => fatal!("missing branch or commit argument"),
        [name] => go(repo, &args, Some(&previous(repo, name)), false),
        _ => fatal!("only one reference expected"),
    }
}

/// Puts the last branch in the place of `-`.
fn previous(repo: &Repo, word: &str) -> String {
    let word = if word == "-" { "@{-1}" } else { word };
    let branch = revisions::reference_name(repo, word).filter(|_| word.starts_with("@{-"));
    branch.map_or(word.to_owned(), |name| short_name(&name).to_owned())
}

/// The one remote branch of that name, if there is just one.
fn remote_branch(repo: &Repo, name: &str) -> Option<String> {
    let remotes = repo.remotes().ok()?;
    let candidates = remotes
        .iter_bytes()
        .map(|remote| format!("{}/{name}", text(remote)));
    let found: Vec<_> = candidates
        .filter(|name| repo.find_branch(name, BranchType::Remote).is_ok())
        .collect();
    <[String; 1]>::try_from(found).ok().map(|[name]| name)
}

enum Destination<'a> {
    /// No branch was named.
    Here,
    Branch(&'a str),
    New(&'a str),
    Orphan(&'a str),
    Detached,
}

/// Also returns the revision to go to.
fn choose<'a>(
    repo: &Repo,
    args: &'a Args,
    name: Option<&'a str>,
    may_detach: bool,
) -> Result<(Destination<'a>, String)> {
    let start = name.unwrap_or("HEAD");
    let destination = if let Some(new) = args.value("b").or(args.value("B")) {
        Destination::New(new)
    } else if let Some(new) = args.value("orphan") {
        Destination::Orphan(new)
    } else if args.has("detach") {
        Destination::Detached
    } else if args.has("track") {
        match short_name(start).split_once('/') {
            Some((_, new)) => Destination::New(new),
            None => fatal!("missing branch name; try -b"),
        }
    } else if start == "HEAD" {
        Destination::Here
    } else if repo.find_branch(start, BranchType::Local).is_ok() {
        return Ok((Destination::Branch(start), format!("refs/heads/{start}")));
    } else if let Some(remote) =
        remote_branch(repo, start).filter(|_| revisions::find(repo, start).is_none())
    {
        return Ok((Destination::New(start), remote));
    } else if !may_detach && revisions::find(repo, start).is_some() {
        fatal!("a branch is expected, got '{start}'. To detach HEAD, give --detach.");
    } else {
        Destination::Detached
    };
    Ok((destination, start.to_owned()))
}

fn go(repo: &Repo, args: &Args, name: Option<&str>, is_checkout: bool) -> Result {
    let (destination, start) = choose(repo, args, name, is_checkout)?;
    let (old, old_branch) = (repo.head_commit()?, repo.branch_name()?);
    let new: Option<Commit> = match (&destination, revisions::find(repo, &start)) {
        (Destination::Orphan(_), _) if !is_checkout => None,
        (_, Some(object)) => Some(object.peel_to_commit()?),
        (Destination::New(_) | Destination::Orphan(_), None) if name.is_none() => None,
        (_, None) => fatal!("invalid reference: {start}"),
    };
    if let Destination::New(name) | Destination::Orphan(name) = destination {
        refs::check_new_branch(repo, name, args.has("B"))?;
    }
    let tree = new.as_ref().map(Commit::tree_id);
    // A new branch at HEAD touches no file.
    let stays = name.is_none() && matches!(destination, Destination::New(_));
    if args.has("force") {
        work_tree::reset_hard(repo, tree)?;
    } else if !stays {
        work_tree::switch(repo, tree, Operation::Checkout)?;
        if !args.has("quiet") {
            for change in changes::to_work_tree(repo, tree, &Pathspec::default())? {
                say!(
                    "{}\t{}",
                    change.letter(),
                    repo.quoting(false).quote(change.path())
                );
            }
        }
    }
    let id = |commit: &Option<Commit>| {
        commit
            .as_ref()
            .map_or(git2::Oid::ZERO_SHA1, Commit::id)
            .to_string()
    };
    let from = old_branch.clone().unwrap_or(id(&old));
    let attach = |name: &str| {
        let reflog = format!("checkout: moving from {from} to {name}");
        if old_branch.as_deref() == Some(name) {
            return repo.log_stay(&reflog);
        }
        repo.reference_symbolic("HEAD", &format!("refs/heads/{name}"), true, &reflog)?;
        Ok(())
    };
    let report = match (&destination, &new) {
        (Destination::Here, _) | (Destination::Detached, None) => None,
        (Destination::Branch(name), _) => {
            attach(name)?;
            let is_same = old_branch.as_deref() == Some(name);
            Some(format!(
                "{} '{name}'",
                if is_same {
                    "Already on"
                } else {
                    "Switched to branch"
                }
            ))
        }
        (Destination::New(name) | Destination::Orphan(name), _) => {
            if new.is_some() && matches!(destination, Destination::New(_)) {
                refs::create_branch(repo, args, name, &start)?;
            }
            attach(name)?;
            Some(format!("Switched to a new branch '{name}'"))
        }
        (Destination::Detached, Some(commit)) => {
            repo.reference(
                "HEAD",
                commit.id(),
                true,
                &format!("checkout: moving from {from} to {start}"),
            )?;
            Some(format!("HEAD is now at {}", repo.one_line(commit)))
        }
    };
    repo.forget_merge()?;
    if !args.has("quiet") {
        report.inspect(|report| note!("{report}"));
        if let (Destination::Branch(name), _) | (Destination::Here, Some(name)) = (
            destination,
            old_branch.as_deref().filter(|_| name.is_none()),
        ) && let Some(tracking) = Tracking::of(repo, name)
        {
            tracking.print(true);
        }
    }
    hooks::run(repo, "post-checkout", &[&id(&old), &id(&new), "1"])
}
