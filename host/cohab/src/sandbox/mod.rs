//! The public handles on a sandbox and its guests.

mod builder;
mod guests;
mod launch;
mod owner;
mod stdio;
mod view;
mod view_files;

pub use builder::SandboxBuilder;
pub use guests::{Agent, Output, Process};
pub use launch::Launch;
pub use owner::Sandbox;
pub use stdio::{Stdin, Stdio, Stdout};
pub use view::View;
