//! `patch`. There is no terminal, so each question gets its default answer.

mod apply;
mod hunk;
mod parse;

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use lexopt::prelude::*;

use crate::common::Tool;
use crate::common::args::{self, Values};
use crate::common::input::Input;
use apply::{Options, Patcher};

pub const TOOL: Tool = Tool {
    name: "patch",
    main,
    failure: 2,
    usage: include_str!("usage.txt"),
};

fn main(args: Vec<String>) -> Result<u8> {
    let mut options = Options {
        fuzz: 2,
        backs_up_mismatch: true,
        backup_suffix: ".orig".into(),
        ..Options::default()
    };
    let (mut source, mut keeps_cr) = (None, false);
    let mut parser = args::parser(args);
    while let Some(arg) = parser.next()? {
        match arg {
            Short('p') | Long("strip") => options.strip = Some(parser.number()?),
            Short('F') | Long("fuzz") => options.fuzz = parser.number()?,
            Short('i') | Long("input") => source = Some(parser.text()?),
            Short('o') | Long("output") => options.output = Some(parser.text()?),
            Short('r') | Long("reject-file") => options.reject_file = Some(parser.text()?),
            Short('z') | Long("suffix") => options.backup_suffix = parser.text()?,
            Short('d') | Long("directory") => {
                let directory = parser.text()?;
                std::env::set_current_dir(&directory)
                    .with_context(|| format!("Can't change to directory {directory}"))?;
            }
            Short('R') | Long("reverse") => options.reverses = true,
            Short('N') | Long("forward") => options.is_forward_only = true,
            Short('E') | Long("remove-empty-files") => options.removes_empty = true,
            Short('b') | Long("backup") => options.backs_up = true,
            Long("backup-if-mismatch") => options.backs_up_mismatch = true,
            Long("no-backup-if-mismatch") => options.backs_up_mismatch = false,
            Short('f') | Long("force") => options.forces = true,
            Short('t') | Long("batch") => options.is_batch = true,
            Short('l') | Long("ignore-whitespace") => options.ignores_spaces = true,
            Short('s') | Long("silent" | "quiet") => options.is_silent = true,
            Long("dry-run") => options.is_dry_run = true,
            Long("binary") => keeps_cr = true,
            // The format is plain from the patch itself.
            Short('u' | 'c' | 'n') | Long("unified" | "context" | "normal") => {}
            Value(path) if options.target.is_none() => options.target = Some(path.string()?),
            Value(path) if source.is_none() => source = Some(path.string()?),
            _ => return Err(args::unsupported(arg)),
        }
    }
    let source = source.as_deref().unwrap_or("-");
    let text =
        Input::read_all(source).with_context(|| format!("Can't open patch file {source}"))?;
    let lines: Vec<_> = text
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(&text)
        .lines_with_terminator()
        .collect();
    let (mut patches, mut patcher) = (parse::Parser::new(&lines, keeps_cr), Patcher::new(&options));
    let (mut has_found, mut has_failed) = (false, false);
    while let Some(patch) = patches.next_patch()? {
        has_found = true;
        has_failed |= !patcher.apply(patch)?;
    }
    ensure!(
        has_found || text.is_empty(),
        "Only garbage was found in the patch input."
    );
    Ok(has_failed.into())
}
