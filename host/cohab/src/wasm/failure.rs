//! What an error from wasmtime means for the guest that met it.

use std::io;

use rustix::io::Errno;
use wasmtime::component::ResourceTableError;
use wasmtime::{OutOfMemory, PoolConcurrencyLimitError, Trap, WasmBacktrace};

use crate::error::Error;
use crate::limits::Limit;
use crate::supervisor::{ExitStatus, Guest};
use crate::wasi::invocation::Exit;

/// `refusal` is why the guest was last refused memory, if it was.
pub(super) fn explain(guest: &Guest, refusal: Option<Error>, error: wasmtime::Error) -> ExitStatus {
    if let Some(Exit(code)) = error.downcast_ref() {
        return ExitStatus::Exited(*code);
    }
    let name = &guest.name;
    let error = if let Some(ours) = error.downcast_ref::<Error>() {
        ours.clone()
    } else if let Some(ResourceTableError::Full) = error.downcast_ref() {
        Error::over(Limit::Handles, guest.allowance.handles.max(), name)
    } else if let Some(full) = error.downcast_ref::<PoolConcurrencyLimitError>() {
        let advice = "raise it with `HostBuilder::max_guests`";
        Error::at_capacity(format!("the host is full: {full}; {advice}"))
    } else {
        host_shortage(&error, format_args!("run {name}"))
            .or(refusal)
            .unwrap_or_else(|| trapped(name, &error))
    };
    error.into()
}

/// An infrastructure error, if `error` means that the host ran out of memory or descriptors.
pub(super) fn host_shortage(
    error: &wasmtime::Error,
    what: impl std::fmt::Display,
) -> Option<Error> {
    let errno = error.chain().find_map(|cause| {
        let from_io = || Errno::from_io_error(cause.downcast_ref::<io::Error>()?);
        let from_allocator = || cause.is::<OutOfMemory>().then_some(Errno::NOMEM);
        let from_kernel = cause.downcast_ref::<Errno>().copied();
        from_kernel.or_else(from_io).or_else(from_allocator)
    });
    Error::from_shortage(errno?, what)
}

fn trapped(guest: &str, error: &wasmtime::Error) -> Error {
    let reason = match error.downcast_ref::<Trap>() {
        Some(trap) => trap.to_string().replacen("wasm trap: ", "", 1),
        None => error.root_cause().to_string(),
    };
    let backtrace = error.downcast_ref::<WasmBacktrace>();
    Error::Trapped {
        guest: guest.to_owned(),
        reason,
        backtrace: backtrace.map(ToString::to_string).unwrap_or_default(),
    }
}
