//! `git log`, `show`, `rev-list` and `reflog`.

use std::io::Write;

use bstr::ByteSlice;
use git2::{Commit, Object, ObjectType};

use crate::args::Args;
use crate::changes;
use crate::diff::{self, Forms, Printer, combined};
use crate::failure::Result;
use crate::file::{Change, DIRECTORY, File};
use crate::history::graph::Graph;
use crate::history::pretty::{self, Pretty, Style};
use crate::history::walk::{self, Step};
use crate::output::{self, text};
use crate::pathspec::Pathspec;
use crate::regex::{self, Regex, Syntax};
use crate::repo::{Repo, person};
use crate::revisions::{self, Range};

const OPTIONS: [&str; 5] = [
    "graph follow S= G=",
    walk::OPTIONS,
    regex::OPTIONS,
    pretty::OPTIONS,
    diff::OPTIONS,
];

struct Log<'a> {
    repo: &'a Repo,
    args: &'a Args,
    spec: &'a Pathspec,
    pretty: Pretty<'a>,
    printer: Printer<'a>,
    /// What `-S` or `-G` looks for.
    pickaxe: Option<Regex>,
    /// `show` compares a merge with its parents, and `log` does not.
    shows_merges: bool,
}

impl<'a> Log<'a> {
    fn new(repo: &'a Repo, args: &'a Args, spec: &'a Pathspec, usual: Forms) -> Result<Self> {
        let ignore_case = args.has("regexp-ignore-case");
        let pickaxe = match (args.value("S"), args.value("G")) {
            (Some(_), Some(_)) => fatal!("options '-G' and '-S' cannot be used together"),
            (Some(text), _) => Some(Syntax::Fixed.compile(&[text], ignore_case)?),
            (_, Some(pattern)) => Some(Syntax::Extended.compile(&[pattern], ignore_case)?),
            _ => None,
        };
        let (pretty, printer) = (
            Pretty::new(repo, args)?,
            Printer::new(Some(repo), args, usual)?,
        );
        Ok(Self {
            repo,
            args,
            spec,
            pretty,
            printer,
            pickaxe,
            shows_merges: !usual.is_empty(),
        })
    }

    fn is_merge(&self, commit: &Commit) -> bool {
        commit.parent_count() > 1 && !self.args.has("first-parent")
    }

    /// Against its first parent.
    fn changes(&self, commit: &Commit, followed: Option<&str>) -> Result<Vec<Change>> {
        if self.is_merge(commit) && !self.shows_merges {
            return Ok(Vec::new());
        }
        let parent = commit.parents().next().map(|parent| parent.tree_id());
        let compare =
            |spec| changes::between_trees(self.repo, parent, Some(commit.tree_id()), spec);
        let (all, mut kept) = (Pathspec::default(), Vec::new());
        for change in
            self.printer
                .select(compare(if followed.is_some() { &all } else { self.spec })?)?
        {
            if followed.is_none_or(|path| path == change.path()) && self.is_picked(&change)? {
                kept.push(change);
            }
        }
        Ok(kept)
    }

    fn is_picked(&self, change: &Change) -> Result<bool> {
        let Some(regex) = &self.pickaxe else {
            return Ok(true);
        };
        if self.args.has("G") {
            let mut is_found = false;
            self.printer
                .changed_lines(change, |_, _, line| is_found |= regex.is_match(line))?;
            return Ok(is_found);
        }
        let count = |file: Option<&File>| match file {
            Some(file) => Result::Ok(regex.find_iter(&file.read(Some(self.repo))?).count()),
            None => Ok(0),
        };
        Ok(count(change.before())? != count(change.after())?)
    }

