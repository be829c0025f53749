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

/// Refuses a name that was not UTF-8. Lossy decoding changed it, so it would name another file.
fn check_names(edits: &Edits) -> Result {
    match edits
        .keys()
        .find(|path| path.contains(char::REPLACEMENT_CHARACTER))
    {
        Some(path) => unsupported!("the name '{path}', which is not UTF-8"),
        None => Ok(()),
    }
}

/// Leaves the index unsaved.
pub fn edit_index(index: &mut Index, edits: &Edits) -> Result {
    check_names(edits)?;
    // Remove every path first. That clears its conflict, and frees a file's name for a directory.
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

pub fn is_beyond_link(top: &Path, path: &str) -> bool {
    parents(path).any(|parent| top.join(parent).is_symlink())
}

/// Removes a file. Returns false if `path` is beyond a symbolic link, and so not in the work tree.
fn unlink(top: &Path, path: &str) -> Result<bool> {
    if is_beyond_link(top, path) {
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
    check_names(edits)?;
    for directory in repo.set_aside()?.iter().filter(|_| target != Target::Index) {
        if let Some(path) =
            parents(directory).find(|path| matches!(edits.get(*path), Some(Some(_))))
            && repo.on_disk(directory)?.exists()
        {
            fatal!("cannot write '{path}' over /{directory}, which belongs to the sandbox");
        }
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
    let (mut is_needed, mut cleared) = (false, BTreeSet::new());
    for (path, file) in edits {
        if file.is_some() || conflicts.contains_key(path) {
            // libgit2 would write through a link, and may stop at a file where a directory belongs.
            for parent in parents(path) {
                if cleared.insert(parent) {
                    unlink(repo.top()?, parent)?;
                }
            }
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

/// Restores the paths that `spec` picks from `tree`. With `keep_others`, files that `tree` lacks
/// are kept.
pub fn restore(
    repo: &Repo,
    tree: Option<Oid>,
    spec: &Pathspec,
    target: Target,
    keep_others: bool,
) -> Result {
    let mut differing = changes::staged(repo, tree, spec)?;
    differing.extend(changes::unstaged(repo, spec)?.into_iter().filter(|change| {
        // A `git add -N` placeholder shows up only among the unstaged changes.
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

/// Resets the files that are staged or in conflict, and keeps other changes.
pub fn reset_merge(repo: &Repo, tree: Option<Oid>) -> Result {
    let (all, mut edits) = (Pathspec::default(), Edits::new());
    for change in changes::staged(repo, tree, &all)? {
        let file = tree.map(|tree| File::in_tree(repo, tree, change.path()));
        edits.insert(change.path().to_owned(), file.transpose()?.flatten());
    }
    let (changed, untracked) = changes::scan(repo, &all, Untracked::All)?;
    let mut edited = changed.iter().filter_map(Change::after);
    if let Some(file) = edited.find(|file| edits.contains_key(&file.path)) {
        fatal!("Entry '{}' not uptodate. Cannot merge.", file.path);
    } else if let Some(path) = in_the_way(repo, &edits, &untracked)?.first() {
        fatal!("Untracked working tree file '{path}' would be overwritten by merge.");
    }
    apply(repo, &edits, Target::Both)?;
    repo.forget_merge()
}

/// The files outside the index that `edits` would overwrite, other than ignored ones.
fn in_the_way<'a>(repo: &Repo, edits: &'a Edits, untracked: &'a [String]) -> Result<Vec<&'a str>> {
    let written = edits.iter().filter(|(_, file)| file.is_some());
    let written = written.map(|(path, _)| path.as_str());
    let needed: BTreeSet<_> = written.clone().flat_map(parents).collect();
    let mut lost: Vec<_> = untracked.iter().map(String::as_str).collect();
    lost.retain(|path| {
        edits.contains_key(*path)
            || needed.contains(path)
            || parents(path).any(|parent| matches!(edits.get(parent), Some(Some(_))))
    });
    // No scan lists what another repository or one of the sandbox's directories holds.
    let top = repo.top()?;
    let repositories = untracked.iter().filter(|path| path.ends_with('/'));
    for directory in repositories.chain(repo.set_aside()?) {
        let paths = written.clone().filter(|path| path.starts_with(directory));
        lost.extend(paths.filter(|path| is_occupied(top, path)));
    }
    Ok(lost)
}

/// Whether something has that name, or stands where a directory above it belongs.
pub fn is_occupied(top: &Path, path: &str) -> bool {
    let found = |path| top.join(path).symlink_metadata();
    found(path).is_ok() || parents(path).any(|parent| found(parent).is_ok_and(|it| !it.is_dir()))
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
        self.refuse(true, &in_the_way(repo, edits, &untracked)?)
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
    // A conflict is written too, though the index has no one version of it.
    let mut written = edits.clone();
    for (path, [_, ours, theirs]) in changes::conflicts(merged) {
        written.insert(path, ours.or(theirs));
    }
    Operation::Merge.check(repo, &written)?;
    let mut checkout = CheckoutBuilder::new();
    checkout
        .ancestor_label(labels[0])?
        .our_label(labels[1])?
        .their_label(labels[2])?;
    write(repo, &edits, merged, Target::Both, checkout)?;
    join_renamed_conflicts(&mut repo.index()?)
}

/// libgit2 leaves each side of a conflict under its own name. git puts all under the new one.
fn join_renamed_conflicts(index: &mut Index) -> Result {
    let all = raw::take_conflict_names(index)?;
    for names in &all {
        let [Some(base), Some(ours), Some(theirs)] = names else {
            continue;
        };
        let new = if ours == base { theirs } else { ours };
        let moved = (1..)
            .zip([base, ours, theirs])
            .filter(|(_, path)| *path != new);
        let entry = |index: &Index, path: &str, stage| index.get_path(Path::new(path), stage);
        if moved
            .clone()
            .any(|(stage, path)| path != base || entry(index, new, stage).is_some())
        {
            continue;
        }
        for (stage, path) in moved {
            if let Some(mut side) = entry(index, path, stage) {
                index.remove(Path::new(path), stage)?;
                (side.path, side.flags) = (new.clone().into_bytes(), (stage as u16) << 12);
                index.add(&side)?;
            }
        }
    }
    if !all.is_empty() {
        index.write()?;
    }
    Ok(())
}
