//! Corrects the ledger for what native processes have written and deleted, which it does not see.
//!
//! The files are counted afresh before a guest is refused, and whenever guests have written another
//! eighth of the limit. As for native processes, a file that has changed since the start counts whole.

use std::collections::HashSet;
use std::fs::File;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use rustix::fs::Timespec;
use rustix::io::Result;
use tokio_util::sync::CancellationToken;

use super::handle::Handle;
use super::ledger::{FREE_DIR_BYTES, Ledger};
use super::metadata::{FileId, Status};
use super::sys;
use super::walk::{Step, Walk};

/// After a count, the next must wait this many times as long as that one took.
const PAUSE: u32 = 4;

#[derive(Debug)]
pub(super) struct Recount {
    /// The upper directory and the writable mounts.
    roots: Vec<Handle>,
    started: Timespec,
    /// The bytes that guests have asked for since the last count.
    asked: AtomicU64,
    /// The earliest time for the next count. Locked while counting.
    not_before: Mutex<Instant>,
    /// The open files, which still count after they are deleted.
    open: Mutex<Vec<Weak<File>>>,
}

#[derive(Default)]
struct Totals {
    bytes: u64,
    names: u64,
    linked: HashSet<FileId>,
}

impl Recount {
    pub fn new(roots: Vec<Handle>) -> Self {
        let now = SystemTime::now().duration_since(UNIX_EPOCH);
        Self {
            roots,
            started: now.unwrap_or_default().try_into().unwrap_or_default(),
            asked: AtomicU64::new(0),
            not_before: Mutex::new(Instant::now()),
            open: Mutex::default(),
        }
    }

    pub fn opened(&self, file: &Arc<File>) {
        let mut open = self.open.lock();
        if open.len() == open.capacity() {
            open.retain(|file| file.strong_count() > 0);
        }
        open.push(Arc::downgrade(file));
    }

    pub fn before_growth(&self, bytes: u64, ledger: &Ledger) {
        let asked = self.asked.fetch_add(bytes, Relaxed).saturating_add(bytes);
        if bytes > 0 && asked > ledger.bytes.max() / 8 {
            self.run(ledger);
        }
    }

    /// Does nothing if a count is under way or has only just been made.
    pub fn run(&self, ledger: &Ledger) {
        let start = Instant::now();
        let Some(mut not_before) = self.not_before.try_lock().filter(|time| **time <= start) else {
            return;
        };
        // A count fails if a native process moves a directory during it. The old figures then stay.
        if let Ok(totals) = self.count() {
            ledger.bytes.set_used(totals.bytes);
            ledger.names.set_used(totals.names);
            self.asked.store(0, Relaxed);
        }
        *not_before = Instant::now() + start.elapsed() * PAUSE;
    }

    fn count(&self) -> Result<Totals> {
        let mut totals = Totals::default();
        for root in &self.roots {
            let mut walk = Walk::new(root.clone(), &CancellationToken::new())?;
            while let Some(step) = walk.step()? {
                let Step::Visit(found) = step else { continue };
                if found.status.changed >= self.started {
                    totals.names += 1;
                    totals.add_size(&found.status);
                }
                if found.status.is_dir() && sys::can_list(walk.dir(), &found.name) {
                    walk.enter(found)?;
                }
            }
        }
        let open: Vec<_> = self.open.lock().iter().filter_map(Weak::upgrade).collect();
        for file in open {
            let status = sys::status(file)?;
            if status.links == 0 {
                totals.add_size(&status);
            }
        }
        Ok(totals)
    }
}

impl Totals {
    fn add_size(&mut self, status: &Status) {
        let size = match status.links {
            _ if status.is_dir() => status.size.saturating_sub(FREE_DIR_BYTES),
            1 => status.size,
            _ if self.linked.insert(status.id) => status.size,
            _ => 0,
        };
        self.bytes = self.bytes.saturating_add(size);
    }
}
