//! Changes the index and the files. libgit2 writes them, and git's rules say which may be written.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use git2::build::CheckoutBuilder;
use git2::{Index, Oid};

use crate::changes::{self, Untracked};
use crate::failure::{Result, reason};
use crate::file::{Change, File, SUBMODULE, is_intended};
use crate::pathspec::Pathspec;
use crate::repo::Repo;
use crate::system::raw;

/// What each path is to become. None deletes it.
pub type Edits = BTreeMap<String, Option<File>>;

pub fn edits(changes: &[Change]) -> Edits {
    let edit = |change: &Change| (change.path().to_owned(), change.after().cloned());
    changes.iter().map(edit).collect()
}

pub fn new_index(repo: &Repo) -> Result<Index> {
    Ok(Index::new_ext(repo.object_format())?)
}

/// Leaves the index unsaved.
pub fn edit_index(index: &mut Index, edits: &Edits) -> Result {
    // A conflict goes with its path, and a file must go before a directory takes its name.
    for path in edits.keys() {
        index.remove_path(Path::new(path))?;
    }
    for file in edits.values().flatten() {
        index.add(&file.to_entry())?;
    }
    Ok(())
}

/// Takes the work tree's side of `changes` into the index, which is left unsaved.
pub fn stage(repo: &Repo, changes: &[Change]) -> Result {
    let mut index = repo.index()?;
    for change in changes {
        let path = Path::new(change.path());
        match change {
            Change::Deleted(_) => index.remove_path(path)?,
            Change::Unmerged(name) if repo.on_disk(name)?.symlink_metadata().is_err() => {
                index.remove_path(path)?;
            }
            _ => index.add_path(path)?,
        }
    }
    Ok(())
}

/// The tree that a commit of the index would have.
pub fn index_tree(repo: &Repo) -> Result<Oid> {
    let mut index = repo.index()?;
    if !index.iter().any(|entry| is_intended(&entry)) {
        return Ok(index.write_tree()?);
    }
    let mut real = new_index(repo)?;
    for entry in index.iter().filter(|entry| !is_intended(entry)) {
        real.add(&entry)?;
    }
    Ok(real.write_tree_to(repo)?)
}

/// `base` with edits, whose files are stored if they are on disk.
pub fn edited_tree(repo: &Repo, base: Option<Oid>, mut edits: Edits) -> Result<Oid> {
    let mut index = new_index(repo)?;
    if let Some(base) = base {
        index.read_tree(&repo.find_tree(base)?)?;
    }
    for file in edits.values_mut().flatten() {
        if file.is_on_disk && file.mode != SUBMODULE {
            file.id = repo.blob(&file.read(Some(repo))?)?;
        }
    }
    edit_index(&mut index, &edits)?;
    Ok(index.write_tree_to(repo)?)
}

/// The directories above a path, from the nearest.
pub fn parents(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/').map(|(end, _)| &path[..end])
}

/// Returns whether `path` lies in the work tree, which beyond a link it does not.
fn unlink(top: &Path, path: &str) -> Result<bool> {
    if parents(path).any(|parent| top.join(parent).is_symlink()) {
        return Ok(false);
    }
    let place = top.join(path);
    if place.symlink_metadata().is_ok_and(|found| !found.is_dir())
        && let Err(error) = fs::remove_file(place)
    {
        fatal!("unable to unlink '{path}': {}", reason(&error));
    }
    Ok(true)
}

/// False for a path that leaves the work tree or enters `.git`, as one in a tree or a patch may.
pub fn is_valid(path: &str) -> bool {
    !path
        .split('/')
        .any(|name| matches!(name, "" | "." | "..") || name.eq_ignore_ascii_case(".git"))
}

