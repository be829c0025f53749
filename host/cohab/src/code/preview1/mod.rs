//! Wraps a WASI preview 1 module as a component, so that it runs under the same limits and events.
//!
//! The standard adapter keeps its stack and state in the module's own memory. It expects the
//! module's allocator to leave alone the pages that it did not grow itself, as wasi-libc's does.
//! Many take all of `memory.size` for their heap, and overwrite the adapter. So the module's
//! addresses are all shifted up, and the adapter gets the pages below, which the module cannot see.

mod calls;
mod layout;
mod rewrite;

use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as PREVIEW1,
    WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER as ADAPTER,
};
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};

pub(crate) use self::calls::{EXIT_FUNCTION, EXIT_INTERFACE};
use self::rewrite::{Complaint, damaged, rewrite};

const EXIT_WIT: &str = "package cohab:preview1;
    interface exit { proc-exit: func(code: u32); }
    world exiting { import exit; }";

pub(super) fn adapt(wasm: &[u8]) -> Result<Vec<u8>, Complaint> {
    let mut module = rewrite(wasm)?;
    let mut resolve = wit_parser::Resolve::new();
    let package = resolve.push_str("exit.wit", EXIT_WIT).map_err(damaged)?;
    let world = resolve.select_world(&[package], None).map_err(damaged)?;
    embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8)
        .and_then(|()| ComponentEncoder::default().module(&module))
        .and_then(|encoder| encoder.adapter(PREVIEW1, ADAPTER)?.encode())
        .map_err(|cause| format!("is not a WASI preview 1 command: {}", cause.root_cause()))
}
