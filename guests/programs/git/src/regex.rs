//! git's kinds of regular expression, matched by Rust's engine.

use regex_automata::util::syntax;

pub use regex_automata::meta::Regex;

use crate::args::Args;
use crate::failure::Result;

pub const OPTIONS: &str = "basic-regexp extended-regexp|E fixed-strings|F perl-regexp";

#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    Basic,
    Extended,
    Fixed,
    Perl,
}

impl Syntax {
    pub fn chosen(args: &Args) -> Self {
        match args.last_of(&[
            "basic-regexp",
            "extended-regexp",
            "fixed-strings",
            "perl-regexp",
        ]) {
            Some("extended-regexp") => Self::Extended,
            Some("fixed-strings") => Self::Fixed,
            Some("perl-regexp") => Self::Perl,
            _ => Self::Basic,
        }
    }

    /// `pattern` in the engine's syntax.
    pub fn translate(self, pattern: &str) -> Result<String> {
        if self == Self::Perl {
            return Ok(format!("(?:{pattern})"));
        }
        let (mut out, mut rest) = (String::from("(?:"), pattern);
        while let Some(c) = take(&mut rest) {
            let is_first = out.ends_with("(?:") || out.ends_with('|') && !out.ends_with("\\|");
            let is_last = rest.is_empty() || rest.starts_with("\\)") || rest.starts_with("\\|");
            let (c, is_escaped) = match c {
                '\\' if self != Self::Fixed => match take(&mut rest) {
                    Some(c) => (c, true),
                    None => fatal!("'{pattern}': Trailing backslash"),
                },
                c => (c, false),
            };
            let is_basic = self == Self::Basic;
            match (c, is_escaped) {
                _ if self == Self::Fixed => push_literal(&mut out, c),
                ('1'..='9', true) => unsupported!("the back-reference in '{pattern}'"),
                ('w' | 'W' | 's' | 'S' | 'b' | 'B' | '<' | '>', true) => out.extend(['\\', c]),
                ('(', _) if is_escaped == is_basic => out += "(?:",
                (')' | '{' | '}' | '|' | '+' | '?', _) if is_escaped == is_basic => out.push(c),
                ('[', false) => push_class(&mut out, &mut rest),
                ('*', false) if !is_first => out.push(c),
                ('^', false) if is_first || !is_basic => out.push(c),
                ('$', false) if is_last || !is_basic => out.push(c),
                ('.', false) => out.push(c),
                _ => push_literal(&mut out, c),
            }
        }
        Ok(out + ")")
    }

    /// Matches what any of `patterns` does.
    pub fn compile(self, patterns: &[&str], ignore_case: bool) -> Result<Regex> {
        let each: Result<Vec<_>> = patterns.iter().map(|p| self.translate(p)).collect();
        build(&each?.join("|"), ignore_case)
    }
}

/// Matches bytes, as git does in the C locale. `^` and `$` match at each line.
pub fn build(translated: &str, ignore_case: bool) -> Result<Regex> {
    let config = syntax::Config::new().unicode(false).utf8(false);
    let mut builder = Regex::builder();
    builder.syntax(config.multi_line(true).case_insensitive(ignore_case));
    match builder
        .configure(Regex::config().utf8_empty(false))
        .build(translated)
    {
        Ok(regex) => Ok(regex),
        Err(error) => match error.syntax_error() {
            Some(cause) => fatal!("{cause}"),
            None => fatal!("{error}"),
        },
    }
}

fn take(rest: &mut &str) -> Option<char> {
    let c = rest.chars().next()?;
    *rest = &rest[c.len_utf8()..];
    Some(c)
}

fn push_literal(out: &mut String, c: char) {
    for byte in c.to_string().bytes() {
        match byte {
            b'<' | b'>' => out.push(c),
            _ if byte.is_ascii_punctuation() => out.extend(['\\', c]),
            _ if byte.is_ascii() => out.push(c),
            _ => *out += &format!("\\x{byte:02x}"),
        }
    }
}

/// In POSIX's brackets a backslash is ordinary, and so is a `]` that comes first.
fn push_class(out: &mut String, rest: &mut &str) {
    out.push('[');
    if let Some(after) = rest.strip_prefix('^') {
        (*rest, *out) = (after, format!("{out}^"));
    }
    let start = out.len();
    while let Some(c) = take(rest) {
        match (
            c,
            rest.strip_prefix(':')
                .and_then(|named| named.split_once(":]")),
        ) {
            (']', _) if out.len() > start => return out.push(']'),
            ('[', Some((name, after))) => (*rest, *out) = (after, format!("{out}[:{name}:]")),
            ('-', _) if out.len() > start && !rest.starts_with(']') => out.push('-'),
            _ => push_literal(out, c),
        }
    }
}
