//! `git rev-parse`, whose options act in the order given.

use std::path::Path;

use git2::Oid;

use crate::failure::{Result, succeed_if};
use crate::repo::{Repo, short_name};
use crate::revisions::{self, Range};

enum Form {
    Full,
    Short(Option<usize>),
    ShortName,
    FullName,
}

pub fn run(words: Vec<String>) -> Result {
    let repo = &Repo::open()?;
    let (mut form, mut verifies, mut is_quiet, mut held) = (Form::Full, false, false, Vec::new());
    let mut words = words.iter().map(String::as_str);
    while let Some(word) = words.next() {
        match word {
            "--verify" => verifies = true,
            "-q" | "--quiet" => is_quiet = true,
            "--short" => (form, verifies) = (Form::Short(None), true),
            "--abbrev-ref" => form = Form::ShortName,
            "--symbolic-full-name" if matches!(form, Form::ShortName) => {}
            "--symbolic-full-name" => form = Form::FullName,
            "--" => [word]
                .into_iter()
                .chain(words.by_ref())
                .for_each(|word| say!("{word}")),
            _ if let Some(Ok(length)) = word.strip_prefix("--short=").map(str::parse) => {
                (form, verifies) = (Form::Short(Some(length)), true);
            }
            _ if word.starts_with('-') => say!("{}", describe(repo, word)?),
            _ if verifies => held.push(word),
            _ => print_range(repo, word, &form)?,
        }
    }
    match held[..] {
        _ if !verifies => Ok(()),
        [name] if let Some(object) = revisions::find(repo, name) => {
            print(repo, name, object.id(), &form)
        }
        _ if is_quiet => succeed_if(false),
        _ => fatal!("Needed a single revision"),
    }
}

fn print_range(repo: &Repo, word: &str, form: &Form) -> Result {
    let Ok((included, excluded)) = Range::parse(word).ends(repo) else {
        say!("{word}");
        return Path::new(word)
            .exists()
            .then_some(())
            .ok_or(revisions::unknown(word));
    };
    included
        .into_iter()
        .try_for_each(|id| print(repo, word, id, form))?;
    excluded.into_iter().for_each(|id| say!("^{id}"));
    Ok(())
}

fn print(repo: &Repo, name: &str, id: Oid, form: &Form) -> Result {
    match (form, revisions::reference_name(repo, name)) {
        (Form::Full, _) => say!("{id}"),
        (Form::Short(None), _) => say!("{}", repo.short(id)),
        (Form::Short(Some(length)), _) => say!("{}", repo.abbreviate(id, *length)),
        (Form::ShortName, Some(name)) => say!("{}", short_name(&name)),
        (Form::FullName, Some(name)) => say!("{name}"),
        (_, None) => {}
    }
    Ok(())
}

fn describe(repo: &Repo, option: &str) -> Result<String> {
    let here = std::env::current_dir()?.canonicalize()?;
    let absolute = |path: &Path| path.components().as_path().display().to_string();
    let from_here = |path: &Path| match path.strip_prefix(&here) {
        Ok(below) if below.as_os_str().is_empty() => ".".into(),
        Ok(below) => absolute(below),
        Err(_) => absolute(path),
    };
    let is_in_git = here.starts_with(repo.path());
    Ok(match option {
        "--show-toplevel" => absolute(repo.top()?),
        "--show-prefix" => repo.prefix.clone(),
        "--show-cdup" => "../".repeat(repo.prefix.matches('/').count()),
        "--git-dir" => from_here(repo.path()),
        "--git-common-dir" => from_here(repo.commondir()),
        "--absolute-git-dir" => absolute(repo.path()),
        "--is-inside-git-dir" => is_in_git.to_string(),
        "--is-inside-work-tree" => {
            (!is_in_git && repo.workdir().is_some_and(|top| here.starts_with(top))).to_string()
        }
        "--is-bare-repository" => repo.is_bare().to_string(),
        "--is-shallow-repository" => repo.is_shallow().to_string(),
        _ => unsupported!("the option {option} of git rev-parse"),
    })
}
