//! `patch`. There is no terminal, so each question gets its default answer.

mod apply;
mod hunk;
mod options;
mod parse;
mod target;

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;

use crate::common::Tool;
use crate::common::input::Input;
use crate::say;
use apply::Patcher;

pub const TOOL: Tool = Tool {
    name: "patch",
    main,
    failure: 2,
    usage: include_str!("usage.txt"),
};

fn main(args: Vec<String>) -> Result<u8> {
    let options = options::parse(args)?;
    let source = options.source.as_deref().unwrap_or("-");
    let text =
        Input::read_all(source).with_context(|| format!("Can't open patch file {source}"))?;
    let lines: Vec<_> = text
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(&text)
        .lines_with_terminator()
        .collect();
    let (mut patches, mut patcher) = (parse::Parser::new(&lines, &options), Patcher::new(&options));
    let (mut has_found, mut has_failed) = (false, false);
    while let Some(patch) = patches.next_patch()? {
        has_found = true;
        has_failed |= !patcher.apply(patch)?;
    }
    ensure!(
        has_found || text.is_empty(),
        "Only garbage was found in the patch input."
    );
    if options.is_verbose {
        say!("done");
    }
    Ok(has_failed.into())
}
