//! Writing to stdout and stderr, without panics and without obeying control characters.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Context, Result};

pub const NO_STDOUT: &str = "cannot write to stdout";

/// Writes `text` and a newline to stdout.
pub fn print(text: impl Display) -> Result<()> {
    let line = format!("{text}\n");
    io::stdout().write_all(line.as_bytes()).context(NO_STDOUT)
}

/// Tells the user something on stderr.
pub fn note(text: impl Display) {
    let line = format!("cohab: {}\n", printable(&text.to_string()));
    // There is nowhere left to report a failure of stderr.
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Spells out the characters that a terminal would obey, except for newlines and tabs.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders_text || (c.is_control() && c != '\n' && c != '\t') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// The start of `text`, as one printable line of at most `width` characters.
pub fn excerpt(text: &str, width: usize) -> String {
    let text = text.trim();
    let first = text.lines().next().unwrap_or_default();
    let mut shown: String = first.chars().take(width).collect();
    if shown.len() < text.len() {
        shown.push('…');
    }
    printable(&shown)
}

/// The parser saw one line of a file, so the line number that it gives would mislead.
pub fn json_error_in_line(error: &serde_json::Error) -> String {
    error
        .to_string()
        .replace(" at line 1 column ", " at column ")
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
