//! Tasks as the rows of a CSV or TSV file, whose first row names the columns.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use csv::{ReaderBuilder, StringRecord};

use super::file::{TaskFile, Visit, check_size, newlines};
use crate::team::Task;
use crate::text::excerpt;

/// Spreadsheets write semicolons where the comma is the decimal mark.
const DELIMITERS: [u8; 3] = [b',', b';', b'\t'];
/// How many rows are read to tell the delimiter.
const SAMPLE: usize = 100;

/// Every cell is text. A task without an id gets its position.
pub fn read(file: &TaskFile, text: &str, delimiter: Option<u8>, visit: Visit) -> Result<()> {
    let (text, first_line, delimiter) = match (declared_delimiter(text), delimiter) {
        (Some((delimiter, rest)), _) => (rest, 2, delimiter),
        (None, Some(delimiter)) => (text, 1, delimiter),
        (None, None) => (text, 1, find_delimiter(file, text)?),
    };
    let mut rows = rows(text, first_line, delimiter);
    let Some(header) = rows.next().transpose()? else {
        return Ok(());
    };
    let names = header.names().with_context(|| file.place(header.line))?;
    // People who type a table often put a space after each delimiter.
    let mut later_names = header.cells.iter().skip(1);
    let is_spaced = later_names.all(|name| name.starts_with(' '));
    for (position, row) in (1..).zip(rows) {
        let row = row?;
        let task = row.task(&names, position, is_spaced);
        let visited = task.and_then(|task| visit(task, row.line));
        visited.with_context(|| file.place(row.line))?;
    }
    Ok(())
}

/// Splits off a first line such as `sep=;`, which Excel reads in the same way.
fn declared_delimiter(text: &str) -> Option<(u8, &str)> {
    match text.strip_prefix("sep=")?.split_once('\n')? {
        (delimiter, rest) if delimiter.len() == 1 => Some((delimiter.as_bytes()[0], rest)),
        _ => None,
    }
}

/// Picks the delimiter that splits the header. If several do, picks the one that splits every row
/// alike.
fn find_delimiter(file: &TaskFile, text: &str) -> Result<u8> {
    let sample = |delimiter| rows(text, 1, delimiter).take(SAMPLE).flatten();
    let width = |delimiter| sample(delimiter).next().map_or(0, |row| row.cells.len());
    let mut candidates = Vec::from(DELIMITERS);
    candidates.retain(|&delimiter| width(delimiter) > 1);
    if candidates.len() <= 1 {
        return Ok(candidates.pop().unwrap_or(DELIMITERS[0]));
    }
    candidates.retain(|&delimiter| {
        let width = width(delimiter);
        sample(delimiter).all(|row| row.cells.len() == width && row.check_quotes().is_ok())
    });
    match candidates[..] {
        [delimiter] => Ok(delimiter),
        _ => bail!(
            "{}: cannot tell whether commas, semicolons or tabs separate the columns; \
             say which in a first line such as `sep=;`",
            file.name
        ),
    }
}

struct Row<'a> {
    cells: StringRecord,
    /// The row's text as it is in the file.
    written: &'a str,
    line: u64,
}

/// The rows that hold anything.
fn rows(text: &str, mut line: u64, delimiter: u8) -> impl Iterator<Item = Result<Row<'_>>> {
    let mut reader = ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .from_reader(text.as_bytes());
    let mut start = 0;
    let mut next = move || {
        let mut cells = StringRecord::new();
        while reader.read_record(&mut cells)? {
            let end = usize::try_from(reader.position().byte())?;
            let passed = &text[std::mem::replace(&mut start, end)..end];
            let written = passed.trim_start_matches(['\n', '\u{feff}']);
            line += newlines(passed);
            if cells.iter().any(|cell| !cell.trim().is_empty()) {
                let line = line - newlines(written);
                return Ok(Some(Row {
                    cells,
                    written,
                    line,
                }));
            }
        }
        Ok(None)
    };
    std::iter::from_fn(move || next().transpose())
}

impl Row<'_> {
    /// The parser accepts any quotes, so a stray one would vanish, or swallow the rows after it.
    fn check_quotes(&self) -> Result<()> {
        let mut rest = self.written;
        for (column, cell) in (1..).zip(&self.cells) {
            let after = match rest.strip_prefix('"') {
                Some(quoted) => quoted.strip_prefix(&(cell.replace('"', "\"\"") + "\"")),
                None => rest.strip_prefix(cell),
            };
            let Some(after) = after else {
                bail!(
                    "column {column} starts with a quote that does not enclose it: {}; \
                     put the whole cell in quotes, and double each quote inside",
                    excerpt(rest, 40)
                );
            };
            rest = after.get(1..).unwrap_or_default();
        }
        Ok(())
    }

    /// The cells as names, in which any run of white space is one space.
    fn names(&self) -> Result<Vec<String>> {
        check_size(self.written.len())?;
        self.check_quotes()?;
        let name = |cell: &str| Vec::from_iter(cell.split_whitespace()).join(" ");
        let names: Vec<_> = self.cells.iter().map(name).collect();
        let mut seen = HashSet::new();
        if let Some(name) = names.iter().find(|n| !n.is_empty() && !seen.insert(*n)) {
            bail!("two columns are named `{}`; rename one", excerpt(name, 80));
        }
        Ok(names)
    }

    fn task(&self, names: &[String], position: u64, is_spaced: bool) -> Result<Task> {
        check_size(self.written.len())?;
        self.check_quotes()?;
        let mut task = Task::none();
        for (index, cell) in self.cells.iter().enumerate() {
            let unspaced = cell.strip_prefix(' ').filter(|_| is_spaced && index > 0);
            ensure!(
                !unspaced.is_some_and(|cell| cell.starts_with('"')),
                "column {} has a space before its opening quote; remove the space",
                index + 1
            );
            let cell = unspaced.unwrap_or(cell);
            match names.get(index).filter(|name| !name.is_empty()) {
                Some(name) => {
                    ensure!(name != "id" || !cell.trim().is_empty(), "the id is empty");
                    task.set(name, cell)?;
                }
                // pandas and R number the rows in a first column that has no name.
                None if cell.trim().is_empty() || (index == 0 && cell.parse::<u64>().is_ok()) => {}
                None => bail!(
                    "column {} holds `{}` but has no name; the first row must name every column, \
                     with no title above it, and a cell that holds the delimiter needs quotes",
                    index + 1,
                    excerpt(cell, 40)
                ),
            }
        }
        task.set_default_id(position)?;
        Ok(task)
    }
}
