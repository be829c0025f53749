//! Reads patches, with diffy.

use bstr::ByteSlice;
use diffy::patch_set::{FileMode, FileOperation, ParseOptions, PatchKind, PatchSet};
use diffy::{Hunk, Line, Patch};

use crate::args::Args;
use crate::failure::Result;
use crate::file::{EXECUTABLE, LINK, REGULAR, SUBMODULE};
use crate::output::text;

/// One file's patch. With `-R` its fields are already reversed, except for the body.
pub struct FilePatch<'a> {
    /// None if it creates the file.
    pub from: Option<String>,
    /// None if it deletes the file.
    pub to: Option<String>,
    pub is_copy: bool,
    pub mode: Option<u32>,
    /// The start of the id of the blob that it was made against.
    pub base: Option<String>,
    pub body: PatchKind<'a, [u8]>,
    is_reversed: bool,
}

impl FilePatch<'_> {
    /// None of them in a binary patch.
    pub fn hunks(&self) -> Vec<Hunk<'_, [u8]>> {
        let hunks = self.body.as_text().into_iter().flat_map(Patch::hunks);
        hunks
            .map(|hunk| {
                if self.is_reversed {
                    hunk.reverse()
                } else {
                    hunk.clone()
                }
            })
            .collect()
    }

    pub fn lines(&self) -> Vec<Line<'_, [u8]>> {
        self.hunks().iter().flat_map(Hunk::lines).copied().collect()
    }

    /// The file that it renames or copies.
    pub fn source(&self) -> Option<&str> {
        self.from
            .as_deref()
            .filter(|_| self.to.is_some() && self.to != self.from)
    }

    /// Whether a line that it looks for ends with CR and LF.
    pub fn expects_crlf(&self) -> bool {
        let mut lines = self.lines().into_iter();
        lines.any(
            |line| matches!(line, Line::Context(old) | Line::Delete(old) if old.ends_with(b"\r\n")),
        )
    }

    pub fn path(&self) -> &str {
        self.to
            .as_deref()
            .or(self.from.as_deref())
            .unwrap_or_default()
    }
}

/// `prefix` is the current directory, at which the paths of a patch without git's headers start.
pub fn parse<'a>(whole: &'a [u8], args: &Args, prefix: &str) -> Result<Vec<FilePatch<'a>>> {
    let headers = whole
        .find_iter("diff --git ")
        .filter(|&at| at == 0 || whole[at - 1] == b'\n');
    let bounds: Vec<_> = [0]
        .into_iter()
        .chain(headers)
        .chain([whole.len()])
        .collect();
    let (reverses, mut patches) = (args.has("reverse"), Vec::new());
    for section in bounds.windows(2).map(|bounds| &whole[bounds[0]..bounds[1]]) {
        let is_git = section.starts_with(b"diff --git ");
        let plain: Vec<_> = plain_starts(section)
            .skip(is_git.into())
            .chain([section.len()])
            .collect();
        let pieces = is_git
            .then(|| (&section[..plain[0]], ParseOptions::gitdiff(), ""))
            .into_iter();
        let pieces = pieces.chain(
            plain
                .windows(2)
                .map(|b| (&section[b[0]..b[1]], ParseOptions::unidiff(), prefix)),
        );
        for (piece, options, prefix) in pieces {
            let start = patches.len();
            for patch in PatchSet::parse_bytes(piece, options) {
                match patch {
                    Ok(patch) => patches.push(convert(patch, piece, args, prefix)?),
                    Err(error) => exit!(128, "error: corrupt patch: {error}"),
                }
            }
            check_whole(piece, &patches[start..])?;
        }
    }
    if patches.is_empty() && !args.has("allow-empty") {
        exit!(
            128,
            "error: No valid patches in input (allow with \"--allow-empty\")"
        );
    }
    if reverses {
        patches.reverse();
    }
    Ok(patches)
}

/// Refuses a damaged patch. diffy would treat the text after a hunk with wrong counts as a comment,
/// and a truncated line as a whole one.
fn check_whole(source: &[u8], patches: &[FilePatch]) -> Result {
    let hunks: Vec<_> = patches.iter().flat_map(FilePatch::hunks).collect();
    let mut headers = source.lines().filter(|line| line.starts_with(b"@@ -"));
    if let Some(header) = headers.nth(hunks.len()) {
        exit!(
            128,
            "error: patch fragment without header: {}",
            text(header)
        );
    }
    let last = hunks.last().and_then(|hunk| hunk.lines().last());
    if let Some(Line::Context(line) | Line::Delete(line) | Line::Insert(line)) = last
        && !line.ends_with(b"\n")
        && line.as_ptr_range().end == source.as_ptr_range().end
    {
        exit!(128, "error: corrupt patch: its last line has no newline");
    }
    let is_idle = |patch: &&FilePatch| {
        patch.from == patch.to
            && patch.mode.is_none()
            && !patch.body.is_binary()
            && patch.hunks().is_empty()
    };
    match patches.iter().find(is_idle) {
        Some(patch) => exit!(128, "error: the patch for {} has no hunks", patch.path()),
        None => Ok(()),
    }
}

