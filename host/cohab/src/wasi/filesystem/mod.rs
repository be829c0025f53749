//! `wasi:filesystem` over the sandbox's files. Short calls run on the guest's own thread.

mod calls;
mod context;
mod convert;
mod descriptor;
mod modes;
mod streams;

use wasmtime::component::{HasData, Linker};
use wasmtime_wasi::p2::bindings::filesystem::{preopens, types};

pub(crate) use context::{FilesystemCtx, FilesystemView};
pub(crate) use convert::inode;

struct Filesystem;

impl HasData for Filesystem {
    type Data<'a> = FilesystemView<'a>;
}

pub(crate) fn add_to_linker<T: Send + 'static>(
    linker: &mut Linker<T>,
    view: fn(&mut T) -> FilesystemView<'_>,
) -> wasmtime::Result<()> {
    types::add_to_linker::<T, Filesystem>(linker, view)?;
    preopens::add_to_linker::<T, Filesystem>(linker, view)
}
