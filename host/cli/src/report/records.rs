//! Reads stored JSON Lines, whose writer may have been cut off.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::html::Page;
use crate::terminal;

/// Browsers cannot hold a string of much more than twice this.
pub const MAX_LOG_MIB: u64 = 256;
const NEWEST_EVENTS: u32 = 1;

/// One line, and where it is in its file.
pub struct Record<'a, T> {
    pub fields: T,
    pub json: &'a str,
    pub span: Range<u64>,
}

/// Visits each line that is a `T`, and says whether the last was torn. Any other is an error.
pub fn for_each<T: DeserializeOwned>(
    path: &Path,
    what: &str,
    mut visit: impl FnMut(Record<'_, T>) -> Result<()>,
) -> Result<bool> {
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
        let place = || format!("{}, line {number}", path.display());
        match serde_json::from_str(json) {
            Ok(fields) => {
                let span = end - line.len() as u64..end;
                visit(Record { fields, json, span }).with_context(place)?;
            }
            Err(_) if json.is_empty() => {}
            Err(error) if error.is_eof() && !line.ends_with(b"\n") => return Ok(true),
            Err(error) => {
                let cause = terminal::json_error_in_line(&error);
                bail!("{}: this is not {what}: {cause}", place())
            }
        }
    }
    Ok(false)
}

pub fn json_of(line: &str) -> &str {
    line.trim_start_matches('\u{feff}').trim()
}

/// What the page relies on in every event.
#[derive(Deserialize)]
#[expect(dead_code, reason = "parsing checks that the fields are there")]
struct Event {
    version: u32,
    sandbox: String,
    seq: u64,
    time_us: u64,
    guest: Option<String>,
    kind: String,
}

/// Embeds the events as the block `id`, and whether they were cut off as `id-torn`.
pub fn embed_log(path: &Path, id: &str, page: &mut Page) -> Result<()> {
    let size = path.metadata().with_context(|| cannot_read(path))?.len();
    ensure!(
        size <= MAX_LOG_MIB << 20,
        "{} is over the {MAX_LOG_MIB} MiB that a page can show; pick some events with head or grep",
        path.display()
    );
    let is_torn = page.block(id, |block| {
        for_each(path, "an event", |event: Record<Event>| {
            check_version(event.fields.version, NEWEST_EVENTS)?;
            block.line(event.json)
        })
    })?;
    if is_torn {
        mark_torn(id, page)?;
    }
    Ok(())
}

pub fn mark_torn(id: &str, page: &mut Page) -> Result<()> {
    page.value(&format!("{id}-torn"), &true)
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
