//! Prints changes in the forms that `diff`, `log`, `show` and `stash show` share.

pub mod combined;
mod patch;
pub mod stat;

use std::io::Write;

use git2::{DiffOptions, Oid};

use self::patch::{Pair, Style};
use crate::args::Args;
use crate::failure::Result;
use crate::file::{Change, File};
use crate::output::Quoting;
use crate::renames;
use crate::repo::Repo;

pub const OPTIONS: &str = "
    patch|p|u no-patch|s stat? numstat shortstat summary name-only name-status raw z
    unified|U= inter-hunk-context= text|a binary full-index abbrev? R relative? diff-filter=
    ignore-all-space|w ignore-space-change|b ignore-space-at-eol ignore-blank-lines patience minimal
    no-prefix default-prefix src-prefix= dst-prefix= find-renames|M? no-renames
    color? no-color no-ext-diff no-textconv";

const FORMS: [&str; 10] = [
    "patch",
    "unified",
    "binary",
    "stat",
    "numstat",
    "shortstat",
    "summary",
    "name-only",
    "name-status",
    "raw",
];

/// The forms that a command prints unless it is asked for others.
pub type Forms = &'static [&'static str];

pub struct Printer<'a> {
    repo: Option<&'a Repo>,
    args: &'a Args,
    forms: Vec<&'static str>,
    rename_threshold: Option<u8>,
    /// What `--relative` takes off each path.
    base: String,
    quoting: Quoting,
}

impl<'a> Printer<'a> {
    pub fn new(repo: Option<&'a Repo>, args: &'a Args, usual: Forms) -> Result<Self> {
        args.allow("color", &["never", "auto"])?;
        let mut forms = Vec::new();
        for form in FORMS {
            if args.last_of(&[form, "no-patch"]) == Some(form) {
                forms.push(if matches!(form, "unified" | "binary") {
                    "patch"
                } else {
                    form
                });
            }
        }
        if forms.is_empty() && !args.has("no-patch") {
            forms.extend(usual);
        }
        if forms.iter().any(|form| form.starts_with("name-")) {
            forms.retain(|form| form.starts_with("name-"));
        }
        let rename_threshold = match args.last_of(&["find-renames", "no-renames"]) {
            Some("no-renames") => None,
            None if repo.and_then(|repo| repo.flag("diff.renames")) == Some(false) => None,
            _ => Some(
                args.value("find-renames")
                    .map_or(Ok(renames::USUAL_THRESHOLD), percent)?,
            ),
        };
        let base = match (args.value("relative"), repo) {
            (Some(directory), _) => format!("{}/", directory.trim_end_matches('/')),
            (None, Some(repo)) if args.has("relative") => repo.prefix.clone(),
            _ => String::new(),
        };
        let quoting = repo.map_or(Quoting::Ascii, |repo| repo.quoting(false));
        Ok(Self {
            repo,
            args,
            forms,
            rename_threshold,
            base,
            quoting,
        })
    }

    pub fn shows(&self, form: &str) -> bool {
        self.forms.contains(&form)
    }

    pub fn is_silent(&self) -> bool {
        self.forms.is_empty()
    }

    /// Applies the options that decide which changes there are.
    pub fn select(&self, changes: Vec<Change>) -> Result<Vec<Change>> {
        let mut selected = Vec::new();
        for mut change in changes {
            if let Change::Added(new) | Change::Modified(_, new) = &mut change {
                new.identify(self.repo)?;
            }
            let is_empty = matches!(&change, Change::Modified(old, new) if old.is_same_as(new));
            if !is_empty && change.path().starts_with(&self.base) {
                selected.push(if self.args.has("R") {
                    change.reversed()
                } else {
                    change
                });
            }
        }
        if let Some(threshold) = self.rename_threshold {
            selected = renames::find(self.repo, selected, threshold)?;
        }
        let filter = self.args.values("diff-filter").concat();
        if let Some(letter) = filter
            .chars()
            .find(|c| !"ACDMRTUXB".contains(c.to_ascii_uppercase()))
        {
            unsupported!("'{letter}' in --diff-filter");
        }
        selected.retain(|change| {
            (filter.contains(change.letter()) || !filter.contains(char::is_uppercase))
                && !filter.contains(change.letter().to_ascii_lowercase())
        });
        Ok(selected)
    }