/// Where a `---` line is followed by a `+++` line and a hunk.
fn plain_starts(text: &[u8]) -> impl Iterator<Item = usize> {
    text.find_iter("--- ").filter(|&at| {
        let mut lines = text[at..].lines().skip(1);
        (at == 0 || text[at - 1] == b'\n')
            && ["+++ ", "@@ -"]
                .iter()
                .all(|start| lines.next().is_some_and(|line| line.starts_with_str(start)))
    })
}

/// `diff -N` dates a missing file at the epoch, in the local time zone.
fn is_absent(patch: &[u8], start: &str) -> bool {
    let line = patch.lines().find(|line| line.starts_with_str(start));
    let date = line
        .and_then(|line| line.rsplit_once_str("\t"))
        .map(|(_, date)| text(date));
    date.and_then(|date| jiff::Timestamp::strptime("%F %T%.f %z", date).ok())
        == Some(jiff::Timestamp::UNIX_EPOCH)
}

fn convert<'a>(
    patch: diffy::patch_set::FilePatch<'a, [u8]>,
    source: &[u8],
    args: &Args,
    prefix: &str,
) -> Result<FilePatch<'a>> {
    let levels: usize = args.number("p")?.unwrap_or(1);
    let root = args.value("directory").map_or(String::new(), |root| {
        format!("{}/", root.trim_end_matches('/'))
    });
    let name = |path: &[u8], levels: usize| {
        let path = text(path);
        match path.splitn(levels.saturating_add(1), '/').nth(levels) {
            Some(rest) => Result::Ok(Some(format!("{prefix}{root}{rest}"))),
            // Without `-p`, git strips nothing from a name that has no directory.
            None if !args.has("p") => Ok(Some(format!("{prefix}{root}{path}"))),
            None => exit!(
                128,
                "error: '{path}' lacks {levels} leading pathname components"
            ),
        }
    };
    let (mut from, mut to) = match patch.operation() {
        FileOperation::Create(path) => (None, name(path, levels)?),
        FileOperation::Delete(path) => (name(path, levels)?, None),
        FileOperation::Modify { original, modified } => {
            // As in `diff -u f f.new` and `diff -u f.orig f`.
            let path = name(
                if modified.starts_with(original) {
                    original
                } else {
                    modified
                },
                levels,
            )?;
            (
                path.clone().filter(|_| !is_absent(source, "--- ")),
                path.filter(|_| !is_absent(source, "+++ ")),
            )
        }
        FileOperation::Rename { from, to } | FileOperation::Copy { from, to } => (
            name(from, levels.saturating_sub(1))?,
            name(to, levels.saturating_sub(1))?,
        ),
    };
    let reverses = args.has("reverse");
    if reverses {
        (from, to) = (to, from);
    }
    let mode = if reverses {
        patch.old_mode()
    } else {
        patch.new_mode()
    };
    let header = source.lines().take_while(|line| !line.starts_with(b"@@ "));
    let ids = header
        .filter_map(|line| line.strip_prefix(b"index "))
        .next()
        .map(text);
    let ids = ids
        .as_deref()
        .and_then(|ids| ids.split(' ').next()?.split_once(".."));
    Ok(FilePatch {
        from,
        to,
        is_copy: patch.operation().is_copy(),
        mode: mode.map(|mode| match mode {
            FileMode::Regular => REGULAR,
            FileMode::Executable => EXECUTABLE,
            FileMode::Symlink => LINK,
            FileMode::Gitlink => SUBMODULE,
        }),
        base: ids.map(|(old, new)| if reverses { new } else { old }.to_owned()),
        body: patch.into_patch(),
        is_reversed: reverses,
    })
}

/// Rewrites each hunk's header with the numbers of lines that it really has.
pub fn recount(patch: &[u8]) -> Vec<u8> {
    let (mut result, lines) = (
        Vec::new(),
        patch.lines_with_terminator().collect::<Vec<_>>(),
    );
    for (index, line) in lines.iter().enumerate() {
        let header = text(line);
        let mut ranges = header
            .split(' ')
            .skip(1)
            .map(|range| range.split(',').next().unwrap_or(range));
        let (true, Some(old), Some(new)) =
            (header.starts_with("@@ -"), ranges.next(), ranges.next())
        else {
            result.extend(*line);
            continue;
        };
        let starts_file = |at: usize| {
            lines[at].starts_with(b"--- ")
                && lines.get(at + 1).is_some_and(|l| l.starts_with(b"+++ "))
        };
        let body = (index + 1..lines.len())
            .take_while(|&at| b" \n+-\\".contains(&lines[at][0]) && !starts_file(at));
        let count = |signs: &[u8]| {
            body.clone()
                .filter(|&at| signs.contains(&lines[at][0]))
                .count()
        };
        result.extend(format!("@@ {old},{} {new},{} @@\n", count(b" \n-"), count(b" \n+")).bytes());
    }
    result
}
