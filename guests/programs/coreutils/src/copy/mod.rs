//! Copying files and trees, for `cp`, `install` and a `mv` between mounts.
//!
//! On WASI, the `cp` of uutils 0.12 cannot keep a link's times, so `cp -a` fails on any tree that has
//! one, and it knows no modes. Its `install` builds only for Unix.

mod commands;
mod copier;

pub use commands::{cp, install};
pub use copier::{Copier, Kept};
