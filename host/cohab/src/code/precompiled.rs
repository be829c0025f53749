//! Code that was compiled on another machine and shipped with the programs, so that the first run
//! of a program takes no compile.
//!
//! A file is named after its program's hash. It is compressed against that program, because most of
//! an interpreter's code file is the same memory image.

use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use wasmtime::Engine;
use wasmtime::component::Component;

/// Code refers this far back into its program, as a power of two.
const WINDOW_LOG: u32 = 27;
const LEVEL: i32 = 9;

fn path(dir: &Path, wasm: &[u8]) -> PathBuf {
    dir.join(format!("{}.code.zst", blake3::hash(wasm)))
}

/// None if there is none for `wasm`, or none that this version and this processor can run.
pub(super) fn load(dir: &Path, wasm: &[u8], engine: &Engine) -> Option<Component> {
    let path = path(dir, wasm);
    let load = || -> wasmtime::Result<Component> {
        let (packed, mut code) = (fs::read(&path)?, Vec::new());
        zstd::Decoder::with_ref_prefix(&packed[..], wasm)?.read_to_end(&mut code)?;
        // SAFETY: the embedder has named `dir` as part of its own installation, so this is what
        // `store` wrote. zstd's checksum shows that it is intact.
        unsafe { Component::deserialize(engine, code) }
    };
    let missed = |cause: &_| tracing::debug!("cannot load {}: {cause:#}", path.display());
    load().inspect_err(missed).ok()
}

pub(super) fn store(dir: &Path, wasm: &[u8], code: &[u8]) -> io::Result<()> {
    let mut packed = zstd::Encoder::with_ref_prefix(Vec::new(), LEVEL, wasm)?;
    packed.window_log(WINDOW_LOG)?;
    packed.long_distance_matching(true)?;
    packed.include_checksum(true)?;
    packed.write_all(code)?;
    fs::create_dir_all(dir)?;
    fs::write(path(dir, wasm), packed.finish()?)
}
