//! `wasi:filesystem` over the sandbox's files. Short calls run on the guest's own thread.

mod calls;
mod convert;
mod descriptor;
mod streams;

use wasmtime::component::{HasData, Linker, ResourceTable};
use wasmtime_wasi::p2::bindings::filesystem::{preopens, types};

use super::stdio::StdioCtx;
use crate::files::Borrow;
use crate::limits::Allowance;

/// One guest's use of the files.
pub(crate) struct FilesystemCtx {
    borrow: Borrow,
    allowance: Allowance,
}

impl FilesystemCtx {
    pub fn new(borrow: Borrow, allowance: Allowance) -> Self {
        Self { borrow, allowance }
    }
}

pub(crate) struct FilesystemView<'a> {
    pub ctx: &'a mut FilesystemCtx,
    pub table: &'a mut ResourceTable,
    pub stdio: &'a mut StdioCtx,
}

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
