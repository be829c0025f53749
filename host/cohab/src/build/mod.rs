//! Builds an image from a Dockerfile.
//!
//! `RUN` runs in a sandbox, whose snapshot is the step's layer, and the store does the copying. A
//! sandbox may in turn start from a Dockerfile, which it reaches through `sandbox::ResolveImage`.

mod aliases;
mod args;
mod builder;
mod context;
mod dockerfile;
mod graph;
mod instruction;
mod run;
mod settings;
mod shell_form;
mod spec;
mod stages;
mod words;

pub(crate) use aliases::Aliases;
pub(crate) use builder::ImageBuilder;
pub(crate) use run::OnProgress;
pub use settings::ImageConfig;
pub use spec::{BuildProgress, ImageBuild};
