//! The executor for WebAssembly guests: it loads a program, and runs it in a store of its own.

mod bindings;
mod failure;
mod growth;
mod instance;
mod linking;
mod program;
mod runtime;
mod state;

pub(crate) use instance::Instance;
pub use linking::Inspection;
pub(crate) use linking::new_linker;
pub use program::{Program, ProgramSource};
pub(crate) use runtime::Runtime;
pub use state::GuestState;