    fn name<'p>(&self, path: &'p str) -> &'p str {
        path.strip_prefix(&self.base).unwrap_or(path)
    }

    fn list_quoting(&self) -> Quoting {
        if self.args.has("z") {
            Quoting::Nul
        } else {
            self.quoting
        }
    }

    /// Zeros stand for no object.
    fn abbreviate(&self, id: Option<Oid>) -> Result<String> {
        let length = self.args.number("abbrev")?;
        let id = id.unwrap_or(Oid::ZERO_SHA1);
        Ok(match (self.repo, length) {
            _ if self.args.has("full-index") => id.to_string(),
            (Some(repo), Some(length)) => repo.abbreviate(id, length),
            (Some(repo), None) => repo.short(id),
            (None, _) => id.to_string().chars().take(length.unwrap_or(7)).collect(),
        })
    }

    fn line_options(&self) -> Result<DiffOptions> {
        let (args, mut options) = (self.args, DiffOptions::new());
        let configured = self
            .repo
            .and_then(|repo| repo.setting("diff.context")?.parse().ok());
        options
            .context_lines(args.number("unified")?.or(configured).unwrap_or(3))
            .interhunk_lines(args.number("inter-hunk-context")?.unwrap_or(0))
            .ignore_whitespace(args.has("ignore-all-space"))
            .ignore_whitespace_change(args.has("ignore-space-change"))
            .ignore_whitespace_eol(args.has("ignore-space-at-eol"))
            .ignore_blank_lines(args.has("ignore-blank-lines"))
            .patience(args.has("patience"))
            .minimal(args.has("minimal"))
            .indent_heuristic(true)
            .force_text(true);
        Ok(options)
    }

    fn pair<'c>(&'c self, change: &'c Change) -> Result<Pair<'c>> {
        Pair::load(self.repo, change, self.args.has("text"))
    }

    /// Calls `each` with the sign, new number and text of every line that is added or removed.
    pub fn changed_lines(&self, change: &Change, each: impl FnMut(char, u32, &[u8])) -> Result {
        self.pair(change)?
            .changed_lines(&mut self.line_options()?, each)
    }

    /// Of the new side.
    pub fn line_count(&self, change: &Change) -> usize {
        let content = change.after().and_then(|file| file.read(self.repo).ok());
        content
            .unwrap_or_default()
            .split_inclusive(|&byte| byte == b'\n')
            .count()
    }

    /// Whether anything is left of `change` once whitespace is ignored as asked.
    pub fn is_visible(&self, change: &Change) -> Result<bool> {
        let (mut has_lines, pair) = (false, self.pair(change)?);
        pair.changed_lines(&mut self.line_options()?, |_, _, _| has_lines = true)?;
        Ok(has_lines || pair.is_binary || !change.is_edit())
    }

    /// `changes` have been through `select`.
    pub fn print(&self, changes: &[Change], out: &mut dyn Write) -> Result {
        for change in changes {
            self.print_names(change, out)?;
        }
        self.print_statistics(changes, out)?;
        if self.shows("patch") {
            if self.forms.iter().any(|form| *form != "patch") && !changes.is_empty() {
                write!(out, "{}", self.list_quoting().end('\n'))?;
            }
            for change in changes {
                self.print_patch(change, out)?;
            }
        }
        Ok(())
    }

    pub fn print_statistics(&self, changes: &[Change], out: &mut dyn Write) -> Result {
        if ["stat", "numstat", "shortstat"]
            .iter()
            .any(|form| self.shows(form))
        {
            let rows = self.rows(changes)?;
            if self.shows("numstat") {
                stat::numbers(&rows, self.list_quoting(), out)?;
            }
            if self.shows("stat") {
                stat::graph(&rows, self.args.value("stat"), self.quoting, out)?;
            }
            if self.shows("stat") || self.shows("shortstat") {
                stat::totals(&rows, out)?;
            }
        }
        if self.shows("summary") {
            stat::summary(changes, &self.base, self.quoting, out)?;
        }
        Ok(())
    }

    fn print_names(&self, change: &Change, out: &mut dyn Write) -> Result {
        let quoting = self.list_quoting();
        let (tab, name) = (quoting.end('\t'), quoting.line(self.name(change.path())));
        if self.shows("raw") {
            let mode = |file: Option<&File>| file.map_or(0, |file| file.mode);
            let id =
                |file: Option<&File>| self.abbreviate(file.filter(|f| !f.is_on_disk).map(|f| f.id));
            let (old, new) = (change.before(), change.after());
            write!(
                out,
                ":{:06o} {:06o} {} {} ",
                mode(old),
                mode(new),
                id(old)?,
                id(new)?
            )?;
        }
        match change {
            _ if self.shows("name-only") => write!(out, "{name}")?,
            _ if !self.shows("raw") && !self.shows("name-status") => {}
            Change::Renamed(old, _, score) => {
                let old = quoting.quote(self.name(&old.path));
                write!(out, "R{score:03}{tab}{old}{tab}{name}")?;
            }
            _ => write!(out, "{}{tab}{name}", change.letter())?,
        }
        Ok(())
    }

    fn rows(&self, changes: &[Change]) -> Result<Vec<stat::Row>> {
        let mut rows = Vec::new();
        for change in changes {
            let pair = self.pair(change)?;
            let (mut added, mut removed) = (0, 0);
            pair.changed_lines(&mut self.line_options()?, |sign, _, _| match sign {
                '+' => added += 1,
                _ => removed += 1,
            })?;
            let amount = match change {
                Change::Unmerged(_) => stat::Amount::Unmerged,
                _ if pair.is_binary && pair.old == pair.new => stat::Amount::Bytes(0, 0),
                _ if pair.is_binary => stat::Amount::Bytes(pair.old.len(), pair.new.len()),
                _ if added + removed == 0 && change.is_edit() => continue,
                _ => stat::Amount::Lines(added, removed),
            };
            let name = self.name(change.path()).to_owned();
            let from = change.before().map(|old| self.name(&old.path).to_owned());
            rows.push(stat::Row {
                from: from.filter(|from| *from != name),
                name,
                amount,
            });
        }
        Ok(rows)
    }

    fn print_patch(&self, change: &Change, out: &mut dyn Write) -> Result {
        match change {
            Change::Unmerged(path) => {
                return Ok(writeln!(out, "* Unmerged path {}", self.name(path))?);
            }
            Change::Modified(old, new) if old.kind() != new.kind() => {
                self.print_patch(&Change::Deleted(old.clone()), out)?;
                return self.print_patch(&Change::Added(new.clone()), out);
            }
            _ => {}
        }
        let is_bare = match self.args.last_of(&["no-prefix", "default-prefix"]) {
            Some(option) => option == "no-prefix",
            None => self.repo.and_then(|repo| repo.flag("diff.noPrefix")) == Some(true),
        };
        let prefix = |option, usual| {
            self.args
                .value(option)
                .unwrap_or(if is_bare { "" } else { usual })
        };
        let mut prefixes = [prefix("src-prefix", "a/"), prefix("dst-prefix", "b/")];
        if self.args.has("R") {
            prefixes.reverse();
        }
        let id = |file: Option<&File>| self.abbreviate(file.map(|file| file.id));
        let style = Style {
            prefixes,
            base: &self.base,
            quoting: self.quoting,
            ids: [id(change.before())?, id(change.after())?],
            with_binary: self.args.has("binary"),
        };
        self.pair(change)?
            .print(&style, &mut self.line_options()?, out)
    }
}

/// The value of `-M`, where `90%` and `9` mean the same.
fn percent(text: &str) -> Result<u8> {
    let share = match text.strip_suffix('%') {
        Some(number) => number.parse::<f64>(),
        None => format!("{text}e{}", 2 - text.len() as i64).parse(),
    };
    match share {
        Ok(share) => Ok(share.min(100.0) as u8),
        Err(_) => exit!(129, "error: invalid argument to --find-renames"),
    }
}

/// The lines that `commit` and `merge` end with.
pub fn print_outcome(repo: &Repo, changes: Vec<Change>, forms: Forms) -> Result {
    let args = Args::parse("", Vec::new(), &[])?;
    let printer = Printer::new(Some(repo), &args, forms)?;
    printer.print(&printer.select(changes)?, &mut crate::output::Stdout)
}
