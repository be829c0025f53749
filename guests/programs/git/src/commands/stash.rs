//! `git stash`. libgit2's version resets every file even when given paths, and applies only to a
//! clean index, so this uses only libgit2's merges and its stash list.

use std::path::Path;

use git2::{Commit, Index, Oid, Repository, Signature};

use super::{merge, status};
use crate::args::Args;
use crate::changes::{self, Untracked};
use crate::diff::{self, Printer};
use crate::failure::{Result, succeed_if};
use crate::file::{Change, File};
use crate::output::{Stdout, text};
use crate::pathspec::Pathspec;
use crate::repo::Repo;
use crate::revisions;
use crate::untracked::{Collapse, Search};
use crate::work_tree::{self, Edits, Target};

const STASH: &str = "refs/stash";

pub fn run(mut words: Vec<String>) -> Result {
    let action = match words.first() {
        Some(word) if !word.starts_with('-') => words.remove(0),
        _ => "push".into(),
    };
    let options: &[_] = match action.as_str() {
        "push" | "save" => &["message|m= include-untracked|u all|a keep-index|k quiet|q"],
        "apply" | "pop" => &["index quiet|q"],
        "drop" => &["quiet|q"],
        "show" => &[diff::OPTIONS],
        "list" | "clear" => &[],
        _ => unsupported!("git stash {action}"),
    };
    let args = &Args::parse(&format!("stash {action}"), words, options)?;
    let (repo, operands) = (&Repo::open()?, args.words());
    match action.as_str() {
        "list" | "clear" if !operands.is_empty() => error!("git stash {action} takes no arguments"),
        "apply" | "pop" | "drop" | "show" if operands.len() > 1 => {
            exit!(1, "Too many revisions specified: {}", operands.join(" "))
        }
        "push" => push(
            repo,
            args,
            args.value("message"),
            &Pathspec::new(repo, &operands)?,
        ),
        "save" => {
            let message = (!operands.is_empty()).then(|| operands.join(" "));
            push(
                repo,
                args,
                message.as_deref().or(args.value("message")),
                &Pathspec::default(),
            )
        }
        "list" => {
            for (index, entry) in entries(repo)?.iter().enumerate() {
                say!("stash@{{{index}}}: {}", entry.1);
            }
            Ok(())
        }
        "clear" => Ok(repo
            .find_reference(STASH)
            .map_or(Ok(()), |mut stash| stash.delete())?),
        _ => {
            let (index, name, stash) = find(repo, operands.first().copied())?;
            if action == "show" {
                let (base, all) = (stash.parent(0)?.tree_id(), Pathspec::default());
                let changes =
                    changes::between_trees(repo, Some(base), Some(stash.tree_id()), &all)?;
                let printer = Printer::new(Some(repo), args, &["stat"])?;
                return printer.print(&printer.select(changes)?, &mut Stdout);
            }
            if action != "drop" {
                let result = apply(repo, args, &stash);
                if result.is_err() && action == "pop" {
                    say!("The stash entry is kept in case you need it again.");
                }
                result?;
            }
            if action != "apply" {
                Repository::open(repo.path())?.stash_drop(index)?;
                if !args.has("quiet") {
                    say!("Dropped {name} ({})", stash.id());
                }
            }
            Ok(())
        }
    }
}

/// Commits and messages, from the newest.
fn entries(repo: &Repo) -> Result<Vec<(Oid, String)>> {
    if repo.find_reference(STASH).is_err() {
        return Ok(Vec::new());
    }
    let log = repo.reflog(STASH)?;
    Ok(log
        .iter()
        .map(|e| (e.id_new(), text(e.message_bytes().unwrap_or_default())))
        .collect())
}

fn find<'r>(repo: &'r Repo, given: Option<&str>) -> Result<(usize, String, Commit<'r>)> {
    let entries = entries(repo)?;
    if entries.is_empty() {
        exit!(1, "No stash entries found.");
    }
    let name = match given.unwrap_or("0") {
        number if number.parse::<usize>().is_ok() => format!("{STASH}@{{{number}}}"),
        name => name.to_owned(),
    };
    let number = name
        .split_once("stash@{")
        .and_then(|(_, n)| n.strip_suffix('}')?.parse().ok());
    let by_id = || {
        entries
            .iter()
            .position(|e| revisions::find(repo, &name).is_some_and(|o| o.id() == e.0))
    };
    match number.or_else(by_id) {
        Some(index) if index < entries.len() => {
            Ok((index, name, repo.find_commit(entries[index].0)?))
        }
        Some(_) => fatal!("log for 'stash' only has {} entries", entries.len()),
        None => error!("'{name}' is not a stash reference"),
    }
}

