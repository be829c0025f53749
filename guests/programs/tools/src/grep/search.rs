//! Searching one file. The regex runs over whole buffers, so lines that don't match cost little.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::io::{self, BufRead};

use memchr::{memchr, memchr_iter, memrchr};

use super::options::{Binary, Options, Report};
use crate::common::input::Input;
use crate::common::regex::{Regex, Scan};
use crate::common::{stdout, text};
use crate::{say, warn};

const MATCH_COLOR: &str = "01;31";
const NAME_COLOR: &str = "35";
const NUMBER_COLOR: &str = "32";
const SEPARATOR_COLOR: &str = "36";

#[derive(Clone, Copy, Default)]
struct Position {
    /// Kept up only if line numbers are shown.
    lines: u64,
    bytes: u64,
}

pub struct Searched {
    /// The number of lines selected.
    pub count: u64,
    /// The bytes read past the last line that `-m` allows, if it ended the search.
    pub read_ahead: usize,
}

pub struct Search<'a> {
    options: &'a Options,
    regex: &'a Regex,
    name: &'a str,
    shows_name: bool,
    /// Whether a group of lines came before, in this file or another.
    has_printed: bool,
    printed_until: Option<u64>,
    selected_until: u64,
    position: Position,
    count: u64,
    limit: u64,
    before: VecDeque<(Position, Vec<u8>)>,
    after_left: usize,
    is_binary: bool,
    has_hidden_match: bool,
}

impl<'a> Search<'a> {
    pub fn new(
        options: &'a Options,
        regex: &'a Regex,
        name: &'a str,
        shows_name: bool,
        has_printed: bool,
    ) -> Self {
        let needed = if options.report > Report::Count {
            1
        } else {
            u64::MAX
        };
        Self {
            options,
            regex,
            name,
            shows_name,
            has_printed,
            printed_until: None,
            selected_until: 0,
            position: Position::default(),
            count: 0,
            limit: options.max_count.unwrap_or(u64::MAX).min(needed),
            before: VecDeque::new(),
            after_left: 0,
            is_binary: false,
            has_hidden_match: false,
        }
    }

    pub fn run(mut self, mut input: Input) -> io::Result<Searched> {
        let (terminator, mut read) = (self.options.terminator, 0);
        while !self.is_done() {
            let seen = input.pending().len();
            if !input.read_more()? {
                if seen > 0 {
                    self.search_lines(&[input.pending(), &[terminator]].concat());
                }
                break;
            }
            let fresh = &input.pending()[seen..];
            read += fresh.len() as u64;
            self.is_binary = self.is_binary
                || self.options.binary != Binary::Text
                    && terminator != 0
                    && memchr(0, fresh).is_some();
            if self.is_binary && self.options.binary == Binary::Skip {
                break;
            }
            let last = if self.is_binary {
                memchr::memrchr2(terminator, 0, fresh)
            } else {
                memrchr(terminator, fresh)
            };
            if let Some(last) = last {
                self.search_lines(&input.pending()[..=seen + last]);
                input.consume(seen + last + 1);
            }
        }
        self.summarise();
        let read_ahead = if self.options.max_count == Some(self.count) {
            read.saturating_sub(self.selected_until)
                .try_into()
                .unwrap_or(0)
        } else {
            0
        };
        Ok(Searched {
            count: self.count,
            read_ahead,
        })
    }

    fn is_done(&self) -> bool {
        self.count >= self.limit && self.after_left == 0
    }

