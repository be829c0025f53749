use std::num::NonZeroUsize;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{ToolResult, argument, schema};

/// The file tools hold a whole file in memory.
const LARGEST_FILE_MIB: u64 = 32;

/// Refuses what the file tools should not load, before it is read.
pub fn check_readable(path: &str, is_file: bool, size: u64) -> Result<(), String> {
    if !is_file {
        return Err(format!("{path} is not a regular file"));
    }
    if size > LARGEST_FILE_MIB << 20 {
        return Err(format!(
            "{path} has {size} bytes, over this tool's {LARGEST_FILE_MIB} MiB; use bash"
        ));
    }
    Ok(())
}

/// A file's text. Nothing is replaced, so an edit writes back every byte that it leaves alone.
pub fn as_text(path: &str, bytes: Vec<u8>) -> Result<String, String> {
    String::from_utf8(bytes).map_err(|_| format!("{path} is not UTF-8 text; use bash"))
}

fn path_argument() -> Value {
    argument("string", "The file's path in the sandbox")
}

/// The arguments of `read_file`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReadFile {
    pub path: String,
    start_line: Option<NonZeroUsize>,
    line_count: Option<NonZeroUsize>,
}

impl ReadFile {
    pub const DESCRIPTION: &str = "Reads a text file in the sandbox. The middle of long text is \
        cut; read that part with start_line and line_count.";

    pub fn schema() -> Value {
        let properties = json!({
            "path": path_argument(),
            "start_line": argument("integer", "The first line to read, counted from 1"),
            "line_count": argument("integer", "How many lines to read; all by default"),
        });
        schema(properties, &["path"])
    }

    /// Whether the call asks for only some lines.
    pub fn has_range(&self) -> bool {
        self.start_line.is_some() || self.line_count.is_some()
    }

    /// The lines of `text` that were asked for.
    pub fn select(&self, text: &str) -> ToolResult {
        if text.is_empty() {
            return Ok("[empty file]".into());
        }
        let lines = text.split_inclusive('\n');
        let skipped = self.start_line.map_or(0, |line| line.get() - 1);
        let count = self.line_count.map_or(usize::MAX, NonZeroUsize::get);
        let selected: String = lines.clone().skip(skipped).take(count).collect();
        if selected.is_empty() {
            return Err(format!("{} ends at line {}", self.path, lines.count()));
        }
        Ok(selected)
    }
}

/// The arguments of `write_file`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WriteFile {
    pub path: String,
    pub content: String,
}

impl WriteFile {
    pub const DESCRIPTION: &str =
        "Creates or replaces a file in the sandbox, and makes its parent directories.";

    pub fn schema() -> Value {
        let content = argument("string", "The whole text of the file");
        let properties = json!({"path": path_argument(), "content": content});
        schema(properties, &["path", "content"])
    }

    /// What to tell the model once it is done.
    pub fn receipt(&self) -> String {
        format!("wrote {} bytes to {}", self.content.len(), self.path)
    }
}

/// The arguments of `edit_file`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EditFile {
    pub path: String,
    old_text: String,
    new_text: String,
    replace_all: Option<bool>,
}

impl EditFile {
    pub const DESCRIPTION: &str = "Replaces exact text in a file in the sandbox. It changes \
        nothing unless old_text occurs exactly once, or replace_all is set.";

    pub fn schema() -> Value {
        let properties = json!({
            "path": path_argument(),
            "old_text": argument("string", "The text to replace, with its exact whitespace"),
            "new_text": argument("string", "What to put in its place"),
            "replace_all": argument("boolean", "Replace every occurrence"),
        });
        schema(properties, &["path", "old_text", "new_text"])
    }

    /// The edited text, and what to tell the model once that is written.
    pub fn apply(&self, text: &str) -> Result<(String, String), String> {
        let path = &self.path;
        if self.old_text.is_empty() {
            return Err("old_text is empty; use write_file to write a whole file".into());
        }
        // Models write "\n" whatever they have read.
        let line_ends = text.matches('\n').count();
        let is_crlf = line_ends > 0 && text.matches("\r\n").count() == line_ends;
        let [old, new] = [&self.old_text, &self.new_text].map(|part| match is_crlf {
            true => part.replace("\r\n", "\n").replace('\n', "\r\n"),
            false => part.clone(),
        });
        let count = text.matches(&old).count();
        if count == 0 {
            return Err(format!("old_text does not occur in {path}"));
        }
        // Unlike the count, this sees occurrences that overlap.
        if self.replace_all != Some(true) && text.find(&old) != text.rfind(&old) {
            return Err(format!(
                "old_text occurs more than once in {path}; add the text around it, or set replace_all"
            ));
        }
        let size = (text.len() - count * old.len()).saturating_add(count.saturating_mul(new.len()));
        if size as u64 > LARGEST_FILE_MIB << 20 {
            return Err(format!(
                "the edit would take {path} over this tool's {LARGEST_FILE_MIB} MiB; use bash"
            ));
        }
        let plural = if count == 1 { "" } else { "s" };
        let receipt = format!("replaced {count} occurrence{plural} in {path}");
        Ok((text.replace(&old, &new), receipt))
    }
}
