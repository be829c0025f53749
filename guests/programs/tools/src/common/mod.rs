//! What the tools share.

pub mod args;
pub mod files;
pub mod input;
pub mod launch;
pub mod regex;
pub mod report;
pub mod stdout;
pub mod text;
pub mod time;

pub struct Tool {
    pub name: &'static str,
    pub main: fn(Vec<String>) -> anyhow::Result<u8>,
    /// The exit code when `main` fails.
    pub failure: u8,
    pub usage: &'static str,
}
