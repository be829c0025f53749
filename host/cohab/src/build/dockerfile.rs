//! Reads a Dockerfile into stages. What cannot be built is refused here, before any step runs.

use std::fmt;
use std::sync::Arc;

use super::instruction::{self, Base, Command, Instruction, Setting, Text, unsupported};
use crate::error::{Error, Result};

const MOST_INSTRUCTIONS: usize = 1000;
const SHOWN_CHARS: usize = 80;
/// The frontends that a `# syntax` line may name, since their language is the one that is read.
const FRONTENDS: [&str; 2] = ["docker/dockerfile", "docker/dockerfile-upstream"];

pub(super) struct Dockerfile {
    pub escape: char,
    /// The `ARG` instructions before the first stage.
    pub args: Vec<(Place, String)>,
    /// There is at least one.
    pub stages: Vec<Stage>,
}

pub(super) struct Stage {
    pub place: Place,
    pub base: Base,
    /// None of them is a `FROM`.
    pub steps: Vec<(Place, Instruction)>,
}

/// An instruction, as messages name it.
pub(super) struct Place {
    file: Arc<str>,
    line: usize,
    text: String,
}

impl Place {
    /// Says that `error` happened here.
    pub fn blame(&self, error: Error) -> Error {
        error.within(self)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}: {}", self.file, self.line, self.text)
    }
}

impl Dockerfile {
    /// `file` is what messages call it.
    pub fn parse(file: &str, text: &str) -> Result<Self> {
        let invalid = |why: String| Error::Invalid(format!("{file}: {why}"));
        let escape = read_directives(text).map_err(|error| error.within(file))?;
        let mut reader = Reader {
            file: file.into(),
            escape,
            read: Vec::new(),
        };
        // Where the parser would misread what follows an instruction, it is restarted on the rest
        // of the file.
        let mut part = Some(Part {
            text: text.to_owned(),
            first_line: 1,
            is_resumed: false,
        });
        while let Some(next) = part {
            part = reader.read_part(&next)?;
        }

        let (mut args, mut stages) = (Vec::new(), Vec::<Stage>::new());
        for (place, instruction) in reader.read {
            match (instruction, stages.last_mut()) {
                (Instruction::From(base), _) => {
                    if base.name.is_some() && stages.iter().any(|it| it.base.name == base.name) {
                        let why = "an earlier stage has that name";
                        return Err(place.blame(Error::Invalid(why.into())));
                    }
                    let steps = Vec::new();
                    stages.push(Stage { place, base, steps });
                }
                (step, Some(stage)) => stage.steps.push((place, step)),
                (Instruction::Arg(text), None) => args.push((place, text)),
                (_, None) => return Err(invalid(format!("line {}: expected FROM", place.line))),
            }
        }
        if stages.is_empty() {
            return Err(invalid("it has no FROM".into()));
        }
        Ok(Self {
            escape,
            args,
            stages,
        })
    }
}

/// Checks the parser directives, and returns the escape character.
fn read_directives(text: &str) -> Result<char> {
    let comments = text.split_inclusive('\n');
    let comments: String = comments.take_while(|it| it.starts_with('#')).collect();
    let header = format!("{comments}\nFROM scratch");
    let parsed = parse_dockerfile::parse(&header);
    let parsed = parsed.map_err(|it| Error::Invalid(format!("line {}: {it:#}", it.line())))?;
    let directives = parsed.parser_directives;
    if let Some(syntax) = directives.syntax {
        let name = syntax.value.value.trim_start_matches("docker.io/");
        if !FRONTENDS.contains(&name.split([':', '@']).next().unwrap_or(name)) {
            let line = 1 + header[..syntax.value.span.start].matches('\n').count();
            let what = format!("line {line}: the syntax {}", shorten(name));
            return Err(unsupported(&what));
        }
    }
    Ok(directives.escape.map_or('\\', |it| it.value.value))
}

/// The rest of the file, in a form that parses by itself.
struct Part {
    text: String,
    first_line: usize,
    /// Whether `text` starts with a dummy `FROM`, added so that it parses.
    is_resumed: bool,
}

struct Reader {
    file: Arc<str>,
    escape: char,
    read: Vec<(Place, Instruction)>,
}

impl Reader {
    /// Reads the instructions of `part`. Returns the rest if the parser must be restarted.
    fn read_part(&mut self, part: &Part) -> Result<Option<Part>> {
        let (whole, escape) = (part.text.as_str(), self.escape);
        let parser = parse_dockerfile::parse_iter(whole);
        let parser = parser.map_err(|error| self.refuse(part, &error))?;
        for parsed in parser.skip(part.is_resumed.into()) {
            let (start, converted) = match parsed {
                Ok(parsed) => (
                    instruction::start(&parsed).unwrap_or(0),
                    Text { whole, escape }.convert(&parsed),
                ),
                Err(error) => {
                    let found = empty_entrypoint(whole, error.line());
                    let (start, rest) = found.ok_or_else(|| self.refuse(part, &error))?;
                    let setting = Setting::Entrypoint(Command::Exec(Vec::new()));
                    (start, Ok((Instruction::Setting(setting), Some(rest))))
                }
            };
            let line_at = |offset| part.first_line + whole[..offset].matches('\n').count();
            let place = Place {
                file: self.file.clone(),
                line: line_at(start),
                text: shorten(whole[start..].lines().next().unwrap_or_default()),
            };
            if self.read.len() == MOST_INSTRUCTIONS {
                let why = format!("a Dockerfile may have at most {MOST_INSTRUCTIONS} instructions");
                return Err(place.blame(Error::Invalid(why)));
            }
            let (instruction, rest) = converted.map_err(|error| place.blame(error))?;
            self.read.push((place, instruction));
            if let Some(rest) = rest {
                return Ok(Some(Part {
                    text: format!("# escape={escape}\nFROM scratch\n{rest}"),
                    first_line: line_at(whole.len() - rest.len()).saturating_sub(2),
                    is_resumed: true,
                }));
            }
        }
        Ok(None)
    }

    fn refuse(&self, part: &Part, error: &parse_dockerfile::Error) -> Error {
        let file = &self.file;
        Error::Invalid(match error.line() {
            0 => format!("{file}: {error:#}"),
            line => format!("{file}, line {}: {error:#}", part.first_line + line - 1),
        })
    }
}

/// The parser refuses `ENTRYPOINT []`, which clears the base image's. If the line holds that, this
/// returns where it starts and the text after it.
fn empty_entrypoint(text: &str, line: usize) -> Option<(usize, &str)> {
    let above = text.split_inclusive('\n').take(line.checked_sub(1)?);
    let start: usize = above.map(str::len).sum();
    let (line, rest) = text[start..]
        .split_once('\n')
        .unwrap_or((&text[start..], ""));
    let packed: String = line.split_whitespace().collect();
    let is_found = packed.eq_ignore_ascii_case("ENTRYPOINT[]");
    is_found.then_some((start, rest))
}

fn shorten(text: &str) -> String {
    let text = text.trim();
    match text.char_indices().nth(SHOWN_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
