//! A hunk, and where in a file it fits.

use crate::common::unified::unified_span;

#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    Context,
    Removed,
    Added,
}

pub type Line = (Mark, Vec<u8>);

#[derive(Clone)]
pub struct Hunk<'a> {
    /// How many lines come before it in each file.
    pub old_start: usize,
    pub new_start: usize,
    /// What follows the second `@@`.
    pub heading: &'a [u8],
    pub lines: Vec<Line>,
}

/// The lines of the file that is being patched.
pub struct Subject<'a> {
    pub lines: Vec<&'a [u8]>,
    /// How many are already written out, and so can't be changed.
    pub done: usize,
    pub ignores_spaces: bool,
}

impl Subject<'_> {
    fn has(&self, index: usize, expected: &[u8]) -> bool {
        let Some(&line) = self.lines.get(index) else {
            return false;
        };
        line == expected || self.ignores_spaces && squeezed(line).eq(squeezed(expected))
    }
}

fn squeezed(line: &[u8]) -> impl Iterator<Item = u8> {
    let is_blank = |byte: u8| matches!(byte, b' ' | b'\t' | b'\n');
    let end = line
        .iter()
        .rposition(|&byte| !is_blank(byte))
        .map_or(0, |last| last + 1);
    let runs = line[..end].chunk_by(move |&left, &right| is_blank(left) && is_blank(right));
    runs.map(move |run| if is_blank(run[0]) { b' ' } else { run[0] })
}

impl Hunk<'_> {
    pub fn without(&self, mark: Mark) -> impl Iterator<Item = &[u8]> {
        self.lines
            .iter()
            .filter(move |line| line.0 != mark)
            .map(|line| &line.1[..])
    }

    pub fn reverse(&mut self) {
        std::mem::swap(&mut self.old_start, &mut self.new_start);
        for (mark, _) in &mut self.lines {
            *mark = match mark {
                Mark::Context => Mark::Context,
                Mark::Removed => Mark::Added,
                Mark::Added => Mark::Removed,
            };
        }
        for run in self
            .lines
            .chunk_by_mut(|left, right| left.0 != Mark::Context && right.0 != Mark::Context)
        {
            run.sort_by_key(|line| line.0 == Mark::Added);
        }
    }

    /// The numbers of context lines before and after the changes.
    pub fn context(&self) -> (usize, usize) {
        let is_context = |line: &&Line| line.0 == Mark::Context;
        (
            self.lines.iter().take_while(is_context).count(),
            self.lines.iter().rev().take_while(is_context).count(),
        )
    }

    /// The start nearest to `guess` at which it fits, if `fuzz` lines at each end need not match.
    pub fn locate(&self, subject: &Subject, guess: usize, fuzz: usize) -> Option<usize> {
        let expected: Vec<_> = self.without(Mark::Added).collect();
        if expected.is_empty() {
            return Some(guess.max(subject.done));
        }
        let (before, after) = self.context();
        let checked = before.max(after) - fuzz;
        // A hunk with less context on one side was cut short by that end of the file.
        let (at_start, at_end) = (before < checked && self.old_start == 0, after < checked);
        let compared = before.saturating_sub(checked)
            ..expected.len().saturating_sub(after.saturating_sub(checked));
        let fits = |&start: &usize| {
            start + before >= subject.done
                && (!at_start || start == 0)
                && (!at_end || start + expected.len() == subject.lines.len())
                && start + compared.end <= subject.lines.len()
                && compared
                    .clone()
                    .all(|index| subject.has(start + index, expected[index]))
        };
        let guess = guess.min(subject.lines.len());
        let distances = 0..=guess.max(subject.lines.len() - guess);
        distances
            .flat_map(|distance| [Some(guess + distance), guess.checked_sub(distance)])
            .flatten()
            .find(fits)
    }

    /// Writes the file up to the hunk's last change.
    pub fn apply(&self, subject: &mut Subject, start: usize, out: &mut Vec<u8>) {
        let mut next = start;
        for (mark, line) in &self.lines {
            if *mark != Mark::Context {
                let until = next.clamp(subject.done, subject.lines.len());
                subject.lines[subject.done..until]
                    .iter()
                    .for_each(|kept| append(out, kept));
                subject.done =
                    (until + usize::from(*mark == Mark::Removed)).min(subject.lines.len());
            }
            if *mark == Mark::Added {
                append(out, line);
            } else {
                next += 1;
            }
        }
    }

    /// Writes it as a unified diff, for a file that has grown by `shift` lines before it.
    pub fn write(&self, shift: isize, out: &mut Vec<u8>) {
        let span = |start: usize, absent| {
            let start = start.saturating_add_signed(shift);
            unified_span(&(start..start + self.without(absent).count()))
        };
        out.extend(
            format!(
                "@@ -{} +{} @@",
                span(self.old_start, Mark::Added),
                span(self.new_start, Mark::Removed)
            )
            .bytes(),
        );
        out.extend(self.heading.iter().chain(b"\n"));
        for (mark, line) in &self.lines {
            out.push(b" -+"[*mark as usize]);
            out.extend(line);
            if !line.ends_with(b"\n") {
                out.extend(b"\n\\ No newline at end of file\n");
            }
        }
    }
}

/// A line that was the last, and had no newline, gets one when another follows it.
pub fn append(out: &mut Vec<u8>, line: &[u8]) {
    if out.last().is_some_and(|&last| last != b'\n') {
        out.push(b'\n');
    }
    out.extend_from_slice(line);
}
