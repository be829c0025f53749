//! `git restore`, and `git checkout` of paths.

use git2::Oid;

use crate::args::Args;
use crate::failure::Result;
use crate::file::Change;
use crate::output::counted;
use crate::pathspec::Pathspec;
use crate::repo::Repo;
use crate::work_tree::{self, Edits, Target};
use crate::{changes, revisions};

pub fn run(words: Vec<String>) -> Result {
    let args = Args::parse(
        "restore",
        words,
        &["source|s= staged|S worktree|W ours theirs quiet|q"],
    )?;
    let repo = &Repo::open()?;
    let spec = Pathspec::new(repo, &args.words())?;
    if spec.is_empty() {
        fatal!("you must specify path(s) to restore");
    }
    let target = match (args.has("staged"), args.has("worktree")) {
        (true, true) => Target::Both,
        (true, false) => Target::Index,
        (false, _) => Target::Files,
    };
    match args
        .value("source")
        .or(args.has("staged").then_some("HEAD"))
    {
        Some(source) => from_tree(
            repo,
            &args,
            revisions::tree(repo, source)?,
            &spec,
            target,
            false,
        ),
        None => from_index(repo, &args, &spec).map(drop),
    }
}

/// `git checkout [TREE] PATH...`.
pub fn check_out(repo: &Repo, args: &Args, source: Option<&str>, paths: &[String]) -> Result {
    let spec = Pathspec::new(repo, paths)?;
    let is_reported = args.paths.is_none() && !args.has("quiet");
    if let Some(source) = source {
        let tree = revisions::tree(repo, source)?;
        from_tree(repo, args, tree, &spec, Target::Both, true)?;
        if is_reported {
            note!("Updated paths from {}", repo.short(tree));
        }
    } else if let count = from_index(repo, args, &spec)?
        && is_reported
    {
        note!("Updated {} from the index", counted(count, "path"));
    }
    Ok(())
}

fn from_tree(
    repo: &Repo,
    args: &Args,
    tree: Oid,
    spec: &Pathspec,
    target: Target,
    keep_others: bool,
) -> Result {
    args.forbid(&["ours", "theirs"], "with a tree as the source")?;
    let mut known = changes::files_in_tree(repo, Some(tree), spec)?;
    if !keep_others {
        known.extend(changes::files_in_index(repo, spec)?);
    }
    spec.check_known(known.iter().map(|file| file.path.as_str()))?;
    work_tree::restore(repo, Some(tree), spec, target, keep_others)
}

/// Returns how many files it wrote.
fn from_index(repo: &Repo, args: &Args, spec: &Pathspec) -> Result<usize> {
    let known = changes::files_in_index(repo, spec)?;
    spec.check_known(known.iter().map(|file| file.path.as_str()))?;
    let (conflicts, mut edits) = (changes::conflicts(&repo.index()?), Edits::new());
    for change in changes::unstaged(repo, spec)? {
        let path = change.path();
        let file = match (&change, args.last_of(&["ours", "theirs"])) {
            (Change::Unmerged(_), None) => error!("path '{path}' is unmerged"),
            (Change::Unmerged(_), Some(side)) => {
                let stage = if side == "ours" { 1 } else { 2 };
                match conflicts.get(path).and_then(|sides| sides[stage].as_ref()) {
                    None => error!(
                        "path '{path}' does not have {} version",
                        side.trim_end_matches('s')
                    ),
                    file => file,
                }
            }
            _ => change.before(),
        };
        edits.extend(file.map(|file| (path.to_owned(), Some(file.clone()))));
    }
    work_tree::apply(repo, &edits, Target::Files)?;
    Ok(edits.len())
}