/// Deletes a file and the directories that this leaves empty, other than the current one.
pub fn delete(top: &Path, prefix: &str, path: &str) -> Result {
    if !unlink(top, path)? {
        return Ok(());
    }
    // A submodule goes only if it is empty.
    let _ = fs::remove_dir(top.join(path));
    for parent in parents(path) {
        if prefix.strip_suffix('/') == Some(parent) || fs::remove_dir(top.join(parent)).is_err() {
            break;
        }
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    Index,
    Files,
    Both,
}

/// Overwrites whatever is in the way.
pub fn apply(repo: &Repo, edits: &Edits, target: Target) -> Result {
    let mut wanted = new_index(repo)?;
    for file in edits.values().flatten() {
        wanted.add(&file.to_entry())?;
    }
    write(repo, edits, &wanted, target, CheckoutBuilder::new())
}

/// `wanted` holds the files of `edits`, and perhaps conflicts.
fn write(
    repo: &Repo,
    edits: &Edits,
    wanted: &Index,
    target: Target,
    mut checkout: CheckoutBuilder,
) -> Result {
    if let Some(path) = edits.keys().find(|path| !is_valid(path)) {
        fatal!("invalid path '{path}'");
    }
    let mut index = repo.index()?;
    if target != Target::Files {
        edit_index(&mut index, edits)?;
        // A lock that another git holds is found before any file changes.
        index.write()?;
    }
    if target == Target::Index {
        return Ok(());
    }
    let conflicts = changes::conflicts(wanted);
    let mut is_needed = false;
    for (path, file) in edits {
        if file.is_some() || conflicts.contains_key(path) {
            // libgit2 would write through a link.
            unlink(repo.top()?, path)?;
            checkout.path(path)?;
            is_needed = true;
        } else {
            delete(repo.top()?, &repo.prefix, path)?;
        }
    }
    if is_needed {
        checkout.force().disable_pathspec_match(true).refresh(false);
        checkout.update_index(target == Target::Both);
        raw::check_out(repo, wanted, &mut checkout)?;
    }
    Ok(())
}

/// Makes what `spec` picks as it is in `tree`. Files that `tree` lacks stay if `keep_others`.
pub fn restore(
    repo: &Repo,
    tree: Option<Oid>,
    spec: &Pathspec,
    target: Target,
    keep_others: bool,
) -> Result {
    let mut differing = changes::staged(repo, tree, spec)?;
    differing.extend(changes::unstaged(repo, spec)?.into_iter().filter(|change| {
        // A placeholder of `git add -N` shows only here.
        target != Target::Index || matches!(change, Change::Added(_))
    }));
    let mut edits = Edits::new();
    for change in &differing {
        let file = tree.map(|tree| File::in_tree(repo, tree, change.path()));
        let file = file.transpose()?.flatten();
        if file.is_some() || !keep_others {
            edits.insert(change.path().to_owned(), file);
        }
    }
    apply(repo, &edits, target)
}

pub fn reset_hard(repo: &Repo, tree: Option<Oid>) -> Result {
    restore(repo, tree, &Pathspec::default(), Target::Both, false)?;
    repo.forget_merge()
}

#[derive(Clone, Copy)]
pub enum Operation {
    Checkout,
    Merge,
}

impl Operation {
    pub fn refuse(self, untracked: bool, paths: &[&str]) -> Result {
        if paths.is_empty() {
            return Ok(());
        }
        let (name, action) = match self {
            Self::Checkout => ("checkout", "switch branches"),
            Self::Merge => ("merge", "merge"),
        };
        let (what, remedy) = match untracked {
            true => (
                "The following untracked working tree files",
                "move or remove them",
            ),
            false => (
                "Your local changes to the following files",
                "commit your changes or stash them",
            ),
        };
        error!(
            "{what} would be overwritten by {name}:\n\t{}\nPlease {remedy} before you {action}.\nAborting",
            paths.join("\n\t")
        )
    }

    /// Fails if the edits would lose work that is only in the work tree.
    fn check(self, repo: &Repo, edits: &Edits) -> Result {
        let (changed, untracked) = changes::scan(repo, &Pathspec::default(), Untracked::All)?;
        let present = changed.iter().filter(|c| !matches!(c, Change::Deleted(_)));
        let lost = present
            .map(Change::path)
            .filter(|path| edits.contains_key(*path));
        self.refuse(false, &lost.collect::<Vec<_>>())?;
        let written = edits.iter().filter(|(_, file)| file.is_some());
        let needed: BTreeSet<_> = written.flat_map(|(path, _)| parents(path)).collect();
        let lost = untracked.iter().map(String::as_str).filter(|path| {
            edits.contains_key(*path)
                || needed.contains(path)
                || parents(path).any(|parent| matches!(edits.get(parent), Some(Some(_))))
        });
        self.refuse(true, &lost.collect::<Vec<_>>())
    }
}

/// Goes from HEAD's tree to another, and keeps local changes to the files that are alike in both.
pub fn switch(repo: &Repo, tree: Option<Oid>, operation: Operation) -> Result {
    let (head, all) = (repo.head_tree()?, Pathspec::default());
    if repo.index()?.has_conflicts() {
        changes::conflicts(&repo.index()?)
            .keys()
            .for_each(|path| say!("{path}: needs merge"));
        error!("you need to resolve your current index first");
    }
    let mut edits = edits(&changes::between_trees(repo, head, tree, &all)?);
    if edits.is_empty() {
        return Ok(());
    }
    let (staged, mut lost) = (changes::staged(repo, head, &all)?, Vec::new());
    for change in &staged {
        let path = change.path();
        let below = format!("{path}/");
        let is_in_the_way = change.after().is_some()
            && (parents(path).any(|parent| matches!(edits.get(parent), Some(Some(_))))
                || (edits
                    .range(below.clone()..)
                    .take_while(|(p, _)| p.starts_with(&below)))
                .any(|(_, file)| file.is_some()));
        match edits.remove(path) {
            Some(wanted) if Change::between(change.after().cloned(), wanted.clone()).is_none() => {}
            None if !is_in_the_way => {}
            _ => lost.push(path),
        }
    }
    operation.refuse(false, &lost)?;
    operation.check(repo, &edits)?;
    apply(repo, &edits, Target::Both)
}

/// Goes from `ours`, which is the index's tree, to the result of a merge.
pub fn take_merge(repo: &Repo, ours: Oid, merged: &Index, labels: [&str; 3]) -> Result {
    let edits = edits(&changes::to_index(
        repo,
        Some(ours),
        merged,
        &Pathspec::default(),
    )?);
    Operation::Merge.check(repo, &edits)?;
    let mut checkout = CheckoutBuilder::new();
    checkout
        .ancestor_label(labels[0])?
        .our_label(labels[1])?
        .their_label(labels[2])?;
    write(repo, &edits, merged, Target::Both, checkout)
}
