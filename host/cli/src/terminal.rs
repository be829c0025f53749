//! Writes to stdout and stderr without panicking. Notes and quotes escape control characters.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Result};
pub use cohab_teams::text::{excerpt, json_error_in_line, printable};

pub const NO_STDOUT: &str = "cannot write to stdout";

/// Whether the terminal is in raw mode, where a newline does not return to the left edge.
static IS_RAW: AtomicBool = AtomicBool::new(false);

pub fn set_raw(is_raw: bool) {
    IS_RAW.store(is_raw, Relaxed);
}

/// Writes `text` and a newline to stdout.
pub fn print(text: impl Display) -> Result<()> {
    let line = format!("{text}\n");
    io::stdout().write_all(line.as_bytes()).context(NO_STDOUT)
}

/// Tells the user something on stderr.
pub fn note(text: impl Display) {
    let mut line = format!("cohab: {}\n", printable(&text.to_string()));
    if IS_RAW.load(Relaxed) {
        line = line.replace('\n', "\r\n");
    }
    // There is nowhere left to report a failure of stderr.
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Repeats a line of a program's output on stderr.
pub fn quote(line: &str) {
    let _ = io::stderr().write_all(format!("  {}\n", printable(line)).as_bytes());
}

/// `text` as one word of a command that the user can paste into a shell.
pub fn shell_word(text: &str) -> String {
    if text
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_.:/".contains(c))
    {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
