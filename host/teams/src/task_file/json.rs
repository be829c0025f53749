//! Tasks as JSON objects: one to a line, or in one array.

use std::io::{BufRead, Read};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::value::RawValue;

use super::file::{LONGEST_TASK_MIB, NOT_TEXT, TaskFile, Visit, check_size, newlines};
use crate::team::Task;
use crate::text::excerpt;

/// A task without an id gets its line number.
pub fn read_lines(file: &TaskFile, mut reader: impl BufRead, visit: Visit) -> Result<()> {
    let mut line = Vec::new();
    for number in 1.. {
        line.clear();
        let mut limited = (&mut reader).take((LONGEST_TASK_MIB << 20) + 1);
        let read = limited.read_until(b'\n', &mut line);
        if read.with_context(|| file.cannot_read())? == 0 {
            break;
        }
        read_line(&line, number, visit).with_context(|| file.place(number))?;
    }
    Ok(())
}

fn read_line(line: &[u8], number: u64, visit: Visit) -> Result<()> {
    check_size(line.len())?;
    let line = str::from_utf8(line).ok();
    let line = line.filter(|line| !line.contains('\0')).context(NOT_TEXT)?;
    // Files that were joined together have a byte-order mark on later lines too.
    let line = line.trim_start_matches('\u{feff}').trim_end();
    if line.is_empty() {
        return Ok(());
    }
    let mut task = Task::parse(line)?;
    task.set_default_id(number)?;
    visit(task, number)
}

/// A task without an id gets its position.
pub fn read_array(file: &TaskFile, text: &str, visit: Visit) -> Result<()> {
    let items: Vec<&RawValue> = serde_json::from_str(text)
        .map_err(|error| anyhow!("{} is not one JSON array of tasks: {error}", file.name))?;
    let (mut line, mut counted) = (1, 0);
    for (position, item) in (1..).zip(items) {
        // Each item is a slice of `text`.
        let start = item.get().as_ptr().addr() - text.as_ptr().addr();
        line += newlines(&text[counted..start]);
        counted = start;
        let visited = parse_item(item.get(), position).and_then(|task| visit(task, line));
        visited.with_context(|| format!("{}, task {position}", file.place(line)))?;
    }
    Ok(())
}

fn parse_item(json: &str, position: u64) -> Result<Task> {
    check_size(json.len())?;
    ensure!(
        json.starts_with('{'),
        "a task must be a JSON object, but this one is: {}",
        excerpt(json, 40)
    );
    // A batch keeps each task on one line. No JSON string spans lines, so only layout is lost.
    let line: String = json.lines().map(str::trim_ascii).collect();
    let mut task = Task::parse(&line)?;
    task.set_default_id(position)?;
    Ok(task)
}
