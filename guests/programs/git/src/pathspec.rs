//! The patterns with which commands pick files.

use std::path::Path;

use crate::failure::Result;
use crate::repo::Repo;
use crate::system::raw::{GLOB_BY_COMPONENT, GLOB_IGNORE_CASE, glob_matches};

/// The default picks everything.
#[derive(Clone, Default)]
pub struct Pathspec {
    pub included: Vec<Pattern>,
    excluded: Vec<Pattern>,
}

#[derive(Clone)]
pub struct Pattern {
    /// As the user wrote it.
    pub given: String,
    /// Relative to the top of the work tree, with no trailing slash.
    pub path: String,
    /// None if it has no wildcards.
    glob_flags: Option<u32>,
}

/// Whether `path` is `directory` or lies below it.
pub fn is_within(path: &str, directory: &str) -> bool {
    let rest = path.strip_prefix(directory);
    directory.is_empty() || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub fn has_wildcards(text: &str) -> bool {
    text.contains(['*', '?', '[', '\\'])
}

/// Makes a path that is absolute, or relative to `prefix`, relative to the top of the work tree.
pub fn from_top(repo: &Repo, prefix: &str, given: &str) -> Result<String> {
    let top = repo.workdir().unwrap_or(Path::new("/"));
    let mut full = top.join(prefix);
    for part in Path::new(given).components() {
        match part {
            std::path::Component::ParentDir => drop(full.pop()),
            part => full.push(part),
        }
    }
    let Ok(below) = full.strip_prefix(top) else {
        fatal!(
            "{given}: '{given}' is outside repository at '{}'",
            top.display()
        );
    };
    let names: Vec<_> = below.iter().map(|name| name.to_string_lossy()).collect();
    Ok(names.join("/"))
}

impl Pattern {
    pub fn literal(path: &str) -> Self {
        Self {
            given: path.to_owned(),
            path: path.trim_end_matches('/').to_owned(),
            glob_flags: None,
        }
    }

    pub fn matches(&self, path: &str) -> bool {
        is_within(path, &self.path)
            || self.glob_flags.is_some_and(|flags| {
                glob_matches(&self.path, path, flags)
                    || flags & GLOB_IGNORE_CASE != 0
                        && is_within(&path.to_lowercase(), &self.path.to_lowercase())
            })
    }

    /// The file or directory within which all its matches lie.
    fn root(&self) -> &str {
        match self.glob_flags {
            None => &self.path,
            Some(flags) if flags & GLOB_IGNORE_CASE != 0 => "",
            Some(_) => {
                let fixed = self.path.split(['*', '?', '[', '\\']).next();
                fixed
                    .and_then(|fixed| fixed.rsplit_once('/'))
                    .map_or("", |(root, _)| root)
            }
        }
    }
}

impl Pathspec {
    pub fn new(repo: &Repo, words: &[impl AsRef<str>]) -> Result<Self> {
        let mut spec = Self::default();
        for word in words {
            spec.add(repo, word.as_ref())?;
        }
        Ok(spec)
    }

    pub fn literal(path: &str) -> Self {
        Self {
            included: vec![Pattern::literal(path)],
            excluded: Vec::new(),
        }
    }

    /// For the commands that look only at the current directory unless they are told otherwise.
    pub fn or_here(mut self, repo: &Repo) -> Self {
        if self.included.is_empty() && !repo.prefix.is_empty() {
            self.included.push(Pattern::literal(&repo.prefix));
        }
        self
    }

    fn add(&mut self, repo: &Repo, given: &str) -> Result {
        if given.is_empty() {
            fatal!("empty string is not a valid pathspec. Use . to match all paths");
        }
        let long = given
            .strip_prefix(":(")
            .and_then(|rest| rest.split_once(')'));
        let (magic, path): (Vec<&str>, &str) = match (long, given.strip_prefix(':')) {
            (Some((magic, path)), _) => (magic.split(',').collect(), path),
            (None, Some(rest)) => {
                let path = rest.trim_start_matches(['/', '!', '^']);
                let signs = rest[..rest.len() - path.len()].matches(['/', '!', '^']);
                (signs.collect(), path.strip_prefix(':').unwrap_or(path))
            }
            (None, None) => (Vec::new(), given),
        };
        let (mut prefix, mut list) = (repo.prefix.as_str(), Some(&mut self.included));
        let (mut flags, mut is_glob) = (0, has_wildcards(path));
        for word in magic {
            match word {
                "top" | "/" => prefix = "",
                "exclude" | "!" | "^" => list = None,
                "literal" => is_glob = false,
                "glob" => flags |= GLOB_BY_COMPONENT,
                "icase" => (flags, is_glob) = (flags | GLOB_IGNORE_CASE, true),
                _ => unsupported!("the pathspec magic '{word}'"),
            }
        }
        list.unwrap_or(&mut self.excluded).push(Pattern {
            given: given.to_owned(),
            path: from_top(repo, prefix, path)?,
            glob_flags: is_glob.then_some(flags),
        });
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.included.is_empty() && self.excluded.is_empty()
    }

    pub fn matches(&self, path: &str) -> bool {
        let any = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.matches(path));
        (self.included.is_empty() || any(&self.included)) && !any(&self.excluded)
    }

    /// False if nothing in `directory` can match.
    pub fn may_match_in(&self, directory: &str) -> bool {
        let mut roots = self.included.iter().map(Pattern::root);
        self.included.is_empty()
            || roots.any(|root| is_within(root, directory) || is_within(directory, root))
    }

    /// The first pattern that matches none of `paths`.
    pub fn unmatched<'a>(&self, paths: impl Iterator<Item = &'a str> + Clone) -> Option<&Pattern> {
        let mut patterns = self.included.iter();
        patterns.find(|pattern| !paths.clone().any(|path| pattern.matches(path)))
    }

    /// Fails if a pattern matches none of `paths`.
    pub fn check_known<'a>(&self, paths: impl Iterator<Item = &'a str> + Clone) -> Result {
        match self.unmatched(paths) {
            Some(pattern) => error!(
                "pathspec '{}' did not match any file(s) known to git",
                pattern.given
            ),
            None => Ok(()),
        }
    }
}
