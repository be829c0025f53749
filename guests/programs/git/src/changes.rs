//! What differs between trees, the index and the work tree. Every list is sorted by path.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::Write;
use std::mem;

use git2::{Delta, DiffOptions, Index, ObjectType, Oid};

use crate::failure::Result;
use crate::file::{Change, DIRECTORY, File, is_intended, stage};
use crate::ignores::Ignores;
use crate::output::text;
use crate::pathspec::Pathspec;
use crate::repo::Repo;
use crate::survey;

/// Trees that are not stored, with the name, mode and id of each entry.
type Unstored = HashMap<Oid, Vec<(String, u32, Oid)>>;

/// None stands for the empty tree.
pub fn between_trees(
    repo: &Repo,
    old: Option<Oid>,
    new: Option<Oid>,
    spec: &Pathspec,
) -> Result<Vec<Change>> {
    compare(repo, [old, new], spec, &Unstored::new())
}

/// Unlike libgit2's comparison, this does not read equal subtrees.
fn compare(
    repo: &Repo,
    roots: [Option<Oid>; 2],
    spec: &Pathspec,
    unstored: &Unstored,
) -> Result<Vec<Change>> {
    let entries = |tree: Oid| match unstored.get(&tree) {
        Some(entries) => Result::Ok(entries.clone()),
        None => {
            let tree = repo.find_tree(tree)?;
            Ok(tree
                .iter()
                .map(|e| (text(e.name_bytes()), e.filemode() as u32, e.id()))
                .collect())
        }
    };
    let mut changes = Vec::new();
    let mut pending = vec![(String::new(), roots)];
    while let Some((directory, trees)) = pending.pop() {
        let mut pairs = BTreeMap::<String, [Option<(u32, Oid)>; 2]>::new();
        for (side, tree) in trees.into_iter().enumerate() {
            for (name, mode, id) in tree.map(entries).transpose()?.unwrap_or_default() {
                let slash = if mode == DIRECTORY { "/" } else { "" };
                pairs
                    .entry([&directory, &*name, slash].concat())
                    .or_default()[side] = Some((mode, id));
            }
        }
        for (path, pair) in pairs.into_iter().filter(|(_, [old, new])| old != new) {
            if let Some(name) = path.strip_suffix('/') {
                if spec.may_match_in(name) {
                    pending.push((path, pair.map(|side| side.map(|(_, id)| id))));
                }
            } else if spec.matches(&path) {
                let file = |(mode, id)| File::stored(path.clone(), mode, id);
                changes.extend(Change::between(pair[0].map(file), pair[1].map(file)));
            }
        }
    }
    changes.sort_by(|a, b| a.path().cmp(b.path()));
    Ok(changes)
}

pub fn files_in_tree(repo: &Repo, tree: Option<Oid>, spec: &Pathspec) -> Result<Vec<File>> {
    let added = between_trees(repo, None, tree, spec)?;
    Ok(added.iter().filter_map(Change::after).cloned().collect())
}

/// A path that is in conflict is listed once.
pub fn files_in_index(repo: &Repo, spec: &Pathspec) -> Result<Vec<File>> {
    let index = repo.index()?;
    let all = index.iter().map(|entry| File::from_entry(&entry));
    let mut files: Vec<_> = all.filter(|file| spec.matches(&file.path)).collect();
    files.dedup_by(|a, b| a.path == b.path);
    Ok(files)
}

/// The base, ours and theirs of each path that is in conflict.
pub fn conflicts(index: &Index) -> BTreeMap<String, [Option<File>; 3]> {
    let mut conflicts = BTreeMap::<String, [Option<File>; 3]>::new();
    if index.has_conflicts() {
        for entry in index.iter().filter(|entry| stage(entry) > 0) {
            let sides = conflicts.entry(text(&entry.path)).or_default();
            sides[usize::from(stage(&entry)) - 1] = Some(File::from_entry(&entry));
        }
    }
    conflicts
}

fn intended_paths(index: &Index) -> BTreeSet<String> {
    // Only index versions above 2 can hold the intent-to-add flag.
    let entries = index.iter().take_while(|_| index.version() > 2);
    entries.filter(is_intended).map(|e| text(&e.path)).collect()
}

/// Hashes the trees that a commit of the index would have, and returns the root's id.
fn hash_trees(repo: &Repo, index: &Index, trees: &mut Unstored) -> Result<Oid> {
    let merged = index
        .iter()
        .filter(|entry| stage(entry) == 0 && !is_intended(entry));
    let mut files: Vec<_> = merged.map(|entry| File::from_entry(&entry)).collect();
    files.sort_by(|a, b| a.path.cmp(&b.path));
    let mut hash = |entries: Vec<(String, u32, Oid)>| {
        let mut bytes = Vec::new();
        for (name, mode, id) in &entries {
            write!(bytes, "{mode:o} {name}\0")?;
            bytes.extend(id.as_bytes());
        }
        let id = Oid::hash_object_ext(ObjectType::Tree, &bytes, repo.object_format())?;
        trees.insert(id, entries);
        Result::Ok(id)
    };
    // The entries so far of the current directory, and the path and entries of each one above it.
    let (mut directory, mut entries, mut above) = ("", Vec::new(), Vec::new());
    for file in files.iter().map(Some).chain([None]) {
        let path = file.map_or("", |file| &file.path);
        while let Some((parent, siblings)) = above.pop_if(|_| !path.starts_with(directory)) {
            let id = hash(mem::replace(&mut entries, siblings))?;
            let name = &directory[str::len(parent)..directory.len() - 1];
            entries.push((name.to_owned(), DIRECTORY, id));
            directory = parent;
        }
        while let Some(slash) = path[directory.len()..].find('/') {
            above.push((directory, mem::take(&mut entries)));
            directory = &path[..=directory.len() + slash];
        }
        entries.extend(file.map(|file| (path[directory.len()..].to_owned(), file.mode, file.id)));
    }
    hash(entries)
}

