//! Small query commands that scripts and packaging tools use.

use std::path::Path;

use git2::{DescribeFormatOptions, DescribeOptions, ObjectType, Oid};

use crate::args::Args;
use crate::failure::{Result, succeed_if};
use crate::file::DIRECTORY;
use crate::ignores::Ignores;
use crate::output::{self, text};
use crate::pathspec::{Pathspec, from_top, is_within};
use crate::repo::{Repo, short_name};
use crate::{changes, refs, revisions};

fn start(command: &str, words: Vec<String>, options: &'static str) -> Result<(Args, Repo)> {
    Ok((Args::parse(command, words, &[options])?, Repo::open()?))
}

pub fn cat_file(words: Vec<String>) -> Result {
    let (args, repo) = &start("cat-file", words, "p t s e")?;
    let (form, object) = match (args.last_of(&["p", "t", "s", "e"]), &args.words()[..]) {
        (Some(form), [name]) => (form, revisions::object(repo, name)?),
        (None, [kind, name]) => (
            "raw",
            revisions::object(
                repo,
                &format!("{}^{{{kind}}}", revisions::object(repo, name)?.id()),
            )?,
        ),
        _ => exit!(
            129,
            "usage: git cat-file (-p | -t | -s | -e | <type>) <object>"
        ),
    };
    let objects = repo.odb()?;
    let stored = objects.read(object.id())?;
    match (form, object.as_tree()) {
        ("e", _) => {}
        ("t", _) => say!("{}", stored.kind()),
        ("s", _) => say!("{}", stored.len()),
        ("p", Some(tree)) => {
            for entry in tree {
                let name = repo.quoting(false).line(&text(entry.name_bytes()));
                put!(
                    "{}{name}",
                    entry_details(entry.filemode() as u32, entry.id())
                );
            }
        }
        _ => output::write(stored.data()),
    }
    Ok(())
}

fn entry_details(mode: u32, id: Oid) -> String {
    let kind = match mode {
        DIRECTORY => ObjectType::Tree,
        crate::file::SUBMODULE => ObjectType::Commit,
        _ => ObjectType::Blob,
    };
    format!("{mode:06o} {kind} {id}\t")
}

pub fn ls_tree(words: Vec<String>) -> Result {
    let (args, repo) = &start("ls-tree", words, "r name-only z")?;
    let [name, given @ ..] = &args.words()[..] else {
        exit!(129, "usage: git ls-tree [options] <tree> [<path>...]");
    };
    // A trailing slash asks for a directory's contents.
    let mut paths = Vec::from_iter(given.is_empty().then(|| repo.prefix.clone()));
    for word in given {
        let path = from_top(repo, &repo.prefix, word)?;
        paths.push(if word.ends_with(['/', '.']) && !path.is_empty() {
            path + "/"
        } else {
            path
        });
    }
    let mut pending = vec![(String::new(), DIRECTORY, revisions::tree(repo, name)?)];
    while let Some((path, mode, id)) = pending.pop() {
        let is_picked = paths
            .iter()
            .any(|given| is_within(&path, given.trim_end_matches('/')));
        let below = if path.is_empty() {
            String::new()
        } else {
            format!("{path}/")
        };
        if mode == DIRECTORY
            && (is_picked && args.has("r") || paths.iter().any(|p| p.starts_with(&below)))
        {
            for entry in repo.find_tree(id)?.iter().rev() {
                pending.push((
                    format!("{below}{}", text(entry.name_bytes())),
                    entry.filemode() as u32,
                    entry.id(),
                ));
            }
        } else if is_picked {
            let details = if args.has("name-only") {
                String::new()
            } else {
                entry_details(mode, id)
            };
            put!(
                "{details}{}",
                repo.quoting(args.has("z")).line(&repo.relative(&path))
            );
        }
    }
    Ok(())
}

pub fn merge_base(words: Vec<String>) -> Result {
    let (args, repo) = &start("merge-base", words, "is-ancestor")?;
    let [left, right] = args.words()[..] else {
        unsupported!("git merge-base of other than two commits");
    };
    let (left, right) = (
        revisions::commit(repo, left)?.id(),
        revisions::commit(repo, right)?.id(),
    );
    succeed_if(match args.has("is-ancestor") {
        true => refs::is_ancestor(repo, left, right)?,
        false => repo
            .merge_base(left, right)
            .inspect(|id| say!("{id}"))
            .is_ok(),
    })
}

