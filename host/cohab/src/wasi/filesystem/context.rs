//! The state behind one guest's file calls.

use wasmtime::component::ResourceTable;

use crate::files::FileAccess;
use crate::limits::Allowance;
use crate::wasi::stdio::StdioCtx;

/// One guest's use of the files.
pub(crate) struct FilesystemCtx {
    pub access: FileAccess,
    pub(super) allowance: Allowance,
}

impl FilesystemCtx {
    pub fn new(access: FileAccess, allowance: Allowance) -> Self {
        Self { access, allowance }
    }
}

pub(crate) struct FilesystemView<'a> {
    pub ctx: &'a mut FilesystemCtx,
    pub table: &'a mut ResourceTable,
    pub stdio: &'a mut StdioCtx,
}
