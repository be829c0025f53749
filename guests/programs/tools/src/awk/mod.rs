//! `awk`: POSIX's language with gawk's everyday extensions, over bytes.

mod ast;
mod builtins;
mod evaluate;
mod execute;
mod fields;
mod flow;
mod format;
mod lex;
mod machine;
mod parse;
mod records;
mod redirect;
mod sort;
mod value;

use anyhow::{Context, Result, bail};
use lexopt::prelude::*;

use crate::common::Tool;
use crate::common::args::{self, Values};
use crate::common::input::Input;
use crate::warn;
use machine::Machine;

pub const TOOL: Tool = Tool {
    name: "awk",
    main,
    failure: 2,
    usage: include_str!("usage.txt"),
};

const USAGE_ERROR: u8 = 1;

fn main(args: Vec<String>) -> Result<u8> {
    let (mut sources, mut assignments, mut operands) = (Vec::new(), Vec::new(), Vec::new());
    let mut is_in_place = false;
    let mut parser = args::parser(args);
    while let Some(arg) = parser.next()? {
        match arg {
            Short('F') | Long("field-separator") => {
                assignments.push(format!("FS={}", parser.text()?))
            }
            Short('v') | Long("assign") => assignments.push(parser.text()?),
            Short('e') | Long("source") => sources.push(parser.text()?.into_bytes()),
            Short('f') | Long("file") => {
                let path = parser.text()?;
                sources.push(
                    Input::read_all(&path)
                        .with_context(|| format!("cannot open source file `{path}'"))?,
                );
            }
            Short('i') | Long("include") => match parser.text()?.as_str() {
                "inplace" => is_in_place = true,
                other => bail!("unsupported option '-i {other}'"),
            },
            Long("re-interval") => {}
            Value(first) => {
                operands.push(first.string()?);
                for operand in parser.raw_args()? {
                    operands.push(operand.string()?);
                }
            }
            _ => {
                warn!("{}", args::unsupported(arg));
                return Ok(USAGE_ERROR);
            }
        }
    }
    if sources.is_empty() {
        if operands.is_empty() {
            bail!("no program given. Usage: awk [OPTION]... 'PROGRAM' [FILE]...");
        }
        sources.push(operands.remove(0).into_bytes());
    }
    let program = match parse::parse(&sources.join(&b'\n')) {
        Ok(program) => program,
        Err(error) => {
            warn!("{error:#}");
            return Ok(USAGE_ERROR);
        }
    };
    program.check_calls()?;
    let mut machine = Machine::new(&program, operands, is_in_place)?;
    for assignment in assignments {
        if !machine.assign_from_command_line(&assignment)? {
            bail!("`{assignment}' argument to `-v' not in `var=value' form");
        }
    }
    machine.run()
}