    fn searchable<'t>(&self, text: &'t [u8]) -> Cow<'t, [u8]> {
        if self.options.folds_case {
            text.to_ascii_lowercase().into()
        } else {
            text.into()
        }
    }

    /// `lines` ends with a terminator.
    fn search_lines(&mut self, lines: &[u8]) {
        let terminator = self.options.terminator;
        let split: Vec<u8>;
        let mut lines = lines;
        if self.is_binary {
            // In a binary file, NUL ends a line too.
            split = lines
                .iter()
                .map(|&byte| if byte == 0 { terminator } else { byte })
                .collect();
            lines = &split;
        }
        let searched = self.searchable(lines);
        while !lines.is_empty() && !self.is_done() {
            let rest = &searched[searched.len() - lines.len()..searched.len() - 1];
            let (start, end) = match self.regex.find_line(rest, terminator) {
                Some(at) => (
                    memrchr(terminator, &lines[..at]).map_or(0, |before| before + 1),
                    memchr(terminator, &lines[at..]).map_or(lines.len(), |after| at + after + 1),
                ),
                None => (lines.len(), lines.len()),
            };
            self.take(&lines[..start], self.options.inverts);
            self.take(&lines[start..end], !self.options.inverts);
            lines = &lines[end..];
        }
    }

    fn take(&mut self, mut lines: &[u8], are_selected: bool) {
        let terminator = self.options.terminator;
        while !lines.is_empty() {
            let is_selected = are_selected && self.count < self.limit;
            if !is_selected && self.after_left == 0 {
                return self.pass_over(lines);
            }
            let end = memchr(terminator, lines).map_or(lines.len(), |at| at + 1);
            if is_selected {
                self.select(&lines[..end]);
            } else {
                self.after_left -= 1;
                self.print(self.position, &lines[..end], b'-');
            }
            self.position.lines += 1;
            self.position.bytes += end as u64;
            lines = &lines[end..];
        }
    }

    /// Skips lines, but keeps those that may turn out to be context.
    fn pass_over(&mut self, lines: &[u8]) {
        let Options {
            terminator,
            before,
            shows_numbers,
            ..
        } = *self.options;
        if shows_numbers {
            self.position.lines += memchr_iter(terminator, lines).count() as u64;
        }
        self.position.bytes += lines.len() as u64;
        if before == 0 {
            return;
        }
        let mut position = self.position;
        let last_lines = lines
            .split_inclusive(|&byte| byte == terminator)
            .rev()
            .take(before);
        let kept: Vec<_> = last_lines
            .map(|line| {
                position.lines = position.lines.saturating_sub(1);
                position.bytes -= line.len() as u64;
                (position, line.to_vec())
            })
            .collect();
        self.before.extend(kept.into_iter().rev());
        self.before
            .drain(..self.before.len().saturating_sub(before));
    }

    fn select(&mut self, line: &[u8]) {
        self.count += 1;
        self.selected_until = self.position.bytes + line.len() as u64;
        if self.options.report != Report::Lines {
            return;
        }
        if self.is_binary {
            (self.has_hidden_match, self.limit, self.after_left) = (true, self.count, 0);
            return;
        }
        while let Some((position, context)) = self.before.pop_front() {
            self.print(position, &context, b'-');
        }
        self.print(self.position, line, b':');
        self.after_left = self.options.after;
    }

    fn print(&mut self, position: Position, line: &[u8], mark: u8) {
        let options = self.options;
        if let Some(separator) = &options.separator {
            if self.has_printed && self.printed_until != Some(position.bytes) {
                self.paint(SEPARATOR_COLOR, separator.as_bytes());
                stdout::write(b"\n");
            }
            (self.has_printed, self.printed_until) =
                (true, Some(position.bytes + line.len() as u64));
        }
        if !options.only_matching {
            if self.hides(line) {
                return;
            }
            self.print_prefix(position, mark);
        }
        let mut printed = 0;
        if (options.only_matching || options.color) && (mark == b':') != options.inverts {
            let (mut scan, content) = (Scan::default(), self.searchable(&line[..line.len() - 1]));
            while let Some(found) = scan.next(self.regex, &content, None) {
                let matched = &line[found.clone()];
                if matched.is_empty() || self.hides(matched) {
                    continue;
                }
                if options.only_matching {
                    let bytes = position.bytes + found.start as u64;
                    self.print_prefix(Position { bytes, ..position }, mark);
                    self.paint(MATCH_COLOR, matched);
                    stdout::write(&[options.terminator]);
                } else {
                    stdout::write(&line[printed..found.start]);
                    self.paint(MATCH_COLOR, matched);
                    printed = found.end;
                }
            }
        }
        if !options.only_matching {
            stdout::write(&line[printed..]);
        }
    }

    /// In a UTF-8 locale, text that is not UTF-8 counts as binary.
    fn hides(&mut self, output: &[u8]) -> bool {
        let hides = text::is_utf8()
            && self.options.binary != Binary::Text
            && str::from_utf8(output).is_err();
        self.has_hidden_match |= hides;
        hides
    }

    fn print_prefix(&self, position: Position, mark: u8) {
        if self.shows_name {
            self.print_name(mark);
        }
        for (is_shown, number) in [
            (self.options.shows_numbers, position.lines + 1),
            (self.options.shows_offsets, position.bytes),
        ] {
            if is_shown {
                self.paint(NUMBER_COLOR, itoa::Buffer::new().format(number).as_bytes());
                self.paint(SEPARATOR_COLOR, &[mark]);
            }
        }
    }

    fn print_name(&self, mark: u8) {
        self.paint(NAME_COLOR, self.name.as_bytes());
        match mark {
            _ if self.options.null_after_name => stdout::write(b"\0"),
            b'\n' => stdout::write(b"\n"),
            _ => self.paint(SEPARATOR_COLOR, &[mark]),
        }
    }

    fn paint(&self, color: &str, text: &[u8]) {
        if self.options.color {
            stdout::write(
                &[
                    b"\x1b[",
                    color.as_bytes(),
                    b"m\x1b[K",
                    text,
                    b"\x1b[m\x1b[K",
                ]
                .concat(),
            );
        } else {
            stdout::write(text);
        }
    }

    fn summarise(&self) {
        match self.options.report {
            Report::Lines if self.has_hidden_match && self.options.binary == Binary::Mention => {
                warn!("{}: binary file matches", self.name)
            }
            Report::Count => {
                if self.shows_name {
                    self.print_name(b':');
                }
                say!("{}", self.count);
            }
            Report::FilesWith if self.count > 0 => self.print_name(b'\n'),
            Report::FilesWithout if self.count == 0 => self.print_name(b'\n'),
            _ => {}
        }
    }
}
