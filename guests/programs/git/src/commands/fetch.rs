//! `git fetch` and `git pull`.

use std::cell::RefCell;

use git2::{AutotagOption, Config, FetchOptions, FetchPrune, Oid, RemoteCallbacks};

use super::merge;
use crate::args::Args;
use crate::failure::{Result, succeed_if};
use crate::output::text;
use crate::repo::{Repo, short_name};
use crate::system::http;
use crate::{refs, revisions, settings};

pub fn fetch_options<'a>(args: &Args, config: &Config, url: &str) -> Result<FetchOptions<'a>> {
    let scheme = url
        .split_once(':')
        .map(|(start, _)| start)
        .filter(|start| !start.contains('/'));
    if !matches!(scheme, None | Some("file" | "http" | "https")) {
        fatal!("the bundled git fetches only from a path or over HTTP, and not from '{url}'");
    }
    http::register(settings::values(config, "http.extraHeader")?)?;
    let mut options = FetchOptions::new();
    match args.number::<i32>("depth")? {
        Some(depth @ ..1) => fatal!("depth {depth} is not a positive number"),
        Some(_) if scheme.is_none() => note!("warning: --depth is ignored for a local path"),
        Some(depth) => drop(options.depth(depth)),
        None if args.has("unshallow") => drop(options.depth(i32::MAX)),
        None => {}
    }
    match args.last_of(&["tags", "no-tags"]) {
        Some("tags") => options.download_tags(AutotagOption::All),
        Some(_) => options.download_tags(AutotagOption::None),
        None => &mut options,
    };
    Ok(options)
}

const FETCH_OPTIONS: &str = "all tags|t no-tags prune|p force|f depth= unshallow quiet|q";

pub fn run(words: Vec<String>) -> Result {
    fetch_all(
        &Repo::open()?,
        &Args::parse("fetch", words, &[FETCH_OPTIONS])?,
    )
}

fn fetch_all(repo: &Repo, args: &Args) -> Result {
    let words = args.words();
    let names = match words.first() {
        Some(_) if args.has("all") => fatal!("fetch --all does not take a repository argument"),
        Some(name) => vec![name.to_string()],
        None if args.has("all") => repo.remotes()?.iter_bytes().map(text).collect(),
        None => {
            let configured = repo
                .branch_name()?
                .and_then(|name| repo.setting(&format!("branch.{name}.remote")));
            Vec::from_iter(configured.or(repo.find_remote("origin").ok().map(|_| "origin".into())))
        }
    };
    for name in &names {
        if names.len() > 1 && !args.has("quiet") {
            say!("Fetching {name}");
        }
        fetch_one(repo, args, name, words.get(1..).unwrap_or_default())?;
    }
    Ok(())
}

fn fetch_one(repo: &Repo, args: &Args, name: &str, refspecs: &[&str]) -> Result {
    let mut remote = repo
        .find_remote(name)
        .or_else(|_| repo.remote_anonymous(name))?;
    let url = text(remote.url_bytes());
    if !url.contains(':') && git2::Repository::open(&url).is_err() {
        fatal!("'{url}' does not appear to be a git repository");
    }
    let (updates, mut callbacks) = (RefCell::new(Vec::new()), RemoteCallbacks::new());
    callbacks.update_tips(|name, old, new| {
        updates.borrow_mut().push((name.to_owned(), old, new));
        true
    });
    let mut options = fetch_options(args, &repo.config()?, &url)?;
    options.remote_callbacks(callbacks);
    if args.has("prune") {
        options.prune(FetchPrune::On);
    }
    let mut wanted = Vec::new();
    for refspec in refspecs {
        let target = refspec
            .split_once(':')
            .map(|(_, target)| short_name(target));
        if target.is_some() && !repo.is_bare() && target == repo.branch_name()?.as_deref() {
            fatal!("refusing to fetch into the branch that is checked out");
        }
        let force = if args.has("force") && !refspec.starts_with('+') {
            "+"
        } else {
            ""
        };
        wanted.push(format!("{force}{refspec}"));
    }
    remote.fetch(&wanted, Some(&mut options), None)?;
    let mut is_complete = true;
    for refspec in refspecs.iter().filter(|refspec| !refspec.contains('*')) {
        let (source, target) = refspec
            .trim_start_matches('+')
            .split_once(':')
            .unwrap_or((refspec.trim_start_matches('+'), ""));
        let is_source = |name: &str| name == source || name.ends_with(&format!("/{source}"));
        match remote.list()?.iter().find(|head| is_source(head.name())) {
            None if Oid::from_str(source).is_ok_and(|id| repo.find_object(id, None).is_ok()) => {}
            None => fatal!("couldn't find remote ref {source}"),
            // libgit2 passes over an update that is no fast-forward.
            Some(head)
                if !target.is_empty() && revisions::object(repo, target)?.id() != head.oid() =>
            {
                note!(" ! [rejected]        {source} -> {target}  (non-fast-forward)");
                is_complete = false;
            }
            Some(_) => {}
        }
    }
    let updates = updates.take();
    if !args.has("quiet") && (!updates.is_empty() || !refspecs.is_empty()) {
        note!("From {}", http::split_credentials(&url).0);
        for (name, old, new) in updates {
            let change = match (old.is_zero(), new.is_zero()) {
                (true, _) => "* [new]".into(),
                (_, true) => "- [deleted]".into(),
                _ => format!("  {}..{}", repo.short(old), repo.short(new)),
            };
            note!(" {change:19} -> {}", short_name(&name));
        }
    }
    succeed_if(is_complete)
}

pub fn pull(words: Vec<String>) -> Result {
    let args = &Args::parse("pull", words, &[FETCH_OPTIONS, merge::OPTIONS, "no-rebase"])?;
    let repo = &Repo::open()?;
    let rebases = repo.setting("pull.rebase");
    if rebases.as_deref().is_some_and(|value| value != "false") && !args.has("no-rebase") {
        unsupported!("pull.rebase");
    }
    fetch_all(repo, args)?;
    let mut heads = Vec::new();
    // There is no such file if there is no remote.
    let _ = repo.fetchhead_foreach(|name, url, id, is_merged| {
        let url = http::split_credentials(&text(url)).0;
        let url = url.trim_end_matches('/').trim_end_matches(".git");
        heads.extend(is_merged.then(|| (*id, format!("branch '{}' of {url}", short_name(name)))));
        true
    });
    let [(theirs, description)] = &heads[..] else {
        exit!(
            1,
            "There is no single branch to merge. Name one: git pull <remote> <branch>"
        );
    };
    let is_told = rebases.is_some()
        || args
            .last_of(&["no-rebase", "ff", "no-ff", "ff-only"])
            .is_some();
    if let Some(ours) = repo.head_commit()?.filter(|_| !is_told)
        && !refs::is_ancestor(repo, ours.id(), *theirs)?
        && !refs::is_ancestor(repo, *theirs, ours.id())?
    {
        fatal!("Need to specify how to reconcile divergent branches. To merge, give --no-rebase.");
    }
    merge::merge(repo, args, &theirs.to_string(), description)
}
