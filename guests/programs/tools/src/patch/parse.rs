//! Finds the patches in a text, and skips whatever lies between them.

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;

use super::hunk::{Hunk, Line, Mark};
use super::options::{Format, Options};
use crate::common::text;
use crate::warn;

#[derive(Clone, Default)]
pub struct Name {
    pub path: Option<String>,
    /// The patch says that there is no such file: `/dev/null`, or the epoch as its time.
    pub is_absent: bool,
    /// What follows the path on its line.
    pub stamp: String,
    /// From git's header.
    pub mode: Option<u32>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Operation {
    #[default]
    Edit,
    Rename,
    Copy,
    Binary,
}

#[derive(Default)]
pub struct Patch<'a> {
    pub old: Name,
    pub new: Name,
    pub operation: Operation,
    pub is_git: bool,
    pub strips_cr: bool,
    pub hunks: Vec<Hunk<'a>>,
    /// The lines since the previous patch, and the number of the first line after the header.
    pub leading: &'a [&'a [u8]],
    pub line_number: usize,
}

impl Patch<'_> {
    pub fn reverse(&mut self) {
        std::mem::swap(&mut self.old, &mut self.new);
        self.hunks.iter_mut().for_each(Hunk::reverse);
    }
}

pub struct Parser<'a> {
    lines: &'a [&'a [u8]],
    at: usize,
    options: &'a Options,
    strips_cr: bool,
}

