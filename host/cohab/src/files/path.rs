//! Paths as guests see them. They have a type of their own so that none is opened on the host.

use std::borrow::Borrow;
use std::fmt;

/// An absolute path in a sandbox, with no `.`, `..` or extra slash. The default is `/`.
///
/// The root is kept as the empty string, so that every name is a slash and then its text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct GuestPath(String);

impl GuestPath {
    pub const ROOT: Self = Self(String::new());

    /// Where `path` leads from here if there are no links, which is how a shell's `cd` reads it.
    pub fn resolve(&self, path: &str) -> Self {
        let mut resolved = if path.starts_with('/') {
            Self::ROOT
        } else {
            self.clone()
        };
        for name in path.split('/') {
            match name {
                "" | "." => {}
                ".." => resolved.pop(),
                name => resolved.0.extend(["/", name]),
            }
        }
        resolved
    }

    /// Appends `names`, which are joined by single slashes and include no `.` or `..`.
    pub(super) fn join(&self, names: &str) -> Self {
        if names.is_empty() {
            return self.clone();
        }
        Self([&self.0, "/", names].concat())
    }

    /// Goes to the parent. The root is its own parent.
    pub(super) fn pop(&mut self) {
        self.0.truncate(self.0.rfind('/').unwrap_or(0));
    }

    pub(super) fn parent(&self) -> Self {
        let mut parent = self.clone();
        parent.pop();
        parent
    }

    pub fn as_str(&self) -> &str {
        if self.is_root() { "/" } else { &self.0 }
    }

    pub(super) fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// The bytes of its names and their slashes.
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.split('/').skip(1)
    }

    /// The last name, which is empty for the root.
    pub(super) fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// The directories between the root and this, outermost first.
    pub(super) fn parents(&self) -> impl Iterator<Item = &str> {
        let slashes = self.0.match_indices('/').skip(1);
        slashes.map(|(end, _)| &self.0[..end])
    }

    /// The names that lead here from `outer`, if this is `outer` or lies in it.
    pub(super) fn below(&self, outer: &Self) -> Option<&str> {
        match self.0.strip_prefix(&outer.0)? {
            "" => Some(""),
            rest => rest.strip_prefix('/'),
        }
    }
}

/// Lets a map keyed by path be searched with the strings from [`GuestPath::parents`].
impl Borrow<str> for GuestPath {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for GuestPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl From<GuestPath> for String {
    fn from(path: GuestPath) -> Self {
        if path.is_root() { "/".into() } else { path.0 }
    }
}
