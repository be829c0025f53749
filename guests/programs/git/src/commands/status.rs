//! `git status`, whose report other commands print too.

use std::collections::BTreeMap;

use crate::args::Args;
use crate::changes::{self, Untracked};
use crate::failure::Result;
use crate::file::Change;
use crate::output::Quoting;
use crate::pathspec::Pathspec;
use crate::refs::{self, Tracking};
use crate::renames;
use crate::repo::Repo;
use crate::untracked::{Collapse, Search};

const OPTIONS: &str = "short|s porcelain? long branch|b z untracked-files|u? ignored no-renames";

pub fn run(words: Vec<String>) -> Result {
    let args = Args::parse("status", words, &[OPTIONS])?;
    args.allow("porcelain", &["", "1", "v1"])?;
    let repo = &Repo::open()?;
    let status = Status::new(repo, &args, &Pathspec::new(repo, &args.words())?)?;
    match args.last_of(&["short", "porcelain", "long"]) {
        Some("short") => status.print_short(&args, !args.has("z")),
        Some("porcelain") => status.print_short(&args, false),
        None if args.has("z") => status.print_short(&args, false),
        _ => status.print_long(false),
    }
}

/// The report with no options, for other commands.
pub fn print(repo: &Repo, is_committing: bool) -> Result {
    let args = Args::parse("status", Vec::new(), &[])?;
    Status::new(repo, &args, &Pathspec::default())?.print_long(is_committing)
}

struct Status<'r> {
    repo: &'r Repo,
    staged: Vec<Change>,
    unstaged: Vec<Change>,
    /// With each conflict's short and long label.
    unmerged: BTreeMap<String, (&'static str, &'static str)>,
    /// None if they were not looked for.
    untracked: Option<Vec<String>>,
    ignored: Vec<String>,
}

impl<'r> Status<'r> {
    fn new(repo: &'r Repo, args: &Args, spec: &Pathspec) -> Result<Self> {
        let configured = repo.setting("status.showUntrackedFiles");
        let mode = match args.has("untracked-files") {
            true => args.value("untracked-files").unwrap_or("all"),
            false => configured.as_deref().unwrap_or("normal"),
        };
        let depth = match mode {
            "no" => Untracked::None,
            "normal" => Untracked::Directories,
            "all" => Untracked::All,
            _ => fatal!("Invalid untracked files mode '{mode}'"),
        };
        let search = |ignored: bool, collapse| {
            let collapse = if depth == Untracked::All {
                Collapse::Never
            } else {
                collapse
            };
            let (untracked, empty_directories, repositories) = (!ignored, false, true);
            Search {
                spec,
                untracked,
                ignored,
                collapse,
                empty_directories,
                repositories,
            }
            .run(repo)
        };
        let (mut unstaged, mut untracked) = changes::scan(repo, spec, depth)?;
        if depth == Untracked::Directories && !spec.is_empty() {
            // A pattern may reach into an untracked directory.
            untracked = search(false, Collapse::Any)?;
        }
        let mut staged = changes::staged(repo, repo.head_tree()?, spec)?;
        for changes in [&mut staged, &mut unstaged] {
            changes.retain(|change| !matches!(change, Change::Unmerged(_)));
        }
        if !args.has("no-renames") {
            staged = renames::find(Some(repo), staged, renames::USUAL_THRESHOLD)?;
        }
        let conflicts = changes::conflicts(&repo.index()?).into_iter();
        let conflicts = conflicts.filter(|(path, _)| spec.matches(path));
        let has_others = depth != Untracked::None;
        Ok(Self {
            repo,
            staged,
            unstaged,
            unmerged: conflicts
                .map(|(path, sides)| (path, conflict_labels(sides.map(|s| s.is_some()))))
                .collect(),
            untracked: has_others.then_some(untracked),
            ignored: match has_others && args.has("ignored") {
                true => search(true, Collapse::Whole)?,
                false => Vec::new(),
            },
        })
    }

