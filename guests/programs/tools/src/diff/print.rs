//! The output formats.

use std::ops::Range;

use anyhow::{Result, bail};

use super::changes::{self, Change};
use super::options::{Format, Options};
use crate::common::unified::unified_span;
use crate::common::{stdout, text};
use crate::put;

const TAB: usize = 8;
const BOLD: &str = "1";
const RED: &str = "31";
const GREEN: &str = "32";
const CYAN: &str = "36";
const PLAIN: &str = "";

pub struct Printer<'a> {
    pub options: &'a Options,
    pub old: &'a [&'a [u8]],
    pub new: &'a [&'a [u8]],
}

/// `3,5`, or just `5` for one line or for none after line 5.
fn span(lines: &Range<usize>) -> String {
    if lines.len() > 1 {
        format!("{},{}", lines.start + 1, lines.end)
    } else {
        lines.end.to_string()
    }
}

impl Printer<'_> {
    pub fn print(&self, changes: &[Change], [old_title, new_title]: [String; 2]) -> Result<()> {
        let hunks = changes::hunks(changes, self.options.context);
        match self.options.format {
            Format::Normal => hunks.flatten().for_each(|change| self.normal(change)),
            Format::Unified => {
                self.heading(BOLD, &format!("--- {old_title}"), b"");
                self.heading(BOLD, &format!("+++ {new_title}"), b"");
                hunks.for_each(|hunk| self.unified(hunk));
            }
            Format::Context => {
                self.heading(BOLD, &format!("*** {old_title}"), b"");
                self.heading(BOLD, &format!("--- {new_title}"), b"");
                hunks.for_each(|hunk| self.context(hunk));
            }
            Format::SideBySide => self.side_by_side(changes),
            Format::Lines => self.formatted(changes)?,
        }
        Ok(())
    }

    fn paint(&self, color: &str, mark: &str, content: &[u8]) {
        let is_painted = self.options.color && color != PLAIN;
        if is_painted {
            put!("\x1b[{color}m");
        }
        stdout::write(mark.as_bytes());
        stdout::write(content);
        if is_painted {
            put!("\x1b[0m");
        }
    }

    fn heading(&self, color: &str, heading: &str, function: &[u8]) {
        self.paint(color, heading, b"");
        stdout::write(
            &[
                if function.is_empty() { b"" } else { &b" "[..] },
                function,
                b"\n",
            ]
            .concat(),
        );
    }

    fn lines(&self, color: &str, mark: &str, lines: &[&[u8]]) {
        for line in lines {
            let content = line.strip_suffix(b"\n");
            self.paint(color, mark, content.unwrap_or(line));
            stdout::write(if content.is_some() {
                b"\n"
            } else {
                b"\n\\ No newline at end of file\n"
            });
        }
    }

    fn normal(&self, Change { old, new, .. }: &Change) {
        let letter = if old.is_empty() {
            'a'
        } else if new.is_empty() {
            'd'
        } else {
            'c'
        };
        self.heading(CYAN, &format!("{}{letter}{}", span(old), span(new)), b"");
        self.lines(RED, "< ", &self.old[old.clone()]);
        if letter == 'c' {
            stdout::write(b"---\n");
        }
        self.lines(GREEN, "> ", &self.new[new.clone()]);
    }

    /// The old and the new lines of a hunk, with its context.
    fn extent(&self, hunk: &[Change]) -> (Range<usize>, Range<usize>) {
        let (first, last) = (&hunk[0], &hunk[hunk.len() - 1]);
        let before = self
            .options
            .context
            .min(first.old.start)
            .min(first.new.start);
        let after = self
            .options
            .context
            .min(self.old.len() - last.old.end)
            .min(self.new.len() - last.new.end);
        (
            first.old.start - before..last.old.end + after,
            first.new.start - before..last.new.end + after,
        )
    }

    fn function_before(&self, line: usize) -> &[u8] {
        let starts_name =
            |line: &&&[u8]| line[0].is_ascii_alphabetic() || matches!(line[0], b'_' | b'$');
        let searched = if self.options.shows_function {
            &self.old[..line]
        } else {
            &[]
        };
        searched
            .iter()
            .rfind(starts_name)
            .map_or(&[], |line| line[..line.len().min(40)].trim_ascii_end())
    }

    fn unified(&self, hunk: &[Change]) {
        let (old, new) = self.extent(hunk);
        self.heading(
            CYAN,
            &format!("@@ -{} +{} @@", unified_span(&old), unified_span(&new)),
            self.function_before(old.start),
        );
        let mut next = old.start;
        for change in hunk {
            self.lines(PLAIN, " ", &self.old[next..change.old.start]);
            self.lines(RED, "-", &self.old[change.old.clone()]);
            self.lines(GREEN, "+", &self.new[change.new.clone()]);
            next = change.old.end;
        }
        self.lines(PLAIN, " ", &self.old[next..old.end]);
    }

    fn context(&self, hunk: &[Change]) {
        let (old, new) = self.extent(hunk);
        self.heading(PLAIN, "***************", self.function_before(old.start));
        self.heading(CYAN, &format!("*** {} ****", span(&old)), b"");
        self.context_half(
            self.old,
            old,
            hunk.iter().map(|change| (&change.old, &change.new)),
            RED,
            "- ",
        );
        self.heading(CYAN, &format!("--- {} ----", span(&new)), b"");
        self.context_half(
            self.new,
            new,
            hunk.iter().map(|change| (&change.new, &change.old)),
            GREEN,
            "+ ",
        );
    }

    fn context_half<'c>(
        &self,
        lines: &[&[u8]],
        extent: Range<usize>,
        changes: impl Iterator<Item = (&'c Range<usize>, &'c Range<usize>)>,
        color: &str,
        mark: &str,
    ) {
        let mut next = None;
        for (ours, theirs) in changes.filter(|(ours, _)| !ours.is_empty()) {
            self.lines(
                color,
                "  ",
                &lines[next.unwrap_or(extent.start)..ours.start],
            );
            self.lines(
                color,
                if theirs.is_empty() { mark } else { "! " },
                &lines[ours.clone()],
            );
            next = Some(ours.end);
        }
        self.lines(color, "  ", &lines[next.unwrap_or(extent.end)..extent.end]);
    }

    /// Each change with the common lines before it, and a last, empty one for those at the end.
    fn stretches(&self, changes: &[Change]) -> Vec<(Range<usize>, Change)> {
        let end = Change {
            old: self.old.len()..self.old.len(),
            new: self.new.len()..self.new.len(),
            is_ignored: false,
        };
        let mut next = 0;
        let with_common = |change: Change| {
            (
                std::mem::replace(&mut next, change.old.end)..change.old.start,
                change,
            )
        };
        changes
            .iter()
            .cloned()
            .chain([end])
            .map(with_common)
            .collect()
    }

    fn formatted(&self, changes: &[Change]) -> Result<()> {
        let [old_format, new_format, common_format] = &self.options.line_formats;
        for (common, Change { old, new, .. }) in self.stretches(changes) {
            for (format, lines, range) in [
                (common_format, self.old, common),
                (old_format, self.old, old),
                (new_format, self.new, new),
            ] {
                for index in range {
                    format_line(
                        format.as_deref().unwrap_or("%l\n").as_bytes(),
                        lines[index],
                        index + 1,
                    )?;
                }
            }
        }
        Ok(())
    }

    fn side_by_side(&self, changes: &[Change]) {
        for (
            common,
            Change {
                old,
                new,
                is_ignored,
            },
        ) in self.stretches(changes)
        {
            if !self.options.hides_common {
                for (left, right) in common.clone().zip(new.start - common.len()..) {
                    self.row(Some(self.old[left]), b' ', Some(self.new[right]));
                }
            } else if is_ignored {
                continue;
            }
            let marks = if is_ignored { b" ()" } else { b"|<>" };
            for index in 0..old.len().max(new.len()) {
                let (left, right) = (
                    self.old[old.clone()].get(index),
                    self.new[new.clone()].get(index),
                );
                let mark = marks[usize::from(right.is_none()) + 2 * usize::from(left.is_none())];
                self.row(left.copied(), mark, right.copied());
            }
        }
    }

    fn row(&self, left: Option<&[u8]>, mut mark: u8, right: Option<&[u8]>) {
        let width = self.options.width;
        let offset = (width + TAB + 3) / (2 * TAB) * TAB;
        let half = offset.saturating_sub(3).min(width.saturating_sub(offset));
        let offset = if half == 0 { width } else { offset };
        let [left_ends, right_ends] =
            [left, right].map(|line| line.is_some_and(|line| line.ends_with(b"\n")));
        let mut out = Vec::new();
        let mut column = clip(left.unwrap_or_default(), half, &mut out);
        if mark == b'|' && left_ends != right_ends {
            mark = if left_ends { b'/' } else { b'\\' };
        }
        if mark != b' ' {
            column = advance(column, (half + offset).saturating_sub(1) / 2, &mut out) + 1;
            out.push(mark);
        }
        if let Some(right) = right.filter(|&right| right != b"\n") {
            advance(column, offset, &mut out);
            clip(right, half, &mut out);
        }
        out.extend((left_ends || right_ends).then_some(b'\n'));
        stdout::write(&out);
    }
}

