//! Pathname expansion.

use std::fs;

use super::pattern::Pattern;
use crate::state::Shell;
use crate::state::options::Switch;

impl Shell {
    /// The matching paths in order, or `None` if there turns out to be no wildcard.
    pub fn glob(&self, pattern: &str) -> Option<Vec<String>> {
        let compile = |part| {
            (
                part,
                Pattern::new(part, self.charset(), self.has(Switch::NoCaseGlob)),
            )
        };
        let parts: Vec<_> = pattern.split('/').map(compile).collect();
        if parts.iter().all(|(_, pattern)| pattern.literal().is_some()) {
            return None;
        }
        // Each path is empty or ends with a slash, until the last part is added.
        let mut paths = vec![String::new()];
        for (index, (source, pattern)) in parts.iter().enumerate() {
            let is_last = index + 1 == parts.len();
            let slash = if is_last { "" } else { "/" };
            let mut found = Vec::new();
            for base in paths {
                if let Some(name) = pattern.literal() {
                    let path = format!("{base}{name}{slash}");
                    found.extend((!is_last || self.exists(&path)).then_some(path));
                } else if *source == "**" && self.has(Switch::GlobStar) {
                    self.descend(base, is_last, &mut found);
                } else {
                    let names = self
                        .list(&base, source.starts_with('.'))
                        .map(|(name, _)| name);
                    let matching =
                        names.filter(|name| pattern.matches(&self.charset().split(name)));
                    found.extend(matching.map(|name| format!("{base}{name}{slash}")));
                }
            }
            paths = found;
        }
        paths.retain(|path| !path.is_empty());
        paths.sort_unstable();
        paths.dedup();
        Some(paths)
    }

    fn exists(&self, path: &str) -> bool {
        match path.ends_with('/') {
            true => self.metadata(path).is_ok_and(|metadata| metadata.is_dir()),
            false => fs::symlink_metadata(self.path(path)).is_ok(),
        }
    }

    /// Each name, and whether it is a real directory. What cannot be listed matches nothing.
    fn list(&self, base: &str, shows_hidden: bool) -> impl Iterator<Item = (String, bool)> + use<> {
        let shows_hidden = shows_hidden || self.has(Switch::DotGlob);
        let entries = fs::read_dir(self.path(if base.is_empty() { "." } else { base }));
        entries
            .into_iter()
            .flatten()
            .map_while(Result::ok)
            .filter_map(move |entry| {
                let name = entry.file_name().into_string().ok()?;
                let is_directory = entry.file_type().is_ok_and(|kind| kind.is_dir());
                (shows_hidden || !name.starts_with('.')).then_some((name, is_directory))
            })
    }

    /// What `**` matches: everything below if it is the last part, or else every directory.
    fn descend(&self, base: String, is_last: bool, found: &mut Vec<String>) {
        found.extend(
            self.exists(&base)
                .then(|| base.clone())
                .or(base.is_empty().then(String::new)),
        );
        let mut directories = vec![base];
        while let Some(directory) = directories.pop() {
            for (name, is_directory) in self.list(&directory, false) {
                let path = format!("{directory}{name}");
                if is_directory {
                    directories.push(format!("{path}/"));
                }
                if is_last || is_directory {
                    found.push(if is_last { path } else { path + "/" });
                }
            }
        }
    }
}
