//! A team file's text, and places in it.

use std::fmt::{self, Display};
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml_parser::lexer::TokenKind;

use crate::text::{excerpt, shorten};

const MOST_MIB: u64 = 16;
/// The parser holds the whole document, at a few hundred bytes for each key or value.
const MOST_VALUES: usize = 2_000_000;

pub fn read_text(path: &Path) -> Result<String> {
    let shown = path.display();
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take((MOST_MIB << 20) + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read the team file {shown}"))?;
    ensure!(
        bytes.len() as u64 <= MOST_MIB << 20,
        "{shown} is over {MOST_MIB} MiB, which is too large for a team file"
    );
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|byte| *byte == b'\n').count();
        anyhow!("{shown}, line {line}: this is not UTF-8 text; save the team file as UTF-8")
    })
}

/// Reads TOML of any shape. A mistake is reported with its line.
pub fn parse_toml<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| Source::new(path, text).parse_error(&error))
}

/// Counts without holding anything, so that the refusal is quick.
pub fn refuse_too_many_values(path: &Path, text: &str) -> Result<()> {
    use TokenKind::{
        Atom, BasicString, LeftCurlyBracket, LeftSquareBracket, LiteralString, MlBasicString,
        MlLiteralString,
    };
    let mut values = toml_parser::Source::new(text).lex().filter(|token| {
        matches!(
            token.kind(),
            Atom | BasicString
                | LiteralString
                | MlBasicString
                | MlLiteralString
                | LeftSquareBracket
                | LeftCurlyBracket
        )
    });
    ensure!(
        values.nth(MOST_VALUES).is_none(),
        "{} has over 2,000,000 keys and values, which is too many for a team file; \
         put the data in `files` or in tasks",
        path.display()
    );
    Ok(())
}

/// A line of a team file.
#[derive(Clone, Debug)]
pub struct Place {
    file: Arc<Path>,
    line: usize,
}

impl Place {
    pub fn new(file: Arc<Path>, line: usize) -> Self {
        Self { file, line }
    }

    pub fn error(&self, message: impl Display) -> anyhow::Error {
        anyhow!("{self}: {message:#}")
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}", self.file.display(), self.line)
    }
}

/// Finds the line of each value.
pub struct Source<'a> {
    path: Arc<Path>,
    text: &'a str,
    line_ends: Vec<usize>,
}

impl<'a> Source<'a> {
    pub fn new(path: &Path, text: &'a str) -> Self {
        Self {
            path: path.into(),
            text,
            line_ends: text.match_indices('\n').map(|(at, _)| at).collect(),
        }
    }

    fn line(&self, offset: usize) -> usize {
        1 + self.line_ends.partition_point(|end| *end < offset)
    }

    pub fn place<T>(&self, value: &Spanned<T>) -> Place {
        Place::new(self.path.clone(), self.line(value.span().start))
    }

    pub fn parse_error(&self, error: &toml::de::Error) -> anyhow::Error {
        let (path, mut message) = (self.path.display(), shorten(error.message(), 300));
        if message.starts_with("unknown field `score`") {
            message = "`score` must come before the first table".into();
        }
        let Some(line) = error.span().map(|span| self.line(span.start)) else {
            return anyhow!("{path}: {message}");
        };
        let quoted = excerpt(self.text.lines().nth(line - 1).unwrap_or_default(), 100);
        // Show non-breaking spaces, which come with text from web pages and which TOML refuses.
        let quoted = quoted.replace('\u{a0}', r"\u{a0}");
        anyhow!("{path}, line {line}: {message}\n  {quoted}")
    }
}