pub fn to_index(
    repo: &Repo,
    tree: Option<Oid>,
    index: &Index,
    spec: &Pathspec,
) -> Result<Vec<Change>> {
    let (mut unstored, conflicts) = (Unstored::new(), conflicts(index));
    let root = hash_trees(repo, index, &mut unstored)?;
    let mut changes = compare(repo, [tree, Some(root)], spec, &unstored)?;
    changes.retain(|change| !conflicts.contains_key(change.path()));
    changes.extend(
        conflicts
            .into_keys()
            .filter(|path| spec.matches(path))
            .map(Change::Unmerged),
    );
    changes.sort_by(|a, b| a.path().cmp(b.path()));
    Ok(changes)
}

pub fn staged(repo: &Repo, tree: Option<Oid>, spec: &Pathspec) -> Result<Vec<Change>> {
    to_index(repo, tree, &repo.index()?, spec)
}

/// Which untracked files a scan lists.
#[derive(Clone, Copy, PartialEq)]
pub enum Untracked {
    None,
    /// A directory with no tracked file stands for its contents.
    Directories,
    All,
}

/// From the index to the work tree, and the paths that are neither tracked nor ignored.
pub fn scan(repo: &Repo, spec: &Pathspec, depth: Untracked) -> Result<(Vec<Change>, Vec<String>)> {
    let (index, ignores) = (repo.index()?, Ignores::new(repo)?);
    let suspects = survey::suspects(repo, &index, spec, depth != Untracked::None)?;
    if suspects.is_empty() {
        return Ok(Default::default());
    }
    let (mut options, intended) = (DiffOptions::new(), intended_paths(&index));
    options
        .include_typechange(true)
        .disable_pathspec_match(true);
    options.include_untracked(depth != Untracked::None);
    options.recurse_untracked_dirs(depth == Untracked::All);
    // A refresh would turn an empty file's `git add -N` placeholder into a real entry.
    if !intended.is_empty() || !cohab_guest::modes::is_writable(repo.path())? {
        options.update_index(false);
    }
    // libgit2 reads these as it does the lines of a .gitignore. With none, it looks at everything.
    let is_odd = |path: &String| {
        path.is_empty()
            || path.trim() != path
            || path.starts_with(['#', '!'])
            || path.contains(['\\', '\n'])
    };
    if !suspects.iter().any(is_odd) {
        suspects
            .iter()
            .try_for_each(|path| options.pathspec(path).map(drop))?;
    }
    let diff = repo.diff_index_to_workdir(Some(&index), Some(&mut options))?;
    let changes = diff.deltas().filter_map(|delta| {
        let old = || File::from_diff(&delta.old_file(), false);
        let new = || File::from_diff(&delta.new_file(), true);
        Some(match delta.status() {
            Delta::Deleted => Change::Deleted(old()),
            Delta::Modified | Delta::Typechange => Change::Modified(old(), new()),
            Delta::Conflicted => Change::Unmerged(new().path),
            _ => return None,
        })
    });
    let mut changes: Vec<_> = changes
        .filter(|change| spec.matches(change.path()))
        .collect();
    for path in intended.iter().filter(|p| spec.matches(p)) {
        if let Ok(file) = File::untracked(repo, path) {
            match changes.binary_search_by(|change| change.path().cmp(path)) {
                Ok(place) => changes[place] = Change::Added(file),
                Err(place) => changes.insert(place, Change::Added(file)),
            }
        }
    }
    let others = diff.deltas().filter(|d| d.status() == Delta::Untracked);
    let paths = others.map(|delta| File::from_diff(&delta.new_file(), true).path);
    let mut untracked = Vec::new();
    for path in paths.filter(|path| spec.matches(path)) {
        if !ignores.matches_above(&path)? {
            untracked.push(path);
        }
    }
    Ok((changes, untracked))
}

pub fn unstaged(repo: &Repo, spec: &Pathspec) -> Result<Vec<Change>> {
    Ok(scan(repo, spec, Untracked::None)?.0)
}

/// From a tree to the tracked files in the work tree.
pub fn to_work_tree(repo: &Repo, tree: Option<Oid>, spec: &Pathspec) -> Result<Vec<Change>> {
    let mut latest = BTreeMap::new();
    for change in staged(repo, tree, spec)?
        .into_iter()
        .chain(unstaged(repo, spec)?)
    {
        let file = match &change {
            Change::Unmerged(path) => File::from_disk(path, &repo.on_disk(path)?).ok(),
            change => change.after().cloned(),
        };
        latest.insert(change.path().to_owned(), file);
    }
    let mut changes = Vec::new();
    for (path, mut new) in latest {
        if let Some(new) = &mut new {
            new.identify(Some(repo))?;
        }
        let old = tree.map(|tree| File::in_tree(repo, tree, &path));
        changes.extend(Change::between(old.transpose()?.flatten(), new));
    }
    Ok(changes)
}
