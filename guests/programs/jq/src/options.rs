use std::fs;

use anyhow::{Context, Result, bail, ensure};
use lexopt::prelude::*;

use crate::json::Style;
use crate::value::Value as Json;

pub const USAGE: &str = "\
Usage: jq [OPTION]... FILTER [FILE]...
Input:     -n -R -s  --stream  -f FILE
Output:    -c -r -j -a -S -C -M -e  --tab  --indent NUM  --raw-output0
Variables: --arg NAME TEXT  --argjson NAME JSON  --slurpfile NAME FILE  --rawfile NAME FILE
           --args  --jsonargs
";

#[derive(Default)]
pub struct Options {
    pub filter: String,
    pub paths: Vec<String>,
    pub named: Vec<(String, Json)>,
    pub positional: Vec<Json>,
    pub style: Style,
    pub terminator: &'static str,
    pub has_null_input: bool,
    pub has_raw_input: bool,
    pub has_raw_output: bool,
    pub slurps: bool,
    pub streams: bool,
    pub sets_status: bool,
}

pub enum Request {
    Run(Options),
    Print(&'static str),
}

fn read(path: &str) -> Result<String> {
    Ok(
        String::from_utf8_lossy(&fs::read(path).with_context(|| format!("Could not open {path}"))?)
            .into_owned(),
    )
}

pub fn parse() -> Result<Request> {
    let mut options = Options {
        terminator: "\n",
        style: Style {
            indent: "  ".into(),
            ..Style::default()
        },
        ..Options::default()
    };
    let (mut filter, mut is_in_file) = (None, false);
    let mut read_positional: Option<fn(&str) -> Result<Json>> = None;
    let mut parser = lexopt::Parser::from_env();
    loop {
        // A filter such as `-1` or `-.a` is not an option.
        let is_operand = |word: &std::ffi::OsStr| matches!(word.as_encoded_bytes(), [b'-', next, ..] if *next != b'-' && !next.is_ascii_alphabetic());
        let operand = parser
            .try_raw_args()
            .and_then(|mut words| words.next_if(is_operand));
        let Some(arg) =
            operand.map_or_else(|| parser.next(), |operand| Ok(Some(Value(operand))))?
        else {
            break;
        };
        match arg {
            Short('n') | Long("null-input") => options.has_null_input = true,
            Short('R') | Long("raw-input") => options.has_raw_input = true,
            Short('s') | Long("slurp") => options.slurps = true,
            Long("stream") => options.streams = true,
            Short('f') | Long("from-file") => is_in_file = true,
            Short('c') | Long("compact-output") => options.style.indent.clear(),
            Long("tab") => options.style.indent = "\t".into(),
            Long("indent") => {
                let width = parser.value()?.parse()?;
                ensure!(width <= 7, "--indent takes a number up to 7");
                options.style.indent = " ".repeat(width);
            }
            Short('r') | Long("raw-output") => options.has_raw_output = true,
            Short('j') | Long("join-output") => {
                (options.has_raw_output, options.terminator) = (true, "")
            }
            Long("raw-output0") => (options.has_raw_output, options.terminator) = (true, "\0"),
            Short('a') | Long("ascii-output") => options.style.is_ascii = true,
            Short('S') | Long("sort-keys") => options.style.sorts_keys = true,
            Short('e') | Long("exit-status") => options.sets_status = true,
            Short('C') | Long("color-output") => options.style.is_colored = true,
            Short('M') | Long("monochrome-output") => options.style.is_colored = false,
            // Output is flushed before every wait for input.
            Long("unbuffered") => {}
            Long(kind @ ("arg" | "argjson" | "slurpfile" | "rawfile")) => {
                let kind = kind.to_owned();
                let (name, text) = (parser.value()?.string()?, parser.value()?.string()?);
                let value = match kind.as_str() {
                    "arg" => Ok(text.into()),
                    "rawfile" => Ok(read(&text)?.into()),
                    "argjson" => serde_json::from_str(&text),
                    _ => serde_json::Deserializer::from_str(
                        read(&text)?.trim_start_matches('\u{feff}'),
                    )
                    .into_iter::<Json>()
                    .collect(),
                };
                options.named.push((
                    name,
                    value.with_context(|| format!("invalid JSON text passed to --{kind}"))?,
                ));
            }
            Long("args") => read_positional = Some(|text| Ok(text.into())),
            Long("jsonargs") => {
                read_positional = Some(|text| {
                    serde_json::from_str(text).context("invalid JSON text passed to --jsonargs")
                })
            }
            Short('h') | Long("help") => return Ok(Request::Print(USAGE)),
            Short('V') | Long("version") => return Ok(Request::Print("jq-1.6 (cohab, on jaq)\n")),
            Value(operand) => match (&filter, read_positional) {
                (None, _) => filter = Some(operand.string()?),
                (_, Some(read)) => options.positional.push(read(&operand.string()?)?),
                (_, None) => options.paths.push(operand.string()?),
            },
            Short(letter) => bail!("unsupported option '-{letter}'"),
            Long(name) => bail!("unsupported option '--{name}'"),
        }
    }
    options.filter = if is_in_file {
        read(&filter.context("-f needs a file")?)?
    } else {
        filter.unwrap_or_default()
    };
    Ok(Request::Run(options))
}
