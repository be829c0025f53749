//! `git merge`. libgit2 merges the trees.

use std::collections::BTreeMap;
use std::fs;

use git2::{Commit, FileFavor, MergeOptions, Oid};

use super::commit;
use crate::args::Args;
use crate::failure::{Result, succeed_if};
use crate::file::{Change, LINK};
use crate::history::pretty::Pretty;
use crate::pathspec::Pathspec;
use crate::repo::{Repo, short_name};
use crate::work_tree::{self, Operation};
use crate::{changes, diff, hooks, refs, revisions};

pub const OPTIONS: &str = "
    ff no-ff ff-only squash commit no-commit no-edit quiet|q stat no-stat|n strategy-option|X=
    allow-unrelated-histories no-verify";

pub fn run(words: Vec<String>) -> Result {
    let args = Args::parse(
        "merge",
        words,
        &[OPTIONS, "message|m= file|F= abort continue"],
    )?;
    let repo = &Repo::open()?;
    match (args.last_of(&["abort", "continue"]), &args.words()[..]) {
        (Some(_), _) if repo.merge_head().is_none() => {
            fatal!("There is no merge in progress (MERGE_HEAD missing).")
        }
        // The index matched HEAD when the merge began, so all that is staged came from the merge.
        (Some("abort"), _) => {
            work_tree::reset_merge(repo, repo.head_tree()?)?;
            repo.log_stay("reset: moving to HEAD")
        }
        (Some(_), _) => commit::run(Vec::new()),
        (None, []) => merge(repo, &args, "@{upstream}", &describe(repo, "@{upstream}")),
        (None, [name]) => merge(repo, &args, name, &describe(repo, name)),
        (None, _) => unsupported!("merging several commits at once"),
    }
}

fn describe(repo: &Repo, name: &str) -> String {
    let kinds = [
        ("refs/heads/", "branch"),
        ("refs/tags/", "tag"),
        ("refs/remotes/", "remote-tracking branch"),
    ];
    let full = revisions::reference_name(repo, name).unwrap_or_default();
    match kinds.iter().find(|(prefix, _)| full.starts_with(prefix)) {
        Some((_, kind)) => format!("{kind} '{}'", short_name(&full)),
        None => format!("commit '{name}'"),
    }
}

/// `description` is what follows "Merge " in the usual message.
pub fn merge(repo: &Repo, args: &Args, name: &str, description: &str) -> Result {
    args.allow("strategy-option", &["ours", "theirs"])?;
    if repo.merge_head().is_some() || repo.index()?.has_conflicts() {
        fatal!("You have not concluded your merge. Commit it, or run 'git merge --abort'.");
    }
    let Ok(theirs) = revisions::commit(repo, name) else {
        exit!(1, "merge: {name} - not something we can merge");
    };
    let Some(ours) = repo.head_commit()? else {
        work_tree::switch(repo, Some(theirs.tree_id()), Operation::Merge)?;
        return repo.move_head(theirs.id(), "initial pull");
    };
    let tell = |line: &str| (!args.has("quiet")).then(|| say!("{line}"));
    if refs::is_ancestor(repo, theirs.id(), ours.id())? {
        tell("Already up to date.");
        return Ok(());
    }
    let base = repo.merge_base(ours.id(), theirs.id()).ok();
    if base.is_none() && !args.has("allow-unrelated-histories") {
        fatal!("refusing to merge unrelated histories");
    }
    let mode = args.last_of(&["ff", "no-ff", "ff-only"]).unwrap_or(
        match repo.setting("merge.ff").as_deref() {
            Some("false") => "no-ff",
            Some("only") => "ff-only",
            _ => "ff",
        },
    );
    repo.save_original_head()?;
    let tree = if base == Some(ours.id()) && mode != "no-ff" {
        tell(&format!(
            "Updating {}..{}",
            repo.short(ours.id()),
            repo.short(theirs.id())
        ));
        work_tree::switch(repo, Some(theirs.tree_id()), Operation::Merge)?;
        tell("Fast-forward");
        match args.has("squash") {
            true => prepare_squash(repo, args, &ours, &theirs)?,
            false => repo.move_head(theirs.id(), &format!("merge {name}: Fast-forward"))?,
        }
        theirs.tree_id()
    } else if mode == "ff-only" {
        fatal!("Not possible to fast-forward, aborting.");
    } else {
        let Some(tree) = three_way(repo, args, [&ours, &theirs], base, name, description)? else {
            return Ok(());
        };
        tell("Merge made by the 'ort' strategy.");
        tree
    };
    if !args.has("quiet") && args.last_of(&["stat", "no-stat"]) != Some("no-stat") {
        let changes =
            changes::between_trees(repo, Some(ours.tree_id()), Some(tree), &Pathspec::default())?;
        diff::print_outcome(repo, changes, &["stat", "summary"])?;
    }
    // The merge stands, whatever this hook says.
    let _ = hooks::run(
        repo,
        "post-merge",
        &[if args.has("squash") { "1" } else { "0" }],
    );
    Ok(())
}

