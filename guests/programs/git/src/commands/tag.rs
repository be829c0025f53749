//! `git tag`.

use git2::Tag;

use super::commit::given_message;
use crate::args::Args;
use crate::failure::{Result, succeed_if};
use crate::output::text;
use crate::repo::Repo;
use crate::{refs, revisions};

const OPTIONS: &str = "annotate|a message|m= file|F= force|f delete|d n?";

pub fn run(words: Vec<String>) -> Result {
    let args = &Args::parse("tag", words, &[OPTIONS, refs::LIST_OPTIONS])?;
    let repo = &Repo::open()?;
    let find = |name: &str| repo.refname_to_id(&format!("refs/tags/{name}")).ok();
    if args.has("delete") {
        let mut has_all = true;
        for name in args.words() {
            let Some(id) = find(name) else {
                note!("error: tag '{name}' not found.");
                has_all = false;
                continue;
            };
            repo.tag_delete(name)?;
            say!("Deleted tag '{name}' (was {})", repo.short(id));
        }
        return succeed_if(has_all);
    } else if refs::asks_for_list(args) || args.has("n") {
        args.forbid(
            &["annotate", "message", "file", "force"],
            "in a list of tags",
        )?;
        return list(repo, args);
    }
    let (name, target) = match args.words()[..] {
        [name] => (name, revisions::object(repo, "HEAD")?),
        [name, target] => (name, revisions::object(repo, target)?),
        _ => fatal!("too many arguments"),
    };
    if !Tag::is_valid_name(name) {
        fatal!("'{name}' is not a valid tag name.");
    }
    let old = find(name);
    if old.is_some() && !args.has("force") {
        fatal!("tag '{name}' already exists");
    }
    let new = match given_message(args)? {
        Some(message) => {
            let message = git2::message_prettify(message, Some(b'#'))?;
            repo.tag(name, &target, &repo.committer()?, &message, true)?
        }
        None if args.has("annotate") => fatal!("no tag message? Give one with -m or -F"),
        None => repo.tag_lightweight(name, &target, true)?,
    };
    if let Some(old) = old.filter(|old| *old != new) {
        say!("Updated tag '{name}' (was {})", repo.short(old));
    }
    Ok(())
}

fn list(repo: &Repo, args: &Args) -> Result {
    let lines = args.number("n")?.unwrap_or(args.has("n").into());
    for reference in refs::list(repo, args, &["refs/tags/"])? {
        let name = text(reference.shorthand_bytes());
        if lines == 0 {
            say!("{name}");
            continue;
        }
        let message = match reference.peel_to_tag() {
            Ok(tag) => text(tag.message_bytes().unwrap_or_default()),
            Err(_) => reference
                .peel_to_commit()
                .map_or(String::new(), |c| text(c.message_bytes())),
        };
        say!(
            "{name:15} {}",
            message
                .lines()
                .take(lines)
                .collect::<Vec<_>>()
                .join("\n    ")
        );
    }
    Ok(())
}
