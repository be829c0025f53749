//! `git add`.

use std::path::Path;

use git2::{IndexEntryExtendedFlag, IndexEntryFlag};

use crate::args::Args;
use crate::changes::{self, Untracked};
use crate::failure::Result;
use crate::file::{Change, EXECUTABLE, File, REGULAR};
use crate::ignores::Ignores;
use crate::pathspec::{Pathspec, is_within};
use crate::repo::Repo;
use crate::untracked::{Collapse, Search};
use crate::work_tree;

const OPTIONS: &str = "all|A update|u force|f intent-to-add|N dry-run|n verbose|v chmod=";

pub fn run(words: Vec<String>) -> Result {
    let args = Args::parse("add", words, &[OPTIONS])?;
    args.allow("chmod", &["+x", "-x"])?;
    let repo = &Repo::open()?;
    let spec = Pathspec::new(repo, &args.words())?;
    if args.has("all") && args.has("update") {
        fatal!("options '-A' and '-u' cannot be used together");
    } else if spec.is_empty() && !args.has("all") && !args.has("update") {
        exit!(0, "Nothing specified, nothing added.");
    }
    let depth = if args.has("update") {
        Untracked::None
    } else {
        Untracked::All
    };
    let (mut changes, mut new) = changes::scan(repo, &spec, depth)?;
    if args.has("force") && !args.has("update") {
        let everything = Search {
            spec: &spec,
            untracked: true,
            ignored: true,
            collapse: Collapse::Never,
            empty_directories: false,
            repositories: true,
        };
        // The sandbox's own directories are added only when they are named.
        let mut skipped = repo.set_aside()?.to_vec();
        skipped.retain(|directory| {
            let mut named = spec.included.iter();
            !named.any(|pattern| is_within(&pattern.path, directory.trim_end_matches('/')))
        });
        new = everything.run_without(repo, &skipped)?;
    }
    let ignored = check_patterns(repo, &spec, &new, args.has("update"))?;
    if args.has("intent-to-add") {
        changes.retain(|change| matches!(change, Change::Deleted(_)));
    }
    for path in &new {
        if path.ends_with('/') {
            note!("warning: adding embedded git repository: {path}");
        }
    }
    if args.has("verbose") || args.has("dry-run") {
        for change in &changes {
            let verb = if matches!(change, Change::Deleted(_)) {
                "remove"
            } else {
                "add"
            };
            say!("{verb} '{}'", change.path());
        }
        new.iter().for_each(|path| say!("add '{path}'"));
    }
    if !args.has("dry-run") {
        work_tree::stage(repo, &changes)?;
        add_new(repo, &args, &new)?;
        if let Some(change) = args.value("chmod") {
            set_modes(
                repo,
                &spec,
                if change == "+x" { EXECUTABLE } else { REGULAR },
            )?;
        }
        repo.index()?.write()?;
    }
    if !ignored.is_empty() {
        let is_aside = |directory: &String| {
            ignored
                .iter()
                .any(|path| format!("{path}/").starts_with(directory))
        };
        let cause = match repo
            .set_aside()?
            .iter()
            .find(|directory| is_aside(directory))
        {
            Some(directory) => format!("because /{directory} belongs to the sandbox"),
            None => "by one of your .gitignore files".into(),
        };
        exit!(
            1,
            "The following paths are ignored {cause}:\n{}\n\
             hint: Use -f if you really want to add them.",
            ignored.join("\n")
        );
    }
    Ok(())
}

/// Fails if a pattern names nothing, and returns the paths that name only what is ignored.
fn check_patterns<'a>(
    repo: &Repo,
    spec: &'a Pathspec,
    new: &[String],
    only_tracked: bool,
) -> Result<Vec<&'a str>> {
    let (tracked, mut ignored) = (
        changes::files_in_index(repo, &Pathspec::default())?,
        Vec::new(),
    );
    for pattern in spec
        .included
        .iter()
        .filter(|pattern| !pattern.path.is_empty())
    {
        if tracked
            .iter()
            .map(|file| &file.path)
            .chain(new)
            .any(|path| pattern.matches(path))
        {
            continue;
        } else if only_tracked || repo.on_disk(&pattern.path)?.symlink_metadata().is_err() {
            fatal!("pathspec '{}' did not match any files", pattern.given);
        } else if work_tree::is_beyond_link(repo.top()?, &pattern.path) {
            fatal!("pathspec '{}' is beyond a symbolic link", pattern.given);
        } else if Ignores::new(repo)?.matches(&pattern.path)? {
            ignored.push(pattern.path.as_str());
        }
    }
    Ok(ignored)
}

fn add_new(repo: &Repo, args: &Args, paths: &[String]) -> Result {
    let mut index = repo.index()?;
    for path in paths {
        if !args.has("intent-to-add") || path.ends_with('/') {
            index.add_path(Path::new(path.trim_end_matches('/')))?;
            continue;
        }
        let mut entry = File::untracked(repo, path)?.to_entry();
        entry.id = repo.blob(b"")?;
        entry.flags = IndexEntryFlag::EXTENDED.bits();
        entry.flags_extended = IndexEntryExtendedFlag::INTENT_TO_ADD.bits();
        index.set_version(index.version().max(3))?;
        index.add(&entry)?;
    }
    Ok(())
}

fn set_modes(repo: &Repo, spec: &Pathspec, mode: u32) -> Result {
    for file in changes::files_in_index(repo, spec)? {
        if file.mode != mode && [REGULAR, EXECUTABLE].contains(&file.mode) {
            repo.index()?.add(&File { mode, ..file }.to_entry())?;
        }
    }
    Ok(())
}
