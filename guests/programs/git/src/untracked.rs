//! Lists files that the index does not know, where whole directories matter.

use std::fs;
use std::path::Path;

use git2::Index;

use crate::failure::Result;
use crate::pathspec::Pathspec;
use crate::repo::Repo;

/// The sandbox's scratch space, and where pip installs.
pub const SYSTEM_DIRECTORIES: [&str; 2] = ["tmp/", ".python/"];

/// A repository at `/` has the sandbox's own directories in its work tree. Unless it tracks a file
/// there, what they hold is neither untracked nor ignored, so that `add` and `clean` leave it alone.
pub fn is_of_the_system(repo: &Repo, index: &Index, path: &str) -> bool {
    let holds =
        |directory: &&str| path.starts_with(directory) && index.find_prefix(*directory).is_err();
    SYSTEM_DIRECTORIES.iter().any(holds) && repo.workdir() == Some(Path::new("/"))
}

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
    /// Sorted. A directory ends with a slash.
    pub fn run(&self, repo: &Repo) -> Result<Vec<String>> {
        let mut found = Vec::new();
        self.walk(repo, &repo.index()?, "", &mut found)?;
        found.sort();
        Ok(found)
    }

    fn wants(&self, repo: &Repo, path: &str) -> Result<bool> {
        Ok(self.spec.matches(path)
            && (self.untracked && self.ignored || repo.is_path_ignored(path)? == self.ignored))
    }

    /// Returns whether all that `directory` holds was listed.
    fn walk(
        &self,
        repo: &Repo,
        index: &Index,
        directory: &str,
        found: &mut Vec<String>,
    ) -> Result<bool> {
        // Read at once, so that a deep tree does not hold a handle for each level.
        let mut entries = Vec::new();
        for entry in fs::read_dir(repo.on_disk(directory)?)? {
            let entry = entry?;
            entries.push((entry.file_name(), entry.file_type()?.is_dir()));
        }
        let mut is_whole = true;
        for (name, is_directory) in entries {
            let path = format!("{directory}{}", name.display());
            let is_tracked = (0..4).any(|stage| index.get_path(Path::new(&path), stage).is_some());
            is_whole &= if name == ".git" || is_tracked {
                false
            } else if is_directory {
                self.spec.may_match_in(&path) && self.enter(repo, index, path + "/", found)?
            } else {
                self.wants(repo, &path)?.then(|| found.push(path)).is_some()
            };
        }
        Ok(is_whole)
    }

    fn enter(
        &self,
        repo: &Repo,
        index: &Index,
        path: String,
        found: &mut Vec<String>,
    ) -> Result<bool> {
        if index.find_prefix(&path).is_ok() {
            self.walk(repo, index, &path, found)?;
            return Ok(false);
        }
        if is_of_the_system(repo, index, &path) || !self.ignored && repo.is_path_ignored(&path)? {
            return Ok(false);
        }
        if repo.on_disk(&path)?.join(".git").exists() {
            let is_wanted = self.repositories && self.wants(repo, &path)?;
            return Ok(is_wanted.then(|| found.push(path)).is_some());
        }
        let start = found.len();
        let is_whole = self.walk(repo, index, &path, found)?;
        let is_listed = self.spec.matches(&path)
            && match self.collapse {
                Collapse::Never => false,
                _ if found.len() == start => {
                    let counts = is_whole || self.collapse == Collapse::Any;
                    self.empty_directories && counts && self.wants(repo, &path)?
                }
                Collapse::Any => true,
                Collapse::Whole => is_whole,
            };
        if is_listed {
            found.truncate(start);
            found.push(path);
        }
        Ok(is_whole && (is_listed || !self.empty_directories))
    }
}
