//! What the tools share.

pub mod args;
pub mod files;
pub mod input;
pub mod launch;
pub mod mode;
pub mod mounts;
pub mod regex;
pub mod report;
pub mod stderr;
pub mod stdout;
pub mod text;
pub mod time;
mod tool;
pub mod unified;

pub use tool::Tool;
