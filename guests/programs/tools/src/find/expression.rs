//! Evaluates an expression for one file.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::fs::{self, File};
use std::io::Write;

use anyhow::{Context, Result};
use cohab_guest::{PipeReader, modes};
use jiff::Timestamp;

use super::entry::{Clock, Entry, type_letter};
use crate::common::files::{self, Glob};
use crate::common::regex::Regex;
use crate::common::{launch, stdout};
use crate::warn;

pub enum Expression {
    Constant(bool),
    Not(Box<Expression>),
    All(Vec<Expression>),
    Any(Vec<Expression>),
    Sequence(Vec<Expression>),
    Glob {
        of: Part,
        glob: Glob,
        ignore_case: bool,
    },
    Regex(Box<Regex>),
    Type(String),
    TargetType(String),
    Empty,
    Readable,
    Writable,
    Executable,
    /// The bits for a file, and for a directory.
    Mode(Bits, [u32; 2]),
    Links(Ordering, libc::nlink_t),
    Inode(Ordering, libc::ino_t),
    Size {
        ordering: Ordering,
        count: u64,
        unit: u64,
    },
    /// True for a time after the first, and at most the second.
    Time {
        of: Clock,
        after: Timestamp,
        until: Timestamp,
    },
    Print {
        format: Vec<u8>,
        to: Option<File>,
    },
    Delete,
    Prune,
    Quit,
    Exec(Exec),
}

#[derive(Clone, Copy)]
pub enum Bits {
    Exactly,
    All,
    Any,
}

#[derive(Clone, Copy)]
pub enum Part {
    Name,
    Path,
    LinkTarget,
}

/// What evaluating has asked of the walk.
#[derive(Default)]
pub struct Effects {
    pub prunes: bool,
    pub quits: bool,
    pub has_failed: bool,
}

impl Effects {
    pub fn fail(&mut self, error: anyhow::Error) {
        warn!("{error:#}");
        self.has_failed = true;
    }
}

impl Expression {
    pub fn evaluate(&self, entry: &Entry, effects: &mut Effects) -> bool {
        !effects.quits
            && self
                .try_evaluate(entry, effects)
                .map_err(|error| effects.fail(error))
                .unwrap_or(false)
    }

    fn try_evaluate(&self, entry: &Entry, effects: &mut Effects) -> Result<bool> {
        let path = entry.path;
        Ok(match self {
            Self::Constant(truth) => *truth,
            Self::Not(inner) => !inner.evaluate(entry, effects),
            Self::All(parts) => parts.iter().all(|part| part.evaluate(entry, effects)),
            Self::Any(parts) => parts.iter().any(|part| part.evaluate(entry, effects)),
            Self::Sequence(parts) => parts
                .iter()
                .fold(true, |_, part| part.evaluate(entry, effects)),
            Self::Glob {
                of,
                glob,
                ignore_case,
            } => {
                let matches = |text: &str| {
                    if *ignore_case {
                        glob.matches(&text.to_lowercase())
                    } else {
                        glob.matches(text)
                    }
                };
                match of {
                    Part::Name => matches(files::base_name(path)),
                    Part::Path => matches(path),
                    Part::LinkTarget => entry.link_target().is_some_and(|target| matches(&target)),
                }
            }
            Self::Regex(regex) => regex.is_match(path.as_bytes()),
            Self::Type(letters) => letters.contains(type_letter(entry.kind)),
            Self::TargetType(letters) => letters.contains(entry.target_letter().unwrap_or('l')),
            Self::Empty if entry.kind.is_dir() => fs::read_dir(path)
                .with_context(|| format!("'{path}'"))?
                .next()
                .is_none(),
            Self::Empty => entry.kind.is_file() && entry.metadata()?.len() == 0,
            Self::Readable => entry.target_letter().is_some(),
            Self::Writable => modes::is_writable(path).unwrap_or(false),
            Self::Executable => match entry.target_letter() {
                Some('d') => true,
                Some(_) => modes::get(path).with_context(|| format!("'{path}'"))? & 0o111 != 0,
                None => false,
            },
            Self::Mode(wanted, bits) => {
                let (mode, bits) = (entry.mode()?, bits[usize::from(entry.kind.is_dir())]);
                match wanted {
                    Bits::Exactly => mode == bits,
                    Bits::All => mode & bits == bits,
                    Bits::Any => mode & bits != 0 || bits == 0,
                }
            }
            Self::Links(ordering, count) => entry.status()?.st_nlink.cmp(count) == *ordering,
            Self::Inode(ordering, number) => entry.status()?.st_ino.cmp(number) == *ordering,
            Self::Size {
                ordering,
                count,
                unit,
            } => entry.metadata()?.len().div_ceil(*unit).cmp(count) == *ordering,
            Self::Time { of, after, until } => {
                let moment = entry.time(*of)?;
                *after < moment && moment <= *until
            }
            Self::Print { format, to } => {
                let output = entry.format(format)?;
                match to.as_ref() {
                    Some(mut file) => file.write_all(&output)?,
                    None => stdout::write(&output),
                }
                true
            }
            Self::Delete if path == "." => true,
            Self::Delete => {
                let removed = if entry.kind.is_dir() {
                    fs::remove_dir(path)
                } else {
                    fs::remove_file(path)
                };
                removed
                    .map(|()| true)
                    .with_context(|| format!("cannot delete '{path}'"))?
            }
            Self::Prune => {
                effects.prunes = true;
                true
            }
            Self::Quit => {
                effects.quits = true;
                true
            }
            Self::Exec(exec) => exec.take(entry, effects)?,
        })
    }

