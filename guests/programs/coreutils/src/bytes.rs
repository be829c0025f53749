//! `xxd` and `hexdump -C`.

use std::fmt::Write as _;
use std::io::{self, BufRead, Read, Write};

use uucore::error::UResult;

use crate::cli::{Arguments, fail, open, with_stdout};

/// Calls `print` with the offset and bytes of each row, and returns the offset of the end.
fn each_row(
    arguments: &Arguments,
    width: u64,
    mut print: impl FnMut(u64, &[u8]) -> io::Result<()>,
) -> UResult<u64> {
    let [path] = arguments.operands_or("-")[..] else {
        return fail("only one file is supported");
    };
    let mut input = open(path)?;
    let mut offset = io::copy(
        &mut input.by_ref().take(arguments.size("skip")?.unwrap_or(0)),
        &mut io::sink(),
    )?;
    let (mut input, mut row) = (
        input.take(arguments.size("length")?.unwrap_or(u64::MAX)),
        Vec::new(),
    );
    while input.by_ref().take(width).read_to_end(&mut row)? > 0 {
        print(offset, &row)?;
        offset += row.len() as u64;
        row.clear();
    }
    Ok(offset)
}

/// Two digits a byte, with a blank between groups.
fn hex(bytes: &[u8], group: usize) -> String {
    let mut text = String::new();
    for (index, byte) in bytes.iter().enumerate() {
        _ = write!(
            text,
            "{}{byte:02x}",
            if index > 0 && index % group == 0 {
                " "
            } else {
                ""
            }
        );
    }
    text
}

fn printable(bytes: &[u8]) -> String {
    bytes
        .iter()
        .map(|&byte| {
            if (b' '..=b'~').contains(&byte) {
                byte.into()
            } else {
                '.'
            }
        })
        .collect()
}

pub fn xxd() -> UResult<()> {
    let arguments = Arguments::parse(
        &[
            "p,plain",
            "r,revert",
            "u,upper",
            "c,cols=",
            "g,groupsize=",
            "l,length=",
            "s,skip=",
        ],
        1,
    );
    let is_plain = arguments.has("plain");
    if arguments.has("revert") {
        if let Some(option) = arguments.last_of(&["cols", "length", "skip"]) {
            return fail(format!("--{option}: not supported with -r"));
        }
        return revert(&arguments, is_plain);
    }
    let width = match arguments.size("cols")? {
        None if is_plain => 30,
        Some(0) if is_plain => u64::MAX,
        None | Some(0) => 16,
        Some(width) if width <= 256 || is_plain => width,
        Some(_) => return fail("invalid number of columns (max. 256)"),
    };
    let group = match arguments.size("groupsize")?.unwrap_or(2) {
        group @ 1..=256 if !is_plain => group as usize,
        _ => usize::MAX,
    };
    with_stdout(|out| {
        each_row(&arguments, width, |offset, row| {
            let digits = if arguments.has("upper") {
                hex(row, group).to_uppercase()
            } else {
                hex(row, group)
            };
            if is_plain {
                return writeln!(out, "{digits}");
            }
            let columns = 2 * width as usize + (width as usize - 1) / group;
            writeln!(out, "{offset:08x}: {digits:columns$}  {}", printable(row))
        })
        .map(drop)
    })
}

fn revert(arguments: &Arguments, is_plain: bool) -> UResult<()> {
    let [path] = arguments.operands_or("-")[..] else {
        return fail("an output file is not supported: use >");
    };
    let (mut written, mut high) = (0, None);
    with_stdout(|out| {
        for line in open(path)?.lines() {
            let line = line?;
            let mut digits = line.as_str();
            if !is_plain && let Some((offset, rest)) = line.split_once(':') {
                if u64::from_str_radix(offset, 16) != Ok(written) {
                    return fail(format!("{offset}: gaps in a dump are not supported"));
                }
                digits = rest.trim_start().split("  ").next().unwrap_or_default();
            } else if !is_plain {
                continue;
            }
            for digit in digits
                .replace("0x", "")
                .chars()
                .filter_map(|c| c.to_digit(16))
            {
                match high.take() {
                    Some(high) => written += out.write(&[(high * 16 + digit) as u8])? as u64,
                    None => high = Some(digit),
                }
            }
        }
        Ok(())
    })
}

pub fn hexdump() -> UResult<()> {
    let arguments = Arguments::parse(
        &["C,canonical", "v,no-squeezing", "n,length=", "s,skip="],
        1,
    );
    if !arguments.has("canonical") {
        return fail("only -C is supported: use od for other formats");
    }
    let (mut previous, mut is_repeating) = (Vec::new(), false);
    with_stdout(|out| {
        let end = each_row(&arguments, 16, |offset, row| {
            let was_repeating = std::mem::replace(
                &mut is_repeating,
                previous == row && !arguments.has("no-squeezing"),
            );
            previous = row.into();
            let (left, right) = row.split_at(row.len().min(8));
            match (is_repeating, was_repeating) {
                (false, _) => writeln!(
                    out,
                    "{offset:08x}  {:23}  {:23}  |{}|",
                    hex(left, 1),
                    hex(right, 1),
                    printable(row)
                ),
                (true, false) => writeln!(out, "*"),
                (true, true) => Ok(()),
            }
        })?;
        Ok(if end > 0 {
            writeln!(out, "{end:08x}")
        } else {
            Ok(())
        }?)
    })
}
