//! Lists files that the index does not know, where whole directories matter.

use std::path::Path;

use git2::Index;

use crate::failure::Result;
use crate::ignores::Ignores;
use crate::pathspec::Pathspec;
use crate::repo::Repo;
use crate::system::files;

/// When a directory with no tracked file is listed in place of its contents.
#[derive(Clone, Copy, PartialEq)]
pub enum Collapse {
    Never,
    /// If anything in it would be listed.
    Any,
    /// If everything in it would be listed.
    Whole,
}

pub struct Search<'a> {
    pub spec: &'a Pathspec,
    pub untracked: bool,
    pub ignored: bool,
    pub collapse: Collapse,
    pub empty_directories: bool,
    /// Whether a repository inside this one is listed.
    pub repositories: bool,
}

impl Search<'_> {
    /// Sorted. A directory ends with a slash. The sandbox's directories count as neither untracked
    /// nor ignored, so that not even `clean -x` touches them.
    pub fn run(&self, repo: &Repo) -> Result<Vec<String>> {
        self.run_without(repo, repo.set_aside()?)
    }

    pub fn run_without(&self, repo: &Repo, skipped: &[String]) -> Result<Vec<String>> {
        let walk = Walk {
            search: self,
            repo,
            index: repo.index()?,
            ignores: Ignores::new(repo)?,
            skipped,
        };
        let mut found = Vec::new();
        walk.list("", &mut found)?;
        found.sort();
        Ok(found)
    }
}

struct Walk<'a> {
    search: &'a Search<'a>,
    repo: &'a Repo,
    index: Index,
    ignores: Ignores<'a>,
    skipped: &'a [String],
}

impl Walk<'_> {
    fn wants(&self, path: &str) -> Result<bool> {
        let search = self.search;
        Ok(search.spec.matches(path)
            && (search.untracked && search.ignored
                || self.ignores.matches(path)? == search.ignored))
    }

    /// Returns whether all that `directory` holds was listed.
    fn list(&self, directory: &str, found: &mut Vec<String>) -> Result<bool> {
        let (repo, index) = (self.repo, &self.index);
        // Read at once, so that a deep tree does not hold a handle for each level.
        let entries = files::list(&repo.on_disk(directory)?.to_string_lossy())?;
        let mut is_whole = true;
        for (name, is_directory) in entries {
            let path = format!("{directory}{name}");
            let is_tracked = (0..4).any(|stage| index.get_path(Path::new(&path), stage).is_some());
            is_whole &= if name == ".git" || is_tracked {
                false
            } else if is_directory {
                self.search.spec.may_match_in(&path) && self.enter(path + "/", found)?
            } else {
                self.wants(&path)?.then(|| found.push(path)).is_some()
            };
        }
        Ok(is_whole)
    }

    fn enter(&self, path: String, found: &mut Vec<String>) -> Result<bool> {
        let (search, repo) = (self.search, self.repo);
        if self.index.find_prefix(&path).is_ok() {
            self.list(&path, found)?;
            return Ok(false);
        }
        if self.skipped.contains(&path) || !search.ignored && self.ignores.matches(&path)? {
            return Ok(false);
        }
        if repo.on_disk(&path)?.join(".git").exists() {
            let is_wanted = search.repositories && self.wants(&path)?;
            return Ok(is_wanted.then(|| found.push(path)).is_some());
        }
        let start = found.len();
        let is_whole = self.list(&path, found)?;
        let is_listed = search.spec.matches(&path)
            && match search.collapse {
                Collapse::Never => false,
                _ if found.len() == start => {
                    let counts = is_whole || search.collapse == Collapse::Any;
                    search.empty_directories && counts && self.wants(&path)?
                }
                Collapse::Any => true,
                Collapse::Whole => is_whole,
            };
        if is_listed {
            found.truncate(start);
            found.push(path);
        }
        Ok(is_whole && (is_listed || !search.empty_directories))
    }
}
