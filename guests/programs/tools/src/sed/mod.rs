//! `sed`.

mod editor;
mod parse;
mod renamer;
mod script;
mod streams;
mod substitute;

use anyhow::{Context, Result, bail};
use lexopt::prelude::*;

use crate::common::Tool;
use crate::common::args::{self, Values};
use crate::common::input::Input;
use crate::common::regex::Syntax;
use crate::warn;
pub use renamer::Renamer;
use streams::{IO_FAILURE, Settings};

pub const TOOL: Tool = Tool {
    name: "sed",
    main,
    failure: 1,
    usage: include_str!("usage.txt"),
};

fn main(args: Vec<String>) -> Result<u8> {
    let mut settings = Settings {
        terminator: b'\n',
        line_width: 70,
        ..Settings::default()
    };
    let mut syntax = Syntax::Basic;
    let mut pieces = Vec::new();
    let mut paths = Vec::new();
    let mut parser = args::parser(args);
    while let Some(arg) = parser.next()? {
        match arg {
            Short('n') | Long("quiet" | "silent") => settings.is_quiet = true,
            Short('E' | 'r') | Long("regexp-extended") => syntax = Syntax::Extended,
            Short('e') | Long("expression") => pieces.push(parser.text()?.into_bytes()),
            Short('f') | Long("file") => {
                let path = parser.text()?;
                let mut piece =
                    Input::read_all(&path).with_context(|| format!("couldn't open file {path}"))?;
                piece.pop_if(|last| *last == b'\n');
                pieces.push(piece);
            }
            Short('i') | Long("in-place") => {
                settings.backup_suffix =
                    parser.attached_text()?.filter(|suffix| !suffix.is_empty());
                (settings.is_in_place, settings.is_separate) = (true, true);
            }
            Short('s') | Long("separate") => settings.is_separate = true,
            Short('z') | Long("null-data" | "zero-terminated") => settings.terminator = 0,
            Short('u') | Long("unbuffered") => settings.is_unbuffered = true,
            Short('l') | Long("line-length") => settings.line_width = parser.number()?,
            Long("follow-symlinks") => settings.follows_links = true,
            // No line end is ever translated.
            Short('b') | Long("binary") => {}
            Value(path) => paths.push(path.string()?),
            _ => return Err(args::unsupported(arg)),
        }
    }
    if pieces.is_empty() {
        if paths.is_empty() {
            bail!("no script given. Usage: sed [OPTION]... SCRIPT [FILE]...");
        }
        pieces.push(paths.remove(0).into_bytes());
    }
    let source = pieces.join(&b'\n');
    settings.is_quiet |= source == b"#n" || source.starts_with(b"#n\n");
    let script = parse::parse(&source, syntax)?;
    if paths.is_empty() {
        if settings.is_in_place {
            warn!("no input files");
            return Ok(IO_FAILURE);
        }
        paths.push("-".into());
    }
    match editor::run(&script, &settings, paths) {
        Err(error) if error.is::<std::io::Error>() => {
            warn!("{error:#}");
            Ok(IO_FAILURE)
        }
        result => result,
    }
}
