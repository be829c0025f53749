//! Docker's wildcards, and its `.dockerignore` files.

use std::path::{Component, Path, PathBuf};

use globset::{Glob, GlobBuilder, GlobSet, GlobSetBuilder};

use crate::error::{Error, Result, quote};

pub(super) fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

pub(super) fn glob(pattern: &str) -> Result<Glob> {
    // Escape braces, which are literal in Docker's patterns.
    let escaped = pattern.replace('{', "[{]").replace('}', "[}]");
    let mut builder = GlobBuilder::new(&escaped);
    let built = builder
        .literal_separator(true)
        .backslash_escape(true)
        .build();
    built.map_err(|cause| {
        let (pattern, why) = (quote(pattern), cause.kind());
        Error::invalid(format_args!("{pattern} is not a pattern: {why}"))
    })
}

pub(super) fn compile(globs: impl IntoIterator<Item = Glob>) -> Result<GlobSet> {
    let mut builder = GlobSetBuilder::new();
    for glob in globs {
        builder.add(glob);
    }
    builder.build().map_err(Error::invalid)
}

/// `path` below a root, which `..` does not go above.
pub(super) fn below_root(path: &str) -> PathBuf {
    let mut clean = PathBuf::new();
    for component in Path::new(path).components() {
        match component {
            Component::Normal(name) => clean.push(name),
            Component::ParentDir => drop(clean.pop()),
            _ => {}
        }
    }
    clean
}

/// What a `.dockerignore` file leaves out.
pub(super) struct Ignore {
    globs: GlobSet,
    /// For each of `globs`, its pattern if it starts with `!`.
    exceptions: Vec<Option<PathBuf>>,
}

impl Ignore {
    pub fn parse(text: &str) -> Result<Self> {
        let (mut globs, mut exceptions) = (Vec::new(), Vec::new());
        for (index, line) in text.lines().enumerate() {
            let exception = line.trim().strip_prefix('!');
            let mut pattern = below_root(exception.unwrap_or(line).trim());
            if line.starts_with('#') || pattern.as_os_str().is_empty() {
                continue;
            }
            // Docker takes `**.log` to match at any depth.
            if let Some(end) = pattern.to_str().and_then(|it| it.strip_prefix("**"))
                && !end.starts_with('/')
            {
                pattern = format!("**/*{end}").into();
            }
            let place = |it: Error| it.context(format_args!(".dockerignore, line {}", index + 1));
            globs.push(glob(&pattern.to_string_lossy()).map_err(place)?);
            exceptions.push(exception.map(|_| pattern));
        }
        let globs = compile(globs)?;
        Ok(Self { globs, exceptions })
    }

    /// The last line that matches `path`, or a directory above it, decides.
    pub fn excludes(&self, path: &Path) -> bool {
        let above = path.ancestors().filter(|it| !it.as_os_str().is_empty());
        let last = above.flat_map(|path| self.globs.matches(path)).max();
        last.is_some_and(|index| self.exceptions[index].is_none())
    }

    /// Whether an exception could match something below `directory`.
    pub fn may_keep_below(&self, directory: &Path) -> bool {
        self.exceptions.iter().flatten().any(|pattern| {
            let mut parts = pattern.iter().map(|part| part.to_string_lossy());
            for name in directory {
                match parts.next() {
                    Some(part) if part == "**" => return true,
                    Some(part) if has_wildcard(&part) || part.contains('\\') || *name == *part => {}
                    _ => return false,
                }
            }
            parts.next().is_some()
        })
    }
}
