//! Picks commits and prints them, for `log`, `show` and their kin.

pub mod graph;
pub mod pretty;
pub mod walk;
