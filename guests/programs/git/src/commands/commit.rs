//! `git commit`.

use std::{fs, io};

use git2::{Commit, Signature};

use super::status;
use crate::args::Args;
use crate::failure::{Result, reason, succeed_if};
use crate::file::Change;
use crate::output::text;
use crate::pathspec::Pathspec;
use crate::repo::{Repo, person, subject};
use crate::{changes, dates, diff, hooks, revisions, work_tree};

const OPTIONS: &str = "
    message|m= file|F= reuse-message|C= all|a amend no-edit edit|e quiet|q allow-empty
    allow-empty-message author= date= reset-author signoff|s no-verify|n only|o no-gpg-sign";

pub fn run(words: Vec<String>) -> Result {
    let args = Args::parse("commit", words, &[OPTIONS])?;
    let repo = &Repo::open()?;
    let (head, merged) = (repo.head_commit()?, repo.merge_head());
    let spec = Pathspec::new(repo, &args.words())?;
    let is_partial = !spec.is_empty() || args.has("only");
    if repo.flag("commit.gpgSign") == Some(true) && !args.has("no-gpg-sign") {
        unsupported!("commit.gpgSign");
    } else if is_partial && args.has("all") {
        fatal!("paths with -a does not make sense");
    } else if merged.is_some() && (is_partial || args.has("amend")) {
        fatal!("cannot amend, or do a partial commit, during a merge.");
    } else if args.has("amend") && head.is_none() {
        fatal!("You have nothing to amend.");
    }
    let reused = match args.value("reuse-message") {
        Some(name) => Some(revisions::commit(repo, name)?),
        None => head.clone().filter(|_| args.has("amend")),
    };
    let (author, committer) = (author(repo, &args, reused.as_ref())?, repo.committer()?);
    stage(repo, &args, &spec)?;
    if !args.has("no-verify") {
        run_pre_commit(repo)?;
    }
    let tree = if is_partial {
        let base = repo.head_tree()?;
        let staged = if spec.is_empty() {
            Vec::new()
        } else {
            changes::staged(repo, base, &spec)?
        };
        work_tree::edited_tree(repo, base, work_tree::edits(&staged))?
    } else {
        work_tree::index_tree(repo)?
    };
    let mut parents: Vec<Commit> = match &head {
        Some(head) if args.has("amend") => head.parents().collect(),
        _ => head.iter().cloned().collect(),
    };
    parents.extend(merged.map(|id| repo.find_commit(id)).transpose()?);
    let base = parents.first().map(Commit::tree_id);
    let changes = changes::between_trees(repo, base, Some(tree), &Pathspec::default())?;
    if changes.is_empty() && parents.len() < 2 && !args.has("allow-empty") {
        if args.has("amend") {
            error!("amending would make the commit empty. Give --allow-empty to do so.");
        }
        status::print(repo, true)?;
        return succeed_if(false);
    }
    let message = message(repo, &args, reused.as_ref(), &committer)?;
    let parents: Vec<_> = parents.iter().collect();
    let id = repo.commit(
        None,
        &author,
        &committer,
        &message,
        &repo.find_tree(tree)?,
        &parents,
    )?;
    let commit = repo.find_commit(id)?;
    let kind = match parents.len() {
        _ if args.has("amend") => " (amend)",
        0 => " (initial)",
        1 => "",
        _ => " (merge)",
    };
    repo.index()?.write()?;
    repo.move_head(id, &format!("commit{kind}: {}", subject(&commit)))?;
    repo.forget_merge()?;
    // The commit stands, whatever this hook says.
    let _ = hooks::run(repo, "post-commit", &[]);
    if args.has("quiet") {
        return Ok(());
    }
    let shows_date = args.has("date") || reused.is_some() && !args.has("reset-author");
    print_summary(repo, &commit, changes, head.is_none(), shows_date)
}

/// Stages what `-a` or the paths ask for, and leaves the index unsaved.
fn stage(repo: &Repo, args: &Args, spec: &Pathspec) -> Result {
    if !spec.is_empty() {
        let known = [
            changes::files_in_index(repo, spec)?,
            changes::files_in_tree(repo, repo.head_tree()?, spec)?,
        ];
        spec.check_known(known.iter().flatten().map(|file| file.path.as_str()))?;
    }
    if args.has("all") || !spec.is_empty() {
        work_tree::stage(repo, &changes::unstaged(repo, spec)?)?;
    }
    if repo.index()?.has_conflicts() {
        changes::conflicts(&repo.index()?)
            .keys()
            .for_each(|path| say!("U\t{path}"));
        fatal!("Committing is not possible because you have unmerged files.");
    }
    Ok(())
}

