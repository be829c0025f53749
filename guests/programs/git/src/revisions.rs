//! Names of objects, and telling them from paths.

use std::path::Path;

use git2::{Commit, Object, Oid};

use crate::failure::{Failure, Result};
use crate::pathspec::{Pathspec, from_top, has_wildcards};
use crate::repo::Repo;

pub fn find<'r>(repo: &'r Repo, name: &str) -> Option<Object<'r>> {
    // libgit2 knows neither the index's files, nor paths from the current directory.
    let (revision, path) = match name.split_once(':') {
        Some((revision, path)) if !path.starts_with('/') && !revision.contains('{') => {
            (revision, path)
        }
        _ => return repo.revparse_single(name).ok(),
    };
    let (stage, path) = match path.as_bytes() {
        [digit @ b'0'..=b'3', b':', ..] if revision.is_empty() => (digit - b'0', &path[2..]),
        _ => (0, path),
    };
    let is_relative = path.starts_with("./") || path.starts_with("../");
    let path = from_top(repo, if is_relative { &repo.prefix } else { "" }, path).ok()?;
    if !revision.is_empty() {
        return repo.revparse_single(&format!("{revision}:{path}")).ok();
    }
    let index = repo.index().ok().filter(|_| !path.is_empty())?;
    repo.find_object(index.get_path(Path::new(&path), stage.into())?.id, None)
        .ok()
}

pub fn unknown(name: &str) -> Failure {
    let message = match name.split_once(':') {
        Some(("", path)) => format!("fatal: path '{path}' is not in the index"),
        Some((revision, path)) => format!("fatal: path '{path}' does not exist in '{revision}'"),
        None => format!(
            "fatal: ambiguous argument '{name}': unknown revision or path not in the working \
             tree.\nPut '--' between revisions and paths."
        ),
    };
    Failure::new(128, message)
}

pub fn object<'r>(repo: &'r Repo, name: &str) -> Result<Object<'r>> {
    find(repo, name).ok_or_else(|| unknown(name))
}

pub fn commit<'r>(repo: &'r Repo, name: &str) -> Result<Commit<'r>> {
    Ok(object(repo, name)?.peel_to_commit()?)
}

pub fn tree(repo: &Repo, name: &str) -> Result<Oid> {
    Ok(object(repo, name)?.peel_to_tree()?.id())
}

/// The full name of the reference that a word stands for, as `@{u}` or `main` may.
pub fn reference_name(repo: &Repo, name: &str) -> Option<String> {
    let reference = repo.revparse_ext(name).ok()?.1?;
    Some(reference.resolve().ok()?.name().ok()?.to_owned())
}

pub enum Range<'a> {
    One(&'a str),
    /// `^A`
    Not(&'a str),
    /// `A^!`
    Only(&'a str),
    /// `A..B`
    Between(&'a str, &'a str),
    /// `A...B`
    Symmetric(&'a str, &'a str),
}

impl<'a> Range<'a> {
    pub fn parse(word: &'a str) -> Self {
        let or_head = |name: &'a str| if name.is_empty() { "HEAD" } else { name };
        if word.contains(':') || word == ".." {
            Self::One(word)
        } else if let Some((left, right)) = word.split_once("...") {
            Self::Symmetric(or_head(left), or_head(right))
        } else if let Some((left, right)) = word.split_once("..") {
            Self::Between(or_head(left), or_head(right))
        } else if let Some(name) = word.strip_prefix('^') {
            Self::Not(name)
        } else {
            word.strip_suffix("^!").map_or(Self::One(word), Self::Only)
        }
    }

    /// The objects that it includes, and those whose history it leaves out.
    pub fn ends(&self, repo: &Repo) -> Result<(Vec<Oid>, Vec<Oid>)> {
        let id = |name| object(repo, name).map(|object| object.id());
        Ok(match *self {
            Self::One(name) => (vec![id(name)?], vec![]),
            Self::Not(name) => (vec![], vec![id(name)?]),
            Self::Only(name) => (vec![id(name)?], commit(repo, name)?.parent_ids().collect()),
            Self::Between(left, right) => (vec![id(right)?], vec![id(left)?]),
            Self::Symmetric(left, right) => {
                let (left, right) = (commit(repo, left)?.id(), commit(repo, right)?.id());
                let bases = repo.merge_bases(left, right).map(|bases| bases.to_vec());
                (vec![right, left], bases.unwrap_or_default())
            }
        })
    }
}

/// The operands that are revisions, and the paths that follow them. `paths` are those after `--`.
pub fn split<'a>(
    repo: &Repo,
    operands: &'a [String],
    paths: Option<&[String]>,
) -> Result<(&'a [String], Pathspec)> {
    let is_revision = |word: &&String| Range::parse(word).ends(repo).is_ok();
    let exists = |word: &str| Path::new(word).symlink_metadata().is_ok();
    let (revisions, rest) = operands.split_at(operands.iter().take_while(is_revision).count());
    if let Some(paths) = paths {
        if let Some(word) = rest.first() {
            fatal!("bad revision '{word}'");
        }
        return Ok((revisions, Pathspec::new(repo, paths)?));
    }
    if let Some(word) = revisions.iter().find(|word| exists(word)) {
        fatal!("ambiguous argument '{word}': both revision and filename");
    }
    let is_magic = |word: &str| {
        [":!", ":^", ":/", ":("]
            .iter()
            .any(|start| word.starts_with(start))
    };
    match rest
        .iter()
        .find(|w| !exists(w) && !has_wildcards(w) && !is_magic(w))
    {
        Some(word) => Err(unknown(word)),
        None => Ok((revisions, Pathspec::new(repo, rest)?)),
    }
}