fn untracked_files(repo: &Repo, args: &Args, spec: &Pathspec) -> Result<Edits> {
    let paths = if args.has("all") {
        let (collapse, empty_directories, repositories) = (Collapse::Never, false, false);
        Search {
            spec,
            untracked: true,
            ignored: true,
            collapse,
            empty_directories,
            repositories,
        }
        .run(repo)?
    } else if args.has("include-untracked") {
        changes::scan(repo, spec, Untracked::All)?.1
    } else {
        Vec::new()
    };
    let file = |path: &String| Ok((path.clone(), Some(File::untracked(repo, path)?)));
    paths
        .iter()
        .filter(|path| !path.ends_with('/'))
        .map(file)
        .collect()
}

/// Restoring a deleted file would destroy the untracked files that have taken its place.
fn check_replaced(repo: &Repo, unstaged: &[Change]) -> Result {
    let top = repo.top()?;
    let deleted = unstaged.iter().filter(|change| change.letter() == 'D');
    match deleted
        .map(Change::path)
        .find(|path| work_tree::is_occupied(top, path))
    {
        Some(path) => error!("untracked files have replaced '{path}'. Give -u to save them too."),
        None => Ok(()),
    }
}

fn push(repo: &Repo, args: &Args, message: Option<&str>, spec: &Pathspec) -> Result {
    let Some(head) = repo.head_commit()? else {
        exit!(1, "You do not have the initial commit yet");
    };
    if repo.index()?.has_conflicts() {
        changes::conflicts(&repo.index()?)
            .keys()
            .for_each(|path| say!("{path}: needs merge"));
        error!("could not write index");
    }
    let (tracked, untracked) = (
        changes::files_in_index(repo, spec)?,
        untracked_files(repo, args, spec)?,
    );
    let known = tracked
        .iter()
        .map(|file| &file.path)
        .chain(untracked.keys());
    spec.check_known(known.map(String::as_str))?;
    let (staged, mut unstaged) = (
        changes::staged(repo, Some(head.tree_id()), spec)?,
        changes::unstaged(repo, spec)?,
    );
    if let Some(Change::Added(file)) = unstaged.iter().find(|change| change.letter() == 'A') {
        error!(
            "Entry '{}' is only intended to be added. Cannot save the current state",
            file.path
        );
    }
    if staged.is_empty() && unstaged.is_empty() && untracked.is_empty() {
        (!args.has("quiet")).then(|| say!("No local changes to save"));
        return Ok(());
    }
    if !args.has("include-untracked") && !args.has("all") {
        check_replaced(repo, &unstaged)?;
    }
    // After `git rm --cached`, the reset below would overwrite a file that the index does not know.
    let removed = staged
        .iter()
        .filter(|c| c.letter() == 'D' && !untracked.contains_key(c.path()));
    for path in removed.map(Change::path) {
        let place = repo.on_disk(path)?;
        unstaged.extend(
            File::from_disk(path, &place)
                .ok()
                .filter(|_| !place.is_dir())
                .map(Change::Added),
        );
    }
    let anyone = || Signature::now("git stash", "git@stash");
    let (author, committer) = (repo.author().or(anyone())?, repo.committer().or(anyone())?);
    let commit = |message: &str, tree: Oid, parents: &[&Commit]| {
        repo.find_commit(repo.commit(
            None,
            &author,
            &committer,
            message,
            &repo.find_tree(tree)?,
            parents,
        )?)
    };
    let branch = repo.branch_name()?.unwrap_or("(no branch)".into());
    let place = format!("{branch}: {}", repo.one_line(&head));
    let index = work_tree::index_tree(repo)?;
    let mut parents = vec![
        head.clone(),
        commit(&format!("index on {place}\n"), index, &[&head])?,
    ];
    if !untracked.is_empty() {
        let tree = work_tree::edited_tree(repo, None, untracked.clone())?;
        parents.push(commit(&format!("untracked files on {place}\n"), tree, &[])?);
    }
    let message = message.map_or(format!("WIP on {place}"), |text| {
        format!("On {branch}: {text}")
    });
    let tree = work_tree::edited_tree(repo, Some(index), work_tree::edits(&unstaged))?;
    let stash = commit(&message, tree, &parents.iter().collect::<Vec<_>>())?;
    repo.reference_ensure_log(STASH)?;
    repo.reference(STASH, stash.id(), true, &message)?;
    if !args.has("quiet") {
        say!("Saved working directory and index state {message}");
    }
    work_tree::apply(
        repo,
        &untracked.into_keys().map(|path| (path, None)).collect(),
        Target::Files,
    )?;
    let kept = if args.has("keep-index") {
        index
    } else {
        head.tree_id()
    };
    work_tree::restore(repo, Some(kept), spec, Target::Both, false)?;
    if spec.is_empty() {
        repo.forget_merge()?;
        repo.log_stay("reset: moving to HEAD")?;
    }
    Ok(())
}

