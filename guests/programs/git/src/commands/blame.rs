//! `git blame`.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::path::Path;

use bstr::ByteSlice;
use git2::{BlameOptions, DiffOptions, Oid, Patch, Signature};

use crate::args::Args;
use crate::failure::Result;
use crate::file::File;
use crate::output::{self, text};
use crate::pathspec::from_top;
use crate::repo::{Repo, subject};
use crate::{dates, revisions};

const OPTIONS: &str = "
    L= s l w t show-email|e show-name|f show-number|n date= root first-parent porcelain|p
    line-porcelain";

/// Where a line comes from.
#[derive(Clone)]
struct Origin {
    /// Zero if it is not committed.
    commit: Oid,
    author: Signature<'static>,
    path: String,
    number: usize,
    is_boundary: bool,
}

pub fn run(words: Vec<String>) -> Result {
    let (args, repo) = (&Args::parse("blame", words, &[OPTIONS])?, &Repo::open()?);
    let (revision, path) = match args.words()[..] {
        [path] => (None, path),
        [path, revision] if args.paths.is_none() && revisions::find(repo, path).is_none() => {
            (Some(revision), path)
        }
        [revision, path] => (Some(revision), path),
        _ => exit!(129, "usage: git blame [options] [<revision>] [--] <file>"),
    };
    let (path, name) = (
        from_top(repo, &repo.prefix, path)?,
        revision.unwrap_or("HEAD"),
    );
    let commit = revisions::commit(repo, name)?;
    let (mut content, mut origins) = (Vec::new(), Vec::new());
    match File::in_tree(repo, commit.tree_id(), &path)? {
        Some(file) => {
            (content, origins) = (
                file.read(Some(repo))?,
                committed(repo, args, commit.id(), &path)?,
            )
        }
        None if revision.is_none()
            && !path.is_empty()
            && repo.index()?.get_path(Path::new(&path), 0).is_some() => {}
        None => fatal!("no such path '{path}' in {name}"),
    }
    if revision.is_none() {
        let current = File::from_disk(&path, &repo.on_disk(&path)?)?.read(Some(repo))?;
        origins = carry_over(args, &origins, &content, &current, &path)?;
        content = current;
    }
    let lines: Vec<_> = content.lines_with_terminator().collect();
    let ranges: Vec<_> = args
        .values("L")
        .iter()
        .map(|text| range(text, lines.len()))
        .collect::<Result<_>>()?;
    let rows = (1..)
        .zip(origins.iter().zip(lines))
        .map(|(number, (origin, line))| (number, origin, line));
    let rows: Vec<_> = rows
        .filter(|row| ranges.is_empty() || ranges.iter().any(|r| r.contains(&row.0)))
        .collect();
    match args.last_of(&["porcelain", "line-porcelain"]) {
        Some(form) => print_porcelain(repo, &rows, form == "line-porcelain"),
        None => print(repo, args, &rows, &path),
    }
}

fn committed(repo: &Repo, args: &Args, commit: Oid, path: &str) -> Result<Vec<Origin>> {
    let mut options = BlameOptions::new();
    options
        .newest_commit(commit)
        .ignore_whitespace(args.has("w"))
        .first_parent(args.has("first-parent"));
    let (mailmap, mut origins) = (repo.mailmap()?, Vec::new());
    for hunk in repo.blame_file(Path::new(path), Some(&mut options))?.iter() {
        let commit = repo.find_commit(hunk.final_commit_id())?;
        let origin = Origin {
            commit: commit.id(),
            author: commit.author_with_mailmap(&mailmap)?,
            path: hunk
                .path()
                .map_or(path.to_owned(), |path| path.display().to_string()),
            number: hunk.orig_start_line(),
            is_boundary: commit.parent_count() == 0 && !args.has("root"),
        };
        let numbers = (origin.number..).take(hunk.lines_in_hunk());
        origins.extend(numbers.map(|number| Origin {
            number,
            ..origin.clone()
        }));
    }
    Ok(origins)
}

/// Maps the origins of `old`'s lines onto the lines of `new`, which is the file on disk.
fn carry_over(
    args: &Args,
    origins: &[Origin],
    old: &[u8],
    new: &[u8],
    path: &str,
) -> Result<Vec<Origin>> {
    let mut options = DiffOptions::new();
    options
        .context_lines(0)
        .force_text(true)
        .indent_heuristic(true)
        .ignore_whitespace(args.has("w"));
    let patch = Patch::from_buffers(old, None, new, None, Some(&mut options))?;
    let (author, path) = (
        Signature::now("Not Committed Yet", "not.committed.yet")?,
        path.to_owned(),
    );
    let fresh = Origin {
        commit: Oid::ZERO_SHA1,
        author,
        path,
        number: 0,
        is_boundary: false,
    };
    let (mut carried, mut rest) = (Vec::new(), origins.iter().cloned());
    for index in 0..patch.num_hunks() {
        let hunk = patch.hunk(index)?.0;
        let start = (hunk.new_start() - hunk.new_lines().min(1)) as usize;
        carried.extend(rest.by_ref().take(start.saturating_sub(carried.len())));
        rest.by_ref().take(hunk.old_lines() as usize).for_each(drop);
        let numbers = (start + 1..).take(hunk.new_lines() as usize);
        carried.extend(numbers.map(|number| Origin {
            number,
            ..fresh.clone()
        }));
    }
    carried.extend(rest);
    Ok(carried)
}

