//! Write agents and programs that run in a cohab sandbox.
//!
//! An agent is a `cdylib` built for `wasm32-wasip2`. Files, variables, clocks and sockets are those
//! of `std`.
//!
//! ```no_run
//! use cohab_guest::{Answer, Command, Request};
//!
//! fn answer(request: Request) -> Answer {
//!     let output = Command::new("sh").args(["-c", &request.text]).output()?;
//!     Ok(String::from_utf8(output.stdout)?)
//! }
//!
//! cohab_guest::agent!(answer);
//! ```

#![warn(missing_docs)]

#[doc(hidden)]
#[path = "export.rs"]
pub mod __export;
mod agent;
#[allow(missing_docs)]
pub mod bindings;
mod command;
mod error;
mod handler;
pub mod http;
pub mod modes;
mod pipe;
pub mod program;
mod shell;
pub mod stdio;

/// What this guest may know about its sandbox, and `emit` for its event log.
pub mod context {
    pub use crate::bindings::cohab::sandbox::context::{
        agents, emit, guest_name, has_native_programs, logs_content, network_allow, network_block,
        programs, sandbox_id, secrets,
    };
}

pub use agent::{Agent, Reply};
pub use command::{Child, Command, Output};
pub use error::{Error, ErrorKind};
pub use handler::{Answer, Handler, Request};
pub use pipe::{PipeReader, PipeWriter, pipe};
pub use shell::Shell;
pub use wasip2;
