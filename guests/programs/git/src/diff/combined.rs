//! `diff --cc`: a file against both sides of a merge at once.

use std::io::Write;
use std::ops::Range;

use bstr::ByteSlice;
use git2::{DiffOptions, Patch};

use crate::failure::Result;
use crate::file::{File, is_binary};
use crate::repo::Repo;

const CONTEXT: usize = 3;

/// A line of the result, after the parents' lines that were dropped just before it. A set of
/// parents is a mask of two bits.
#[derive(Default)]
struct Slot<'a> {
    dropped: Vec<(Vec<u8>, u8)>,
    /// None in the slot after the last line.
    line: Option<&'a [u8]>,
    new_to: u8,
}

impl Slot<'_> {
    fn masks(&self) -> impl Iterator<Item = u8> {
        let dropped = self.dropped.iter().map(|(_, mask)| *mask);
        dropped.chain([self.new_to]).filter(|mask| *mask != 0)
    }

    fn lines_of(&self, parent: u8) -> usize {
        let kept = self.line.is_some() && self.new_to & parent == 0;
        usize::from(kept)
            + self
                .dropped
                .iter()
                .filter(|(_, mask)| mask & parent != 0)
                .count()
    }
}

fn mark(slots: &mut [Slot], parent: u8, old: &[u8], new: &[u8]) -> Result {
    let mut options = DiffOptions::new();
    options
        .context_lines(0)
        .indent_heuristic(true)
        .force_text(true);
    let patch = Patch::from_buffers(old, None, new, None, Some(&mut options))?;
    for number in 0..patch.num_hunks() {
        let (hunk, length) = patch.hunk(number)?;
        let first = (hunk.new_start() - hunk.new_lines().min(1)) as usize;
        for slot in &mut slots[first..][..hunk.new_lines() as usize] {
            slot.new_to |= parent;
        }
        let (dropped, mut next) = (&mut slots[first].dropped, 0);
        for index in 0..length {
            let line = patch.line_in_hunk(number, index)?;
            if line.origin() == '-' {
                // A line that both parents lose is shown once.
                let same = dropped[next..]
                    .iter()
                    .position(|(text, _)| text == line.content());
                next = same.map_or(dropped.len(), |offset| next + offset);
                if same.is_none() {
                    dropped.push((line.content().to_vec(), 0));
                }
                dropped[next].1 |= parent;
                next += 1;
            }
        }
    }
    Ok(())
}

/// Leaves out the places where the result simply took one parent's side.
fn hunks(slots: &[Slot]) -> Vec<Range<usize>> {
    let changed: Vec<_> = (0..slots.len())
        .filter(|&i| slots[i].masks().next().is_some())
        .collect();
    // If a slot only drops lines, its own line counts as context.
    let end = |index: usize| index + usize::from(slots[index].new_to != 0);
    let mut hunks: Vec<Range<usize>> = Vec::new();
    for group in changed.chunk_by(|&a, &b| b < end(a) + CONTEXT) {
        if group
            .iter()
            .flat_map(|&i| slots[i].masks())
            .fold(0, |all, mask| all | mask)
            == 0b11
        {
            let start = group[0].saturating_sub(CONTEXT);
            let stop = slots.len().min(end(group[group.len() - 1]) + CONTEXT);
            match hunks.last_mut() {
                Some(last) if start <= last.end => last.end = stop,
                _ => hunks.push(start..stop),
            }
        }
    }
    hunks
}

/// Prints nothing if a stored result has nothing of its own.
pub fn print(
    repo: &Repo,
    parents: [Option<&File>; 2],
    result: &File,
    out: &mut dyn Write,
) -> Result {
    let content = result.read(Some(repo))?;
    let lines = content.lines_with_terminator().map(Some).chain([None]);
    let mut slots: Vec<_> = lines
        .map(|line| Slot {
            line,
            ..Slot::default()
        })
        .collect();
    let mut has_binary = is_binary(&content);
    for (bit, parent) in [1, 2].into_iter().zip(parents) {
        let old = parent.map_or(Ok(Vec::new()), |file| file.read(Some(repo)))?;
        has_binary |= is_binary(&old);
        mark(&mut slots, bit, &old, &content)?;
    }
    let hunks = hunks(&slots);
    if hunks.is_empty() && !result.is_on_disk && !has_binary {
        return Ok(());
    }
    let name = |prefix| {
        repo.quoting(false)
            .quote(&format!("{prefix}{}", result.path))
    };
    let [ours, theirs] =
        parents.map(|file| repo.short(file.map_or(git2::Oid::ZERO_SHA1, |f| f.id)));
    writeln!(
        out,
        "diff --cc {}\nindex {ours},{theirs}..{}",
        name(""),
        repo.short(result.id)
    )?;
    let modes = parents.map(|file| file.map_or(0, |file| file.mode));
    if modes == [0, 0] {
        writeln!(out, "new file mode {:06o}", result.mode)?;
    } else if modes != [result.mode; 2] {
        writeln!(
            out,
            "mode {:06o},{:06o}..{:06o}",
            modes[0], modes[1], result.mode
        )?;
    }
    if has_binary {
        return Ok(writeln!(out, "Binary files differ")?);
    }
    let old = if modes == [0, 0] {
        "/dev/null".into()
    } else {
        name("a/")
    };
    writeln!(out, "--- {old}\n+++ {}", name("b/"))?;
    let (mut starts, mut position) = ([1, 1], 0);
    for hunk in hunks {
        let (skipped, shown) = (&slots[position..hunk.start], &slots[hunk.clone()]);
        write!(out, "@@@")?;
        for (bit, start) in [1, 2].into_iter().zip(&mut starts) {
            let count = |slots: &[Slot]| slots.iter().map(|s| s.lines_of(bit)).sum::<usize>();
            *start += count(skipped);
            write!(out, " -{start},{}", count(shown))?;
            *start += count(shown);
        }
        write!(
            out,
            " +{},{} @@@",
            hunk.start + 1,
            shown.iter().filter_map(|s| s.line).count()
        )?;
        let starts_function =
            |line: &&[u8]| line[0].is_ascii_alphabetic() || b"_$".contains(&line[0]);
        let function = skipped
            .iter()
            .filter_map(|slot| slot.line)
            .rfind(starts_function);
        // git leaves out the last character here.
        let function = function.map(|line| line[..line.len().min(40)].trim_ascii_end());
        if let Some([function @ .., _]) = function.filter(|line| line.len() > 1) {
            out.write_all(&[b" ", function].concat())?;
        }
        writeln!(out)?;
        for slot in shown {
            let dropped = slot
                .dropped
                .iter()
                .map(|(line, mask)| (&line[..], *mask, b'-'));
            for (line, mask, sign) in dropped.chain(slot.line.map(|line| (line, slot.new_to, b'+')))
            {
                let signs = [1, 2].map(|bit| if mask & bit != 0 { sign } else { b' ' });
                out.write_all(&[&signs, line.strip_suffix(b"\n").unwrap_or(line), b"\n"].concat())?;
            }
        }
        position = hunk.end;
    }
    Ok(())
}
