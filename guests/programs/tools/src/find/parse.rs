use std::cmp::Ordering;
use std::fs::{self, File};
use std::iter::Peekable;
use std::vec::IntoIter;

use anyhow::{Context, Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};

use super::entry::Clock;
use super::expression::{Bits, Exec, Expression, Part};
use crate::common::files::{self, Glob};
use crate::common::regex::{self, Extent, Regex, Syntax};
use crate::common::{args, mode, time};
use crate::warn;

const DAY: f64 = 86400.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Follow {
    Never,
    Roots,
    Always,
}

pub struct Search {
    pub roots: Vec<String>,
    pub follow: Follow,
    pub min_depth: usize,
    pub max_depth: usize,
    pub contents_first: bool,
    pub stays_on_mount: bool,
}

pub fn parse(args: Vec<String>) -> Result<(Search, Expression)> {
    let search = Search {
        roots: Vec::new(),
        follow: Follow::Never,
        min_depth: 0,
        max_depth: usize::MAX,
        contents_first: false,
        stays_on_mount: false,
    };
    let words = args.into_iter().peekable();
    let mut parser = Parser {
        words,
        search,
        syntax: Syntax::Emacs,
        now: Timestamp::now(),
        has_action: false,
        has_prune: false,
        has_test: false,
        warns: false,
    };
    while let Some(option) = parser
        .words
        .next_if(|word| matches!(word.as_str(), "-H" | "-L" | "-P" | "--"))
    {
        match option.as_str() {
            "-H" => parser.search.follow = Follow::Roots,
            "-L" => parser.search.follow = Follow::Always,
            "-P" => parser.search.follow = Follow::Never,
            _ => {}
        }
    }
    while let Some(root) = parser
        .words
        .next_if(|word| !word.starts_with('-') && word != "(" && word != "!")
    {
        parser.search.roots.push(root);
    }
    if parser.search.roots.is_empty() {
        parser.search.roots.push(".".into());
    }
    let mut parts = Vec::new();
    if parser.words.peek().is_some() {
        parts.push(parser.sequence()?);
    }
    ensure!(parser.words.next().is_none(), "you have too many ')'");
    if !parser.has_action {
        parts.push(Expression::Print {
            format: b"%p\n".into(),
            to: None,
        });
    }
    Ok((parser.search, Expression::All(parts)))
}

struct Parser {
    words: Peekable<IntoIter<String>>,
    search: Search,

    syntax: Syntax,
    now: Timestamp,
    has_action: bool,
    has_prune: bool,
    has_test: bool,
    warns: bool,
}

impl Parser {
    fn eat(&mut self, spellings: &[&str]) -> bool {
        self.words
            .next_if(|word| spellings.contains(&word.as_str()))
            .is_some()
    }

    fn argument(&mut self, of: &str) -> Result<String> {
        self.words
            .next()
            .with_context(|| format!("missing argument to `{of}'"))
    }

    fn sequence(&mut self) -> Result<Expression> {
        let mut parts = vec![self.any()?];
        while self.eat(&[","]) {
            parts.push(self.any()?);
        }
        Ok(Expression::Sequence(parts))
    }

    fn any(&mut self) -> Result<Expression> {
        let mut parts = vec![self.all()?];
        while self.eat(&["-o", "-or"]) {
            parts.push(self.all()?);
        }
        Ok(Expression::Any(parts))
    }

    fn all(&mut self) -> Result<Expression> {
        let mut parts = vec![self.primary()?];
        while self
            .words
            .peek()
            .is_some_and(|word| !matches!(word.as_str(), "-o" | "-or" | "," | ")"))
        {
            self.eat(&["-a", "-and"]);
            parts.push(self.primary()?);
        }
        Ok(Expression::All(parts))
    }