pub fn describe(words: Vec<String>) -> Result {
    let (args, repo) = &start(
        "describe",
        words,
        "tags always long dirty? abbrev= match= exact-match first-parent",
    )?;
    let (mut options, mut format) = (DescribeOptions::new(), DescribeFormatOptions::new());
    options
        .show_commit_oid_as_fallback(args.has("always"))
        .only_follow_first_parent(args.has("first-parent"));
    if args.has("tags") {
        options.describe_tags();
    }
    if args.has("exact-match") {
        options.max_candidates_tags(0);
    }
    match args.values("match")[..] {
        [] => {}
        [pattern] => drop(options.pattern(pattern)?),
        _ => unsupported!("more than one --match"),
    }
    format
        .always_use_long_format(args.has("long"))
        .abbreviated_size(args.number("abbrev")?.unwrap_or(7));
    let is_dirty = args.has("dirty")
        && !changes::to_work_tree(repo, repo.head_tree()?, &Pathspec::default())?.is_empty();
    let mark = if is_dirty {
        args.value("dirty").unwrap_or("-dirty")
    } else {
        ""
    };
    for name in args
        .words()
        .into_iter()
        .chain(args.words().is_empty().then_some("HEAD"))
    {
        say!(
            "{}{mark}",
            revisions::object(repo, name)?
                .describe(&options)?
                .format(Some(&format))?
        );
    }
    Ok(())
}

pub fn check_ignore(words: Vec<String>) -> Result {
    let (args, repo) = &start("check-ignore", words, "quiet|q no-index")?;
    let (index, ignores, mut is_found) = (repo.index()?, Ignores::new(repo)?, false);
    for word in args.words() {
        let path = from_top(repo, &repo.prefix, word)?;
        let is_tracked = path.is_empty()
            || !args.has("no-index") && index.get_path(Path::new(&path), 0).is_some();
        if !is_tracked && ignores.matches(&(path + if word.ends_with('/') { "/" } else { "" }))? {
            is_found = true;
            (!args.has("quiet")).then(|| put!("{}", repo.quoting(false).line(word)));
        }
    }
    succeed_if(is_found)
}

pub fn show_ref(words: Vec<String>) -> Result {
    let (args, repo) = &start("show-ref", words, "heads|branches tags verify quiet|q")?;
    let (patterns, mut rows) = (args.words(), Vec::new());
    for reference in repo.references()? {
        let reference = reference?;
        let name = text(reference.name_bytes());
        let matches = |pattern: &&str| {
            name == *pattern || !args.has("verify") && name.ends_with(&format!("/{pattern}"))
        };
        let is_of_kind = args.has("heads") && reference.is_branch()
            || args.has("tags") && reference.is_tag()
            || args.last_of(&["heads", "tags"]).is_none();
        if is_of_kind && (patterns.is_empty() || patterns.iter().any(matches)) {
            rows.push((repo.refname_to_id(&name)?, name));
        }
    }
    rows.sort_by(|a, b| a.1.cmp(&b.1));
    if !args.has("quiet") {
        rows.iter().for_each(|(id, name)| say!("{id} {name}"));
        if args.has("verify") && rows.len() < patterns.len() {
            fatal!("not a valid ref");
        }
    }
    succeed_if(!rows.is_empty())
}

pub fn symbolic_ref(words: Vec<String>) -> Result {
    let (args, repo) = &start("symbolic-ref", words, "short quiet|q")?;
    match args.words()[..] {
        [name] => match repo.find_reference(name)?.symbolic_target_bytes().map(text) {
            Some(target) => say!(
                "{}",
                if args.has("short") {
                    short_name(&target)
                } else {
                    &target
                }
            ),
            None if args.has("quiet") => return succeed_if(false),
            None => fatal!("ref {name} is not a symbolic ref"),
        },
        [name, target] if target.starts_with("refs/") => {
            drop(repo.reference_symbolic(name, target, true, "")?)
        }
        _ => exit!(
            129,
            "usage: git symbolic-ref [--short] <name> [refs/<target>]"
        ),
    }
    Ok(())
}
