//! The public handles on a sandbox and its guests.

mod builder;
mod guests;
mod launch;
mod limits_spec;
mod owner;
mod shell;
mod spec;
mod stdio;
mod view;
mod view_files;

pub(crate) use builder::ResolveImage;
pub use builder::SandboxBuilder;
pub use guests::{Agent, Output, Process};
pub use launch::Launch;
pub use limits_spec::LimitsSpec;
pub use owner::Sandbox;
pub use shell::Shell;
pub use spec::{MountSpec, NetworkSpec, SandboxSpec, SecretSpec};
pub use stdio::{Stdin, Stdio, Stdout};
pub use view::View;