    fn primary(&mut self) -> Result<Expression> {
        let word = self
            .words
            .next()
            .context("invalid expression: an operator has nothing after it")?;
        let word = word.as_str();
        if self.option(word)? {
            return Ok(Expression::Constant(true));
        }
        self.has_test |= !matches!(word, "(" | "!" | "-not");
        if let Some(action) = self.action(word)? {
            self.has_action = true;
            return Ok(action);
        }
        Ok(match word {
            "(" => {
                let inner = self.sequence()?;
                ensure!(
                    self.eat(&[")"]),
                    "invalid expression: expected to find a ')'"
                );
                inner
            }
            "!" | "-not" => Expression::Not(Box::new(self.primary()?)),
            "-true" | "-false" => Expression::Constant(word == "-true"),
            "-name" | "-iname" => self.glob(word, Part::Name)?,
            "-path" | "-ipath" | "-wholename" | "-iwholename" => self.glob(word, Part::Path)?,
            "-lname" | "-ilname" => self.glob(word, Part::LinkTarget)?,
            "-regex" | "-iregex" => self.regex(word)?,
            "-type" | "-xtype" => {
                let letters = self.argument(word)?;
                ensure!(
                    letters
                        .split(',')
                        .all(|letter| letter.len() == 1 && "bcdpfls".contains(letter)),
                    "Unknown argument to {word}: {letters}"
                );
                if word == "-type" {
                    Expression::Type(letters)
                } else {
                    Expression::TargetType(letters)
                }
            }
            "-empty" => Expression::Empty,
            "-readable" => Expression::Readable,
            "-writable" => Expression::Writable,
            "-executable" => Expression::Executable,
            "-perm" => permissions(&self.argument(word)?)?,
            "-links" | "-inum" => {
                let argument = self.argument(word)?;
                match signed(&argument) {
                    (ordering, count) if word == "-links" => {
                        Expression::Links(ordering, args::number(count)?)
                    }
                    (ordering, number) => Expression::Inode(ordering, args::number(number)?),
                }
            }
            "-samefile" => {
                let path = self.argument(word)?;
                let status = files::status(&path, self.search.follow != Follow::Never);
                Expression::Inode(
                    Ordering::Equal,
                    status.with_context(|| format!("'{path}'"))?.st_ino,
                )
            }
            "-size" => size(&self.argument(word)?)?,
            "-mtime" | "-atime" | "-ctime" | "-mmin" | "-amin" | "-cmin" => self.age(word)?,
            "-newer" | "-anewer" | "-cnewer" | "-newermm" | "-newermt" | "-newerat"
            | "-newerct" => {
                let reference = self.argument(word)?;
                let after = match word {
                    "-newermt" | "-newerat" | "-newerct" => time::parse(&reference)?,
                    _ => time::modified(
                        &fs::metadata(&reference).with_context(|| format!("'{reference}'"))?,
                    ),
                };
                Expression::Time {
                    of: clock(word.strip_prefix("-newer").unwrap_or(&word[1..])),
                    after,
                    until: Timestamp::MAX,
                }
            }
            "-prune" => {
                self.has_prune = true;
                Expression::Prune
            }
            "-quit" => Expression::Quit,
            "-user" | "-group" | "-uid" | "-gid" | "-nouser" | "-nogroup" => {
                bail!("unsupported predicate `{word}': files here have no owners")
            }
            ")" | "-o" | "-or" | "-a" | "-and" | "," => {
                bail!("invalid expression: nothing comes before `{word}'")
            }
            _ if word.starts_with('-') => bail!("unsupported predicate `{word}'"),
            _ => bail!("paths must precede expression: `{word}'"),
        })
    }

    fn option(&mut self, word: &str) -> Result<bool> {
        match word {
            "-maxdepth" => self.search.max_depth = args::number(&self.argument(word)?)?,
            "-mindepth" => self.search.min_depth = args::number(&self.argument(word)?)?,
            "-depth" | "-d" => self.search.contents_first = true,
            "-follow" => self.search.follow = Follow::Always,
            "-daystart" => self.now = time::local(Timestamp::now()).end_of_day()?.timestamp(),
            "-regextype" => {
                self.syntax = match self.argument(word)?.as_str() {
                    "emacs" | "findutils-default" => Syntax::Emacs,
                    "posix-basic" | "sed" | "grep" | "ed" => Syntax::Basic,
                    "posix-extended" | "posix-egrep" | "egrep" | "awk" | "posix-awk"
                    | "gnu-awk" => Syntax::Extended,
                    other => bail!("Unknown regular expression type '{other}'"),
                }
            }
            "-xdev" | "-mount" => self.search.stays_on_mount = true,
            "-warn" | "-nowarn" => self.warns = word == "-warn",
            // Nothing to turn off: the walk never relies on a directory's link count.
            "-noleaf" => {}
            _ => return Ok(false),
        }
        let is_positional = matches!(word, "-daystart" | "-follow" | "-regextype" | "-warn");
        if self.warns && self.has_test && !is_positional {
            warn!("warning: {word} also applies to the tests before it");
        }
        Ok(true)
    }