/// Whether `path` is a tracked directory, or lies below a tracked file.
fn meets_tracked(index: &Index, path: &str) -> bool {
    index.find_prefix(format!("{path}/")).is_ok()
        || work_tree::parents(path).any(|parent| index.get_path(Path::new(parent), 0).is_some())
}

fn check_room<'a>(repo: &Repo, mut paths: impl Iterator<Item = &'a String>) -> Result {
    let top = repo.top()?;
    match paths.find(|path| work_tree::is_occupied(top, path)) {
        Some(path) => error!("{path} already exists. Could not restore untracked files from stash"),
        None => Ok(()),
    }
}

fn apply(repo: &Repo, args: &Args, stash: &Commit) -> Result {
    let index = repo.index()?;
    if index.has_conflicts() {
        error!("cannot apply a stash in the middle of a merge");
    }
    let (all, base) = (Pathspec::default(), stash.parent(0)?.tree()?);
    let current = repo.find_tree(work_tree::index_tree(repo)?)?;
    let untracked = stash.parent(2).ok().map(|commit| commit.tree_id());
    let untracked = work_tree::edits(&changes::between_trees(repo, None, untracked, &all)?);
    // Skip names that a tracked file or directory still has, since the merge may delete it.
    check_room(
        repo,
        untracked.keys().filter(|path| !meets_tracked(&index, path)),
    )?;
    let mut wanted_index = None;
    if args.has("index") {
        let mut merged = repo.merge_trees(&base, &current, &stash.parent(1)?.tree()?, None)?;
        if merged.has_conflicts() {
            error!("conflicts in index. Try without --index.");
        }
        wanted_index = Some(merged.write_tree_to(repo)?);
    }
    let merged = repo.merge_trees(&base, &current, &stash.tree()?, None)?;
    let labels = ["Updated upstream", "Stashed changes"];
    let mut result = work_tree::take_merge(
        repo,
        current.id(),
        &merged,
        ["Stash base", labels[0], labels[1]],
    );
    if result.is_ok() {
        if !args.has("quiet") {
            if stash.tree_id() == base.id() {
                say!("Already up to date.");
            }
            merge::report(
                repo,
                Some(base.id()),
                [current.id(), stash.tree_id()],
                labels,
            )?;
        }
        check_room(repo, untracked.keys())?;
        work_tree::apply(repo, &untracked, Target::Files)?;
        result = succeed_if(!merged.has_conflicts());
    }
    if result.is_ok() {
        // Without --index, only new files stay staged.
        let staged = changes::staged(repo, wanted_index.or(Some(current.id())), &all)?;
        let undone = staged.into_iter().filter(|change| match change {
            _ if args.has("index") => true,
            Change::Added(_) => false,
            // Restoring this entry would unstage the new file that took its place.
            Change::Deleted(file) => !meets_tracked(&index, &file.path),
            _ => true,
        });
        let undone: Vec<_> = undone.map(Change::reversed).collect();
        work_tree::apply(repo, &work_tree::edits(&undone), Target::Index)?;
    }
    if !args.has("quiet") {
        status::print(repo, false)?;
    }
    result
}
