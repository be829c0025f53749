//! `jq`: jaq's interpreter over values that behave as jq's do.

mod compile;
mod input;
mod json;
mod natives;
mod options;
mod output;
mod paths;
mod value;

use jaq_core::{Ctx, Filter, ValT, Vars};
use libc_fixes as _;

use natives::Data;
use options::{Options, Request};
use value::Value;

const FALSE_RESULT: u8 = 1;
const USAGE_ERROR: u8 = 2;
const COMPILE_ERROR: u8 = 3;
const NO_RESULT: u8 = 4;
const PARSE_ERROR: u8 = 4;
const RUN_ERROR: u8 = 5;

fn main() {
    cohab_guest::program::run(|| {
        let code = match options::parse() {
            Ok(Request::Run(options)) => run(&options),
            Ok(Request::Print(text)) => {
                output::write(|out| out.push_str(text));
                0
            }
            Err(error) => fail(USAGE_ERROR, format_args!("jq: error: {error:#}")),
        };
        output::flush();
        code
    })
}

fn fail(code: u8, message: std::fmt::Arguments) -> u8 {
    output::warn(format_args!("{message}\n"));
    code
}

fn variables(options: &Options) -> (Vec<String>, Vec<Value>) {
    let named = || {
        options
            .named
            .iter()
            .map(|(name, value)| (name.as_str(), value.clone()))
    };
    let environment: Vec<_> = std::env::vars().collect();
    let built_in = [
        (
            "ENV",
            Value::object(
                environment
                    .iter()
                    .map(|(name, value)| (name.as_str(), value.as_str().into())),
            ),
        ),
        (
            "ARGS",
            Value::object([
                ("positional", options.positional.iter().cloned().collect()),
                ("named", Value::object(named())),
            ]),
        ),
    ];
    built_in
        .into_iter()
        .chain(named())
        .map(|(name, value)| (format!("${name}"), value))
        .unzip()
}

fn run(options: &Options) -> u8 {
    let (names, values) = variables(options);
    let filter = match compile::compile(&options.filter, &names) {
        Ok(filter) => filter,
        Err(error) => return fail(COMPILE_ERROR, format_args!("jq: error: {error}")),
    };
    input::open(options);
    let context = Ctx::<Data>::new(&filter.lut, Vars::new(values));
    let mut null = std::iter::once(Ok(Value::Null));
    let mut code = 0;
    while let Some(value) = if options.has_null_input {
        null.next()
    } else {
        input::next()
    } {
        match value.map(|value| process(&filter, context.clone(), value, options)) {
            Ok(Ok(status)) => code = status,
            Ok(Err(Halt(code))) => return code,
            Err(error) => return fail(PARSE_ERROR, format_args!("jq: parse error: {error}")),
        }
    }
    if input::has_skipped_file() {
        USAGE_ERROR
    } else {
        code
    }
}

struct Halt(u8);

/// Prints the results for one input, and returns the exit code for it being the last.
fn process<'a>(
    filter: &'a Filter<Data>,
    context: Ctx<'a, Data>,
    value: Value,
    options: &Options,
) -> Result<u8, Halt> {
    let mut status = NO_RESULT;
    for result in filter.id.run((context, value)) {
        let value = match result {
            Ok(value) => value,
            Err(exception) => {
                let error = exception
                    .get_err()
                    .map_err(|halt| Halt(halt.get_halt().map_or(RUN_ERROR, |code| code as u8)))?;
                let place = format!(
                    "{}:{}",
                    input::file_name().as_deref().unwrap_or("<stdin>"),
                    input::line_number()
                );
                return Ok(match error.into_val() {
                    Value::String(message) => {
                        fail(RUN_ERROR, format_args!("jq: error (at {place}): {message}"))
                    }
                    other => fail(
                        RUN_ERROR,
                        format_args!("jq: error (at {place}) (not a string): {other}"),
                    ),
                });
            }
        };
        status = if value.as_bool() { 0 } else { FALSE_RESULT };
        output::write(|out| {
            match &value {
                Value::String(text) if options.has_raw_output && !options.style.is_ascii => {
                    out.push_str(text)
                }
                _ => options
                    .style
                    .write(&value, 0, out)
                    .expect("writing to a string cannot fail"),
            }
            out.push_str(options.terminator);
        });
    }
    Ok(if options.sets_status { status } else { 0 })
}
