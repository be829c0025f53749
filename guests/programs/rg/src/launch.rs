//! Runs the commands of `--pre` and `--search-zip` as guests.

use std::io::{self, Read};
use std::iter::once;
use std::path::Path;
use std::process;

use cohab_guest::{Child, Command, PipeReader, pipe};
use grep::cli::DecompressionMatcher;

/// The output of a command.
pub struct Reader {
    output: PipeReader,
    child: Child,
    is_at_end: bool,
}

impl Reader {
    pub fn decompress(matcher: &DecompressionMatcher, path: &Path) -> io::Result<Self> {
        let command = matcher.command(path).ok_or(io::ErrorKind::Unsupported)?;
        Self::start(&command, path)
    }

    /// Runs `command` with `path` as its stdin, through the shell, since it may be a script.
    pub fn start(command: &process::Command, path: &Path) -> io::Result<Self> {
        let words = once(path.as_os_str())
            .chain([command.get_program()])
            .chain(command.get_args());
        let (output, sink) = pipe().map_err(io::Error::other)?;
        let child = Command::new("sh")
            .args(["-c", r#""${@:2}" <"$1""#, "rg"])
            .args(words.map(|word| word.to_string_lossy()))
            .stdout(sink)
            .spawn()
            .map_err(io::Error::other)?;
        Ok(Self {
            output,
            child,
            is_at_end: false,
        })
    }

    /// Fails if the command did. One whose output was not all needed is stopped.
    pub fn close(self) -> io::Result<()> {
        if !self.is_at_end {
            return Ok(());
        }
        match self.child.wait().map_err(io::Error::other)? {
            0 => Ok(()),
            code => Err(io::Error::other(format!(
                "its command ended with code {code}"
            ))),
        }
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.output.read(buffer)?;
        self.is_at_end = length == 0 && !buffer.is_empty();
        Ok(length)
    }
}
