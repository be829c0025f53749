use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use lexopt::prelude::*;

use crate::common::args::{self, Values};
use crate::common::files::Glob;
use crate::common::input::Input;
use crate::common::regex::{self, Extent, Regex, Syntax};
use crate::common::text;

/// Of several, the last in this order wins, but `-l` and `-L` override each other.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Report {
    #[default]
    Lines,
    Count,
    FilesWith,
    FilesWithout,
    Nothing,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Binary {
    #[default]
    Mention,
    Text,
    Skip,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Directories {
    #[default]
    Refuse,
    Skip,
    Recurse,
}

#[derive(Default)]
pub struct Options {
    pub paths: Vec<String>,
    pub report: Report,
    pub binary: Binary,
    pub directories: Directories,
    pub follows_links: bool,
    pub decompresses: bool,
    /// The regex expects its text in lower case.
    pub folds_case: bool,
    pub inverts: bool,
    pub only_matching: bool,
    pub shows_names: Option<bool>,
    pub shows_numbers: bool,
    pub shows_offsets: bool,
    pub null_after_name: bool,
    pub hides_errors: bool,
    pub color: bool,
    pub terminator: u8,
    pub max_count: Option<u64>,
    pub before: usize,
    pub after: usize,
    /// Between groups of lines. Only set if context was asked for.
    pub separator: Option<String>,
    pub stdin_label: String,
    /// Each with whether it includes.
    pub file_globs: Vec<(Glob, bool)>,
    pub excluded_directories: Vec<Glob>,
}

pub fn parse(args: Vec<String>) -> Result<(Options, Regex)> {
    let mut options = Options {
        terminator: b'\n',
        separator: Some("--".into()),
        stdin_label: "(standard input)".into(),
        ..Options::default()
    };
    let mut matching = regex::Options::default();
    let mut syntaxes = Vec::new();
    // Each pattern ends in a newline.
    let mut patterns: Option<Vec<u8>> = None;
    let (mut before, mut after, mut around) = (None, None, None);
    let mut parser = args::parser(args);
    let mut in_digits = false;
    while let Some(arg) = parser.next()? {
        let continues_digits = std::mem::take(&mut in_digits);
        match arg {
            Short('E') | Long("extended-regexp") => syntaxes.push(Syntax::Extended),
            Short('F') | Long("fixed-strings") => syntaxes.push(Syntax::Fixed),
            Short('G') | Long("basic-regexp") => syntaxes.push(Syntax::Basic),
            Short('P') | Long("perl-regexp") => syntaxes.push(Syntax::Perl),
            Short('e') | Long("regexp") => patterns
                .get_or_insert_default()
                .extend((parser.text()? + "\n").bytes()),
            Short('f') | Long("file") => {
                let path = parser.text()?;
                let mut lines = Input::read_all(&path).context(path)?;
                if lines.last().is_some_and(|&last| last != b'\n') {
                    lines.push(b'\n');
                }
                patterns.get_or_insert_default().extend(lines);
            }
            Short('i' | 'y') | Long("ignore-case") => matching.ignore_case = true,
            Long("no-ignore-case") => matching.ignore_case = false,
            Short('w') | Long("word-regexp") if matching.extent == Extent::Whole => {}
            Short('w') | Long("word-regexp") => matching.extent = Extent::Word,
            Short('x') | Long("line-regexp") => matching.extent = Extent::Whole,
            Short('v') | Long("invert-match") => options.inverts = true,
            Short('z') | Long("null-data") => options.terminator = 0,
            Short('c') | Long("count") => options.report = options.report.max(Report::Count),
            Short('l' | 'L') | Long("files-with-matches" | "files-without-match")
                if options.report == Report::Nothing => {}
            Short('l') | Long("files-with-matches") => options.report = Report::FilesWith,
            Short('L') | Long("files-without-match") => options.report = Report::FilesWithout,
            Short('q') | Long("quiet" | "silent") => options.report = Report::Nothing,
            Short('m') | Long("max-count") => {
                options.max_count = parser.number::<i64>()?.try_into().ok()
            }
            Short('o') | Long("only-matching") => options.only_matching = true,
            Short('s') | Long("no-messages") => options.hides_errors = true,
            Short('b') | Long("byte-offset") => options.shows_offsets = true,
            Short('n') | Long("line-number") => options.shows_numbers = true,
            Short('H') | Long("with-filename") => options.shows_names = Some(true),
            Short('h') | Long("no-filename") => options.shows_names = Some(false),
            Short('Z') | Long("null") => options.null_after_name = true,
            Long("decompress") => options.decompresses = true,
            Long("label") => options.stdin_label = parser.text()?,
            Long("color" | "colour") => options.color = parser.wants_color()?,
            // Output is flushed before every wait for input, and no line end is ever translated.
            Short('U') | Long("line-buffered" | "binary") => {}
            Short('A') | Long("after-context") => after = Some(parser.number()?),
            Short('B') | Long("before-context") => before = Some(parser.number()?),
            Short('C') | Long("context") => around = Some(parser.number()?),
            Short(digit @ '0'..='9') => {
                let earlier: usize = around.filter(|_| continues_digits).unwrap_or(0);
                around = Some(
                    earlier
                        .saturating_mul(10)
                        .saturating_add(digit as usize - '0' as usize),
                );
                in_digits = parser.try_raw_args().is_none();
            }
            Long("group-separator") => options.separator = Some(parser.text()?),
            Long("no-group-separator") => options.separator = None,
            Short('a') | Long("text") => options.binary = Binary::Text,
            Short('I') => options.binary = Binary::Skip,
            Long("binary-files") => {
                options.binary = match parser.text()?.as_str() {
                    "binary" => Binary::Mention,
                    "text" => Binary::Text,
                    "without-match" => Binary::Skip,
                    other => bail!("unknown binary-files type '{other}'"),
                }
            }
            Short('r') | Long("recursive") => options.directories = Directories::Recurse,
            Short('R') | Long("dereference-recursive") => {
                (options.directories, options.follows_links) = (Directories::Recurse, true)
            }
            Short('d') | Long("directories") => {
                options.directories = match parser.text()?.as_str() {
                    "read" => Directories::Refuse,
                    "skip" => Directories::Skip,
                    "recurse" => Directories::Recurse,
                    other => bail!("invalid argument '{other}' for '--directories'"),
                }
            }
            Long("include") => options.file_globs.push((Glob::new(&parser.text()?)?, true)),
            Long("exclude") => options
                .file_globs
                .push((Glob::new(&parser.text()?)?, false)),
            Long("exclude-dir") => options
                .excluded_directories
                .push(Glob::new(parser.text()?.trim_end_matches('/'))?),
            Value(path) => options.paths.push(path.string()?),
            _ => return Err(args::unsupported(arg)),
        }
    }
    let (before, after) = (before.or(around), after.or(around));
    options.separator = options.separator.filter(|_| before.or(after).is_some());
    if options.report == Report::Lines {
        (options.before, options.after) = (before.unwrap_or(0), after.unwrap_or(0));
    }

    syntaxes.dedup();
    ensure!(syntaxes.len() < 2, "conflicting matchers specified");
    matching.syntax = syntaxes.pop().unwrap_or_default();
    matching.by_line = options.terminator == b'\n';
    options.folds_case =
        matching.ignore_case && matching.syntax != Syntax::Perl && !text::is_utf8();
    if options.folds_case {
        (matching.ignore_case, matching.is_folded) = (false, true);
    }
    let patterns = match patterns {
        Some(patterns) => patterns,
        None if options.paths.is_empty() => {
            bail!("no pattern given. Usage: grep [OPTION]... PATTERNS [FILE]...")
        }
        None => (options.paths.remove(0) + "\n").into_bytes(),
    };
    let patterns: Vec<_> = patterns
        .lines_with_terminator()
        .map(|line| &line[..line.len() - 1])
        .collect();
    Ok((options, Regex::any_of(&patterns, matching)?))
}