/// The value of `-L`.
fn range(text: &str, length: usize) -> Result<RangeInclusive<usize>> {
    let (start, end) = text.split_once(',').unwrap_or((text, ""));
    let number = |part: &str, usual: usize| match part.parse() {
        Ok(0) => fatal!("-L invalid line number: 0"),
        Ok(number) => Result::Ok(number),
        Err(_) if part.is_empty() => Ok(usual),
        Err(_) => unsupported!("-L {text}"),
    };
    let first = number(start, 1)?;
    let last = match end.split_at_checked(1) {
        Some(("+", count)) => first.saturating_add(number(count, 1)? - 1),
        Some(("-", count)) => first.saturating_sub(number(count, 1)? - 1),
        _ => number(end, length.max(first))?,
    };
    if first.min(last) > length {
        fatal!("file has only {}", output::counted(length, "line"));
    }
    Ok(first.min(last)..=first.max(last))
}

type Row<'a> = (usize, &'a Origin, &'a [u8]);

fn print_line(line: &[u8]) {
    output::write(line.strip_suffix(b"\n").unwrap_or(line));
    say!();
}

fn print(repo: &Repo, args: &Args, rows: &[Row], path: &str) -> Result {
    let who = |origin: &Origin| match args.has("show-email") {
        true => format!("<{}>", text(origin.author.email_bytes())),
        false => text(origin.author.name_bytes()),
    };
    let widest = |field: &dyn Fn(&Row) -> String| {
        rows.iter()
            .map(|row| field(row).chars().count())
            .max()
            .unwrap_or(0)
    };
    let (names, paths) = (widest(&|row| who(row.1)), widest(&|row| row.1.path.clone()));
    let (numbers, old_numbers) = (
        widest(&|row| row.0.to_string()),
        widest(&|row| row.1.number.to_string()),
    );
    let commits: HashSet<_> = rows.iter().map(|row| row.1.commit).collect();
    // One more than is needed, which leaves room for the caret.
    let digits = commits
        .iter()
        .map(|id| repo.short(*id).len() + 1)
        .max()
        .filter(|_| !args.has("l"));
    let shows_path = args.has("show-name") || rows.iter().any(|row| row.1.path != path);
    let style = if args.has("t") {
        "raw"
    } else {
        args.value("date").unwrap_or("iso")
    };
    for (number, origin, line) in rows {
        let id = format!(
            "{}{}",
            if origin.is_boundary { "^" } else { "" },
            origin.commit
        );
        put!("{id:.*}", digits.unwrap_or(40));
        if shows_path {
            put!(" {:paths$}", origin.path);
        }
        if args.has("show-number") {
            put!(" {:old_numbers$}", origin.number);
        }
        if !args.has("s") {
            put!(
                " ({:names$} {}",
                who(origin),
                dates::format(origin.author.when(), style)?
            );
        }
        put!(" {number:numbers$}) ");
        print_line(line);
    }
    Ok(())
}

fn print_porcelain(repo: &Repo, rows: &[Row], repeats: bool) -> Result {
    let mut described = HashSet::new();
    let continues =
        |a: &Row, b: &Row| (a.0 + 1, a.1.commit, a.1.number + 1) == (b.0, b.1.commit, b.1.number);
    for group in rows.chunk_by(continues) {
        for (index, (number, origin, line)) in group.iter().enumerate() {
            let size = if index == 0 {
                format!(" {}", group.len())
            } else {
                String::new()
            };
            say!("{} {} {number}{size}", origin.commit, origin.number);
            if described.insert(origin.commit) || repeats {
                describe(repo, origin)?;
            }
            put!("\t");
            print_line(line);
        }
    }
    Ok(())
}

fn describe(repo: &Repo, origin: &Origin) -> Result {
    let (commit, path) = (repo.find_commit(origin.commit).ok(), &origin.path);
    let committer = commit.as_ref().map(|commit| commit.committer().to_owned());
    for (role, who) in [
        ("author", &origin.author),
        ("committer", committer.as_ref().unwrap_or(&origin.author)),
    ] {
        say!(
            "{role} {}\n{role}-mail <{}>",
            text(who.name_bytes()),
            text(who.email_bytes())
        );
        say!(
            "{role}-time {}\n{role}-tz {}",
            who.when().seconds(),
            dates::format(who.when(), "format:%z")?
        );
    }
    say!(
        "summary {}",
        commit
            .as_ref()
            .map_or(format!("Version of {path} from {path}"), subject)
    );
    if origin.is_boundary {
        say!("boundary");
    }
    let parent = match &commit {
        Some(commit) => commit.parents().next(),
        None => repo.head_commit()?,
    };
    if let Some(parent) = parent
        && File::in_tree(repo, parent.tree_id(), path)?.is_some()
    {
        say!("previous {} {path}", parent.id());
    }
    say!("filename {path}");
    Ok(())
}
