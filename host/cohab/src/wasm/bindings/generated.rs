//! The traits that wasmtime generates from `wit/sandbox.wit`.

#![allow(missing_docs)]

wasmtime::component::bindgen!({
    path: "../../wit",
    world: "cohab:sandbox/imports",
    imports: {
        "cohab:sandbox/guests.[static]launch.process": async | trappable,
        "cohab:sandbox/guests.[static]launch.agent": async | trappable,
        "cohab:sandbox/guests.[static]launch.shell": async | trappable,
        "cohab:sandbox/guests.[method]shell.run": async | trappable,
        "cohab:sandbox/guests.[method]process.wait": async | trappable,
        "cohab:sandbox/guests.[method]agent.send": async | trappable,
        "cohab:sandbox/guests.[method]reply.wait": async | trappable,
        "cohab:sandbox/modes.set": async | trappable,
        default: trappable,
    },
    with: {
        "wasi:io": wasmtime_wasi_io::bindings::wasi::io,
        "cohab:sandbox/types.error": super::resources::HeldError,
        "cohab:sandbox/types.request": super::resources::HeldRequest,
        "cohab:sandbox/guests.launch": super::resources::Draft,
        "cohab:sandbox/guests.process": crate::supervisor::ProcessHandle,
        "cohab:sandbox/guests.shell": super::resources::HeldShell,
        "cohab:sandbox/guests.agent": super::resources::Peer,
        "cohab:sandbox/guests.reply": crate::supervisor::Reply,
    },
});
