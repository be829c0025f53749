//! `git reset`.

use crate::args::Args;
use crate::failure::Result;
use crate::pathspec::Pathspec;
use crate::repo::Repo;
use crate::work_tree::{self, Target};
use crate::{changes, revisions};

pub fn run(words: Vec<String>) -> Result {
    let args = Args::parse("reset", words, &["soft mixed hard merge quiet|q"])?;
    let repo = &Repo::open()?;
    let mode = args
        .last_of(&["soft", "mixed", "hard", "merge"])
        .unwrap_or("mixed");
    let (name, spec) = match (&args.operands[..], &args.paths) {
        // After a revision, a path need not exist.
        ([name, paths @ ..], None) if revisions::find(repo, name).is_some() => {
            (name.as_str(), Pathspec::new(repo, paths)?)
        }
        (operands, _) => match revisions::split(repo, operands, args.paths.as_deref())? {
            ([], spec) => ("HEAD", spec),
            ([name], spec) => (name.as_str(), spec),
            _ => exit!(129, "usage: git reset [<mode>] [<commit>] [--] [<path>...]"),
        },
    };
    let is_unborn = name == "HEAD" && repo.head_commit()?.is_none();
    let tree = (!is_unborn)
        .then(|| revisions::tree(repo, name))
        .transpose()?;
    let commit = (!is_unborn && spec.is_empty())
        .then(|| revisions::commit(repo, name))
        .transpose()?;
    match mode {
        "mixed" => work_tree::restore(repo, tree, &spec, Target::Index, false)?,
        _ if !spec.is_empty() => fatal!("Cannot do {mode} reset with paths."),
        "hard" => work_tree::reset_hard(repo, tree)?,
        "merge" => work_tree::reset_merge(repo, tree)?,
        _ if repo.merge_head().is_some() || repo.index()?.has_conflicts() => {
            fatal!("Cannot do a soft reset in the middle of a merge.");
        }
        _ => {}
    }
    if let Some(commit) = &commit {
        repo.save_original_head()?;
        repo.move_head(commit.id(), &format!("reset: moving to {name}"))?;
        repo.forget_merge()?;
    }
    match (mode, commit) {
        _ if args.has("quiet") => {}
        ("hard", Some(commit)) => say!("HEAD is now at {}", repo.one_line(&commit)),
        ("mixed", _) => {
            for (index, change) in changes::unstaged(repo, &Pathspec::default())?
                .iter()
                .enumerate()
            {
                let heading = if index == 0 {
                    "Unstaged changes after reset:\n"
                } else {
                    ""
                };
                say!("{heading}{}\t{}", change.letter(), change.path());
            }
        }
        _ => {}
    }
    Ok(())
}
