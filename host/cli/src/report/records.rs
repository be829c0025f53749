//! Reads stored JSON Lines, whose writer may have been cut off.

use std::fmt;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;

use crate::terminal;

/// One line, and where it is in its file.
pub struct Record<'a, T> {
    pub fields: T,
    pub json: &'a str,
    pub span: Range<u64>,
}

/// The context of an error that one line caused.
#[derive(Debug)]
pub struct Place {
    path: PathBuf,
    pub line: u64,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}", self.path.display(), self.line)
    }
}

/// Visits each line that is a `T`, and returns the number of the last if it is torn. Any other
/// line is an error.
pub fn for_each<T: DeserializeOwned>(
    path: &Path,
    what: &str,
    mut visit: impl FnMut(Record<'_, T>) -> Result<()>,
) -> Result<Option<u64>> {
    let mut reader = BufReader::new(File::open(path).with_context(|| cannot_read(path))?);
    let (mut line, mut end) = (Vec::new(), 0);
    for number in 1.. {
        line.clear();
        match reader
            .read_until(b'\n', &mut line)
            .with_context(|| cannot_read(path))?
        {
            0 => break,
            length => end += length as u64,
        }
        let text = String::from_utf8_lossy(&line);
        let json = json_of(&text);
        let place = || Place {
            path: path.to_owned(),
            line: number,
        };
        match serde_json::from_str(json) {
            Ok(fields) => {
                let span = end - line.len() as u64..end;
                visit(Record { fields, json, span }).with_context(place)?;
            }
            Err(_) if json.is_empty() => {}
            Err(error) if error.is_eof() && !line.ends_with(b"\n") => return Ok(Some(number)),
            Err(error) => {
                let cause = terminal::json_error_in_line(&error);
                return Err(anyhow!("this is not {what}: {cause}").context(place()));
            }
        }
    }
    Ok(None)
}

pub fn json_of(line: &str) -> &str {
    line.trim_start_matches('\u{feff}').trim()
}

pub fn check_version(version: u32, newest: u32) -> Result<()> {
    ensure!(
        version <= newest,
        "format version {version} needs a newer cohab"
    );
    Ok(())
}

pub fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}
