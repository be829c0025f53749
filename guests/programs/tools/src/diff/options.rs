use anyhow::{Context, Result, bail, ensure};
use lexopt::prelude::*;

use crate::common::args::{self, Values};
use crate::common::files::Glob;
use crate::common::regex::{self, Regex};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Format {
    #[default]
    Normal,
    Unified,
    Context,
    SideBySide,
    Lines,
}

/// How much whitespace to ignore. Each level ignores all that the earlier ones do.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spaces {
    #[default]
    Exact,
    Trailing,
    Amount,
    All,
}

#[derive(Default)]
pub struct Options {
    pub format: Format,
    pub context: usize,
    pub width: usize,
    pub is_brief: bool,
    pub reports_same: bool,
    pub hides_common: bool,
    pub shows_function: bool,
    pub color: bool,
    pub labels: Vec<String>,
    /// For old, new and unchanged lines.
    pub line_formats: [Option<String>; 3],
    pub spaces: Spaces,
    pub ignores_case: bool,
    pub ignores_blank_lines: bool,
    pub ignored_lines: Vec<Regex>,
    pub strips_cr: bool,
    pub is_text: bool,
    pub is_minimal: bool,
    pub recurses: bool,
    pub absent_is_empty: bool,
    pub excluded: Vec<Glob>,
    /// The options as given, which head each pair of files in a directory.
    pub switches: String,
}

pub fn parse(args: Vec<String>) -> Result<(Options, [String; 2])> {
    let mut options = Options {
        width: 130,
        ..Options::default()
    };
    let (mut paths, mut context) = (Vec::new(), None);
    let mut switches: Vec<_> = args.iter().map(|word| Some(quote(word))).collect();
    let mut parser = args::parser(args);
    while let Some(arg) = parser.next()? {
        let earlier_format = options.format;
        match arg {
            Short('u') => options.format = Format::Unified,
            Short('c') => options.format = Format::Context,
            Short('U') => (options.format, context) = (Format::Unified, Some(parser.number()?)),
            Short('C') => (options.format, context) = (Format::Context, Some(parser.number()?)),
            Long(name @ ("unified" | "context")) => {
                options.format = if name == "unified" {
                    Format::Unified
                } else {
                    Format::Context
                };
                context = parser
                    .attached_text()?
                    .as_deref()
                    .map(args::number)
                    .transpose()?
                    .or(context);
            }
            Long("normal") => options.format = Format::Normal,
            Short('y') | Long("side-by-side") => options.format = Format::SideBySide,
            Short('W') | Long("width") => options.width = parser.number::<u16>()?.into(),
            Long("suppress-common-lines") => options.hides_common = true,
            Long(name @ ("old-line-format" | "new-line-format" | "unchanged-line-format")) => {
                let index = usize::from(name.starts_with("new"))
                    + 2 * usize::from(name.starts_with("unchanged"));
                (options.format, options.line_formats[index]) =
                    (Format::Lines, Some(parser.text()?));
            }
            Short('q') | Long("brief") => options.is_brief = true,
            Short('s') | Long("report-identical-files") => options.reports_same = true,
            Short('p') | Long("show-c-function") => options.shows_function = true,
            Short('L') | Long("label") => options.labels.push(parser.text()?),
            Long("color") => options.color = parser.wants_color()?,
            Short('i') | Long("ignore-case") => options.ignores_case = true,
            Short('Z') | Long("ignore-trailing-space") => {
                options.spaces = options.spaces.max(Spaces::Trailing)
            }
            Short('b') | Long("ignore-space-change") => {
                options.spaces = options.spaces.max(Spaces::Amount)
            }
            Short('w') | Long("ignore-all-space") => options.spaces = Spaces::All,
            Short('B') | Long("ignore-blank-lines") => options.ignores_blank_lines = true,
            Short('I') | Long("ignore-matching-lines") => options.ignored_lines.push(Regex::new(
                parser.text()?.as_bytes(),
                regex::Options::default(),
            )?),
            Long("strip-trailing-cr") => options.strips_cr = true,
            Short('a') | Long("text") => options.is_text = true,
            Short('d') | Long("minimal") => options.is_minimal = true,
            Short('r') | Long("recursive") => options.recurses = true,
            Short('N') | Long("new-file") => options.absent_is_empty = true,
            Short('x') | Long("exclude") => options.excluded.push(Glob::new(&parser.text()?)?),
            Short('X') | Long("exclude-from") => {
                let path = parser.text()?;
                for pattern in std::fs::read_to_string(&path).context(path)?.lines() {
                    options.excluded.push(Glob::new(pattern)?);
                }
            }
            Value(path) if paths.len() < 2 => {
                paths.push(path.string()?);
                let index = switches.len() - parser.raw_args()?.as_slice().len() - 1;
                switches[index] = None;
            }
            _ => return Err(args::unsupported(arg)),
        }
        ensure!(
            earlier_format == Format::Normal || earlier_format == options.format,
            "conflicting output style options"
        );
        ensure!(options.labels.len() <= 2, "too many file label options");
    }
    if options.shows_function && options.format == Format::Normal {
        options.format = Format::Context;
    }
    if matches!(options.format, Format::Unified | Format::Context) {
        options.context = context.map_or(3, |lines: u32| lines.min(1 << 30) as usize);
    }
    options.switches = switches
        .into_iter()
        .flatten()
        .map(|word| word + " ")
        .collect();
    let Ok(paths) = paths.try_into() else {
        bail!("missing operand: two files are needed")
    };
    Ok((options, paths))
}

fn quote(word: &str) -> String {
    let is_plain = !word.is_empty()
        && word
            .chars()
            .all(|letter| letter.is_alphanumeric() || "-_./,:+@%".contains(letter));
    if is_plain {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
