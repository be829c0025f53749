//! Messages in the running tool's name.

use std::fmt::Display;
use std::io::Write;
use std::sync::OnceLock;

use super::Tool;

static SPEAKER: OnceLock<&Tool> = OnceLock::new();

pub fn speak_for(tool: &'static Tool) {
    SPEAKER.get_or_init(|| tool);
}

/// Leaves out WASI's error number, which is not that of any system that the reader knows.
pub fn plain(message: impl Display) -> String {
    let mut message = format!("{message:#}");
    message.truncate(message.rfind(" (os error ").unwrap_or(message.len()));
    message
}

/// Prints `TOOL: MESSAGE`.
pub fn print(message: impl Display) {
    let name = SPEAKER.get().map_or("tools", |tool| tool.name);
    let message = plain(message);
    // A message that cannot be shown has nowhere else to go.
    let _ = std::io::stderr().write_all(format!("{name}: {message}\n").as_bytes());
}

/// Prints the message, and exits with the tool's code for failure.
pub fn fail(message: impl Display) -> ! {
    print(message);
    cohab_guest::program::exit(SPEAKER.get().map_or(2, |tool| tool.failure))
}
