//! What the host offers to programs, and whether a program asks for more.

use wasmtime::Engine;
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, ComponentExportIndex, Linker};
use wasmtime_wasi::clocks::{WasiClocks, WasiClocksCtxView};
use wasmtime_wasi::p2::bindings::clocks::{monotonic_clock, wall_clock};

use super::bindings;
use super::program::Linked;
use super::state::GuestState;
use crate::code::{EXIT_INTERFACE, SourceFile};
use crate::error::Result;
use crate::wasi::filesystem::FilesystemView;
use crate::wasi::http::HttpView;
use crate::wasi::random::RandomView;
use crate::wasi::sockets::SocketsView;
use crate::wasi::stdio::StdioView;
use crate::wasi::{filesystem, http, invocation, random, sockets, stdio};

const RUN: (&str, &str) = ("wasi:cli/run@0.2.12", "run");
const HANDLE: (&str, &str) = ("cohab:sandbox/handler@0.1.0", "handle");
/// The versions that the host defines, each of which also serves those compatible with it.
const VERSIONS: [(&str, &str); 2] = [("0.2.", "0.2.12"), ("0.1.", "0.1.0")];

/// What a program is, and what it needs.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let shell = cohab::Host::new()?.inspect("sh").await?;
/// assert!(shell.process && shell.missing.is_empty());
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Inspection {
    /// It answers messages.
    pub agent: bool,
    /// It runs as a command.
    pub process: bool,
    /// It is a WASI preview 1 module, which runs through an adapter.
    pub preview1: bool,
    /// The interfaces and functions that it imports.
    pub imports: Vec<String>,
    /// Those of its imports that this host lacks.
    pub missing: Vec<String>,
}

pub(crate) fn new_linker(engine: &Engine) -> wasmtime::Result<Linker<GuestState>> {
    fn clocks(state: &mut GuestState) -> WasiClocksCtxView<'_> {
        let (ctx, table) = (&mut state.clocks, &mut state.table);
        WasiClocksCtxView { ctx, table }
    }

    let mut linker = Linker::<GuestState>::new(engine);
    let l = &mut linker;
    wasmtime_wasi_io::add_to_linker_async(l)?;
    wall_clock::add_to_linker::<_, WasiClocks>(l, clocks)?;
    monotonic_clock::add_to_linker::<_, WasiClocks>(l, clocks)?;
    random::add_to_linker(l, |state| RandomView(&state.guest.allowance.memory))?;
    invocation::add_to_linker(l, |state| &mut state.invocation)?;
    stdio::add_to_linker(l, |state| StdioView {
        ctx: &mut state.stdio,
        table: &mut state.table,
    })?;
    filesystem::add_to_linker(l, |state| FilesystemView {
        ctx: &mut state.files,
        table: &mut state.table,
        stdio: &mut state.stdio,
    })?;
    sockets::add_to_linker(l, |state| SocketsView {
        ctx: &mut state.sockets,
        table: &mut state.table,
    })?;
    http::add_to_linker(l, |state| HttpView {
        ctx: &mut state.http,
        table: &mut state.table,
    })?;
    bindings::add_to_linker(l)?;
    Ok(linker)
}

pub(super) fn link(
    linker: &Linker<GuestState>,
    component: &Component,
    file: &SourceFile,
) -> Result<Linked> {
    let (run, handle) = (export(component, RUN), export(component, HANDLE));
    let pre = linker.instantiate_pre(component).map_err(|cause| {
        match inspect(linker, component).missing.join(", ") {
            missing if missing.is_empty() => file.invalid(format!("cannot be linked: {cause:#}")),
            missing => file.invalid(format!("imports {missing}, which this host lacks")),
        }
    })?;
    if run.is_none() && handle.is_none() {
        return Err(file.invalid("exports neither wasi:cli/run nor cohab:sandbox/handler"));
    }
    Ok(Linked { pre, run, handle })
}

pub(super) fn inspect(linker: &Linker<GuestState>, component: &Component) -> Inspection {
    let (engine, shape) = (component.engine(), component.component_type());
    let failure = linker
        .instantiate_pre(component)
        .err()
        .map(|cause| cause.to_string());
    let mut scratch = linker.clone();
    let mut inspection = Inspection {
        agent: export(component, HANDLE).is_some(),
        process: export(component, RUN).is_some(),
        preview1: false,
        imports: Vec::new(),
        missing: Vec::new(),
    };
    for (name, import) in shape.imports(engine) {
        if name == EXIT_INTERFACE {
            inspection.preview1 = true;
            continue;
        }
        inspection.imports.push(name.to_owned());
        // wasmtime reports the first import that fails, whether absent or of the wrong type.
        if let Some(failure) = &failure
            && (failure.contains(&format!("`{name}`")) || is_absent(&mut scratch, name, &import.ty))
        {
            inspection.missing.push(name.to_owned());
        }
    }
    inspection
}

/// Whether the linker lacks `import`. A linker has no lookup, so this tries to define the name,
/// which fails if it is already defined.
fn is_absent(scratch: &mut Linker<GuestState>, name: &str, import: &ComponentItem) -> bool {
    let engine = scratch.engine().clone();
    let ComponentItem::ComponentInstance(interface) = import else {
        let is_function = matches!(import, ComponentItem::ComponentFunc(_));
        return is_function && scratch.root().func_wrap(name, |_, (): ()| Ok(())).is_ok();
    };
    let ours = name.split_once('@').and_then(|(stem, version)| {
        let (_, ours) = VERSIONS
            .iter()
            .find(|(track, _)| version.starts_with(track))?;
        Some(format!("{stem}@{ours}")).filter(|ours| ours != name)
    });
    let mut is_free = |interface: &str, function: &str| {
        let instance = scratch.instance(interface);
        instance
            .and_then(|mut i| i.func_wrap(function, |_, (): ()| Ok(())))
            .is_ok()
    };
    interface.exports(&engine).any(|(function, export)| {
        matches!(export.ty, ComponentItem::ComponentFunc(_))
            && is_free(name, function)
            && ours.as_ref().is_none_or(|ours| is_free(ours, function))
    })
}

fn export(
    component: &Component,
    (interface, function): (&str, &str),
) -> Option<ComponentExportIndex> {
    let interface = component.get_export_index(None, interface)?;
    component.get_export_index(Some(&interface), function)
}
