//! `file`: what a file holds, in the words of file 5.44.

mod binary;
mod text;
mod verdict;

use std::fs;
use std::io::{self, Read};

use anyhow::{Result, ensure};
use lexopt::{Arg::*, ValueExt};

use crate::common::input::Input;
use crate::common::{Tool, args, stderr};
use crate::{put, say};
use verdict::Verdict;

pub const TOOL: Tool = Tool {
    name: "file",
    main,
    failure: 1,
    usage: "Usage: file [-b -i -L -h -N -E] [--mime-type] [--mime-encoding] FILE...\n",
};

/// How much of a file is examined.
const EXAMINED: usize = 7 << 20;

fn main(arguments: Vec<String>) -> Result<u8> {
    let (mut is_brief, mut follows, mut pads, mut is_strict) = (false, false, true, false);
    let (mut shows_type, mut shows_charset) = (false, false);
    let mut paths = Vec::new();
    let mut parser = args::parser(arguments);
    while let Some(arg) = parser.next()? {
        match arg {
            Short('b') | Long("brief") => is_brief = true,
            Short('i') | Long("mime") => (shows_type, shows_charset) = (true, true),
            Long("mime-type") => shows_type = true,
            Long("mime-encoding") => shows_charset = true,
            Short('L') | Long("dereference") => follows = true,
            Short('h') | Long("no-dereference") => follows = false,
            Short('N') | Long("no-pad") => pads = false,
            Short('E') => is_strict = true,
            Value(path) => paths.push(path.string()?),
            other => return Err(args::unsupported(other)),
        }
    }
    ensure!(!paths.is_empty(), "missing operand");
    let widths = paths.iter().map(|path| path.chars().count() + 1);
    let width = widths.max().filter(|_| pads).unwrap_or(0);
    let mut status = 0;
    for path in &paths {
        if !is_brief {
            let name = if path == "-" { "/dev/stdin" } else { path };
            let padding = " ".repeat(width.saturating_sub(name.chars().count() + 1));
            put!("{name}:{padding} ");
        }
        match examine(path, follows) {
            Ok(found) => match (shows_type, shows_charset) {
                (true, true) => say!("{}; charset={}", found.mime, found.charset),
                (true, false) => say!("{}", found.mime),
                (false, true) => say!("{}", found.charset),
                (false, false) => say!("{}", found.description),
            },
            Err(error) if is_strict => {
                say!("ERROR: cannot stat `{path}' ({})", stderr::plain(error));
                status = 1;
            }
            Err(error) => say!("cannot open `{path}' ({})", stderr::plain(error)),
        }
    }
    Ok(status)
}

fn examine(path: &str, follows: bool) -> io::Result<Verdict> {
    let is_file = !matches!(path, "-" | "/dev/stdin");
    if is_file {
        if !follows && fs::symlink_metadata(path)?.is_symlink() {
            let state = if fs::metadata(path).is_ok() {
                ""
            } else {
                "broken "
            };
            let description = format!("{state}symbolic link to {}", fs::read_link(path)?.display());
            return Ok(Verdict::binary(description, "inode/symlink"));
        }
        let metadata = fs::metadata(path)?;
        if metadata.is_dir() {
            return Ok(Verdict::binary("directory", "inode/directory"));
        }
        if !metadata.is_file() {
            return Ok(Verdict::binary("special file", "application/octet-stream"));
        }
    }
    let mut bytes = Vec::new();
    Input::open(path)?
        .take(EXAMINED as u64)
        .read_to_end(&mut bytes)?;
    let is_whole = bytes.len() < EXAMINED;
    Ok(match bytes.len() {
        0 => Verdict::binary("empty", "inode/x-empty"),
        1 => Verdict::binary("very short file (no magic)", "application/octet-stream"),
        _ => match text::examine(&bytes, is_whole) {
            Some(found) if bytes.starts_with(b"%PDF-") => Verdict {
                charset: found.charset,
                ..binary::examine(&bytes, false)
            },
            Some(found) => found,
            None => binary::examine(&bytes, is_whole && is_file),
        },
    })
}
