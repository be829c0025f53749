//! From a program's file to a component, through the cache. Everything here blocks.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use wasmparser::Parser;
use wasmtime::Engine;
use wasmtime::component::Component;

use super::cache::Cache;
use super::shortage::shortage;
use super::source::SourceFile;
use super::{precompiled, preview1};
use crate::engine::portable_engine;
use crate::error::{Error, Result};

const SLOW: Duration = Duration::from_secs(1);

/// Called with the name of a program that is taking long to compile.
pub(crate) type SlowCompile = Box<dyn Fn(&str) + Send + Sync>;

pub(crate) struct Compiler {
    pub engine: Engine,
    pub cache: Option<Cache>,
    /// Whether a cache that cannot be written is an error, not a warning.
    pub requires_cache: bool,
    /// The directory of code shipped with the programs. Cleared once guests could write to it.
    pub precompiled_dir: Mutex<Option<PathBuf>>,
    pub on_slow: Option<SlowCompile>,
}

impl Compiler {
    pub fn component(&self, file: &SourceFile) -> Result<Component> {
        if let Some(cache) = &self.cache
            && let Some(component) = cache.recall(file.identity)?
        {
            return Ok(component);
        }
        self.reporting_slowness(file, || self.build(file))
    }

    /// Stops loading shipped code, if guests can write where it is.
    pub fn distrust_precompiled_if(&self, is_writable: impl FnOnce(&Path) -> bool) {
        self.precompiled_dir.lock().take_if(|dir| is_writable(dir));
    }

    fn reporting_slowness<T>(&self, file: &SourceFile, work: impl FnOnce() -> T) -> T {
        let Some(on_slow) = &self.on_slow else {
            return work();
        };
        thread::scope(|scope| {
            let (_working, done) = mpsc::channel::<()>();
            let watch = move || {
                if done.recv_timeout(SLOW) == Err(RecvTimeoutError::Timeout) {
                    on_slow(&file.name());
                }
            };
            thread::Builder::new().spawn_scoped(scope, watch).ok();
            work()
        })
    }

    fn build(&self, file: &SourceFile) -> Result<Component> {
        let wasm = file.read()?;
        if !Parser::is_component(&wasm) && !Parser::is_core_wasm(&wasm) {
            return Err(file.invalid("is not a WebAssembly component or module"));
        }
        let Some(cache) = &self.cache else {
            if self.requires_cache {
                let message = "this user has no cache directory; set COHAB_CACHE_DIR";
                return Err(Error::Invalid(message.into()));
            }
            return self.compile(file, &wasm);
        };
        let slot = cache.slot(&wasm);
        let component = match slot.load()? {
            Some(component) => component,
            None => {
                let compiled = self.compile(file, &wasm)?;
                let code = compiled.serialize().map_err(std::io::Error::other);
                if let Err(cause) = code.and_then(|code| slot.store(&code)) {
                    let context = format!("cannot use the code cache {}", cache.dir().display());
                    let error = Error::io(context, cause);
                    if self.requires_cache {
                        return Err(error);
                    }
                    tracing::warn!("{error}");
                    return Ok(compiled);
                }
                // Mapped code is shared with other processes, and can be paged out.
                slot.load().ok().flatten().unwrap_or(compiled)
            }
        };
        slot.remember(file.identity);
        Ok(component)
    }

    fn compile(&self, file: &SourceFile, wasm: &[u8]) -> Result<Component> {
        // Read under the lock, so that no guest that could change the shipped code starts
        // meanwhile.
        let shipped =
            (self.precompiled_dir.lock().as_ref()).and_then(|dir| precompiled::read(dir, wasm));
        match shipped.and_then(|code| code.load(&self.engine)) {
            Some(component) => Ok(component),
            None => compile_with(file, wasm, |it| Component::from_binary(&self.engine, it)),
        }
    }
}

/// Writes code for `file` that other machines can load from `dir`.
pub(crate) fn precompile(file: &SourceFile, dir: &Path) -> Result<()> {
    let (wasm, engine) = (file.read()?, portable_engine()?);
    let code = compile_with(file, &wasm, |it| engine.precompile_component(it))?;
    let failed = |cause| Error::io(format!("cannot write to {}", dir.display()), cause);
    precompiled::store(dir, &wasm, &code).map_err(failed)
}

fn compile_with<T>(
    file: &SourceFile,
    wasm: &[u8],
    compile: impl FnOnce(&[u8]) -> wasmtime::Result<T>,
) -> Result<T> {
    let component = match Parser::is_component(wasm) {
        true => Cow::Borrowed(wasm),
        false => Cow::Owned(preview1::adapt(wasm).map_err(|why| file.invalid(why))?),
    };
    compile(&component).map_err(|cause| {
        shortage(&cause, format_args!("compile {}", file.path.display())).unwrap_or_else(|| {
            let cause = cause.root_cause();
            file.invalid(format!("is damaged or unsupported WebAssembly: {cause}"))
        })
    })
}
