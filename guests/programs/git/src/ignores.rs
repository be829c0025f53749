//! Which paths are ignored. Unlike in libgit2, no rule brings back a file in an ignored directory.

use std::cell::RefCell;
use std::collections::HashMap;

use crate::failure::Result;
use crate::repo::Repo;

/// Remembers its answers for directories, so it must not outlive a change to the rules.
pub struct Ignores<'r> {
    repo: &'r Repo,
    directories: RefCell<HashMap<String, bool>>,
}

impl<'r> Ignores<'r> {
    pub fn new(repo: &'r Repo) -> Result<Self> {
        repo.set_aside()?;
        let directories = RefCell::default();
        Ok(Self { repo, directories })
    }

    /// A trailing slash marks a directory.
    pub fn matches(&self, path: &str) -> Result<bool> {
        Ok(self.matches_above(path)? || !path.ends_with('/') && self.repo.is_path_ignored(path)?)
    }

    /// Whether a part of `path` that ends with a slash is ignored.
    pub fn matches_above(&self, path: &str) -> Result<bool> {
        let mut known = self.directories.borrow_mut();
        for (end, _) in path.match_indices('/') {
            let directory = &path[..=end];
            if !known.contains_key(directory) {
                known.insert(directory.to_owned(), self.repo.is_path_ignored(directory)?);
            }
            if known[directory] {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