/// Returns the new tree if it was committed.
fn three_way(
    repo: &Repo,
    args: &Args,
    [ours, theirs]: [&Commit; 2],
    base: Option<Oid>,
    name: &str,
    description: &str,
) -> Result<Option<Oid>> {
    let commits =
        !args.has("squash") && args.last_of(&["commit", "no-commit"]) != Some("no-commit");
    let people = commits
        .then(|| Result::Ok((repo.author()?, repo.committer()?)))
        .transpose()?;
    let usual = match repo.branch_name()?.as_deref().unwrap_or("HEAD") {
        "main" | "master" => format!("Merge {description}"),
        branch => format!("Merge {description} into {branch}"),
    };
    let mut message = git2::message_prettify(commit::given_message(args)?.unwrap_or(usual), None)?;
    let staged = changes::staged(repo, Some(ours.tree_id()), &Pathspec::default())?;
    let staged: Vec<_> = staged.iter().map(Change::path).collect();
    Operation::Merge
        .refuse(false, &staged)
        .map_err(|failure| failure.with_code(2))?;
    let mut options = MergeOptions::new();
    options.file_favor(match args.value("strategy-option") {
        Some("ours") => FileFavor::Ours,
        Some(_) => FileFavor::Theirs,
        None => FileFavor::Normal,
    });
    let merged = repo.merge_commits(ours, theirs, Some(&options))?;
    let labels = [
        &*base.map_or("empty tree".into(), |id| repo.short(id)),
        "HEAD",
        name,
    ];
    work_tree::take_merge(repo, ours.tree_id(), &merged, labels)
        .map_err(|failure| failure.with_code(2))?;
    let base = base
        .map(|id| repo.find_commit(id))
        .transpose()?
        .map(|commit| commit.tree_id());
    if !args.has("quiet") || merged.has_conflicts() {
        report(
            repo,
            base,
            [ours.tree_id(), theirs.tree_id()],
            ["HEAD", name],
        )?;
    }
    let conflicts = changes::conflicts(&repo.index()?);
    if !conflicts.is_empty() {
        message += "\n# Conflicts:\n";
        message.extend(conflicts.keys().map(|path| format!("#\t{path}\n")));
    }
    let message_file = repo.path().join("MERGE_MSG").display().to_string();
    if args.has("squash") {
        prepare_squash(repo, args, ours, theirs)?;
    } else {
        fs::write(repo.path().join("MERGE_HEAD"), format!("{}\n", theirs.id()))?;
        fs::write(&message_file, message)?;
    }
    if !conflicts.is_empty() {
        say!("Automatic merge failed; fix conflicts and then commit the result.");
        succeed_if(false)?;
    }
    let Some((author, committer)) = people else {
        note!("Automatic merge went well; stopped before committing as requested");
        return Ok(None);
    };
    if !args.has("no-verify") {
        hooks::run(repo, "pre-merge-commit", &[])?;
        hooks::run(repo, "commit-msg", &[&message_file])?;
    }
    let (tree, message) = (
        repo.find_tree(work_tree::index_tree(repo)?)?,
        fs::read_to_string(message_file)?,
    );
    let id = repo.commit(None, &author, &committer, &message, &tree, &[ours, theirs])?;
    repo.move_head(
        id,
        &format!("merge {name}: Merge made by the 'ort' strategy."),
    )?;
    repo.forget_merge()?;
    Ok(Some(tree.id()))
}

fn prepare_squash(repo: &Repo, args: &Args, ours: &Commit, theirs: &Commit) -> Result {
    let (pretty, mut walk) = (Pretty::new(repo, args)?, repo.revwalk()?);
    walk.push(theirs.id()).and(walk.hide(ours.id()))?;
    let mut message = String::from("Squashed commit of the following:\n");
    for id in walk {
        message += &format!("\n{}", pretty.text(&repo.find_commit(id?)?)?);
    }
    fs::write(repo.path().join("SQUASH_MSG"), message)?;
    say!("Squash commit -- not updating HEAD");
    Ok(())
}

/// Names the files that both sides changed, and the conflicts.
pub fn report(repo: &Repo, base: Option<Oid>, sides: [Oid; 2], labels: [&str; 2]) -> Result {
    let changed = |side| changes::between_trees(repo, base, Some(side), &Pathspec::default());
    let (ours, theirs) = (work_tree::edits(&changed(sides[0])?), changed(sides[1])?);
    let mut lines = BTreeMap::<String, String>::new();
    for change in &theirs {
        if let (Some(Some(ours)), Some(theirs)) = (ours.get(change.path()), change.after())
            && ours.id != theirs.id
            && change
                .before()
                .is_none_or(|old| old.id != ours.id && old.id != theirs.id)
        {
            lines.insert(ours.path.clone(), format!("Auto-merging {}\n", ours.path));
        }
    }
    for (path, sides) in changes::conflicts(&repo.index()?) {
        if sides.iter().all(Option::is_some) {
            // A renamed file is not among those above.
            lines.insert(path.clone(), format!("Auto-merging {path}\n"));
        }
        if sides.iter().flatten().any(|side| side.mode == LINK) {
            lines.remove(&path);
        }
        let line = match sides.map(|side| side.is_some()) {
            [true, true, true] => format!("CONFLICT (content): Merge conflict in {path}\n"),
            [false, true, true] => format!("CONFLICT (add/add): Merge conflict in {path}\n"),
            [true, has_ours, has_theirs] if has_ours != has_theirs => {
                let (deleter, keeper) = (
                    labels[usize::from(has_ours)],
                    labels[usize::from(has_theirs)],
                );
                format!(
                    "CONFLICT (modify/delete): {path} deleted in {deleter} and modified in {keeper}.  \
                     Version {keeper} of {path} left in tree.\n"
                )
            }
            _ => format!("CONFLICT (rename or directory): Merge conflict in {path}\n"),
        };
        *lines.entry(path).or_default() += &line;
    }
    lines.values().for_each(|line| put!("{line}"));
    Ok(())
}
