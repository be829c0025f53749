//! `git branch`.

use git2::{BranchType, Commit};

use crate::args::Args;
use crate::failure::{Result, succeed_if};
use crate::output::text;
use crate::refs::{self, Tracking};
use crate::repo::{Repo, short_name, subject};
use crate::revisions;

const OPTIONS: &str = "
    all|a remotes|r verbose|v show-current delete|d D move|m M force|f quiet|q track|t no-track
    set-upstream-to|u= unset-upstream format= no-color";

pub fn run(words: Vec<String>) -> Result {
    let args = &Args::parse("branch", words, &[OPTIONS, refs::LIST_OPTIONS])?;
    args.allow("format", &["%(refname:short)", "%(refname)"])?;
    let (repo, names) = (&Repo::open()?, args.words());
    let force = args.last_of(&["force", "D", "M"]).is_some();
    let current = repo.branch_name()?;
    let or_current = |name: Option<&&str>| match name.map(|n| n.to_string()).or(current.clone()) {
        Some(name) => Result::Ok(name),
        None => fatal!("HEAD is not on a branch"),
    };
    let actions = [
        "show-current",
        "delete",
        "D",
        "move",
        "M",
        "set-upstream-to",
        "unset-upstream",
    ];
    match (args.last_of(&actions), &names[..]) {
        (Some("show-current"), _) => drop(current.inspect(|name| say!("{name}"))),
        (Some("delete" | "D" | "move" | "M"), []) => fatal!("branch name required"),
        (Some("delete" | "D"), _) => {
            let results = names.iter().map(|name| delete(repo, args, name, force));
            let failures = results
                .filter_map(Result::err)
                .inspect(|f| note!("{}", f.message));
            succeed_if(failures.count() == 0)?;
        }
        (Some("move" | "M"), [old @ .., new]) if old.len() < 2 => {
            rename(repo, &or_current(old.first())?, new, force)?
        }
        (Some("set-upstream-to"), [] | [_]) => {
            let upstream = args.value("set-upstream-to").unwrap_or_default();
            refs::set_upstream(repo, args, &or_current(names.first())?, upstream)?;
        }
        (Some("unset-upstream"), [] | [_]) => {
            repo.find_branch(&or_current(names.first())?, BranchType::Local)?
                .set_upstream(None)?;
        }
        (None, _) if refs::asks_for_list(args) => list(repo, args)?,
        (None, _) if args.has("all") || args.has("remotes") => {
            fatal!("the -a, and -r, options to 'git branch' do not take a branch name")
        }
        (None, [name, start @ ..]) if start.len() < 2 => {
            refs::check_new_branch(repo, name, force)?;
            if current.as_deref() == Some(name) {
                fatal!("cannot force update the branch '{name}', which is checked out");
            }
            let start = start.first().copied().or(current.as_deref());
            refs::create_branch(repo, args, name, start.unwrap_or("HEAD"))?;
        }
        _ => fatal!("too many arguments"),
    }
    Ok(())
}

fn delete(repo: &Repo, args: &Args, name: &str, force: bool) -> Result {
    let (kind, noun) = match args.has("remotes") {
        true => (BranchType::Remote, "remote-tracking branch"),
        false => (BranchType::Local, "branch"),
    };
    let Ok(mut branch) = repo.find_branch(name, kind) else {
        error!("{noun} '{name}' not found");
    };
    if branch.is_head() {
        error!("cannot delete branch '{name}', which is checked out");
    }
    let id = branch.get().peel_to_commit()?.id();
    if !force && kind == BranchType::Local {
        let upstream = branch
            .upstream()
            .ok()
            .and_then(|upstream| upstream.get().target());
        if !refs::is_ancestor(
            repo,
            id,
            upstream.unwrap_or(revisions::commit(repo, "HEAD")?.id()),
        )? {
            error!(
                "the branch '{name}' is not fully merged. To delete it, run 'git branch -D {name}'"
            );
        }
    }
    branch.delete()?;
    if !args.has("quiet") {
        say!("Deleted {noun} {name} (was {}).", repo.short(id));
    }
    Ok(())
}

fn rename(repo: &Repo, old: &str, new: &str, force: bool) -> Result {
    refs::check_new_branch(repo, new, force || old == new)?;
    let current = repo.branch_name()?;
    match repo.find_branch(old, BranchType::Local) {
        Ok(_) if old == new => {}
        Ok(_) if current.as_deref() == Some(new) => {
            fatal!("cannot force update the branch '{new}', which is checked out")
        }
        Ok(mut branch) => drop(branch.rename(new, force)?),
        Err(_) if current.as_deref() == Some(old) => repo.set_head(&format!("refs/heads/{new}"))?,
        Err(_) => fatal!("no branch named '{old}'"),
    }
    Ok(())
}

enum Tip<'r> {
    Commit(Commit<'r>, Option<Tracking>),
    /// The branch that a remote's HEAD names.
    Link(String),
}

fn list(repo: &Repo, args: &Args) -> Result {
    let prefixes: &[_] = match args.last_of(&["all", "remotes"]) {
        Some("all") => &["refs/heads/", "refs/remotes/"],
        Some(_) => &["refs/remotes/"],
        None => &["refs/heads/"],
    };
    let (current, mut rows) = (repo.head_ref()?, Vec::new());
    if current.is_none()
        && prefixes.contains(&"refs/heads/")
        && args.words().is_empty()
        && !args.has("format")
    {
        let name = format!(
            "({})",
            refs::describe_detached(repo).unwrap_or("no branch".into())
        );
        rows.push((
            '*',
            name,
            Tip::Commit(revisions::commit(repo, "HEAD")?, None),
        ));
    }
    for reference in refs::list(repo, args, prefixes)? {
        let full = text(reference.name_bytes());
        let short = short_name(&full);
        if let Some(format) = args.value("format") {
            say!(
                "{}",
                if format == "%(refname)" {
                    &full
                } else {
                    short.trim_end_matches("/HEAD")
                }
            );
            continue;
        }
        let tip = match reference.symbolic_target_bytes() {
            Some(target) => Tip::Link(short_name(&text(target)).to_owned()),
            None => {
                let is_needed = reference.is_branch() && args.has("verbose");
                Tip::Commit(
                    reference.peel_to_commit()?,
                    is_needed.then(|| Tracking::of(repo, short)).flatten(),
                )
            }
        };
        let group = if reference.is_remote() && prefixes.len() > 1 {
            "remotes/"
        } else {
            ""
        };
        let mark = if Some(&full) == current.as_ref() {
            '*'
        } else {
            ' '
        };
        rows.push((mark, format!("{group}{short}"), tip));
    }
    let widths = rows.iter().map(|(_, name, _)| name.chars().count());
    let width = widths.max().filter(|_| args.has("verbose")).unwrap_or(0);
    for (mark, name, tip) in rows {
        put!("{mark} {name:width$}");
        match tip {
            Tip::Link(target) => put!(" -> {target}"),
            Tip::Commit(commit, tracking) if args.has("verbose") => {
                let upstream = tracking.as_ref().filter(|_| args.count("verbose") > 1);
                let parts = [
                    upstream.map(|t| t.upstream.clone()),
                    tracking.and_then(|t| t.brief()),
                ];
                let parts = parts.into_iter().flatten().collect::<Vec<_>>().join(": ");
                let standing = if parts.is_empty() {
                    parts
                } else {
                    format!("[{parts}] ")
                };
                put!(
                    " {} {standing}{}",
                    repo.short(commit.id()),
                    subject(&commit)
                );
            }
            Tip::Commit(..) => {}
        }
        say!();
    }
    Ok(())
}