impl<'a> Parser<'a> {
    pub fn new(lines: &'a [&'a [u8]], options: &'a Options) -> Self {
        Self {
            lines,
            at: 0,
            options,
            strips_cr: false,
        }
    }

    fn ahead(&self, distance: usize) -> &'a [u8] {
        self.lines
            .get(self.at + distance)
            .copied()
            .unwrap_or_default()
    }

    fn malformed(&self) -> String {
        format!(
            "malformed patch at line {}: {}",
            self.at + 1,
            self.ahead(0).trim_ascii_end().as_bstr()
        )
    }

    pub fn next_patch(&mut self) -> Result<Option<Patch<'a>>> {
        let (start, mut patch) = (self.at, Patch::default());
        self.strips_cr = false;
        while self.at < self.lines.len() && self.hunk_format().is_none() {
            let line = self.ahead(0);
            let header = line.trim_ascii_end().to_str_lossy();
            let (key, value) = header.split_once(' ').unwrap_or((&header, ""));
            match key {
                "diff" if patch.is_git => break,
                "diff" if let Some(names) = value.strip_prefix("--git ") => {
                    let middle = names
                        .find(" b/")
                        .or(names.find(" \""))
                        .or(names.find(' '))
                        .unwrap_or(0);
                    patch = Patch {
                        old: name(&names[..middle]),
                        new: name(&names[middle..]),
                        is_git: true,
                        ..Patch::default()
                    };
                }
                "---" | "+++" | "***" => {
                    let is_new = key == "+++"
                        || key == "---"
                            && self.at > 0
                            && self.lines[self.at - 1].starts_with(b"*** ");
                    let side = if is_new {
                        &mut patch.new
                    } else {
                        &mut patch.old
                    };
                    *side = Name {
                        mode: side.mode,
                        ..name(value)
                    };
                    self.strips_cr = !self.options.keeps_cr && line.ends_with(b"\r\n");
                }
                "new" if value.starts_with("file mode 120") => {
                    bail!("patches that make symbolic links are not supported")
                }
                "new" | "old" | "deleted"
                    if let Some((words, digits)) = value.split_once("mode ") =>
                {
                    let (side, other) = match key {
                        "new" => (&mut patch.new, &mut patch.old),
                        _ => (&mut patch.old, &mut patch.new),
                    };
                    side.mode = file_mode(digits).filter(|_| patch.is_git);
                    other.is_absent |= words == "file ";
                }
                "rename" if patch.is_git => patch.operation = Operation::Rename,
                "copy" if patch.is_git => patch.operation = Operation::Copy,
                "GIT" if patch.is_git => patch.operation = Operation::Binary,
                _ => {}
            }
            self.at += 1;
        }
        (patch.leading, patch.line_number, patch.strips_cr) =
            (&self.lines[start..self.at], self.at + 1, self.strips_cr);
        while let Some(format) = self.hunk_format() {
            patch.hunks.push(match format {
                Format::Unified => self.unified(),
                Format::Context => self.context(),
                Format::Normal => self.normal(),
            }?);
        }
        let next = self.ahead(0).trim_ascii_end();
        if matches!(next, [b'+' | b'-', ..])
            && !next.starts_with(b"+++")
            && !next.starts_with(b"--")
        {
            warn!(
                "warning: line {} is ignored, as it lies past the length that its hunk states",
                self.at + 1
            );
        }
        Ok((patch.is_git || !patch.hunks.is_empty()).then_some(patch))
    }

    /// The format of the hunk that starts here, if one does.
    fn hunk_format(&self) -> Option<Format> {
        let (line, next) = (self.ahead(0), self.ahead(1));
        let format = if line.starts_with(b"@@ -") {
            Format::Unified
        } else if line.starts_with(b"********") && next.starts_with(b"*** ") {
            Format::Context
        } else if normal_header(line).is_some() && matches!(next, [b'<' | b'>', b' ', ..]) {
            Format::Normal
        } else {
            return None;
        };
        self.options
            .format
            .is_none_or(|only| only == format)
            .then_some(format)
    }

    /// Takes the line at hand, less its mark of `skip` bytes, and a "No newline" note after it.
    fn content(&mut self, skip: usize) -> Result<Vec<u8>> {
        let line = self.ahead(0);
        let mut content = line
            .strip_suffix(b"\n")
            .context("patch unexpectedly ends in middle of line")?
            .get(skip..)
            .unwrap_or_default()
            .to_vec();
        content.pop_if(|last| self.strips_cr && *last == b'\r');
        self.at += 1;
        if self.ahead(0).starts_with(b"\\") {
            self.at += 1
        } else {
            content.push(b'\n')
        }
        Ok(content)
    }

    fn unified(&mut self) -> Result<Hunk<'a>> {
        let header = self.ahead(0).trim_ascii_end();
        let (spans, heading) = header[4..]
            .split_once_str(" @@")
            .with_context(|| self.malformed())?;
        let spans = spans
            .split_once_str(" +")
            .and_then(|(old, new)| Some((pair(old)?, pair(new)?)));
        let ((old_first, old_count), (new_first, new_count)) =
            spans.with_context(|| self.malformed())?;
        let (mut old_left, mut new_left) = (old_count.unwrap_or(1), new_count.unwrap_or(1));
        let start = |first: usize, count| {
            if count == 0 {
                first
            } else {
                first.saturating_sub(1)
            }
        };
        let mut hunk = Hunk {
            old_start: start(old_first, old_left),
            new_start: start(new_first, new_left),
            heading,
            lines: Vec::new(),
        };
        self.at += 1;
        while old_left + new_left > 0 {
            let (mark, content) = match self.ahead(0) {
                // Editors drop blank lines at the end, and the space of a blank line.
                [] if old_left == new_left && new_left <= 3 => (Mark::Context, b"\n".to_vec()),
                [] => bail!("unexpected end of file in patch"),
                [b'\n' | b'\t', ..] | b"\r\n" if old_left > 0 && new_left > 0 => {
                    (Mark::Context, self.content(0)?)
                }
                [b' ', ..] if old_left > 0 && new_left > 0 => (Mark::Context, self.content(1)?),
                [b'-', ..] if old_left > 0 => (Mark::Removed, self.content(1)?),
                [b'+', ..] if new_left > 0 => (Mark::Added, self.content(1)?),
                _ => bail!(self.malformed()),
            };
            old_left -= usize::from(mark != Mark::Added);
            new_left -= usize::from(mark != Mark::Removed);
            hunk.lines.push((mark, content));
        }
        ensure!(
            hunk.lines.iter().any(|line| line.0 != Mark::Context),
            self.malformed()
        );
        Ok(hunk)
    }

    fn normal(&mut self) -> Result<Hunk<'a>> {
        let (old, letter, new) = normal_header(self.ahead(0)).with_context(|| self.malformed())?;
        self.at += 1;
        let mut lines = Vec::new();
        let mut take = |(first, last): Span, is_empty, prefix: &[u8], mark| -> Result<usize> {
            if is_empty {
                return Ok(first);
            }
            self.at += usize::from(self.ahead(0).starts_with(b"---"));
            for _ in first..=last.unwrap_or(first) {
                ensure!(self.ahead(0).starts_with(prefix), self.malformed());
                lines.push((mark, self.content(2)?));
            }
            Ok(first.saturating_sub(1))
        };
        let (old_start, new_start) = (
            take(old, letter == b'a', b"<", Mark::Removed)?,
            take(new, letter == b'd', b">", Mark::Added)?,
        );
        Ok(Hunk {
            old_start,
            new_start,
            heading: b"",
            lines,
        })
    }

    fn context(&mut self) -> Result<Hunk<'a>> {
        self.at += 1;
        let ((old_first, old), (new_first, new)) = (
            self.context_half(Mark::Removed)?,
            self.context_half(Mark::Added)?,
        );
        let (mut old, mut new) = (old.into_iter().peekable(), new.into_iter().peekable());
        let is_change = |line: &Line| line.0 != Mark::Context;
        let mut next_line = || {
            old.next_if(is_change)
                .or_else(|| new.next_if(is_change))
                .or_else(|| old.next().or(new.next()))
        };
        let mut hunk = Hunk {
            old_start: old_first,
            new_start: new_first,
            heading: b"",
            lines: std::iter::from_fn(&mut next_line).collect(),
        };
        hunk.old_start = old_first.saturating_sub(hunk.without(Mark::Added).count().min(1));
        hunk.new_start = new_first.saturating_sub(hunk.without(Mark::Removed).count().min(1));
        Ok(hunk)
    }

    fn context_half(&mut self, change: Mark) -> Result<(usize, Vec<Line>)> {
        let (first, last) = self
            .ahead(0)
            .split_str(" ")
            .nth(1)
            .and_then(pair)
            .with_context(|| self.malformed())?;
        self.at += 1;
        let mut lines = Vec::new();
        for _ in first..=last.unwrap_or(first) {
            match self.ahead(0) {
                [b' ', b' ', ..] => lines.push((Mark::Context, self.content(2)?)),
                [b'!' | b'+' | b'-', b' ', ..] => lines.push((change, self.content(2)?)),
                // A half without changes is left out.
                _ if lines.is_empty() => break,
                _ => bail!(self.malformed()),
            }
        }
        Ok((first, lines))
    }
}

