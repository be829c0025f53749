//! Finds the lines that differ.

use std::borrow::Cow;
use std::ops::Range;

use bstr::ByteSlice;
use gix_imara_diff::{Algorithm, Diff, InternedInput};

use super::options::{Options, Spaces};
use crate::common::text::is_space;

#[derive(Clone)]
pub struct Change {
    pub old: Range<usize>,
    pub new: Range<usize>,
    /// By `-B` or `-I`. It is still shown if it lies next to a change that counts.
    pub is_ignored: bool,
}

pub fn find(old: &[&[u8]], new: &[&[u8]], options: &Options) -> Vec<Change> {
    // As in GNU diff, a change can slide into the common start and end only as far as its context.
    let start = old
        .iter()
        .zip(new)
        .take_while(|(old, new)| old == new)
        .count()
        .saturating_sub(options.context);
    let common_end = old[start..]
        .iter()
        .rev()
        .zip(new[start..].iter().rev())
        .take_while(|(old, new)| old == new);
    let end = common_end.count().saturating_sub(options.context);
    let mut input = InternedInput::default();
    input.update_before(
        old[start..old.len() - end]
            .iter()
            .map(|line| essence(line, options)),
    );
    input.update_after(
        new[start..new.len() - end]
            .iter()
            .map(|line| essence(line, options)),
    );
    let mut diff = Diff::compute(
        if options.is_minimal {
            Algorithm::MyersMinimal
        } else {
            Algorithm::Myers
        },
        &input,
    );
    diff.postprocess_no_heuristic(&input);
    let widen = |range: Range<u32>| start + range.start as usize..start + range.end as usize;
    diff.hunks()
        .map(|hunk| {
            let (before, after) = (widen(hunk.before), widen(hunk.after));
            let is_ignored = old[before.clone()]
                .iter()
                .chain(&new[after.clone()])
                .all(|line| is_ignored(line, options));
            Change {
                old: before,
                new: after,
                is_ignored,
            }
        })
        .collect()
}

/// What is left of a line once the differences that don't count are gone.
fn essence<'a>(line: &'a [u8], options: &Options) -> Cow<'a, [u8]> {
    let trimmed = || {
        &line[..line
            .iter()
            .rposition(|&byte| !is_space(byte))
            .map_or(0, |last| last + 1)]
    };
    let mut essence = match options.spaces {
        Spaces::Exact => Cow::Borrowed(line),
        Spaces::Trailing => Cow::Borrowed(trimmed()),
        Spaces::Amount => {
            let runs = trimmed().chunk_by(|&left, &right| is_space(left) && is_space(right));
            runs.map(|run| if is_space(run[0]) { b' ' } else { run[0] })
                .collect()
        }
        Spaces::All => line
            .iter()
            .copied()
            .filter(|&byte| !is_space(byte))
            .collect(),
    };
    if options.ignores_case {
        essence.to_mut().make_ascii_lowercase();
    }
    essence
}

fn is_ignored(line: &[u8], options: &Options) -> bool {
    let content = line.strip_suffix(b"\n").unwrap_or(line);
    options.ignores_blank_lines && essence(content, options).is_empty()
        || options
            .ignored_lines
            .iter()
            .any(|regex| regex.is_match(content))
}

pub fn lines(text: &[u8]) -> Vec<&[u8]> {
    text.lines_with_terminator().collect()
}

/// Groups the changes whose contexts touch, and drops the groups in which none counts.
pub fn hunks(changes: &[Change], context: usize) -> impl Iterator<Item = &[Change]> {
    let are_close = move |left: &Change, right: &Change| {
        right.old.start - left.old.end
            < if right.is_ignored {
                context
            } else {
                2 * context + 1
            }
    };
    changes
        .chunk_by(are_close)
        .filter(|hunk| hunk.iter().any(|change| !change.is_ignored))
}
