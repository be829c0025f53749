//! `git clone`.

use std::path::Path;
use std::{env, fs};

use git2::FetchOptions;
use git2::build::{CheckoutBuilder, CloneLocal, RepoBuilder};

use super::fetch::fetch_options;
use crate::args::Args;
use crate::failure::Result;
use crate::output::text;
use crate::repo::Repo;
use crate::sandbox::SYSTEM_DIRECTORIES;
use crate::system::http;
use crate::{refs, revisions, settings, work_tree};

/// Removes what a failed clone has made.
struct Unfinished<'a> {
    directory: &'a Path,
    existed: bool,
}

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        // The clone's own error is the one to report.
        let _ = fs::remove_dir_all(self.directory);
        if self.existed {
            let _ = fs::create_dir(self.directory);
        }
    }
}

pub fn run(words: Vec<String>) -> Result {
    let options = "quiet|q bare branch|b= depth= single-branch no-single-branch no-checkout|n origin|o= no-hardlinks filter=";
    let args = &Args::parse("clone", words, &[options])?;
    let (source, name) = match args.words()[..] {
        [source] => {
            let base = source
                .trim_end_matches('/')
                .trim_end_matches(".git")
                .trim_end_matches('/');
            let name = base.rsplit(['/', ':']).next().unwrap_or(base);
            (
                source,
                format!("{name}{}", if args.has("bare") { ".git" } else { "" }),
            )
        }
        [source, name] => (source, name.to_owned()),
        _ => exit!(129, "usage: git clone [options] <repository> [<directory>]"),
    };
    let url = match fs::canonicalize(source).or(fs::canonicalize(format!("{source}.git"))) {
        Ok(path) => path.display().to_string(),
        Err(_) if source.contains(':') => source.to_owned(),
        Err(_) => fatal!("repository '{source}' does not exist"),
    };
    let directory = Path::new(&name);
    let fetch = fetch_options(args, &settings::outside_repository()?, &url)?;
    let existed = directory.symlink_metadata().is_ok();
    if !existed {
        // Create it before the check below, since a path such as `new/..` resolves only then.
        fs::create_dir_all(directory)?;
    }
    let is_at_root = directory
        .canonicalize()
        .is_ok_and(|path| path == Path::new("/"));
    let is_system = |entry: fs::DirEntry| {
        SYSTEM_DIRECTORIES.contains(&&*format!("{}/", entry.file_name().display()))
    };
    let is_content =
        |entry: std::io::Result<fs::DirEntry>| !is_at_root || !entry.is_ok_and(is_system);
    if fs::read_dir(directory).map_or(true, |mut entries| entries.any(is_content)) {
        fatal!("destination path '{name}' already exists and is not an empty directory.");
    }
    if !args.has("quiet") {
        note!(
            "Cloning into {}'{name}'...",
            if args.has("bare") {
                "bare repository "
            } else {
                ""
            }
        );
    }
    if args.has("filter") {
        // Warn, as git does with a server that cannot filter. pip always passes --filter.
        note!("warning: --filter is not supported, so everything is fetched");
    }

    let (unfinished, git) = if is_at_root {
        args.forbid(&["bare"], "in a clone into /")?;
        // libgit2 wants an empty directory, and / always holds tmp.
        let aside = Unfinished {
            directory: Path::new("/.git-clone"),
            existed: false,
        };
        download(args, &url, aside.directory, fetch)?;
        fs::rename(aside.directory.join(".git"), "/.git")?;
        (
            Unfinished {
                directory: Path::new("/.git"),
                existed: false,
            },
            git2::Repository::open("/")?,
        )
    } else {
        (
            Unfinished { directory, existed },
            download(args, &url, directory, fetch)?,
        )
    };
    let repo = Repo::new(git)?;
    finish_clone(&repo, args, &url)?;
    std::mem::forget(unfinished);
    if url.starts_with('/') && !args.has("quiet") {
        note!("done.");
    }
    Ok(())
}

/// Leaves the work tree empty, and HEAD on the remote's default branch.
fn download(
    args: &Args,
    url: &str,
    directory: &Path,
    fetch: FetchOptions,
) -> Result<git2::Repository> {
    let (mut builder, mut nothing) = (RepoBuilder::new(), CheckoutBuilder::new());
    nothing.dry_run();
    builder
        .bare(args.has("bare"))
        .clone_local(CloneLocal::NoLinks);
    if !url.starts_with('/') {
        builder.clone_local(CloneLocal::None);
    }
    builder
        .fetch_options(fetch)
        .with_checkout(nothing)
        .remote_create(|repo, _, url| repo.remote(args.value("origin").unwrap_or("origin"), url));
    Ok(builder.clone(url, &env::current_dir()?.join(directory))?)
}

