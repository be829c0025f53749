//! What the commands written here have in common.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command};
use uucore::error::{FromIo, UResult, USimpleError};

pub const BUFFER: usize = 128 * 1024;

pub struct Arguments(ArgMatches);

impl Arguments {
    /// Each option is `"LETTERS,NAME"`, with `=` if it takes a value or `?` if it may. One
    /// without a name goes by its letter. Anything else on the command line ends the program with
    /// `misuse` and a message that names it.
    pub fn parse(options: &[&'static str], misuse: u8) -> Self {
        Self::parse_from(std::env::args().collect(), options, misuse)
    }

    pub fn parse_from(words: Vec<String>, options: &[&'static str], misuse: u8) -> Self {
        let mut command = Command::new(uucore::util_name())
            .disable_help_flag(true)
            .infer_long_args(true)
            .args_override_self(true)
            .arg(Arg::new("help").long("help").action(ArgAction::Help))
            .arg(Arg::new("operand").action(ArgAction::Append));
        for option in options {
            let (letters, name) = option.split_once(',').unwrap_or(("", option));
            let arg = match name.strip_suffix('=') {
                Some(name) => Arg::new(name)
                    .long(name)
                    .action(ArgAction::Append)
                    .allow_hyphen_values(true),
                None if let Some(name) = name.strip_suffix('?') => Arg::new(name)
                    .long(name)
                    .action(ArgAction::Append)
                    .num_args(0..=1)
                    .require_equals(true)
                    .default_missing_value(""),
                None if name.is_empty() => Arg::new(letters).action(ArgAction::SetTrue),
                None => Arg::new(name).long(name).action(ArgAction::SetTrue),
            };
            command = command.arg(
                arg.short(letters.chars().next())
                    .short_aliases(letters.chars().skip(1)),
            );
        }
        Self(command.try_get_matches_from(words).unwrap_or_else(|error| {
            _ = error.print();
            cohab_guest::program::exit(if error.use_stderr() { misuse } else { 0 })
        }))
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.get_flag(name)
    }

    /// Those of `names` that were given, in their order, each with its value or else "".
    pub fn in_order<'a>(&'a self, names: &[&'a str]) -> Vec<(&'a str, &'a str)> {
        let mut given = Vec::new();
        for &name in names {
            if self.0.value_source(name) == Some(ValueSource::CommandLine) {
                let values = self.0.try_get_many::<String>(name).ok().flatten();
                let mut values = values.into_iter().flatten().map(String::as_str);
                let places = self.0.indices_of(name).into_iter().flatten();
                given.extend(places.map(|at| (at, (name, values.next().unwrap_or("")))));
            }
        }
        given.sort();
        given.into_iter().map(|(_, option)| option).collect()
    }

    /// Of options that override each other, the one given last.
    pub fn last_of<'a>(&'a self, names: &[&'a str]) -> Option<&'a str> {
        self.in_order(names).pop().map(|(name, _)| name)
    }

    pub fn values(&self, name: &str) -> Vec<&str> {
        self.0
            .get_many::<String>(name)
            .into_iter()
            .flatten()
            .map(String::as_str)
            .collect()
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.values(name).pop()
    }

    pub fn size(&self, name: &str) -> UResult<Option<u64>> {
        self.value(name).map(parse_size).transpose()
    }

    pub fn operands(&self) -> Vec<&str> {
        self.values("operand")
    }

    pub fn operands_or(&self, default: &'static str) -> Vec<&str> {
        Some(self.operands())
            .filter(|operands| !operands.is_empty())
            .unwrap_or_else(|| vec![default])
    }
}

pub fn parse_size(text: &str) -> UResult<u64> {
    uucore::parser::parse_size::parse_size_u64(text)
        .or_else(|_| fail(format!("invalid number: '{text}'")))
}

pub fn fail<T>(message: impl Display) -> UResult<T> {
    Err(USimpleError::new(1, message.to_string()))
}

/// Reports a failure with one operand, so that the command can go on to the next.
pub fn report(result: UResult<()>) {
    if let Err(error) = result {
        uucore::show!(error);
    }
}

/// Stdin without the buffer of `std`, so that it takes no more than it is asked for.
pub struct RawStdin;

impl Read for RawStdin {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        // SAFETY: `bytes` has room for that many.
        let count = unsafe { libc::read(0, bytes.as_mut_ptr().cast(), bytes.len()) };
        usize::try_from(count).map_err(|_| io::Error::last_os_error())
    }
}

/// If stdin is a file, dropping this gives back what was read ahead, for the next command.
struct SharedStdin(BufReader<RawStdin>);

impl Read for SharedStdin {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.0.read(bytes)
    }
}

impl BufRead for SharedStdin {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.0.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        self.0.consume(count);
    }
}

impl Drop for SharedStdin {
    fn drop(&mut self) {
        if let unused @ 1.. = self.0.buffer().len() {
            cohab_guest::stdio::unread(unused);
        }
    }
}

pub fn stdin(buffer: usize) -> impl BufRead {
    SharedStdin(BufReader::with_capacity(buffer, RawStdin))
}

/// `-` is stdin.
pub fn open(path: &str) -> UResult<Box<dyn BufRead>> {
    if path == "-" {
        return Ok(Box::new(stdin(BUFFER)));
    }
    let file = File::open(path).map_err_context(|| path.into())?;
    Ok(Box::new(BufReader::with_capacity(BUFFER, file)))
}

pub fn read_into(bytes: &mut Vec<u8>, path: &str) -> UResult<()> {
    // Growing by doubling would leave twice the memory in use, since WebAssembly frees none.
    let size = std::fs::metadata(path).map_or(0, |metadata| metadata.len());
    _ = bytes.try_reserve(
        usize::try_from(size)
            .unwrap_or(usize::MAX)
            .saturating_add(1),
    );
    open(path)?
        .read_to_end(bytes)
        .map_err_context(|| path.into())?;
    Ok(())
}

pub fn with_stdout(print: impl FnOnce(&mut BufWriter<io::Stdout>) -> UResult<()>) -> UResult<()> {
    let mut out = BufWriter::with_capacity(BUFFER, io::stdout());
    let result = print(&mut out);
    out.flush()?;
    result
}
