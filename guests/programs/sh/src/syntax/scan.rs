//! Finds where quotes and expansions end. Positions are byte offsets.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use super::SyntaxError;
use super::lexer::Lexer;

/// Deeper nesting would overflow the stack, which WASI makes fatal.
pub const MAX_NESTING: usize = 100;

thread_local! {
    static NESTING: Cell<usize> = const { Cell::new(0) };
    /// What `commands_end` has found within the outermost expansion, by distance from the end of
    /// the text. `$((` and `name[` can each be read in two ways, which would double the work at
    /// every level.
    static LENGTHS: RefCell<BTreeMap<usize, Result<usize, SyntaxError>>> =
        const { RefCell::new(BTreeMap::new()) };
}

/// The end of the quote, escape or expansion at `at`, or else of the one character there.
pub fn skip(source: &str, at: usize) -> Result<usize, SyntaxError> {
    match &source.as_bytes()[at..] {
        [b'\'', ..] => match source[at + 1..].find('\'') {
            Some(length) => Ok(at + length + 2),
            None => Err(SyntaxError::unclosed('\'')),
        },
        [b'$', b'\'', ..] => skip_escaped(source, at + 2, b'\''),
        [b'"', ..] => nested(|| {
            let mut at = at + 1;
            loop {
                match source.as_bytes().get(at) {
                    Some(b'"') => return Ok(at + 1),
                    Some(_) => at = skip_in_quotes(source, at)?,
                    None => return Err(SyntaxError::unclosed('"')),
                }
            }
        }),
        _ => skip_in_quotes(source, at),
    }
}

/// Like [`skip`], where quotes are ordinary characters.
pub fn skip_in_quotes(source: &str, at: usize) -> Result<usize, SyntaxError> {
    match &source.as_bytes()[at..] {
        [b'\\', _, ..] | [b'$', b'$', ..] => Ok(source.ceil_char_boundary(at + 2)),
        [b'`', ..] => skip_escaped(source, at + 1, b'`'),
        [b'$', b'(', ..] => nested(|| match arithmetic_end(source, at + 1) {
            Some(end) => Ok(end),
            None => commands_end(source, at + 2),
        }),
        [b'$', b'{', ..] => nested(|| match find(source, at + 2, b"}")? {
            Some(end) => Ok(end + 1),
            None => Err(SyntaxError::unclosed('}')),
        }),
        [b'$', b'[', ..] => nested(|| skip_balanced(source, at + 1, b']')),
        _ => Ok(source.ceil_char_boundary(at + 1)),
    }
}

/// The first of `wanted` that is outside any quote or expansion.
pub fn find(source: &str, mut at: usize, wanted: &[u8]) -> Result<Option<usize>, SyntaxError> {
    while let Some(byte) = source.as_bytes().get(at) {
        if wanted.contains(byte) {
            return Ok(Some(at));
        }
        at = skip(source, at)?;
    }
    Ok(None)
}

/// The end of the group whose opening bracket is at `at`.
pub fn skip_balanced(source: &str, mut at: usize, closer: u8) -> Result<usize, SyntaxError> {
    let opener = source.as_bytes()[at];
    let mut depth = 0;
    while let Some(found) = find(source, at, &[opener, closer])? {
        at = found + 1;
        depth += if source.as_bytes()[found] == opener {
            1
        } else {
            -1
        };
        if depth == 0 {
            return Ok(at);
        }
        if depth > MAX_NESTING as i32 {
            return Err(SyntaxError::new("brackets are nested too deeply"));
        }
    }
    Err(SyntaxError::unclosed(closer.into()))
}

/// The end of `((…))` at `at`. `((a) | b)` is a subshell in a subshell.
pub fn arithmetic_end(source: &str, at: usize) -> Option<usize> {
    if !source[at..].starts_with("((") {
        return None;
    }
    let inner_end = skip_balanced(source, at + 1, b')').ok()?;
    source[inner_end..]
        .starts_with(')')
        .then_some(inner_end + 1)
}

/// The end of the `)` that closes the commands which start at `at`.
pub fn commands_end(source: &str, at: usize) -> Result<usize, SyntaxError> {
    let rest = &source[at..];
    nested(|| {
        let known = LENGTHS.with_borrow(|lengths| lengths.get(&rest.len()).cloned());
        let length = known.unwrap_or_else(|| Lexer::new(rest, 1, false).skip_substitution());
        LENGTHS.with_borrow_mut(|lengths| lengths.insert(rest.len(), length.clone()));
        Ok(at + length?)
    })
}

fn skip_escaped(source: &str, mut at: usize, closer: u8) -> Result<usize, SyntaxError> {
    while let Some(&byte) = source.as_bytes().get(at) {
        at += if byte == b'\\' { 2 } else { 1 };
        if byte == closer {
            return Ok(at);
        }
    }
    Err(SyntaxError::unclosed(closer.into()))
}

fn nested(scan: impl FnOnce() -> Result<usize, SyntaxError>) -> Result<usize, SyntaxError> {
    let depth = NESTING.get();
    if depth == MAX_NESTING {
        return Err(SyntaxError::new("expansions are nested too deeply"));
    }
    NESTING.set(depth + 1);
    let end = scan();
    NESTING.set(depth);
    if depth == 0 {
        LENGTHS.take();
    }
    end
}
