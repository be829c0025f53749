//! `cmp`.

use std::io::{self, BufRead, Read};

use anyhow::{Context, Result, bail, ensure};
use lexopt::prelude::*;

use crate::common::Tool;
use crate::common::args::{self, Values};
use crate::common::input::Input;
use crate::{say, warn};

pub const TOOL: Tool = Tool {
    name: "cmp",
    main,
    failure: 2,
    usage: "Usage: cmp [-b] [-l | -s] [-i SKIP[:SKIP]] [-n BYTES] FILE [FILE [SKIP [SKIP]]]\n",
};

#[derive(Default)]
struct Options {
    is_silent: bool,
    lists_all: bool,
    shows_bytes: bool,
    limit: Option<u64>,
    skips: [u64; 2],
    paths: Vec<String>,
}

fn parse(args: Vec<String>) -> Result<Options> {
    let mut options = Options::default();
    let mut parser = args::parser(args);
    while let Some(arg) = parser.next()? {
        match arg {
            Short('s') | Long("quiet" | "silent") => options.is_silent = true,
            Short('l') | Long("verbose") => options.lists_all = true,
            Short('b') | Long("print-bytes") => options.shows_bytes = true,
            Short('n') | Long("bytes") => options.limit = Some(parser.number()?),
            Short('i') | Long("ignore-initial") => {
                let skips = parser.text()?;
                let (left, right) = skips.split_once(':').unwrap_or((&skips, &skips));
                options.skips = [args::number(left)?, args::number(right)?];
            }
            Value(operand) if options.paths.len() < 4 => options.paths.push(operand.string()?),
            _ => return Err(args::unsupported(arg)),
        }
    }
    ensure!(
        !(options.is_silent && options.lists_all),
        "options -l and -s are incompatible"
    );
    match options.paths.len() {
        0 => bail!("missing operand"),
        1 => options.paths.push("-".into()),
        _ => {}
    }
    for (skip, operand) in options.skips.iter_mut().zip(options.paths.drain(2..)) {
        *skip = args::number(&operand)?;
    }
    Ok(options)
}

fn main(args: Vec<String>) -> Result<u8> {
    let options = parse(args)?;
    let open = |side: usize| -> Result<_> {
        let mut input =
            Input::open(&options.paths[side]).with_context(|| options.paths[side].clone())?;
        io::copy(
            &mut input.by_ref().take(options.skips[side]),
            &mut io::sink(),
        )?;
        Ok(input.take(options.limit.unwrap_or(u64::MAX)))
    };
    match open(0).and_then(|left| Ok((left, open(1)?))) {
        Ok(_) if options.paths[0] == options.paths[1] && options.skips[0] == options.skips[1] => {
            Ok(0)
        }
        Ok((left, right)) => Ok(differ(&options, left, right)?.into()),
        Err(_) if options.is_silent => Ok(TOOL.failure),
        Err(error) => Err(error),
    }
}

fn differ(options: &Options, mut left: impl BufRead, mut right: impl BufRead) -> Result<bool> {
    let files = options
        .paths
        .iter()
        .flat_map(std::fs::metadata)
        .filter(|found| found.is_file());
    let width = files
        .map(|file| file.len())
        .chain(options.limit)
        .min()
        .unwrap_or(i64::MAX as u64)
        .to_string()
        .len();
    let (mut offset, mut line, mut has_differed) = (0u64, 1, false);
    loop {
        let (ours, theirs) = (left.fill_buf()?, right.fill_buf()?);
        let length = ours.len().min(theirs.len());
        if length == 0 {
            let is_shorter = ours.len() != theirs.len();
            if is_shorter && !options.is_silent {
                warn!(
                    "EOF on {} after byte {offset}",
                    options.paths[usize::from(theirs.is_empty())]
                );
            }
            return Ok(has_differed || is_shorter);
        }
        let are_same = ours[..length] == theirs[..length];
        for at in (0..if are_same { 0 } else { length }).filter(|&at| ours[at] != theirs[at]) {
            let (position, ours_byte, theirs_byte) = (offset + at as u64 + 1, ours[at], theirs[at]);
            let (ours_shown, theirs_shown) = (visible(ours_byte), visible(theirs_byte));
            has_differed = true;
            match (options.lists_all, options.shows_bytes) {
                _ if options.is_silent => return Ok(true),
                (true, false) => say!("{position:>width$} {ours_byte:3o} {theirs_byte:3o}"),
                (true, true) => say!(
                    "{position:>width$} {ours_byte:3o} {ours_shown:<4} {theirs_byte:3o} {theirs_shown}"
                ),
                (false, shows_bytes) => {
                    let line = line + memchr::memchr_iter(b'\n', &ours[..at]).count() as u64;
                    let unit = if shows_bytes || crate::common::text::is_utf8() {
                        "byte"
                    } else {
                        "char"
                    };
                    let bytes = if shows_bytes {
                        format!(" is {ours_byte:3o} {ours_shown} {theirs_byte:3o} {theirs_shown}")
                    } else {
                        String::new()
                    };
                    say!(
                        "{} {} differ: {unit} {position}, line {line}{bytes}",
                        options.paths[0],
                        options.paths[1]
                    );
                    return Ok(true);
                }
            }
        }
        offset += length as u64;
        line += memchr::memchr_iter(b'\n', &ours[..length]).count() as u64;
        left.consume(length);
        right.consume(length);
    }
}

/// As `cat -v` shows it.
fn visible(byte: u8) -> String {
    match byte {
        0x80.. => format!("M-{}", visible(byte - 0x80)),
        ..0x20 | 0x7f => format!("^{}", char::from(byte ^ 0x40)),
        _ => char::from(byte).into(),
    }
}
