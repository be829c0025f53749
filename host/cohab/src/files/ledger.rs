//! How much a sandbox's files have grown.
//!
//! 1. A name counts against `files` from its creation to its removal.
//! 2. The apparent size of a file or link counts against `disk` until it has neither a name nor an
//!    open handle.
//! 3. Names change, and open files are registered and closed, only with the [`Records`] locked. So
//!    the size of a file that is not registered cannot change under whoever holds that lock.
//! 4. The size of an open file changes only with its [`Resizing`] lock held. The records may be
//!    locked while that is held, but not the reverse.
//! 5. A directory counts against `disk` by its size past [`FREE_DIR_BYTES`]. Some file systems never
//!    shrink one, so `files` alone would not bound it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};

use parking_lot::{Mutex, MutexGuard};

use super::handle::Handle;
use super::journal::Journal;
use super::metadata::{FileId, FileKind, Status};
use super::sys;
use crate::error::{Error, Result};
use crate::limits::{Limit, Limits};

/// One block, so that small directories cost the same on every file system.
pub(super) const FREE_DIR_BYTES: u64 = 4096;

/// Net growth. Unlike a budget it can go below zero, when the original files are deleted.
#[derive(Debug)]
pub(super) struct Quota {
    limit: Limit,
    max: u64,
    used: AtomicI64,
}

impl Quota {
    fn new(limit: Limit, max: u64) -> Self {
        Self {
            limit,
            max,
            used: AtomicI64::new(0),
        }
    }

    /// The quotas of bytes and of names.
    pub fn for_files(limits: &Limits) -> (Self, Self) {
        (
            Self::new(Limit::Disk, limits.disk),
            Self::new(Limit::Files, limits.files),
        )
    }

    fn unused(&self) -> Self {
        Self::new(self.limit, self.max)
    }

    pub fn max(&self) -> u64 {
        self.max
    }

    pub fn set_used(&self, amount: u64) {
        self.used
            .store(amount.try_into().unwrap_or(i64::MAX), Relaxed);
    }

    pub fn reserve(&self, amount: u64) -> Result<Reservation<'_>> {
        let max = i64::try_from(self.max).unwrap_or(i64::MAX);
        let fits = |used: i64| used.checked_add_unsigned(amount).filter(|sum| *sum <= max);
        if amount > 0 && self.used.fetch_update(Relaxed, Relaxed, fits).is_err() {
            return Err(Error::over(self.limit, self.max, "the sandbox"));
        }
        Ok(Reservation {
            quota: self,
            amount,
        })
    }

    /// Counts growth that has already happened, even past the limit.
    fn add_unchecked(&self, amount: u64) {
        if amount > 0 {
            let more = |used: i64| Some(used.saturating_add_unsigned(amount));
            self.used.fetch_update(Relaxed, Relaxed, more).ok();
        }
    }

    pub fn check_not_exceeded(&self) -> Result<()> {
        match u64::try_from(self.used.load(Relaxed)) {
            Ok(used) if used > self.max => Err(Error::over(self.limit, self.max, "the sandbox")),
            _ => Ok(()),
        }
    }

    pub fn give_back(&self, amount: u64) {
        if amount > 0 {
            let less = |used: i64| Some(used.saturating_sub_unsigned(amount));
            self.used.fetch_update(Relaxed, Relaxed, less).ok();
        }
    }
}

/// Growth that is about to happen. What is not spent is given back on drop.
pub(super) struct Reservation<'a> {
    quota: &'a Quota,
    amount: u64,
}

impl Reservation<'_> {
    pub fn spend(mut self, amount: u64) {
        self.amount = self.amount.saturating_sub(amount);
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.quota.give_back(self.amount);
    }
}

#[derive(Debug)]
pub(super) struct Ledger {
    pub bytes: Quota,
    pub names: Quota,
    /// How many names have been removed or renamed. It grows only with the records locked.
    names_changed: AtomicU64,
    records: Mutex<Records>,
}

#[derive(Debug)]
pub(super) struct Records {
    open: HashMap<FileId, InUse>,
    pub journal: Journal,
}

pub(super) type Resizing = Arc<Mutex<()>>;

#[derive(Debug, Default)]
struct InUse {
    handles: usize,
    /// The guest behind each handle that can write, unless the file is in a mount.
    writers: Vec<Arc<str>>,
    nameless: bool,
    resizing: Resizing,
}

impl Ledger {
    pub fn new(bytes: Quota, names: Quota, journal: Journal) -> Self {
        let records = Mutex::new(Records {
            open: HashMap::new(),
            journal,
        });
        Self {
            bytes,
            names,
            names_changed: AtomicU64::new(0),
            records,
        }
    }

    /// The same quotas of bytes and names, for a fork.
    pub fn unused(&self) -> (Quota, Quota) {
        (self.bytes.unused(), self.names.unused())
    }

    pub fn lock(&self) -> MutexGuard<'_, Records> {
        self.records.lock()
    }

    pub fn names_changed(&self) -> u64 {
        self.names_changed.load(Relaxed)
    }

    pub fn count_name_change(&self, _locked: &mut Records) {
        self.names_changed.fetch_add(1, Relaxed);
    }

    /// Runs `change`, and accounts for what it does to the size of `dir`, which only the file system
    /// can tell.
    pub fn changing<T>(&self, dir: &Handle, change: impl FnOnce() -> T) -> T {
        let size = || sys::status(dir).map(|status| status.size.max(FREE_DIR_BYTES));
        let (before, result, after) = (size(), change(), size());
        if let (Ok(before), Ok(after)) = (before, after) {
            self.bytes.add_unchecked(after.saturating_sub(before));
            self.bytes.give_back(before.saturating_sub(after));
        }
        result
    }

    /// Accounts for the removal of a name, whose file had `status` just before.
    pub fn removed(&self, records: &mut Records, status: &Status) {
        self.count_name_change(records);
        self.names.give_back(1);
        if status.is_dir() {
            let counted = status.size.saturating_sub(FREE_DIR_BYTES);
            self.bytes.give_back(counted);
        }
        if status.links > 1 || !matches!(status.kind(), FileKind::File | FileKind::Symlink) {
            return;
        }
        match records.open.get_mut(&status.id) {
            Some(in_use) => in_use.nameless = true,
            None => {
                self.bytes.give_back(status.size);
                records.journal.forget(status.id);
            }
        }
    }
}

impl Records {
    pub fn opened(&mut self, id: FileId, writer: Option<&Arc<str>>) -> Resizing {
        let in_use = self.open.entry(id).or_default();
        in_use.writers.extend(writer.cloned());
        in_use.handles += 1;
        in_use.resizing.clone()
    }

    /// The guests that are writing a file that a snapshot would hold.
    pub fn writers(&self) -> Vec<String> {
        let named = self.open.values().filter(|in_use| !in_use.nameless);
        let writers = BTreeSet::from_iter(named.flat_map(|in_use| &in_use.writers));
        writers.into_iter().map(|name| name.to_string()).collect()
    }

    /// Whether the file now has neither a name nor a handle, so that its bytes are to be given back.
    pub fn closed(&mut self, id: FileId, writer: Option<&Arc<str>>) -> bool {
        let Some(in_use) = self.open.get_mut(&id) else {
            return false;
        };
        in_use.handles -= 1;
        if let Some(index) = in_use.writers.iter().position(|it| Some(it) == writer) {
            in_use.writers.swap_remove(index);
        }
        let is_gone =
            in_use.handles == 0 && self.open.remove(&id).is_some_and(|last| last.nameless);
        if is_gone {
            self.journal.forget(id);
        }
        is_gone
    }
}
