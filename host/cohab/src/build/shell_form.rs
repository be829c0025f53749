//! A command in shell form, with its here-documents.
//!
//! The parser returns such a command as it stands in the file, and finds a here-document only if
//! that is its first word.

use super::words;
use crate::error::{Error, Result, excerpt};

/// Joins the lines of one instruction, without the comments and empty lines among them.
pub(super) fn join_lines(text: &str, escape: char) -> String {
    let mut joined = String::new();
    let mut lines = text.split('\n').enumerate().peekable();
    while let Some((index, line)) = lines.next() {
        let start = line.trim_start();
        if index > 0 && (start.is_empty() || start.starts_with('#')) {
            continue;
        }
        let continued = line.trim_end().strip_suffix(escape);
        joined += continued.filter(|_| lines.peek().is_some()).unwrap_or(line);
    }
    joined.trim().to_owned()
}

pub(super) enum Script {
    /// For the image's shell.
    Shell(String),
    /// The content of a file that starts with `#!`.
    Executable(String),
}

/// Adds to `command` the here-documents that it names. They are at the start of `rest`, and are
/// taken off it.
pub(super) fn with_documents(command: &str, rest: &mut &str, escape: char) -> Result<Script> {
    let words = words::split(command, escape);
    let markers = markers(&words);
    let mut script = command.to_owned();
    for marker in &markers {
        let body = marker.take_body(rest)?;
        if marker.words == words.len() {
            let lines = body.split_inclusive('\n');
            let body: String = lines.map(|line| marker.strip(line)).collect();
            return Ok(match body.starts_with("#!") {
                true => Script::Executable(body),
                false => Script::Shell(body),
            });
        }
        script += &format!("\n{body}{}", marker.name);
    }
    Ok(Script::Shell(script))
}

/// Such as `<<EOF`, `<<-'EOF'` or `3<< EOF`.
struct Marker {
    name: String,
    strips_tabs: bool,
    /// How many words it takes up.
    words: usize,
}

fn markers(words: &[&str]) -> Vec<Marker> {
    let (mut markers, mut in_arithmetic) = (Vec::new(), false);
    for (index, word) in words.iter().enumerate() {
        let operator = word.trim_start_matches(|c: char| c.is_ascii_digit());
        if let Some(after) = operator.strip_prefix("<<").filter(|_| !in_arithmetic) {
            let attached = after.strip_prefix('-').unwrap_or(after);
            let (name, count) = match words.get(index + 1) {
                Some(next) if attached.is_empty() => (*next, 2),
                _ => (attached, 1),
            };
            let name = name.split(['<', '>', ';', '&', '|', ')']).next();
            markers.extend(name.filter(|name| !name.is_empty()).map(|name| Marker {
                name: name.replace(['\'', '"', '\\'], ""),
                strips_tabs: after.starts_with('-'),
                words: count,
            }));
        }
        in_arithmetic = (in_arithmetic || word.contains("((")) && !word.contains("))");
    }
    markers
}

impl Marker {
    fn take_body<'a>(&self, rest: &mut &'a str) -> Result<&'a str> {
        let mut length = 0;
        for line in rest.split_inclusive('\n') {
            if self.strip(line).trim_end_matches('\n') == self.name {
                let body = &rest[..length];
                *rest = &rest[length + line.len()..];
                return Ok(body);
            }
            length += line.len();
        }
        Err(Error::Invalid(format!(
            "the here-document has no line {:?} to end it",
            excerpt(&self.name)
        )))
    }

    fn strip<'a>(&self, line: &'a str) -> &'a str {
        match self.strips_tabs {
            true => line.trim_start_matches('\t'),
            false => line,
        }
    }
}