/// The hook sees what `stage` added, which is unstaged again if the hook fails.
fn run_pre_commit(repo: &Repo) -> Result {
    if !hooks::path(repo, "pre-commit")?.exists() {
        return Ok(());
    }
    let mut saved = git2::Index::open_ext(&repo.path().join("index"), repo.object_format())?;
    repo.index()?.write()?;
    hooks::run(repo, "pre-commit", &[]).or_else(|failure| {
        saved.write()?;
        Err(failure)
    })
}

fn author(repo: &Repo, args: &Args, reused: Option<&Commit>) -> Result<Signature<'static>> {
    let usual = match reused {
        Some(commit) if !args.has("reset-author") => commit.author().to_owned(),
        _ => repo.author()?,
    };
    let (name, email) = (text(usual.name_bytes()), text(usual.email_bytes()));
    let (name, email) = match args.value("author") {
        None => (name.as_str(), email.as_str()),
        Some(given) => match given
            .strip_suffix('>')
            .and_then(|rest| rest.split_once('<'))
        {
            Some(parts) => parts,
            None => fatal!("--author '{given}' is not 'Name <email>'"),
        },
    };
    let when = args.value("date").map_or(Ok(usual.when()), dates::parse)?;
    Ok(Signature::new(name, email, &when)?)
}

/// What `-m` and `-F` give, if either is there.
pub fn given_message(args: &Args) -> Result<Option<String>> {
    let read = match args.value("file") {
        Some(_) if args.has("message") => fatal!("options '-m' and '-F' cannot be used together"),
        None => {
            return Ok(args
                .has("message")
                .then(|| args.values("message").join("\n\n")));
        }
        Some("-") => io::read_to_string(io::stdin()),
        Some(file) => fs::read_to_string(file),
    };
    match read {
        Ok(message) => Ok(Some(message)),
        Err(error) => fatal!("could not read the message: {}", reason(&error)),
    }
}

fn message(
    repo: &Repo,
    args: &Args,
    reused: Option<&Commit>,
    committer: &Signature,
) -> Result<String> {
    let given = given_message(args)?;
    let is_edited = match args.last_of(&["edit", "no-edit"]) {
        Some(option) => option == "edit",
        None => given.is_none() && !args.has("reuse-message"),
    };
    let prepared = |name| fs::read_to_string(repo.path().join(name)).ok();
    let draft = given.or(reused.map(|commit| text(commit.message_bytes())));
    let draft = draft
        .or_else(|| prepared("SQUASH_MSG"))
        .or_else(|| prepared("MERGE_MSG"));
    let mut draft = git2::message_prettify(draft.unwrap_or_default(), None)?;
    let signature = format!("Signed-off-by: {}\n", person(committer));
    if args.has("signoff") && !draft.ends_with(&signature) {
        let has_trailers = !git2::message_trailers_strs(&draft)?.is_empty();
        draft = format!("{draft}{}{signature}", if has_trailers { "" } else { "\n" });
    }
    let file = repo.path().join("COMMIT_EDITMSG").display().to_string();
    fs::write(&file, draft)?;
    hooks::run(repo, "prepare-commit-msg", &[&file, "message"])?;
    if is_edited {
        hooks::edit(repo, &file)?;
    }
    if !args.has("no-verify") {
        hooks::run(repo, "commit-msg", &[&file])?;
    }
    let message = git2::message_prettify(fs::read_to_string(file)?, is_edited.then_some(b'#'))?;
    if message.is_empty() && !args.has("allow-empty-message") {
        exit!(1, "Aborting commit due to empty commit message.");
    }
    Ok(message)
}

fn print_summary(
    repo: &Repo,
    commit: &Commit,
    changes: Vec<Change>,
    is_root: bool,
    shows_date: bool,
) -> Result {
    let place = repo.branch_name()?.unwrap_or("detached HEAD".into());
    let root = if is_root { " (root-commit)" } else { "" };
    say!(
        "[{place}{root} {}] {}",
        repo.short(commit.id()),
        subject(commit)
    );
    if person(&commit.author()) != person(&commit.committer()) {
        say!(" Author: {}", person(&commit.author()));
    }
    if shows_date {
        say!(
            " Date: {}",
            dates::format(commit.author().when(), "default")?
        );
    }
    match commit.parent_count() {
        0 | 1 => diff::print_outcome(repo, changes, &["shortstat", "summary"]),
        _ => Ok(()),
    }
}
