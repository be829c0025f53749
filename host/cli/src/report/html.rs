//! Writes the page: its shell, blocks of data, and its scripts.

use std::io::Write;

use anyhow::{Context, Result};
use serde::Serialize;

const SHELL: &str = include_str!("page/shell.html");
const STYLE: &str = concat!(
    include_str!("page/style.css"),
    include_str!("page/timeline.css")
);
/// They are joined into one module, so each imports only from those before it, with one line for
/// each import, and no two declare the same name.
const SCRIPTS: &[&str] = &[
    include_str!("page/dom.js"),
    include_str!("page/format.js"),
    include_str!("page/data.js"),
    include_str!("page/address.js"),
    include_str!("page/filter.js"),
    include_str!("page/table.js"),
    include_str!("page/lanes.js"),
    include_str!("page/writes.js"),
    include_str!("page/axis.js"),
    include_str!("page/track.js"),
    include_str!("page/gestures.js"),
    include_str!("page/timeline.js"),
    include_str!("page/transcript.js"),
    include_str!("page/details.js"),
    include_str!("page/run-tables.js"),
    include_str!("page/run.js"),
    include_str!("page/rollouts.js"),
    include_str!("page/summary.js"),
    include_str!("page/overview.js"),
    include_str!("page/changes.js"),
    include_str!("page/comparison.js"),
    include_str!("page/rollout.js"),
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
        self.block(id, |block| block.value(value))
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
    pub fn value(&mut self, value: &impl Serialize) -> Result<()> {
        self.line(&serde_json::to_string(value)?)
    }

    /// In valid JSON a `<` can only be within a string, where its escape means the same. Without
    /// one, no text can end the element.
    pub fn line(&mut self, json: &str) -> Result<()> {
        writeln!(self.0, "{}", json.replace('<', "\\u003c")).context(NO_ROOM)
    }
}
