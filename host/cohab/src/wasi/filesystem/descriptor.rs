//! What a guest's descriptors stand for, and what they cost it.

use std::sync::Arc;

use rustix::io::Errno;
use wasmtime::component::{Resource, ResourceTable, ResourceTableError};
use wasmtime_wasi::p2::bindings::filesystem::types::DescriptorFlags;

use super::context::FilesystemCtx;
use crate::files::{Device, Dir, FileResult, Files, Listing, OpenFile, Status};
use crate::limits::Charge;

/// Roughly the host memory behind one open file, apart from its path.
const HANDLE_BYTES: u64 = 256;
/// The most that the buffer of a directory stream grows to.
const LISTING_BYTES: u64 = 64 << 10;

pub(super) struct Descriptor {
    pub target: Target,
    pub flags: DescriptorFlags,
    /// Shared with the descriptor's streams, which keep its file open.
    pub cost: Arc<Cost>,
}

pub(super) enum Target {
    File(Arc<OpenFile>),
    Dir(Dir),
    Device(Device),
}

pub(super) struct DirStream {
    pub listing: Listing,
    pub _cost: Cost,
}

pub(super) struct Cost {
    _handle: Charge,
    memory: Charge,
}

impl FilesystemCtx {
    /// WASI has no `EMFILE`, so a guest with too many handles gets `EDQUOT`.
    fn cost(&self, handles: u64, bytes: u64) -> FileResult<Cost> {
        let handle = self.allowance.handles.charge(handles);
        let memory = self.allowance.memory.charge(bytes);
        Ok(Cost {
            _handle: handle.map_err(|error| self.access.refuse(Errno::DQUOT, error))?,
            memory: memory.map_err(|error| self.access.refuse(Errno::NOMEM, error))?,
        })
    }

    pub(super) fn descriptor_cost(&self) -> FileResult<Cost> {
        self.cost(1, HANDLE_BYTES)
    }

    pub(super) fn listing_cost(&self) -> FileResult<Cost> {
        self.cost(1, LISTING_BYTES)
    }

    /// A preopened directory uses the sandbox's own handle.
    pub(super) fn preopen_cost(&self) -> crate::Result<Cost> {
        Ok(Cost {
            _handle: self.allowance.handles.empty_charge(),
            memory: self.allowance.memory.charge(HANDLE_BYTES)?,
        })
    }

    pub(super) fn descriptor(
        &self,
        target: Target,
        flags: DescriptorFlags,
        mut cost: Cost,
    ) -> FileResult<Descriptor> {
        let path = match &target {
            Target::File(file) => file.path().as_str(),
            Target::Dir(dir) => dir.path().as_str(),
            Target::Device(_) => "",
        };
        let grown = cost.memory.grow(path.len() as u64);
        grown.map_err(|error| self.access.refuse(Errno::NOMEM, error))?;
        let cost = Arc::new(cost);
        Ok(Descriptor {
            target,
            flags,
            cost,
        })
    }
}

impl Descriptor {
    pub fn dir(&self) -> FileResult<&Dir> {
        match &self.target {
            Target::Dir(dir) => Ok(dir),
            Target::File(_) | Target::Device(_) => Err(Errno::NOTDIR.into()),
        }
    }

    /// The target, if the descriptor was opened for `access`.
    pub fn for_access(&self, access: DescriptorFlags) -> FileResult<&Target> {
        if !self.flags.contains(access) {
            return Err(Errno::BADF.into());
        }
        Ok(&self.target)
    }

    pub fn status(&self, files: &Files) -> FileResult<Status> {
        match &self.target {
            Target::File(file) => file.status(),
            Target::Dir(dir) => files.dir_status(dir),
            Target::Device(device) => Ok(device.status()),
        }
    }
}

// The generated bindings name wasmtime-wasi's own types for the two resources. A `Resource` is only
// an index, and the table checks the type of what it finds there, so these store ours instead.

pub(super) fn get<'a, Ours: 'static, Named: 'static>(
    table: &'a ResourceTable,
    handle: &Resource<Named>,
) -> Result<&'a Ours, ResourceTableError> {
    table.get(&Resource::new_borrow(handle.rep()))
}

pub(super) fn push<Ours: Send + 'static, Named: 'static>(
    table: &mut ResourceTable,
    value: Ours,
) -> Result<Resource<Named>, ResourceTableError> {
    Ok(Resource::new_own(table.push(value)?.rep()))
}
