//! Writes the page: its shell, blocks of data, and its scripts.

use std::io::Write;

use anyhow::{Context, Result};
use serde::Serialize;

const SHELL: &str = include_str!("page/shell.html");
const STYLE: &str = include_str!("page/style.css");
/// Each imports only from those before it, so that they can be joined into one module.
const SCRIPTS: [&str; 8] = [
    include_str!("page/dom.js"),
    include_str!("page/table.js"),
    include_str!("page/lanes.js"),
    include_str!("page/writes.js"),
    include_str!("page/timeline.js"),
    include_str!("page/run.js"),
    include_str!("page/batch.js"),
    include_str!("page/main.js"),
];

const NO_ROOM: &str = "cannot write the page to the temporary directory";

pub struct Page<'a>(&'a mut dyn Write);

/// A block of data that is being written, one JSON value to a line.
pub struct Block<'a>(&'a mut dyn Write);

impl<'a> Page<'a> {
    pub fn begin(out: &'a mut dyn Write) -> Result<Self> {
        writeln!(out, "{SHELL}<style>\n{STYLE}</style>").context(NO_ROOM)?;
        // One element holds every block, as a browser takes long over thousands of them.
        writeln!(out, r#"<script type="text/plain" id="data">"#).context(NO_ROOM)?;
        Ok(Self(out))
    }

    /// A block lasts until the next line that starts with `#`, which no JSON does. `id` is ours,
    /// never a user's.
    pub fn block<T>(&mut self, id: &str, fill: impl FnOnce(&mut Block) -> Result<T>) -> Result<T> {
        writeln!(self.0, "#{id}").context(NO_ROOM)?;
        fill(&mut Block(self.0))
    }

    pub fn value(&mut self, id: &str, value: &impl Serialize) -> Result<()> {
        self.block(id, |block| block.line(&serde_json::to_string(value)?))
    }

    pub fn finish(self) -> Result<()> {
        let lines = SCRIPTS.iter().flat_map(|script| script.lines());
        let code: Vec<_> = lines.filter(|line| !line.starts_with("import ")).collect();
        writeln!(
            self.0,
            "#</script>\n<script type=\"module\">\n{}\n</script>",
            code.join("\n")
        )
        .context(NO_ROOM)
    }
}

impl Block<'_> {
    /// In valid JSON a `<` can only be within a string, where its escape means the same. Without
    /// one, no text can end the element.
    pub fn line(&mut self, json: &str) -> Result<()> {
        writeln!(self.0, "{}", json.replace('<', "\\u003c")).context(NO_ROOM)
    }
}
