//! Messages on stderr.

use std::fmt::Display;
use std::io::Write;
use std::sync::OnceLock;

use super::{Tool, stdout};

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

/// Prints `TOOL: MESSAGE`, after all that went to stdout before it.
pub fn warn(message: impl Display) {
    stdout::flush();
    let name = SPEAKER.get().map_or("tools", |tool| tool.name);
    let message = plain(message);
    // A message that cannot be shown has nowhere else to go.
    let _ = std::io::stderr().write_all(format!("{name}: {message}\n").as_bytes());
}

pub fn fatal(message: impl Display) -> ! {
    warn(message);
    cohab_guest::program::exit(SPEAKER.get().map_or(2, |tool| tool.failure))
}

#[macro_export]
macro_rules! warn {
    ($($format:tt)*) => { $crate::common::report::warn(format_args!($($format)*)) };
}