    fn print_short(&self, args: &Args, is_relative: bool) -> Result {
        let (repo, quoting) = (self.repo, self.repo.quoting(args.has("z")));
        let end = quoting.end('\n');
        if args.has("branch") {
            let name = repo.branch_name()?;
            let unborn = if repo.head_commit()?.is_none() {
                "No commits yet on "
            } else {
                ""
            };
            put!(
                "## {unborn}{}",
                name.as_deref().unwrap_or("HEAD (no branch)")
            );
            if let Some(tracking) = name.and_then(|name| Tracking::of(repo, &name)) {
                let brief = tracking.brief().map(|brief| format!(" [{brief}]"));
                put!("...{}{}", tracking.upstream, brief.unwrap_or_default());
            }
            put!("{end}");
        }
        let name = |path: &str| {
            let name = quoting.quote(&if is_relative {
                repo.relative(path)
            } else {
                path.to_owned()
            });
            let needs_quotes =
                quoting != Quoting::Nul && name.contains(' ') && !name.starts_with('"');
            if needs_quotes {
                format!("\"{name}\"")
            } else {
                name
            }
        };
        let mut rows = BTreeMap::new();
        for (column, changes) in [&self.staged, &self.unstaged].into_iter().enumerate() {
            for change in changes {
                let (letters, from) = rows.entry(change.path()).or_insert(([b' '; 2], None));
                letters[column] = change.letter() as u8;
                if let Change::Renamed(old, ..) = change {
                    *from = Some(name(&old.path));
                }
            }
        }
        for (path, (letters, _)) in &self.unmerged {
            rows.insert(path, ([letters.as_bytes()[0], letters.as_bytes()[1]], None));
        }
        for (path, (letters, from)) in rows {
            let (letters, path) = (letters.escape_ascii(), name(path));
            match from {
                Some(from) if quoting == Quoting::Nul => put!("{letters} {path}\0{from}\0"),
                Some(from) => say!("{letters} {from} -> {path}"),
                None => put!("{letters} {path}{end}"),
            }
        }
        self.untracked
            .iter()
            .flatten()
            .for_each(|path| put!("?? {}{end}", name(path)));
        self.ignored
            .iter()
            .for_each(|path| put!("!! {}{end}", name(path)));
        Ok(())
    }

    fn print_heading(&self, is_unborn: bool, is_committing: bool) -> Result {
        let repo = self.repo;
        match repo.branch_name()? {
            Some(name) => {
                say!("On branch {name}");
                if let Some(tracking) = Tracking::of(repo, &name).filter(|_| !is_unborn) {
                    tracking.print(!is_committing);
                    say!();
                }
            }
            None => {
                let place = refs::describe_detached(repo);
                say!(
                    "{}",
                    place.as_deref().unwrap_or("Not currently on any branch.")
                );
            }
        }
        match (repo.merge_head(), self.unmerged.is_empty()) {
            (None, _) => {}
            (Some(_), true) => say!(
                "All conflicts fixed but you are still merging.\n  \
                 (use \"git commit\" to conclude merge)\n"
            ),
            (Some(_), false) => say!(
                "You have unmerged paths.\n  (fix conflicts and run \"git commit\")\n  \
                 (use \"git merge --abort\" to abort the merge)\n"
            ),
        }
        if is_unborn {
            say!(
                "\n{}\n",
                if is_committing {
                    "Initial commit"
                } else {
                    "No commits yet"
                }
            );
        }
        Ok(())
    }

