//! Finds a program's file and turns it into machine code.

mod bundle;
mod cache;
mod compiler;
mod ownership;
mod precompiled;
mod preview1;
mod shortage;
mod source;

pub(crate) use bundle::Bundle;
pub(crate) use cache::Cache;
pub(crate) use compiler::{Compiler, SlowCompile, precompile};
pub(crate) use preview1::{EXIT_FUNCTION, EXIT_INTERFACE};
pub(crate) use source::{Identity, SourceFile};
