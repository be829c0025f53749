//! Measures what a jail keeps on disk.
//!
//! A walk is slow, so it is made only when the filesystems have filled by enough that the jail
//! could be over its limit, and now and then while the jail is busy.

use alloc::collections::BTreeSet;
use alloc::vec::Vec;

use crate::sys::{self, Fd, Micros, Status};
use crate::walk::walk;

/// What an empty file counts as, so that the limit bounds inodes too.
const SMALLEST_FILE: u64 = 512;
/// A walk this quick is never postponed, so that a command is not blamed for the previous one.
const QUICK_WALK: Micros = 5_000;

/// A directory to which commands can write.
pub struct Writable {
    directory: Fd,
    /// Whether all of it counts, or only what has changed since the jail started.
    private: bool,
    filesystem_usage: u64,
}

impl Writable {
    pub fn new(directory: Fd, private: bool) -> Self {
        let filesystem_usage = sys::filesystem_usage(&directory);
        Self {
            directory,
            private,
            filesystem_usage,
        }
    }
}

pub struct Disk {
    limit: u64,
    directories: Vec<Writable>,
    started: Micros,
    used: u64,
    /// By how much the filesystems have filled since `used` was measured, whoever filled them.
    growth: u64,
    /// Whether any process has run since then.
    stale: bool,
    measured_at: Micros,
    measuring_took: Micros,
}

impl Disk {
    pub fn new(limit: u64, directories: Vec<Writable>) -> Self {
        Self {
            limit,
            directories,
            started: sys::file_time(),
            used: 0,
            growth: 0,
            stale: false,
            measured_at: sys::now(),
            measuring_took: 0,
        }
    }

    pub fn needs_measuring(&mut self, busy: bool) -> bool {
        let growths = self.directories.iter_mut().map(|writable| {
            let usage = sys::filesystem_usage(&writable.directory);
            usage.saturating_sub(core::mem::replace(&mut writable.filesystem_usage, usage))
        });
        self.growth = growths.fold(self.growth, u64::saturating_add);
        self.stale |= busy;
        let waited = sys::now() - self.measured_at;
        // Use half of the room left, because space that others free hides some of the growth.
        let could_be_over = self.growth > self.limit.saturating_sub(self.used) / 2;
        (could_be_over && (self.measuring_took < QUICK_WALK || waited >= 4 * self.measuring_took))
            || (self.stale && waited > (100 * self.measuring_took).max(1_000_000))
    }

    /// Whether the jail is over its limit and has grown. A jail that is shrinking is left alone.
    pub fn measure(&mut self, open_files: impl Iterator<Item = Status>) -> bool {
        let began = sys::cpu_time();
        let mut used = 0u64;
        let mut seen = BTreeSet::new();
        let mut count = |status: &Status| {
            let has_one_name = status.links == 1 || status.is_directory();
            if has_one_name || seen.insert((status.device, status.inode)) {
                used = used.saturating_add(status.blocks.saturating_mul(512).max(SMALLEST_FILE));
            }
        };
        let mut complete = true;
        for writable in &self.directories {
            let walked = walk(&writable.directory, |_, _, status| {
                if writable.private || status.changed() > self.started {
                    count(status);
                }
            });
            complete &= walked.is_ok();
        }
        for status in open_files {
            if status.is_file() && status.links == 0 {
                count(&status);
            }
        }
        let over = used > self.limit.max(self.used);
        if complete || over {
            (self.used, self.growth) = (used, 0);
        }
        self.stale = false;
        self.measured_at = sys::now();
        self.measuring_took = sys::cpu_time() - began;
        over
    }
}