    fn action(&mut self, word: &str) -> Result<Option<Expression>> {
        Ok(Some(match word {
            "-print" | "-print0" | "-printf" | "-fprint" | "-fprint0" | "-fprintf" => {
                let path = word
                    .starts_with("-f")
                    .then(|| self.argument(word))
                    .transpose()?;
                let to = path
                    .map(|path| File::create(&path).with_context(|| format!("'{path}'")))
                    .transpose()?;
                let format = match word.chars().last() {
                    Some('f') => self.argument(word)?,
                    Some('0') => "%p\0".into(),
                    _ => "%p\n".into(),
                };
                Expression::Print {
                    format: format.into_bytes(),
                    to,
                }
            }
            "-ls" => Expression::Print {
                format: b"%9i %6k %M %3n %-8u %-8g %8s %Tb %Te %TH:%TM %p\n".into(),
                to: None,
            },
            "-delete" => {
                ensure!(
                    !self.has_prune || self.search.contents_first,
                    "-delete turns on -depth, and -prune does nothing when -depth is in effect"
                );
                self.search.contents_first = true;
                Expression::Delete
            }
            "-exec" | "-execdir" => {
                let mut words: Vec<String> = Vec::new();
                let batch = loop {
                    match self.argument(word)? {
                        end if end == ";" => break None,
                        end if end == "+" && words.pop_if(|last| last == "{}").is_some() => {
                            break Some(Default::default());
                        }
                        other => words.push(other),
                    }
                };
                ensure!(!words.is_empty(), "missing argument to `{word}'");
                ensure!(
                    batch.is_none() || !words.iter().any(|word| word.contains("{}")),
                    "only one instance of {{}} is supported with {word} ... +"
                );
                Expression::Exec(Exec {
                    words,
                    in_directory: word == "-execdir",
                    batch,
                })
            }
            _ => return Ok(None),
        }))
    }

    fn glob(&mut self, word: &str, of: Part) -> Result<Expression> {
        let (pattern, ignore_case) = (self.argument(word)?, word.starts_with("-i"));
        Ok(Expression::Glob {
            of,
            glob: Glob::new(&if ignore_case {
                pattern.to_lowercase()
            } else {
                pattern
            })?,
            ignore_case,
        })
    }

    fn regex(&mut self, word: &str) -> Result<Expression> {
        let pattern = self.argument(word)?;
        let options = regex::Options {
            syntax: self.syntax,
            extent: Extent::Whole,
            ignore_case: word == "-iregex",
            ..Default::default()
        };
        Ok(Expression::Regex(Box::new(Regex::new(
            pattern.as_bytes(),
            options,
        )?)))
    }

    fn age(&mut self, word: &str) -> Result<Expression> {
        let argument = self.argument(word)?;
        let (ordering, count) = signed(&argument);
        let count: f64 = args::number(count)?;
        // A file is 1 day old during its second day, but 1 minute old during its first minute.
        let (unit, oldest) = if word.ends_with("time") {
            (DAY, count + 1.0)
        } else {
            (60.0, count)
        };
        let ago = |count: f64| -> Result<_> {
            Ok(self
                .now
                .saturating_sub(SignedDuration::try_from_secs_f64(count * unit)?)?)
        };
        let (after, until) = match ordering {
            Ordering::Less => (ago(count)?, Timestamp::MAX),
            Ordering::Equal => (ago(oldest)?, ago(oldest - 1.0)?),
            Ordering::Greater => (Timestamp::MIN, ago(oldest)?),
        };
        Ok(Expression::Time {
            of: clock(&word[1..]),
            after,
            until,
        })
    }
}

fn clock(name: &str) -> Clock {
    match name.chars().next() {
        Some('a') => Clock::Accessed,
        Some('c') => Clock::Changed,
        _ => Clock::Modified,
    }
}

fn signed(argument: &str) -> (Ordering, &str) {
    match argument.split_at_checked(1) {
        Some(("+", rest)) => (Ordering::Greater, rest),
        Some(("-", rest)) => (Ordering::Less, rest),
        _ => (Ordering::Equal, argument),
    }
}

fn permissions(argument: &str) -> Result<Expression> {
    let (wanted, text) = match argument.split_at_checked(1) {
        Some(("-", rest)) => (Bits::All, rest),
        Some(("/", rest)) => (Bits::Any, rest),
        // `+MODE` is an obsolete spelling of `/MODE`.
        Some(("+", rest)) if rest.starts_with(|first: char| first.is_ascii_digit()) => {
            bail!("invalid mode '{argument}'")
        }
        _ => (Bits::Exactly, argument),
    };
    let bits = |is_directory| mode::changed(0, text, is_directory, 0);
    Ok(Expression::Mode(wanted, [bits(false)?, bits(true)?]))
}

fn size(argument: &str) -> Result<Expression> {
    let (ordering, size) = signed(argument);
    let digits = size.trim_end_matches(char::is_alphabetic);
    let unit = match &size[digits.len()..] {
        "c" => 1,
        "w" => 2,
        "" | "b" => 512,
        "k" => 1 << 10,
        "M" => 1 << 20,
        "G" => 1 << 30,
        other => bail!("invalid -size type `{other}'"),
    };
    Ok(Expression::Size {
        ordering,
        count: args::number(digits)?,
        unit,
    })
}
