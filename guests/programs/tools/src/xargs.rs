//! `xargs`.

use std::mem::discriminant;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use cohab_guest::{Child, PipeReader};
use lexopt::prelude::*;

use crate::common::args::{self, Values};
use crate::common::input::Input;
use crate::common::{Tool, launch, text};
use crate::warn;

pub const TOOL: Tool = Tool {
    name: "xargs",
    main,
    failure: 1,
    usage: "Usage: xargs [OPTION]... [COMMAND [ARGUMENT]...]\n\
            Options: -0 -r -t  -a FILE  -d CHAR  -E END  -I TEXT  -L LINES  -n ARGS  -P JOBS  -s BYTES\n",
};

/// What `-P 0` allows.
const MOST_JOBS: usize = 64;

enum Grouping {
    Arguments(usize),
    Lines(usize),
    Replace(String),
}

struct Options {
    grouping: Grouping,
    delimiter: Option<u8>,
    end_marker: Option<String>,
    file: Option<String>,
    most_bytes: usize,
    jobs: usize,
    runs_if_empty: bool,
    is_verbose: bool,
    words: Vec<String>,
}

fn parse(args: Vec<String>) -> Result<Options> {
    let mut options = Options {
        grouping: Grouping::Arguments(usize::MAX),
        delimiter: None,
        end_marker: None,
        file: None,
        most_bytes: launch::MOST_ARGUMENT_BYTES,
        jobs: 1,
        runs_if_empty: true,
        is_verbose: false,
        words: Vec::new(),
    };
    let mut parser = args::parser(args);
    let mut groupings = Vec::new();
    while let Some(arg) = parser.next()? {
        match arg {
            Short('0') | Long("null") => options.delimiter = Some(0),
            Short('d') | Long("delimiter") => match text::unescape(parser.text()?.as_bytes())[..] {
                [byte] => options.delimiter = Some(byte),
                _ => bail!("the delimiter must be one byte, or an escape such as \\n"),
            },
            Short('a') | Long("arg-file") => options.file = Some(parser.text()?),
            Short('E') => options.end_marker = Some(parser.text()?),
            Short('I') => groupings.push(Grouping::Replace(parser.text()?)),
            Short('i') | Long("replace") => groupings.push(Grouping::Replace(
                parser.attached_text()?.unwrap_or("{}".into()),
            )),
            Short('L') => groupings.push(Grouping::Lines(parser.number()?)),
            Short('l') | Long("max-lines") => groupings.push(Grouping::Lines(args::number(
                parser.attached_text()?.as_deref().unwrap_or("1"),
            )?)),
            Short('n') | Long("max-args") => match (parser.number()?, groupings.last()) {
                (1, Some(Grouping::Replace(_))) => {}
                (count, _) => groupings.push(Grouping::Arguments(count)),
            },
            Short('P') | Long("max-procs") => {
                options.jobs = Some(parser.number()?)
                    .filter(|&jobs| jobs > 0)
                    .unwrap_or(MOST_JOBS)
            }
            Short('s') | Long("max-chars") => options.most_bytes = parser.number()?,
            Short('r') | Long("no-run-if-empty") => options.runs_if_empty = false,
            Short('t') | Long("verbose") => options.is_verbose = true,
            Value(first) => {
                options.words.push(first.string()?);
                for word in parser.raw_args()? {
                    options.words.push(word.string()?);
                }
            }
            _ => return Err(args::unsupported(arg)),
        }
    }
    if let Some(last) = groupings.pop() {
        if groupings
            .iter()
            .any(|earlier| discriminant(earlier) != discriminant(&last))
        {
            warn!("warning: -n, -L and -I exclude each other, so only the last counts");
        }
        options.grouping = last;
    }
    if options.delimiter.is_some() && options.end_marker.is_some() {
        warn!("warning: -E has no effect with -0 or -d");
    }
    ensure!(
        !matches!(
            options.grouping,
            Grouping::Arguments(0) | Grouping::Lines(0)
        ),
        "the value for -n or -L should be >= 1"
    );
    if options.words.is_empty() {
        options.words.push("echo".into());
    }
    Ok(options)
}

fn main(args: Vec<String>) -> Result<u8> {
    let options = parse(args)?;
    let path = options.file.as_deref().unwrap_or("-");
    let mut input =
        Input::open(path).with_context(|| format!("Cannot open input file '{path}'"))?;
    let mut runner = Runner {
        options: &options,
        running: Vec::new(),
        pending: Vec::new(),
        size: 0,
        has_run: false,
        exit_code: 0,
    };
    let fed = runner.feed(&mut input);
    let is_replacing = matches!(options.grouping, Grouping::Replace(_));
    if !runner.pending.is_empty()
        || fed.is_ok() && !runner.has_run && options.runs_if_empty && !is_replacing
    {
        runner.run_pending()?;
    }
    runner.wait_until_fewer_than(1)?;
    fed.map(|()| runner.exit_code)
}