fn finish_clone(repo: &Repo, args: &Args, url: &str) -> Result {
    let origin = args.value("origin").unwrap_or("origin");
    let reflog = format!("clone: from {}", http::split_credentials(url).0);
    if let Some(name) = args
        .value("branch")
        .filter(|name| repo.branch_name().ok().flatten().as_deref() != Some(name))
    {
        let (default, upstream) = (repo.branch_name()?, format!("{origin}/{name}"));
        if let Ok(commit) = revisions::commit(repo, &format!("refs/remotes/{upstream}")) {
            repo.branch(name, &commit, false)?
                .set_upstream(Some(&upstream))?;
            repo.reference_symbolic("HEAD", &format!("refs/heads/{name}"), true, &reflog)?;
        } else if let Ok(commit) = revisions::commit(repo, &format!("refs/tags/{name}")) {
            repo.reference("HEAD", commit.id(), true, &reflog)?;
        } else {
            fatal!("Remote branch {name} not found in upstream {origin}");
        }
        let default =
            default.and_then(|name| repo.find_branch(&name, git2::BranchType::Local).ok());
        default.map(|mut branch| branch.delete()).transpose()?;
    }
    let is_single = match args.last_of(&["single-branch", "no-single-branch"]) {
        Some(option) => option == "single-branch",
        None => args.has("depth"),
    };
    if is_single {
        keep_one_branch(repo, origin)?;
    }
    if repo.is_bare() {
        make_branches_local(repo, origin, &reflog)?;
    } else if let Some(head) = repo.head_commit()? {
        // Drop the checkout that libgit2 logged, which `git checkout -` would try to undo.
        repo.reflog_delete("HEAD")?;
        let mut log = repo.reflog("HEAD")?;
        let who = repo
            .committer()
            .or(git2::Signature::now("unknown", "unknown"))?;
        log.append(head.id(), &who, Some(&reflog))
            .and_then(|()| log.write())?;
    }
    match repo.head_tree()? {
        None => note!("warning: You appear to have cloned an empty repository."),
        Some(_) if repo.is_bare() || args.has("no-checkout") => {}
        tree => work_tree::reset_hard(repo, tree)?,
    }
    Ok(())
}

/// A bare clone has the remote's branches as its own.
fn make_branches_local(repo: &Repo, origin: &str, reflog: &str) -> Result {
    let prefix = format!("refs/remotes/{origin}/");
    for mut reference in repo.references()?.flatten().collect::<Vec<_>>() {
        if let Some(name) = text(reference.name_bytes()).strip_prefix(&prefix) {
            let copy = |id| repo.reference(&format!("refs/heads/{name}"), id, true, reflog);
            reference.target().map(copy).transpose()?;
            reference.delete()?;
        }
    }
    Ok(repo.config()?.remove(&format!("remote.{origin}.fetch"))?)
}

/// Forgets the other branches, and the tags that are not in this one's history.
fn keep_one_branch(repo: &Repo, origin: &str) -> Result {
    let (Some(head), branch) = (repo.head_commit()?, repo.branch_name()?) else {
        return Ok(());
    };
    let kept = branch
        .as_ref()
        .map(|name| format!("refs/remotes/{origin}/{name}"));
    for mut reference in repo.references()?.flatten().collect::<Vec<_>>() {
        let name = reference
            .symbolic_target_bytes()
            .unwrap_or(reference.name_bytes());
        let is_dropped = match reference.peel_to_commit() {
            _ if reference.is_remote() => Some(text(name)) != kept,
            Ok(commit) if reference.is_tag() => !refs::is_ancestor(repo, commit.id(), head.id())?,
            _ => false,
        };
        if is_dropped {
            reference.delete()?;
        }
    }
    if let Some((name, kept)) = branch.zip(kept) {
        repo.config()?.set_str(
            &format!("remote.{origin}.fetch"),
            &format!("+refs/heads/{name}:{kept}"),
        )?;
    }
    Ok(())
}
