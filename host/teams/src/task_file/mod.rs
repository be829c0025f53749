//! Reads a file of tasks: JSON Lines, a JSON array, or a table from a spreadsheet.

mod file;
mod json;
mod table;

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;

use file::{TaskFile, Visit};

/// How much is read to tell the format.
const START: u64 = 4096;

/// What messages call the task file at `path`.
pub fn name(path: &Path) -> String {
    if path == "-" {
        "stdin".to_owned()
    } else {
        path.display().to_string()
    }
}

/// Visits each task of the file at `path`, or of stdin if that is `-`.
pub fn read(path: &Path, visit: Visit) -> Result<()> {
    let file = TaskFile { name: name(path) };
    let bytes: Box<dyn Read> = if path == "-" {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path).with_context(|| file.cannot_read())?)
    };
    // Excel's tab-separated "Unicode Text" is UTF-16, with a byte-order mark.
    let mut text = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes);
    let mut start = Vec::new();
    let read = text.by_ref().take(START).read_to_end(&mut start);
    read.with_context(|| file.cannot_read())?;
    let first = String::from_utf8_lossy(&start);
    let first = first
        .chars()
        .find(|c| !c.is_whitespace() && *c != '\u{feff}');
    let text = BufReader::new(Cursor::new(start).chain(text));

    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    match (first, extension.to_str().unwrap_or_default()) {
        (Some('{') | None, _) => json::read_lines(&file, text, visit),
        (_, "tsv" | "tab") => table::read(&file, &file.whole(text)?, Some(b'\t'), visit),
        (Some('['), extension) if extension != "csv" => {
            json::read_array(&file, &file.whole(text)?, visit)
        }
        (_, "json" | "jsonl" | "ndjson") => json::read_lines(&file, text, visit),
        _ => table::read(&file, &file.whole(text)?, None, visit),
    }
}