    /// A commit's text, and then its changes.
    fn entry(&self, commit: &Commit, followed: Option<&str>) -> Result<(String, Vec<u8>)> {
        let (mut heading, mut body) = (self.pretty.text(commit)?, Vec::new());
        if self.printer.is_silent() {
            return Ok((heading, body));
        }
        let changes = self.changes(commit, followed)?;
        let is_combined = self.is_merge(commit) && self.shows_merges;
        if changes.is_empty() && !is_combined {
            return Ok((heading, body));
        }
        if !heading.is_empty() && !heading.ends_with('\n') {
            heading.push('\n');
        } else if !heading.is_empty() && (is_combined || self.pretty.style != Style::OneLine) {
            let has_both = self.printer.shows("stat") && self.printer.shows("patch");
            body.extend(if has_both && !is_combined {
                &b"---\n"[..]
            } else {
                b"\n"
            });
        }
        match is_combined {
            true => self.print_merge(commit, &changes, &mut body)?,
            false => self.printer.print(&changes, &mut body)?,
        }
        Ok((heading, body))
    }

    fn print_merge(&self, commit: &Commit, changes: &[Change], out: &mut Vec<u8>) -> Result {
        self.printer.print_statistics(changes, out)?;
        let theirs = commit.parent(1)?.tree_id();
        for change in changes {
            let (path, other) = (
                change.path(),
                File::in_tree(self.repo, theirs, change.path())?,
            );
            let Some(second) = Change::between(other, change.after().cloned()) else {
                continue;
            };
            if self.printer.shows("name-only") {
                writeln!(out, "{path}")?;
            } else if self.printer.shows("name-status") {
                writeln!(out, "{}{}\t{path}", change.letter(), second.letter())?;
            } else if let Some(result) = change.after().filter(|_| self.printer.shows("patch")) {
                combined::print(self.repo, [change.before(), second.before()], result, out)?;
            }
        }
        Ok(())
    }

    fn print_history(&self, revisions: &[String]) -> Result {
        let needs_changes = self.pickaxe.is_some() || self.args.has("diff-filter");
        let accept = |commit: &Commit, step: &Step| {
            Ok(!needs_changes || !self.changes(commit, step.followed.as_deref())?.is_empty())
        };
        let mut graph = self.args.has("graph").then(Graph::default);
        if graph.is_some() {
            self.args.forbid(&["reverse", "z"], "with --graph")?;
        }
        let (mut is_first, mut ends_line) = (true, true);
        walk::run(
            self.repo,
            self.args,
            (revisions, self.spec),
            accept,
            |step| {
                let (mut heading, body) =
                    self.entry(&self.repo.find_commit(step.id)?, step.followed.as_deref())?;
                let margin = graph
                    .as_mut()
                    .map(|graph| graph.next(step.id, &step.parents));
                let newline = if self.args.has("z") { '\0' } else { '\n' };
                if !self.pretty.separates() && heading.pop().is_some() {
                    heading.push(newline);
                } else if self.pretty.separates() && !is_first {
                    put!(
                        "{}{newline}",
                        margin
                            .as_ref()
                            .filter(|_| ends_line)
                            .map_or("", |m| &m.above)
                    );
                }
                (is_first, ends_line) = (false, heading.ends_with('\n'));
                let Some(margin) = margin else {
                    output::write(&[heading.as_bytes(), &body].concat());
                    return Ok(());
                };
                let mut rows = margin.rows.iter();
                for line in heading.split_inclusive('\n') {
                    put!("{}{line}", rows.next().unwrap_or(&margin.below));
                }
                rows.for_each(|row| {
                    if ends_line {
                        say!("{row}")
                    } else {
                        put!("\n{row}")
                    }
                });
                for line in body.lines_with_terminator() {
                    output::write(&[margin.below.as_bytes(), line].concat());
                }
                Ok(())
            },
        )
    }

    /// Returns whether an empty line is due before the next commit or tag.
    fn show(&self, name: &str, object: &Object, is_after_one: bool) -> Result<bool> {
        let gap = if is_after_one { "\n" } else { "" };
        if let Some(blob) = object.as_blob() {
            output::write(blob.content());
            return Ok(is_after_one);
        } else if let Some(tree) = object.as_tree() {
            say!("{gap}tree {name}\n");
            for entry in tree {
                let slash = if entry.filemode() as u32 == DIRECTORY {
                    "/"
                } else {
                    ""
                };
                say!("{}{slash}", text(entry.name_bytes()));
            }
        } else if let Some(tag) = object.as_tag() {
            say!("{gap}tag {}", text(tag.name_bytes()));
            if let Some(who) = tag.tagger().filter(|_| self.pretty.style != Style::OneLine) {
                say!("Tagger: {}", person(&who));
                if self.pretty.style == Style::Fields("medium") {
                    say!("Date:   {}", self.pretty.date(&who)?);
                }
            }
            put!("\n{}", text(tag.message_bytes().unwrap_or_default()));
            return self.show(name, &tag.target()?, true);
        } else {
            let commit = object.peel_to_commit()?;
            if !self.spec.is_empty() && self.changes(&commit, None)?.is_empty() {
                return Ok(is_after_one);
            }
            let (heading, body) = self.entry(&commit, None)?;
            put!(
                "{}{heading}",
                if self.pretty.separates() { gap } else { "" }
            );
            output::write(&body);
        }
        Ok(true)
    }
}

