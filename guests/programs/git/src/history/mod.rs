//! Picks commits and prints them, for `log`, `show` and related commands.

pub mod graph;
pub mod pretty;
pub mod walk;
