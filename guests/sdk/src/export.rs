//! `agent!`, and what it expands to, which is not part of the API.

use std::cell::Cell;
use std::io::Write;

pub use self::exports::cohab::sandbox::handler::Guest;
pub use crate::bindings::cohab::sandbox::types::Request as RawRequest;
use crate::{Handler, Request, program};

wit_bindgen::generate!({
    path: "../../wit",
    world: "agent",
    pub_export_macro: true,
    with: {
        "cohab:sandbox/context@0.1.0": crate::bindings::cohab::sandbox::context,
        "cohab:sandbox/guests@0.1.0": crate::bindings::cohab::sandbox::guests,
        "cohab:sandbox/types@0.1.0": crate::bindings::cohab::sandbox::types,
        "wasi:io/error@0.2.12": wasip2::io::error,
        "wasi:io/poll@0.2.12": wasip2::io::poll,
        "wasi:io/streams@0.2.12": wasip2::io::streams,
    },
});

thread_local! {
    static HANDLER: Cell<Option<Box<dyn Handler>>> = const { Cell::new(None) };
}

pub fn dispatch(request: RawRequest, create: fn() -> Box<dyn Handler>) -> Result<String, String> {
    let mut handler = match HANDLER.take() {
        Some(handler) => handler,
        None => {
            program::enter_pwd().map_err(|error| error.to_string())?;
            create()
        }
    };
    let answer = handler.handle(Request {
        text: request.text(),
        sender: request.sender(),
    });
    HANDLER.set(Some(handler));
    // An agent never exits, so nothing else flushes. A closed stdout is no reason to lose the answer.
    let _ = std::io::stdout().flush();
    answer.map_err(|error| error.to_string())
}

/// Makes this crate, a `cdylib`, an agent.
///
/// It takes an expression whose value is a [`Handler`]: `agent!(answer)` for a function, or
/// `agent!(Counter::default())` for a struct. That is evaluated in `$PWD` when the first message
/// comes, and kept for the rest.
#[macro_export]
macro_rules! agent {
    ($handler:expr $(,)?) => {
        const _: () = {
            struct CohabAgent;

            impl $crate::__export::Guest for CohabAgent {
                fn handle(
                    request: $crate::__export::RawRequest,
                ) -> ::core::result::Result<::std::string::String, ::std::string::String> {
                    $crate::__export::dispatch(request, || ::std::boxed::Box::new($handler))
                }
            }

    $crate::__export::export!(CohabAgent with_types_in $crate::__export);
        };
    };
}