pub fn run(words: Vec<String>) -> Result {
    let (args, repo) = (&Args::parse("log", words, &OPTIONS)?, &Repo::open()?);
    let (revisions, spec) = revisions::split(repo, &args.operands, args.paths.as_deref())?;
    Log::new(repo, args, &spec, &[])?.print_history(revisions)
}

pub fn show(words: Vec<String>) -> Result {
    let options = [
        "max-count|n|#= first-parent",
        pretty::OPTIONS,
        diff::OPTIONS,
    ];
    let words = words.into_iter().map(|word| {
        if word == "--quiet" || word == "-q" {
            "-s".into()
        } else {
            word
        }
    });
    let (args, repo) = (
        &Args::parse("show", words.collect(), &options)?,
        &Repo::open()?,
    );
    let (revisions, spec) = revisions::split(repo, &args.operands, args.paths.as_deref())?;
    let log = Log::new(repo, args, &spec, &["patch"])?;
    if args.has("max-count")
        || revisions
            .iter()
            .any(|name| !matches!(Range::parse(name), Range::One(_)))
    {
        return log.print_history(revisions);
    }
    let mut is_after_one = false;
    for name in revisions
        .iter()
        .map(String::as_str)
        .chain(revisions.is_empty().then_some("HEAD"))
    {
        is_after_one = log.show(name, &revisions::object(repo, name)?, is_after_one)?;
    }
    Ok(())
}

pub fn rev_list(words: Vec<String>) -> Result {
    let args = &Args::parse("rev-list", words, &["count", walk::OPTIONS, regex::OPTIONS])?;
    let repo = &Repo::open()?;
    let ((revisions, spec), mut count) = (
        revisions::split(repo, &args.operands, args.paths.as_deref())?,
        0u64,
    );
    if revisions.is_empty()
        && args
            .last_of(&["all", "branches", "tags", "remotes"])
            .is_none()
    {
        exit!(
            129,
            "usage: git rev-list [options] <commit>... [--] [<path>...]"
        );
    }
    walk::run(
        repo,
        args,
        (revisions, &spec),
        |_, _| Ok(true),
        |step| {
            count += 1;
            if !args.has("count") {
                say!("{}", step.id);
            }
            Ok(())
        },
    )?;
    if args.has("count") {
        say!("{count}");
    }
    Ok(())
}

pub fn reflog(words: Vec<String>) -> Result {
    let (args, repo) = (
        Args::parse("reflog", words, &["max-count|n|#= oneline"])?,
        &Repo::open()?,
    );
    let name = match args.words()[..] {
        [] | ["show"] => "HEAD",
        [action @ ("expire" | "delete" | "exists" | "list"), ..] => {
            unsupported!("git reflog {action}")
        }
        [name] | ["show", name] => name,
        _ => exit!(129, "usage: git reflog [show] [<ref>]"),
    };
    revisions::object(repo, name)?.peel(ObjectType::Commit)?;
    let full = revisions::reference_name(repo, name).filter(|_| name != "HEAD");
    let entries = repo.reflog(full.as_deref().unwrap_or(name))?;
    for (index, entry) in entries
        .iter()
        .enumerate()
        .take(args.number("max-count")?.unwrap_or(usize::MAX))
    {
        let message = text(entry.message_bytes().unwrap_or_default());
        say!(
            "{} {name}@{{{index}}}: {message}",
            repo.short(entry.id_new())
        );
    }
    Ok(())
}
