//! What a guest was started with, and how it exits.

use wasmtime::Result;
use wasmtime::component::{HasSelf, Linker};
use wasmtime_wasi::p2::bindings::cli::{environment, exit};

use crate::code::{EXIT_FUNCTION, EXIT_INTERFACE};
use crate::env::Env;

/// Fixed when the guest starts (invariant 1).
#[derive(Debug)]
pub(crate) struct Invocation {
    pub args: Vec<String>,
    pub env: Env,
    pub cwd: Option<String>,
}

/// Unwinds a guest that has chosen to end.
#[derive(Debug, thiserror::Error)]
#[error("exited with code {0}")]
pub(crate) struct Exit(pub u8);

pub(crate) fn add_to_linker<T: Send + 'static>(
    linker: &mut Linker<T>,
    view: fn(&mut T) -> &mut Invocation,
) -> Result<()> {
    environment::add_to_linker::<T, HasSelf<Invocation>>(linker, view)?;
    exit::add_to_linker::<T, HasSelf<Invocation>>(linker, view)?;
    // As in Unix, only the low byte counts.
    let proc_exit = |code: u32| -> Result<()> { Err(Exit(code as u8).into()) };
    let mut preview1 = linker.instance(EXIT_INTERFACE)?;
    preview1.func_wrap(EXIT_FUNCTION, move |_, (code,)| proc_exit(code))
}

impl environment::Host for Invocation {
    fn get_environment(&mut self) -> Result<Vec<(String, String)>> {
        Ok(self
            .env
            .iter()
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect())
    }

    fn get_arguments(&mut self) -> Result<Vec<String>> {
        Ok(self.args.clone())
    }

    fn initial_cwd(&mut self) -> Result<Option<String>> {
        Ok(self.cwd.clone())
    }
}

impl exit::Host for Invocation {
    fn exit(&mut self, status: Result<(), ()>) -> Result<()> {
        self.exit_with_code(status.is_err().into())
    }

    fn exit_with_code(&mut self, code: u8) -> Result<()> {
        Err(Exit(code).into())
    }
}
