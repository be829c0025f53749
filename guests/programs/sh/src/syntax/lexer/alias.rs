//! Reads an alias's text in place of its name.

use std::mem::{swap, take};

use super::Lexer;
use crate::syntax::{SyntaxError, scan};
use crate::text::is_name;

/// Aliases that each use another alias twice would otherwise expand without bound.
const MAX_TOKENS: usize = 1_000_000;

#[derive(Default)]
pub struct Expansion {
    /// The aliases being read, which do not expand again.
    active: Vec<String>,
    /// Set after an assignment before a command, and after an alias that ends with a blank.
    checks_next_word: bool,
    /// Such an alias comments out the rest of the line that it is used on.
    pub ends_in_comment: bool,
}

impl Expansion {
    /// A token's position. An alias's tokens are not in the script's text, so they get positions
    /// past the end of any script.
    pub fn place(&self, index: usize) -> usize {
        if self.active.is_empty() {
            index
        } else {
            index + usize::MAX / 2
        }
    }

    pub fn forget_command(&mut self) {
        self.checks_next_word = false;
    }
}

impl Lexer<'_> {
    /// False if the word up to `end` is no alias here.
    pub(super) fn expand_alias(&mut self, end: usize) -> Result<bool, SyntaxError> {
        let Some(aliases) = self.aliases.clone() else {
            return Ok(false);
        };
        if !take(&mut self.expansion.checks_next_word) && !self.expects_command {
            return Ok(false);
        }
        let word = &self.source[self.at..end];
        let mut active = self.expansion.active.clone();
        let Some(text) = aliases
            .get(word)
            .filter(|_| !active.iter().any(|name| name == word))
        else {
            self.expansion.checks_next_word =
                word.split_once('=').is_some_and(|(name, _)| is_name(name));
            return Ok(false);
        };
        if active.len() > scan::MAX_NESTING || self.tokens.len() > MAX_TOKENS {
            return Err(SyntaxError::new("aliases are nested too deeply"));
        }
        active.push(word.into());
        let mut inner = Lexer::new(text, self.line(), true);
        inner.aliases = Some(aliases.clone());
        inner.expansion = Expansion {
            active,
            checks_next_word: true,
            ends_in_comment: false,
        };
        self.swap_progress(&mut inner);
        let mut read = Ok(true);
        while let Ok(true) = read {
            read = inner.read_line();
        }
        self.swap_progress(&mut inner);
        self.expansion.checks_next_word =
            inner.expansion.checks_next_word || text.ends_with([' ', '\t']);
        self.at = end;
        if inner.expansion.ends_in_comment {
            self.at += self.comment_length();
        }
        read.map(|_| true)
    }

    fn swap_progress(&mut self, other: &mut Lexer) {
        swap(&mut self.tokens, &mut other.tokens);
        swap(&mut self.open, &mut other.open);
        swap(&mut self.pending, &mut other.pending);
        swap(&mut self.expects_command, &mut other.expects_command);
    }
}
