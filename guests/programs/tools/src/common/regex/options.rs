//! How a pattern is read, and what it matches.

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Syntax {
    #[default]
    Basic,
    Extended,
    /// Like `Basic`, but `+` and `?` need no backslash, and there are no intervals.
    Emacs,
    Fixed,
    Perl,
}

/// Each tool has its own escapes, and tolerates different mistakes in a pattern.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Dialect {
    #[default]
    Grep,
    Sed,
    Awk,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Extent {
    #[default]
    Anywhere,
    Word,
    Whole,
}

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub syntax: Syntax,
    pub dialect: Dialect,
    pub extent: Extent,
    pub ignore_case: bool,
    /// Ignores case in text that the caller has put in ASCII lower case. Unlike `ignore_case`, it
    /// leaves literals that can be searched for quickly.
    pub is_folded: bool,
    /// `^` and `$` match at every line, and no class matches a newline.
    pub by_line: bool,
}