struct Runner<'a> {
    options: &'a Options,
    running: Vec<Child>,
    pending: Vec<String>,
    size: usize,
    has_run: bool,
    exit_code: u8,
}

impl Runner<'_> {
    fn has_given_up(&self) -> bool {
        self.exit_code > 123
    }

    fn feed(&mut self, input: &mut Input) -> Result<()> {
        let options = self.options;
        let room = options
            .most_bytes
            .saturating_sub(options.words.iter().map(|word| word.len() + 1).sum());
        let mut lines = 0;
        while !self.has_given_up()
            && let Some(record) = input.record(options.delimiter.unwrap_or(b'\n'))?
        {
            let line = str::from_utf8(record.text)
                .map_err(|_| anyhow!("arguments must be UTF-8: {}", record.text.escape_ascii()))?;
            ensure!(
                !line.contains('\0'),
                "a NUL character occurred in the input. Did you mean to use -0?"
            );
            let items = match options.delimiter {
                Some(_) => vec![line.to_owned()],
                None => split(line, !matches!(options.grouping, Grouping::Replace(_)))?,
            };
            // A line that ends in a blank goes on in the next.
            let ends_line =
                !items.is_empty() && (options.delimiter.is_some() || !line.ends_with([' ', '\t']));
            for item in items {
                if options.end_marker.as_ref() == Some(&item) && options.delimiter.is_none() {
                    return Ok(());
                }
                ensure!(item.len() < room, "argument line too long");
                if self.size + item.len() >= room {
                    self.run_pending()?;
                }
                self.size += item.len() + 1;
                self.pending.push(item);
                match options.grouping {
                    Grouping::Arguments(most) if self.pending.len() < most => {}
                    Grouping::Lines(_) => {}
                    _ => self.run_pending()?,
                }
            }
            lines += usize::from(ends_line);
            if matches!(options.grouping, Grouping::Lines(most) if lines == most) {
                lines = 0;
                self.run_pending()?;
            }
        }
        Ok(())
    }

    fn run_pending(&mut self) -> Result<()> {
        let (items, fixed) = (std::mem::take(&mut self.pending), &self.options.words);
        (self.size, self.has_run) = (0, true);
        if self.has_given_up() {
            return Ok(());
        }
        let arguments = match &self.options.grouping {
            Grouping::Replace(marker) => fixed[1..]
                .iter()
                .map(|word| word.replace(marker, &items[0]))
                .collect(),
            _ => [&fixed[1..], &items].concat(),
        };
        if self.options.is_verbose {
            eprintln!("{} {}", fixed[0], arguments.join(" "));
        }
        let mut command = launch::command(&fixed[0], &arguments);
        if self.options.file.is_some() {
            command = command.stdin(PipeReader::stdin());
        }
        self.running
            .push(command.spawn().with_context(|| fixed[0].clone())?);
        self.wait_until_fewer_than(self.options.jobs)
    }

    fn wait_until_fewer_than(&mut self, count: usize) -> Result<()> {
        let name = &self.options.words[0];
        while self.running.len() >= count {
            let Some(index) = (if count == 1 {
                Some(0)
            } else {
                self.running.iter().position(Child::has_ended)
            }) else {
                std::thread::sleep(Duration::from_millis(1));
                continue;
            };
            let code = match self
                .running
                .remove(index)
                .wait()
                .with_context(|| name.clone())?
            {
                0 => 0,
                code @ (126 | 127) if !launch::is_program(name) => code,
                137 | 141 => 125,
                255 => {
                    warn!("{name}: exited with status 255; aborting");
                    124
                }
                _ => 123,
            };
            self.exit_code = self.exit_code.max(code);
        }
        Ok(())
    }
}

/// Takes out quotes and backslashes.
fn split(line: &str, at_blanks: bool) -> Result<Vec<String>> {
    let (mut items, mut item) = (Vec::new(), None::<String>);
    let mut rest = line.chars();
    while let Some(next) = rest.next() {
        match next {
            ' ' | '\t' if at_blanks || item.is_none() => items.extend(item.take()),
            '\r' | '\x0b' | '\x0c' if item.is_none() => {}
            '\\' => item.get_or_insert_default().extend(rest.next()),
            '\'' | '"' => {
                let kind = if next == '"' { "double" } else { "single" };
                let (quoted, after) = rest.as_str().split_once(next).with_context(|| {
                    format!("unmatched {kind} quote; by default quotes are special to xargs unless you use the -0 option")
                })?;
                item.get_or_insert_default().push_str(quoted);
                rest = after.chars();
            }
            _ => item.get_or_insert_default().push(next),
        }
    }
    items.extend(item);
    Ok(items)
}
