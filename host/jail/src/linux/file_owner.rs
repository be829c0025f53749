//! Lets a host that runs as root create files in the overlay.

use std::io;
use std::marker::PhantomData;

use rustix::thread::{CapabilitySets, capabilities, set_capabilities};

use super::ids::Mapping;
use crate::spec::Ids;

/// Who the host must be to create files through `Jail::root`.
///
/// The machine's root has no id in a jail, so the overlay refuses what it creates, links or renames
/// with `EOVERFLOW`. An ordinary user is the jail's default user already.
///
/// ```
#[doc = include_str!("../example_jail.txt")]
/// let _guard = jail.file_owner().enter()?;
/// rustix::fs::mkdirat(jail.root(), "made", 0o755.into())?;
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct FileOwner(Option<(u32, u32)>);

impl FileOwner {
    pub(super) fn of(mapping: &Mapping) -> Self {
        let ids = (
            mapping.users.default_on_host,
            mapping.groups.default_on_host,
        );
        Self((mapping.kind == Ids::Range).then_some(ids))
    }

    /// The host's ids for the jail's default user and group, if they are not the host's own.
    pub fn ids(self) -> Option<(u32, u32)> {
        self.0
    }

    /// Until the guard drops, this thread creates files as that user, and keeps its capabilities.
    pub fn enter(self) -> io::Result<FileOwnerGuard> {
        let mut guard = FileOwnerGuard {
            before: None,
            this_thread: PhantomData,
        };
        if let Some(ids) = self.0 {
            let sets = capabilities(None)?;
            guard.before = Some((set_file_ids(ids), sets));
            // Restore the capabilities over files, which the kernel drops on leaving root's id.
            set_capabilities(None, sets)?;
        }
        Ok(guard)
    }
}

/// Restores the thread's own ids on drop. See [`FileOwner`] for an example.
#[derive(Debug)]
#[must_use]
pub struct FileOwnerGuard {
    before: Option<((u32, u32), CapabilitySets)>,
    this_thread: PhantomData<*const ()>,
}

impl Drop for FileOwnerGuard {
    fn drop(&mut self) {
        if let Some((ids, sets)) = self.before {
            set_file_ids(ids);
            // This cannot fail, since the thread had these capabilities before.
            let _ = set_capabilities(None, sets);
        }
    }
}

/// Returns the ids that the thread had.
fn set_file_ids((uid, gid): (u32, u32)) -> (u32, u32) {
    // SAFETY: these take plain numbers, and affect only this thread.
    unsafe {
        (
            libc::setfsuid(uid).cast_unsigned(),
            libc::setfsgid(gid).cast_unsigned(),
        )
    }
}
