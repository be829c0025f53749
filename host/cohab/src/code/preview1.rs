//! Wraps a WASI preview 1 module as a component, so that it runs under the same limits and events.

use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as PREVIEW1,
    WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER as ADAPTER,
};
use wasm_encoder::reencode::{Reencode, RoundtripReencoder};
use wasm_encoder::{
    ExportKind, ExportSection, ImportSection, MemorySection, MemoryType, Module, RawSection,
};
use wasmparser::{Parser, Payload, Validator, WasmFeatures};
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};

/// The adapter turns every nonzero exit code into 1, so `proc_exit` goes here instead.
pub(crate) const EXIT_INTERFACE: &str = "cohab:preview1/exit";
pub(crate) const EXIT_FUNCTION: &str = "proc-exit";
const EXIT_WIT: &str = "package cohab:preview1;
    interface exit { proc-exit: func(code: u32); }
    world exiting { import exit; }";

/// Why a module cannot run, worded to follow its file's name.
type Complaint = String;

pub(super) fn adapt(wasm: &[u8]) -> Result<Vec<u8>, Complaint> {
    let types = Validator::new_with_features(WasmFeatures::all())
        .validate_all(wasm)
        .map_err(damaged)?;
    let mut module = rewrite(wasm, types.as_ref().memory_count() > 0)?;

    let mut resolve = wit_parser::Resolve::new();
    let package = resolve.push_str("exit.wit", EXIT_WIT).map_err(damaged)?;
    let world = resolve.select_world(&[package], None).map_err(damaged)?;
    embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8)
        .and_then(|()| ComponentEncoder::default().module(&module))
        .and_then(|encoder| encoder.adapter(PREVIEW1, ADAPTER)?.encode())
        .map_err(|cause| format!("is not a WASI preview 1 command: {}", cause.root_cause()))
}

/// Redirects `proc_exit`, and exports the memory that the adapter needs.
fn rewrite(wasm: &[u8], mut has_memory: bool) -> Result<Vec<u8>, Complaint> {
    let mut module = Module::new();
    let mut has_start = false;
    for payload in Parser::new(0).parse_all(wasm) {
        let payload = payload.map_err(damaged)?;
        let follows_memories = matches!(
            payload,
            Payload::TagSection(_) | Payload::GlobalSection(_) | Payload::ExportSection(_)
        );
        if follows_memories && !has_memory {
            module.section(MemorySection::new().memory(EMPTY_MEMORY));
            has_memory = true;
        }
        match payload {
            Payload::ImportSection(imports) => {
                module.section(&redirect_exit(imports)?);
            }
            Payload::ExportSection(exports) => {
                let names: Vec<_> = exports
                    .clone()
                    .into_iter()
                    .flatten()
                    .map(|e| e.name)
                    .collect();
                has_start = names.contains(&"_start");
                let mut section = ExportSection::new();
                let copied = RoundtripReencoder.parse_export_section(&mut section, exports);
                copied.map_err(damaged)?;
                if !names.contains(&"memory") {
                    section.export("memory", ExportKind::Memory, 0);
                }
                module.section(&section);
            }
            other => {
                if let Some((id, range)) = other.as_section() {
                    let data = &wasm[range];
                    module.section(&RawSection { id, data });
                }
            }
        }
    }
    match has_start {
        true => Ok(module.finish()),
        false => Err("is a core module that does not export `_start`".into()),
    }
}

const EMPTY_MEMORY: MemoryType = MemoryType {
    minimum: 0,
    maximum: None,
    memory64: false,
    shared: false,
    page_size_log2: None,
};

fn redirect_exit(imports: wasmparser::ImportSectionReader<'_>) -> Result<ImportSection, Complaint> {
    let mut section = ImportSection::new();
    for import in imports.into_imports() {
        let import = import.map_err(damaged)?;
        let (module, name) = match (import.module, import.name) {
            (PREVIEW1, "proc_exit") => (EXIT_INTERFACE, EXIT_FUNCTION),
            (PREVIEW1, name) => (PREVIEW1, name),
            (module, name) => {
                return Err(format!("imports {module}::{name}, which this host lacks"));
            }
        };
        let kind = RoundtripReencoder.entity_type(import.ty).map_err(damaged)?;
        section.import(module, name, kind);
    }
    Ok(section)
}

fn damaged(cause: impl std::fmt::Display) -> Complaint {
    format!("is damaged or unsupported WebAssembly: {cause}")
}
