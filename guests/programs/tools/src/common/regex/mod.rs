//! GNU's regular expressions over bytes, matched by Rust's engines.

mod options;
mod perl;
mod translate;

use std::ops::Range;

use anyhow::{Result, anyhow};
use fancy_regex::BytesMode;
use regex_automata::util::primitives::NonMaxUsize;
use regex_automata::util::syntax;
use regex_automata::{Anchored, Input, MatchKind, meta};

use super::report::fatal;
use super::text;
pub use options::{Dialect, Extent, Options, Syntax};

const SIZE_LIMIT: usize = 256 << 20;
const BACKTRACK_LIMIT: usize = 100_000_000;

pub struct Regex(Engine);

enum Engine {
    Automaton {
        first: meta::Regex,
        /// POSIX wants the longest match, where `first` prefers the earlier alternative.
        longest: Option<meta::Regex>,
    },
    /// For back-references and Perl's syntax.
    Backtracker(Box<fancy_regex::Regex>),
}

pub struct Groups(Vec<Option<NonMaxUsize>>);

impl Default for Groups {
    /// Has room for the whole match, and `\1` to `\9`.
    fn default() -> Self {
        Self(vec![None; 2 * 10])
    }
}

impl Groups {
    pub fn for_all_of(regex: &Regex) -> Self {
        Self(vec![None; 2 * (regex.group_count() + 1)])
    }

    pub fn get(&self, index: usize) -> Option<Range<usize>> {
        Some((*self.0.get(2 * index)?)?.get()..self.0[2 * index + 1]?.get())
    }

    fn set(&mut self, index: usize, span: Option<Range<usize>>) {
        self.0[2 * index] = span.as_ref().and_then(|span| NonMaxUsize::new(span.start));
        self.0[2 * index + 1] = span.and_then(|span| NonMaxUsize::new(span.end));
    }
}

impl Regex {
    pub fn new(pattern: &[u8], options: Options) -> Result<Self> {
        Self::any_of(&[pattern], options)
    }

    pub fn any_of(patterns: &[&[u8]], options: Options) -> Result<Self> {
        let translation = translate::translate(patterns, options)?;
        let is_perl = options.syntax == Syntax::Perl;
        let dot_matches_newline = !options.by_line && !is_perl;
        if is_perl || translation.has_back_reference {
            let regex = fancy_regex::RegexBuilder::new(&translation.pattern)
                .bytes_mode(if text::is_utf8() {
                    BytesMode::UnicodeBytes
                } else {
                    BytesMode::Ascii
                })
                .case_insensitive(options.ignore_case)
                .multi_line(options.by_line)
                .dot_matches_new_line(dot_matches_newline)
                .leftmost_longest(translation.is_ambiguous && !is_perl)
                .backtrack_limit(BACKTRACK_LIMIT)
                .build()?;
            return Ok(Self(Engine::Backtracker(Box::new(regex))));
        }
        let syntax = syntax::Config::new()
            .utf8(false)
            .unicode(text::is_utf8())
            .case_insensitive(options.ignore_case)
            .multi_line(options.by_line)
            .dot_matches_new_line(dot_matches_newline);
        let build = |kind| {
            let config = meta::Config::new()
                .match_kind(kind)
                .utf8_empty(false)
                .nfa_size_limit(Some(SIZE_LIMIT));
            let built = meta::Builder::new()
                .configure(config)
                .syntax(syntax)
                .build(&translation.pattern);
            built.map_err(|error| match error.syntax_error() {
                Some(cause) => anyhow!("{cause}"),
                None => anyhow!("regular expression too big"),
            })
        };
        Ok(Self(Engine::Automaton {
            first: build(MatchKind::LeftmostFirst)?,
            longest: translation
                .is_ambiguous
                .then(|| build(MatchKind::All))
                .transpose()?,
        }))
    }

    pub fn group_count(&self) -> usize {
        match &self.0 {
            Engine::Automaton { first, .. } => first.captures_len() - 1,
            Engine::Backtracker(regex) => regex.captures_len() - 1,
        }
    }

    #[inline]
    pub fn is_match(&self, text: &[u8]) -> bool {
        match &self.0 {
            Engine::Automaton { first, .. } => first.is_match(text),
            Engine::Backtracker(regex) => regex.is_match(text).unwrap_or_else(|error| fatal(error)),
        }
    }

    /// Some position in the first line that matches. `lines` lacks its last terminator.
    pub fn find_line(&self, lines: &[u8], terminator: u8) -> Option<usize> {
        if let (Engine::Automaton { first, .. }, b'\n') = (&self.0, terminator) {
            return first
                .search_half(&Input::new(lines).earliest(true))
                .map(|end| end.offset());
        }
        let mut start = 0;
        memchr::memchr_iter(terminator, lines)
            .chain([lines.len()])
            .find(|&end| {
                let line = &lines[start..end];
                start = end + 1;
                self.is_match(line)
            })
    }

    #[inline]
    pub fn find_at(&self, text: &[u8], from: usize) -> Option<Range<usize>> {
        match &self.0 {
            Engine::Automaton { first, longest } => {
                let found = first.search(&Input::new(text).range(from..))?;
                let here = Input::new(text)
                    .range(found.start()..)
                    .anchored(Anchored::Yes);
                let end = longest
                    .as_ref()
                    .and_then(|longest| longest.search_half(&here));
                Some(found.start()..end.map_or(found.end(), |end| end.offset()))
            }
            Engine::Backtracker(regex) => {
                let found = regex
                    .find_from_pos(text, from)
                    .unwrap_or_else(|error| fatal(error))?;
                Some(found.start()..found.end())
            }
        }
    }

    pub fn groups_at(&self, text: &[u8], from: usize, groups: &mut Groups) -> Option<Range<usize>> {
        let count = (groups.0.len() / 2).min(self.group_count() + 1);
        match &self.0 {
            Engine::Automaton {
                first,
                longest: None,
            } => {
                first.search_slots(&Input::new(text).range(from..), &mut groups.0[..2 * count])?;
            }
            Engine::Automaton {
                longest: Some(longest),
                ..
            } => {
                let here = Input::new(text)
                    .span(self.find_at(text, from)?)
                    .anchored(Anchored::Yes);
                longest.search_slots(&here, &mut groups.0[..2 * count])?;
            }
            Engine::Backtracker(regex) => {
                let found = regex
                    .captures_from_pos(text, from)
                    .unwrap_or_else(|error| fatal(error))?;
                for index in 0..count {
                    groups.set(
                        index,
                        found.get(index).map(|group| group.start()..group.end()),
                    );
                }
            }
        }
        groups.get(0)
    }
}

/// Steps through the matches in one text. An empty match never directly follows another match.
#[derive(Default)]
pub struct Scan {
    from: usize,
    last_end: Option<usize>,
}

impl Scan {
    /// Finding groups is slower than finding matches, so give `groups` only if they are used.
    #[inline]
    pub fn next(
        &mut self,
        regex: &Regex,
        text: &[u8],
        mut groups: Option<&mut Groups>,
    ) -> Option<Range<usize>> {
        while self.from <= text.len() {
            let found = match &mut groups {
                Some(groups) => regex.groups_at(text, self.from, groups)?,
                None => regex.find_at(text, self.from)?,
            };
            self.from = found.end;
            if found.is_empty() {
                self.from += text::char_len(&text[found.end..]);
            }
            if self.last_end.replace(found.end) != Some(found.end) {
                return Some(found);
            }
        }
        None
    }
}
