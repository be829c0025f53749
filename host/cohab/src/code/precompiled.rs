//! Code that was compiled on another machine and shipped with the programs, so that the first run
//! of a program takes no compile.
//!
//! A file is named after its program's hash. It is compressed against that program, because most of
//! an interpreter's code file is the same memory image.

use std::fmt::Display;
use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use wasmtime::Engine;
use wasmtime::component::Component;

/// The log2 of zstd's window: how far back into its program the compressed code can refer.
const WINDOW_LOG: u32 = 27;
const LEVEL: i32 = 9;

fn path(dir: &Path, wasm: &[u8]) -> PathBuf {
    dir.join(format!("{}.code.zst", blake3::hash(wasm)))
}

/// One file's contents, and the program that they are compressed against.
pub(super) struct Shipped<'a> {
    path: PathBuf,
    packed: Vec<u8>,
    wasm: &'a [u8],
}

/// None if there is no code for `wasm`.
pub(super) fn read<'a>(dir: &Path, wasm: &'a [u8]) -> Option<Shipped<'a>> {
    let path = path(dir, wasm);
    let packed = fs::read(&path).inspect_err(|cause| missed(&path, cause));
    let packed = packed.ok()?;
    Some(Shipped { path, packed, wasm })
}

impl Shipped<'_> {
    /// None if it is damaged, or not for this version and this processor.
    pub fn load(self, engine: &Engine) -> Option<Component> {
        let load = || -> wasmtime::Result<Component> {
            let mut code = Vec::new();
            zstd::Decoder::with_ref_prefix(&self.packed[..], self.wasm)?.read_to_end(&mut code)?;
            // SAFETY: this is what `store` wrote. The embedder has named the directory as part of
            // its own installation, it is not read once a guest could write there, and zstd's
            // checksum shows that the file is intact.
            unsafe { Component::deserialize(engine, code) }
        };
        load().inspect_err(|cause| missed(&self.path, cause)).ok()
    }
}

fn missed(path: &Path, cause: &dyn Display) {
    tracing::debug!("cannot load {}: {cause:#}", path.display());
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
