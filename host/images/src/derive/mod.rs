//! Makes an image from another by copying files into it, as a Dockerfile's `COPY` and `ADD` do.
//!
//! No program runs and nothing is mounted: the image is read from its layers' listings.

mod access;
mod archive;
mod context;
mod copy;
mod files;
mod patterns;
mod plan;
mod selection;

pub use copy::{CopyFrom, FileCopy};
pub(crate) use selection::Selection;