fn advance(mut column: usize, to: usize, out: &mut Vec<u8>) -> usize {
    while (column / TAB + 1) * TAB <= to {
        column = (column / TAB + 1) * TAB;
        out.push(b'\t');
    }
    out.extend(std::iter::repeat_n(b' ', to.saturating_sub(column)));
    to
}

/// Writes as much of `line` as fits, and returns the column that it ends in.
fn clip(line: &[u8], width: usize, out: &mut Vec<u8>) -> usize {
    let mut column = 0;
    for character in text::chars(line.strip_suffix(b"\n").unwrap_or(line)) {
        let next = if character == b"\t" {
            (column / TAB + 1) * TAB
        } else {
            column + 1
        };
        if next > width || next == width && character == b"\t" {
            break;
        }
        out.extend_from_slice(character);
        column = if character == b"\r" { 0 } else { next };
    }
    column
}

fn format_line(mut format: &[u8], line: &[u8], number: usize) -> Result<()> {
    let number = number.to_string();
    while !format.is_empty() {
        let (piece, length) = match format {
            [b'%', b'L', ..] => (line, 2),
            [b'%', b'l', ..] => (line.strip_suffix(b"\n").unwrap_or(line), 2),
            [b'%', b'%', ..] => (&format[..1], 2),
            [b'%', b'd', b'n', ..] => (number.as_bytes(), 3),
            [b'%', ..] => bail!("unsupported line format '{}'", format.escape_ascii()),
            _ => (&format[..1], 1),
        };
        stdout::write(piece);
        format = &format[length..];
    }
    Ok(())
}
