//! sed's input files as one stream of lines, and the output that goes with each file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use cohab_guest::stdio;

use crate::common::files::{self, Replacement};
use crate::common::input::Input;
use crate::common::stdout;
use crate::warn;

/// The exit code when a file cannot be read or written.
pub const IO_FAILURE: u8 = 4;

#[derive(Default)]
pub struct Settings {
    pub is_quiet: bool,
    pub is_separate: bool,
    pub is_in_place: bool,
    pub is_unbuffered: bool,
    pub follows_links: bool,
    pub backup_suffix: Option<String>,
    pub terminator: u8,
    pub line_width: usize,
}

#[derive(Clone, Default)]
pub struct Line {
    pub text: Vec<u8>,
    /// Only a file's last line can lack its terminator. It is then written without one too.
    pub lacks_terminator: bool,
}

enum Target {
    Stdout,
    Stderr,
    File(File),
    InPlace(Replacement, PathBuf),
}

pub struct Sink {
    target: Target,
    terminator: u8,
    owes_terminator: bool,
}

impl Sink {
    fn new(target: Target, settings: &Settings) -> Self {
        Self {
            target,
            terminator: settings.terminator,
            owes_terminator: false,
        }
    }

    pub fn create(path: &str, settings: &Settings) -> Result<Self> {
        let target = match path {
            "/dev/stdout" => Target::Stdout,
            "/dev/stderr" => Target::Stderr,
            _ => Target::File(
                File::create(path).with_context(|| format!("couldn't open file {path}"))?,
            ),
        };
        Ok(Self::new(target, settings))
    }

    #[inline]
    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        match &mut self.target {
            Target::Stdout => stdout::write(bytes),
            Target::Stderr => io::stderr().write_all(bytes)?,
            Target::File(file) => file.write_all(bytes)?,
            Target::InPlace(draft, _) => draft.write_all(bytes)?,
        }
        Ok(())
    }

    #[inline]
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        if std::mem::take(&mut self.owes_terminator) {
            self.put(&[self.terminator])?;
        }
        self.put(bytes)
    }

    #[inline]
    pub fn write_line(&mut self, text: &[u8], lacks_terminator: bool) -> io::Result<()> {
        self.write(text)?;
        self.owes_terminator = lacks_terminator;
        if lacks_terminator {
            Ok(())
        } else {
            self.put(&[self.terminator])
        }
    }
}

pub struct Streams<'a> {
    settings: &'a Settings,
    paths: std::vec::IntoIter<String>,
    current: Option<Input>,
    /// The next file that has lines, if `$` made us look for it.
    upcoming: Option<(String, Input)>,
    pub name: String,
    pub line_number: u64,
    pub out: Sink,
    /// Not 0 if a file had to be skipped.
    pub exit_code: u8,
}

impl<'a> Streams<'a> {
    pub fn new(paths: Vec<String>, settings: &'a Settings) -> Self {
        Self {
            settings,
            paths: paths.into_iter(),
            current: None,
            upcoming: None,
            name: String::new(),
            line_number: 0,
            out: Sink::new(Target::Stdout, settings),
            exit_code: 0,
        }
    }

    /// Appends the next line to `line`. False at the end of the last file.
    #[inline]
    pub fn read(&mut self, line: &mut Line) -> Result<bool> {
        loop {
            if let Some(input) = &mut self.current
                && let Some(record) = input.record(self.settings.terminator)?
            {
                line.text.extend_from_slice(record.text);
                line.lacks_terminator = !record.terminated;
                self.line_number += 1;
                return Ok(true);
            }
            if !self.enter_next_file()? {
                return Ok(false);
            }
        }
    }

    pub fn is_at_last_line(&mut self) -> Result<bool> {
        if let Some(input) = &mut self.current
            && !input.is_at_end()?
        {
            return Ok(false);
        }
        while !self.settings.is_separate && self.upcoming.is_none() {
            let Some((path, mut input)) = self.open_next() else {
                break;
            };
            if !input.is_at_end()? {
                self.upcoming = Some((path, input));
            }
        }
        Ok(self.upcoming.is_none())
    }

    fn open_next(&mut self) -> Option<(String, Input)> {
        for path in &mut self.paths {
            match Input::open(&path) {
                Ok(input) if self.settings.is_unbuffered => {
                    return Some((path, input.unbuffered()));
                }
                Ok(input) => return Some((path, input)),
                Err(error) => {
                    warn!("can't read {path}: {error}");
                    let is_directory = error.kind() == io::ErrorKind::IsADirectory;
                    self.exit_code = if is_directory { IO_FAILURE } else { 2 };
                }
            }
        }
        None
    }

    fn enter_next_file(&mut self) -> Result<bool> {
        self.finish_file()?;
        let Some((path, input)) = self.upcoming.take().or_else(|| self.open_next()) else {
            return Ok(false);
        };
        if self.settings.is_separate {
            self.line_number = 0;
        }
        if self.settings.is_in_place {
            let target = if self.settings.follows_links {
                fs::canonicalize(&path)?
            } else {
                PathBuf::from(&path)
            };
            let draft =
                Replacement::new(&target).with_context(|| format!("couldn't edit {path}"))?;
            self.out = Sink::new(Target::InPlace(draft, target), self.settings);
        }
        (self.name, self.current) = (path, Some(input));
        Ok(true)
    }

    /// Leaves what was read ahead of a shared stdin to the next command.
    pub fn give_back_rest(&self) {
        let current = self.current.iter().map(|input| (&self.name, input));
        let upcoming = self.upcoming.iter().map(|(name, input)| (name, input));
        for (_, input) in current.chain(upcoming).filter(|(name, _)| *name == "-") {
            stdio::unread(input.pending().len());
        }
    }

    /// Puts the edited file in place of the old one.
    pub fn finish_file(&mut self) -> Result<()> {
        self.current = None;
        let Target::InPlace(mut draft, path) =
            std::mem::replace(&mut self.out.target, Target::Stdout)
        else {
            return Ok(());
        };
        draft.flush()?;
        if let Some(suffix) = &self.settings.backup_suffix {
            let name = files::base_name(&self.name);
            let backup = if suffix.contains('*') {
                suffix.replace('*', name)
            } else {
                format!("{name}{suffix}")
            };
            fs::rename(&path, path.with_file_name(backup))
                .with_context(|| format!("cannot rename {}", self.name))?;
        }
        draft
            .commit()
            .with_context(|| format!("couldn't edit {}", self.name))
    }
}
