//! Finds where hunks belong. As in git, their context must match in full.

use std::borrow::Cow;

use bstr::ByteSlice;
use diffy::{Hunk, Line};

use crate::args::Args;

/// Without the whitespace at its end.
pub fn fixed(line: &[u8]) -> Vec<u8> {
    let end = [&b"\r\n"[..], b"\n"]
        .into_iter()
        .find(|end| line.ends_with(end));
    [line.trim_ascii_end(), end.unwrap_or_default()].concat()
}

fn is_alike(args: &Args, found: &[u8], expected: &[u8]) -> bool {
    let is_indented = |line: &[u8]| {
        line.trim_ascii_end()
            .first()
            .is_some_and(u8::is_ascii_whitespace)
    };
    found == expected
        || args.has("ignore-whitespace")
            && is_indented(found) == is_indented(expected)
            && found
                .fields_with(|c| c.is_ascii_whitespace())
                .eq(expected.fields_with(|c| c.is_ascii_whitespace()))
        || fixes_whitespace(args) && fixed(found) == fixed(expected)
}

fn fixes_whitespace(args: &Args) -> bool {
    matches!(args.value("whitespace"), Some("fix" | "strip"))
}

/// Returns the new content, and the places in `hunks` of those that fit nowhere.
pub fn apply(args: &Args, content: &[u8], hunks: &[Hunk<[u8]>]) -> (Vec<u8>, Vec<usize>) {
    // Each line, and whether a hunk wrote it. A later hunk may not match such a line.
    let mut lines: Vec<(Cow<[u8]>, bool)> = content
        .lines_with_terminator()
        .map(|l| (l.into(), false))
        .collect();
    let mut failed = Vec::new();
    for (number, hunk) in hunks.iter().enumerate() {
        let old = hunk.lines().iter().filter_map(|line| match line {
            Line::Context(text) | Line::Delete(text) => Some(*text),
            Line::Insert(_) => None,
        });
        let old: Vec<_> = old.collect();
        // A hunk that starts at the first line must match at the start of the file, and one with no
        // trailing context must match at the end.
        let has_context = !args.has("unidiff-zero");
        let is_at_start = hunk.old_range().start() <= usize::from(has_context);
        let is_at_end = has_context && !matches!(hunk.lines().last(), Some(Line::Context(_)));
        let fits = |&start: &usize| {
            let Some(found) = lines.get(start..start + old.len()) else {
                return false;
            };
            (!is_at_start || start == 0)
                && (!is_at_end || start + old.len() == lines.len())
                && found
                    .iter()
                    .zip(&old)
                    .all(|((line, is_new), old)| !is_new && is_alike(args, line, old))
        };
        let stated = hunk
            .new_range()
            .start()
            .saturating_sub(hunk.new_range().len().min(1))
            .min(lines.len());
        let nearest = (0..=lines.len())
            .flat_map(|distance| [Some(stated + distance), stated.checked_sub(distance)]);
        let Some(start) = nearest.flatten().find(fits) else {
            failed.push(number);
            continue;
        };
        let (mut found, mut new) = (lines[start..].iter(), Vec::new());
        for line in hunk.lines() {
            match line {
                Line::Context(_) => new.extend(found.next().map(|(line, _)| (line.clone(), true))),
                Line::Delete(_) => drop(found.next()),
                Line::Insert(text) if fixes_whitespace(args) => {
                    new.push((fixed(text).into(), true))
                }
                Line::Insert(text) => new.push(((*text).into(), true)),
            }
        }
        lines.splice(start..start + old.len(), new);
    }
    (
        lines
            .iter()
            .flat_map(|(line, _)| line.iter().copied())
            .collect(),
        failed,
    )
}

/// As it stands in a patch.
pub fn format(hunk: &Hunk<[u8]>) -> Vec<u8> {
    let mut text = format!("@@ -{} +{} @@\n", hunk.old_range(), hunk.new_range()).into_bytes();
    for line in hunk.lines() {
        let (sign, line) = match line {
            Line::Context(line) => (b" ", line),
            Line::Delete(line) => (b"-", line),
            Line::Insert(line) => (b"+", line),
        };
        let end = if line.ends_with(b"\n") {
            ""
        } else {
            "\n\\ No newline at end of file\n"
        };
        text.extend([sign, *line, end.as_bytes()].concat());
    }
    text
}
