//! `git diff`.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::args::Args;
use crate::changes;
use crate::diff::{self, Printer, combined};
use crate::failure::{Result, succeed_if};
use crate::file::{Change, File};
use crate::output::{Stdout, text};
use crate::pathspec::from_top;
use crate::repo::Repo;
use crate::revisions::{self, Range};

const OPTIONS: &str = "cached|staged no-index merge-base quiet exit-code check";

pub fn run(words: Vec<String>) -> Result {
    let args = Args::parse("diff", words, &[OPTIONS, diff::OPTIONS])?;
    let is_outside = |repo: &Repo| {
        let words = args.words();
        words.len() == 2
            && words
                .iter()
                .any(|word| from_top(repo, &repo.prefix, word).is_err())
    };
    let repo = if args.has("no-index") {
        None
    } else {
        Repo::find()?
    };
    let repo = repo.filter(|repo| !is_outside(repo));
    let printer = Printer::new(repo.as_ref(), &args, &["patch"])?;
    let mut changes = printer.select(match (&repo, &args.words()[..]) {
        (Some(repo), _) => in_repository(repo, &args)?,
        (None, [old, new]) => on_disk(old, new)?,
        (None, _) => exit!(
            129,
            "usage: outside a repository, git diff compares two paths"
        ),
    })?;
    let mut is_same = true;
    if args.has("quiet") || args.has("exit-code") || repo.is_none() {
        for change in &changes {
            is_same = is_same && !printer.is_visible(change)?;
        }
    }
    if args.has("check") {
        check_whitespace(&printer, &changes)?;
    } else if !args.has("quiet") {
        if let Some(repo) = repo.as_ref().filter(|_| !args.has("cached")) {
            changes = expand_conflicts(repo, &printer, changes)?;
        }
        printer.print(&changes, &mut Stdout)?;
    }
    succeed_if(is_same)
}

fn in_repository(repo: &Repo, args: &Args) -> Result<Vec<Change>> {
    let (names, spec) = revisions::split(repo, &args.operands, args.paths.as_deref())?;
    let tree = |name| revisions::tree(repo, name).map(Some);
    let base = |left, right| {
        let id = repo.merge_base(
            revisions::commit(repo, left)?.id(),
            revisions::commit(repo, right)?.id(),
        )?;
        Result::Ok(Some(repo.find_commit(id)?.tree_id()))
    };
    let from = |left, right| {
        if args.has("merge-base") {
            base(left, right)
        } else {
            tree(left)
        }
    };
    let (old, new) = match names
        .iter()
        .map(|name| Range::parse(name))
        .collect::<Vec<_>>()[..]
    {
        [] if args.has("cached") => return changes::staged(repo, repo.head_tree()?, &spec),
        [] => return changes::unstaged(repo, &spec),
        [Range::One(old)] if args.has("cached") => {
            return changes::staged(repo, from(old, "HEAD")?, &spec);
        }
        [Range::One(old)] => return changes::to_work_tree(repo, from(old, "HEAD")?, &spec),
        _ if args.has("cached") => exit!(129, "usage: git diff --cached takes at most one commit"),
        [Range::One(old), Range::One(new)]
            if let (Some(old), Some(new)) = (blob(repo, old), blob(repo, new)) =>
        {
            return Ok(Vec::from_iter(Change::between(Some(old), Some(new))));
        }
        [Range::One(old), Range::One(new)] | [Range::Between(old, new)] => {
            (from(old, new)?, tree(new)?)
        }
        [Range::Symmetric(old, new)] => (base(old, new)?, tree(new)?),
        [Range::Only(name)] => {
            let commit = revisions::commit(repo, name)?;
            (
                commit.parents().next().map(|parent| parent.tree_id()),
                Some(commit.tree_id()),
            )
        }
        _ => unsupported!("comparing {}", names.join(" ")),
    };
    changes::between_trees(repo, old, new, &spec)
}

/// A file that is named as in `HEAD:src/main.rs`.
fn blob(repo: &Repo, name: &str) -> Option<File> {
    let (revision, path) = name.split_once(':')?;
    File::in_tree(repo, revisions::tree(repo, revision).ok()?, path).ok()?
}