    fn print_long(&self, is_committing: bool) -> Result {
        let (repo, quoting) = (self.repo, self.repo.quoting(false));
        let is_unborn = repo.head_commit()?.is_none();
        self.print_heading(is_unborn, is_committing)?;
        let name = |path: &str| quoting.quote(&repo.relative(path));
        let row = |change: &Change| match (change, change.letter()) {
            (Change::Renamed(old, new, _), _) => {
                format!("renamed:    {} -> {}", name(&old.path), name(&new.path))
            }
            (_, 'A') => format!("new file:   {}", name(change.path())),
            (_, 'D') => format!("deleted:    {}", name(change.path())),
            (_, 'T') => format!("typechange: {}", name(change.path())),
            _ => format!("modified:   {}", name(change.path())),
        };
        let unstage = match is_unborn {
            _ if repo.merge_head().is_some() => "",
            true => "\"git rm --cached <file>...\" to unstage",
            false => "\"git restore --staged <file>...\" to unstage",
        };
        section(
            "Changes to be committed",
            &[unstage],
            self.staged.iter().map(row),
        );

        let has = |letters: &[&str]| {
            self.unmerged
                .values()
                .any(|(found, _)| letters.contains(found))
        };
        let resolve = match (
            has(&["DU", "UD"]),
            has(&["DD"]),
            has(&["UU", "AA", "AU", "UA"]),
        ) {
            (false, false, _) => "\"git add <file>...\" to mark resolution",
            (false, true, false) => "\"git rm <file>...\" to mark resolution",
            _ => "\"git add/rm <file>...\" as appropriate to mark resolution",
        };
        let conflicts = self
            .unmerged
            .iter()
            .map(|(path, (_, label))| format!("{label:17}{}", name(path)));
        section("Unmerged paths", &[unstage, resolve], conflicts);

        let has_deletion = self.unstaged.iter().any(|change| change.letter() == 'D');
        let command = if has_deletion { "add/rm" } else { "add" };
        let update = format!("\"git {command} <file>...\" to update what will be committed");
        let discard = "\"git restore <file>...\" to discard changes in working directory";
        section(
            "Changes not staged for commit",
            &[&update, discard],
            self.unstaged.iter().map(row),
        );

        let include =
            |command| format!("\"git {command} <file>...\" to include in what will be committed");
        section(
            "Untracked files",
            &[&include("add")],
            self.untracked.iter().flatten().map(|p| name(p)),
        );
        section(
            "Ignored files",
            &[&include("add -f")],
            self.ignored.iter().map(|p| name(p)),
        );

        let can_commit =
            !self.staged.is_empty() || repo.merge_head().is_some() && self.unmerged.is_empty();
        let last = match &self.untracked {
            None if can_commit => {
                "Untracked files not listed (use -u option to show untracked files)"
            }
            _ if can_commit => return Ok(()),
            _ if !self.unstaged.is_empty() || !self.unmerged.is_empty() => {
                "no changes added to commit (use \"git add\" and/or \"git commit -a\")"
            }
            Some(paths) if !paths.is_empty() => {
                "nothing added to commit but untracked files present (use \"git add\" to track)"
            }
            _ if is_unborn => "nothing to commit (create/copy files and use \"git add\" to track)",
            None => "nothing to commit (use -u to show untracked files)",
            Some(_) => "nothing to commit, working tree clean",
        };
        say!("{last}");
        Ok(())
    }
}

fn section(title: &str, hints: &[&str], rows: impl Iterator<Item = String>) {
    let rows: String = rows.map(|row| format!("\t{row}\n")).collect();
    if !rows.is_empty() {
        say!("{title}:");
        hints
            .iter()
            .filter(|hint| !hint.is_empty())
            .for_each(|hint| say!("  (use {hint})"));
        say!("{rows}");
    }
}

/// A conflict's short and long label, given which of the base, ours and theirs exist.
fn conflict_labels(sides: [bool; 3]) -> (&'static str, &'static str) {
    match sides {
        [_, false, false] => ("DD", "both deleted:"),
        [false, true, false] => ("AU", "added by us:"),
        [true, true, false] => ("UD", "deleted by them:"),
        [false, false, true] => ("UA", "added by them:"),
        [true, false, true] => ("DU", "deleted by us:"),
        [false, true, true] => ("AA", "both added:"),
        [true, true, true] => ("UU", "both modified:"),
    }
}