/// `A` or `A,B`.
type Span = (usize, Option<usize>);

fn pair(text: &[u8]) -> Option<Span> {
    let number = |digits: &str| {
        digits
            .parse::<u32>()
            .ok()
            .filter(|&number| number < 1 << 30)
            .map(|number| number as usize)
    };
    let text = text.to_str().ok()?;
    match text.split_once(',') {
        Some((first, second)) => Some((number(first)?, Some(number(second)?))),
        None => Some((number(text)?, None)),
    }
}

fn normal_header(line: &[u8]) -> Option<(Span, u8, Span)> {
    let at = line.find_byteset("acd")?;
    Some((
        pair(&line[..at])?,
        line[at],
        pair(line[at + 1..].trim_ascii_end())?,
    ))
}

/// git writes a file's kind in front of its mode. Only a regular file has a mode of its own.
fn file_mode(digits: &str) -> Option<u32> {
    u32::from_str_radix(digits.strip_prefix("100")?, 8)
        .ok()
        .filter(|&mode| mode <= 0o777)
}

fn name(header: &str) -> Name {
    let header = header.trim_start();
    let (path, stamp) = match header
        .strip_prefix('"')
        .and_then(|rest| rest.rsplit_once('"'))
    {
        Some((quoted, stamp)) => (
            text::unescape(quoted.as_bytes())
                .to_str_lossy()
                .into_owned(),
            stamp,
        ),
        None => {
            let dated = header
                .match_indices(' ')
                .map(|(at, _)| at)
                .filter(|&at| !header[..at].ends_with(' '))
                .find(|&at| header[at..].trim().parse::<Stamp>().is_ok());
            let (path, stamp) =
                header.split_at(header.find('\t').or(dated).unwrap_or(header.len()));
            (path.to_owned(), stamp)
        }
    };
    let is_null = path == "/dev/null";
    let is_absent = is_null || stamp.trim().parse() == Ok(Stamp(0));
    Name {
        path: (!is_null).then_some(path),
        is_absent,
        stamp: stamp.to_owned(),
        mode: None,
    }
}

/// The time in a header, in seconds.
#[derive(PartialEq)]
struct Stamp(i64);

impl std::str::FromStr for Stamp {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        // This is tried after each word of a header, so a long one must fail quickly.
        if text.len() > 100 || !text.contains(':') {
            return Err(());
        }
        let time = crate::common::time::parse(text).or(Err(()))?;
        Ok(Self(time.as_second()))
    }
}