    /// Runs the commands that still wait for more paths.
    pub fn finish(&self, effects: &mut Effects) -> Result<()> {
        match self {
            Self::Not(inner) => inner.finish(effects),
            Self::All(parts) | Self::Any(parts) | Self::Sequence(parts) => {
                parts.iter().try_for_each(|part| part.finish(effects))
            }
            Self::Exec(exec) => exec.run_batch(effects),
            _ => Ok(()),
        }
    }
}

pub struct Exec {
    pub words: Vec<String>,
    pub in_directory: bool,
    /// For `{} +`.
    pub batch: Option<RefCell<Batch>>,
}

#[derive(Default)]
pub struct Batch {
    directory: String,
    paths: Vec<String>,
    size: usize,
}

impl Exec {
    fn take(&self, entry: &Entry, effects: &mut Effects) -> Result<bool> {
        let (directory, path) = match entry.directory() {
            _ if !self.in_directory => (".", entry.path.to_owned()),
            directory => (
                if directory.is_empty() { "/" } else { directory },
                format!("./{}", files::base_name(entry.path)),
            ),
        };
        let Some(batch) = &self.batch else {
            let words: Vec<_> = self
                .words
                .iter()
                .map(|word| word.replace("{}", &path))
                .collect();
            return self.run(&words, directory);
        };
        if batch.borrow().directory != directory
            || batch.borrow().size + path.len() >= launch::MOST_ARGUMENT_BYTES
        {
            self.run_batch(effects)?;
        }
        let mut batch = batch.borrow_mut();
        directory.clone_into(&mut batch.directory);
        batch.size += path.len() + 1;
        batch.paths.push(path);
        Ok(true)
    }

    fn run_batch(&self, effects: &mut Effects) -> Result<()> {
        if let Some(batch) = self
            .batch
            .as_ref()
            .map(RefCell::take)
            .filter(|batch| !batch.paths.is_empty())
        {
            effects.has_failed |= !self.run(
                &[self.words.clone(), batch.paths].concat(),
                &batch.directory,
            )?;
        }
        Ok(())
    }

    fn run(&self, words: &[String], directory: &str) -> Result<bool> {
        let mut command = launch::command(&words[0], &words[1..]).stdin(PipeReader::stdin());
        if self.in_directory {
            command = command.current_dir(&fs::canonicalize(directory)?.to_string_lossy());
        }
        Ok(command
            .status()
            .with_context(|| format!("'{}'", words[0]))?
            == 0)
    }
}
