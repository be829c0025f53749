//! What the readers of every format share.

use std::io::Read;

use anyhow::{Context, Result, anyhow, ensure};

use crate::team::Task;

pub const LONGEST_TASK_MIB: u64 = 64;
/// An array or a table is held in memory while it is checked.
const LONGEST_DOCUMENT_MIB: u64 = 512;
pub const NOT_TEXT: &str = "this is not UTF-8 text; save the task file as UTF-8, which a spreadsheet \
                        calls \"CSV UTF-8\"";

/// Takes a task that has an id, and the line on which it starts.
pub type Visit<'a> = &'a mut dyn FnMut(Task, u64) -> Result<()>;

pub struct TaskFile {
    pub name: String,
}

impl TaskFile {
    pub fn cannot_read(&self) -> String {
        format!("cannot read the task file {}", self.name)
    }

    pub fn place(&self, line: u64) -> String {
        format!("{}, line {line}", self.name)
    }

    /// All of its text, with `\n` for each kind of line ending.
    pub fn whole(&self, reader: impl Read) -> Result<String> {
        let mut bytes = Vec::new();
        let mut limited = reader.take((LONGEST_DOCUMENT_MIB << 20) + 1);
        let read = limited.read_to_end(&mut bytes);
        read.with_context(|| self.cannot_read())?;
        ensure!(
            bytes.len() as u64 <= LONGEST_DOCUMENT_MIB << 20,
            "{} is over {LONGEST_DOCUMENT_MIB} MiB; save it as JSON Lines, which can be any size",
            self.name
        );
        let text = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let text = text.split('\0').next().unwrap_or_default();
        if text.len() < bytes.len() {
            return Err(anyhow!("{}: {NOT_TEXT}", self.place(1 + newlines(text))));
        }
        Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
    }
}

pub fn newlines(text: &str) -> u64 {
    text.matches('\n').count() as u64
}

pub fn check_size(bytes: usize) -> Result<()> {
    ensure!(
        bytes as u64 <= LONGEST_TASK_MIB << 20,
        "a task cannot be over {LONGEST_TASK_MIB} MiB; put large inputs in `files`"
    );
    Ok(())
}