/// Prints each conflict as a combined patch, or else adds how the file differs from our side.
fn expand_conflicts(repo: &Repo, printer: &Printer, changes: Vec<Change>) -> Result<Vec<Change>> {
    let (conflicts, mut rest) = (changes::conflicts(&repo.index()?), Vec::new());
    for change in changes {
        let (Change::Unmerged(path), Some([_, ours, theirs])) =
            (&change, conflicts.get(change.path()))
        else {
            rest.push(change);
            continue;
        };
        let file = File::from_disk(path, &repo.on_disk(path)?).ok();
        match (ours, theirs, file) {
            (Some(ours), Some(theirs), Some(file)) if printer.shows("patch") => {
                combined::print(repo, [Some(ours), Some(theirs)], &file, &mut Stdout)?;
            }
            (_, _, file) => {
                let edit = Change::between(ours.clone(), file).filter(|_| ours.is_some());
                rest.push(change);
                rest.extend(printer.select(Vec::from_iter(edit))?);
            }
        }
    }
    Ok(rest)
}

fn on_disk(old: &str, new: &str) -> Result<Vec<Change>> {
    if let Some(path) = [old, new]
        .iter()
        .find(|p| **p != "/dev/null" && Path::new(p).symlink_metadata().is_err())
    {
        error!("Could not access '{path}'");
    }
    let join = |directory: &str, name: &str| format!("{}/{name}", directory.trim_end_matches('/'));
    let base = |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned();
    let mut pending = vec![match [old, new].map(|path| Path::new(path).is_dir()) {
        [true, false] if new != "/dev/null" => [join(old, &base(new)), new.to_owned()],
        [false, true] if old != "/dev/null" => [old.to_owned(), join(new, &base(old))],
        _ => [old.to_owned(), new.to_owned()],
    }];
    let mut changes = Vec::new();
    while let Some(pair) = pending.pop() {
        let (mut names, mut files) = (BTreeSet::new(), [None, None]);
        for (path, file) in pair
            .iter()
            .zip(&mut files)
            .filter(|(path, _)| *path != "/dev/null")
        {
            match Path::new(path).symlink_metadata() {
                Ok(found) if found.is_dir() => {
                    for entry in fs::read_dir(path)? {
                        names.insert(entry?.file_name().display().to_string());
                    }
                }
                Ok(found) if !found.is_file() && !found.is_symlink() => {
                    unsupported!("comparing '{path}', which is not a file");
                }
                Ok(_) => file
                    .insert(File::from_disk(path, Path::new(path))?)
                    .identify(None)?,
                Err(_) => {}
            }
        }
        let [old, new] = files;
        changes.extend(Change::between(old, new));
        pending.extend(
            names
                .iter()
                .rev()
                .map(|name| pair.each_ref().map(|path| join(path, name))),
        );
    }
    Ok(changes)
}

/// `--check`.
fn check_whitespace(printer: &Printer, changes: &[Change]) -> Result {
    let mut is_clean = true;
    for change in changes {
        let (path, mut first_blank, mut last) = (change.path(), None, 0);
        printer.changed_lines(change, |sign, number, line| {
            if sign != '+' {
                return;
            }
            let line = line.strip_suffix(b"\n").unwrap_or(line);
            let indent = &line[..line.len() - line.trim_ascii_start().len()];
            let (mark, after) = line.split_at(line.len().min(7));
            if [b"<<<<<<<", b"=======", b">>>>>>>", b"|||||||"]
                .iter()
                .any(|known| mark == *known)
                && after.first().is_none_or(u8::is_ascii_whitespace)
            {
                is_clean = false;
                say!("{path}:{number}: leftover conflict marker");
            }
            let faults = [
                (
                    line.last().is_some_and(u8::is_ascii_whitespace),
                    "trailing whitespace",
                ),
                (
                    indent.len() < line.len() && indent.windows(2).any(|pair| pair == b" \t"),
                    "space before tab in indent",
                ),
            ];
            let faults: Vec<_> = faults
                .iter()
                .filter(|fault| fault.0)
                .map(|fault| fault.1)
                .collect();
            if !faults.is_empty() {
                is_clean = false;
                say!("{path}:{number}: {}.\n+{}", faults.join(", "), text(line));
            }
            let run = first_blank.filter(|_| number == last + 1).unwrap_or(number);
            (first_blank, last) = ((indent.len() == line.len()).then_some(run), number);
        })?;
        if let Some(number) = first_blank.filter(|_| printer.line_count(change) == last as usize) {
            is_clean = false;
            say!("{path}:{number}: new blank line at EOF.");
        }
    }
    succeed_if(is_clean).map_err(|failure| failure.with_code(2))
}
