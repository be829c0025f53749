//! The native module of the `cohab` Python package.
//!
//! Only threads that Python owns ever touch the interpreter. Work is a `Call` that Python
//! polls, and the host's threads tell an event loop of progress through a `Notifier`. So no
//! guest waits for the GIL, and the interpreter may exit at any moment.

mod batch;
mod call;
mod caller;
mod errors;
mod forward;
mod function;
mod guests;
mod images;
mod notifier;
mod pipes;
mod runtime;
mod sandbox;
mod settings;
mod shell;
mod stopper;
mod view;

#[pyo3::pymodule]
mod _cohab {
    use std::ffi::OsString;
    use std::path::PathBuf;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        batch::{Ledger, Runner},
        call::Call,
        caller::Caller,
        forward::Forward,
        function::{Inbox, Request},
        guests::{Agent, Process},
        notifier::Notifier,
        pipes::{Reader, Writer},
        sandbox::{Events, Host, Sandbox},
        shell::Shell,
        stopper::Stopper,
        view::View,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Sends the spans that are left, as the interpreter exits.
    #[pyfunction]
    fn finish_traces(py: Python<'_>) {
        py.detach(cohab_telemetry::shut_down);
    }

    /// Runs the `cohab` command and returns its exit code.
    #[pyfunction]
    fn main(py: Python<'_>, argv: Vec<OsString>, programs_dir: PathBuf) -> u8 {
        py.detach(|| cohab_cli::main(argv, Some(programs_dir)))
    }
}
