//! Checks the limits, and says which command broke one.
//!
//! It runs only while the jail has processes, and less often while they sleep.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;

use crate::disk::{Disk, Writable};
use crate::processes::{self, Process};
use crate::sys::{self, Fd, Micros, call, nr};
use crate::wire::{Exit, Setup};

const BUSY_INTERVAL: Micros = 25_000;
const QUIET_INTERVAL: Micros = 400_000;
/// Looking for memfds reads every descriptor, so it is done only at every so many checks.
const MEMFD_PERIOD: u64 = 8;

/// Each command's processes.
type Trees = BTreeMap<u64, Vec<Process>>;

/// A command, and the limit that it broke.
pub type Breach = (u64, Exit);

pub struct Watchdog {
    memory: Option<u64>,
    processes: Option<u32>,
    disk: Option<Disk>,
    shm: Option<Fd>,
    /// The device that holds every memfd.
    memfd_device: Option<[u32; 2]>,
    /// How many checks there are before the next look for memfds.
    memfd_countdown: u64,
    page_size: u64,
    /// Each command's bytes written and processor time when the disk was last measured.
    activity: BTreeMap<u64, (u64, u64)>,
    ticks: u64,
    interval: Micros,
    due: Option<Micros>,
}

impl Watchdog {
    pub fn new(setup: &Setup, writable: Vec<Writable>) -> Self {
        Self {
            memory: setup.memory,
            processes: setup.processes,
            disk: setup.disk.map(|limit| Disk::new(limit, writable)),
            shm: sys::open(sys::CWD, b"/dev/shm", sys::O_PATH).ok(),
            // The init itself runs from a memfd, so its executable reveals that device.
            memfd_device: sys::Status::of(sys::CWD, b"/proc/self/exe", 0)
                .ok()
                .map(|status| status.device),
            memfd_countdown: MEMFD_PERIOD,
            page_size: setup.page_size,
            activity: BTreeMap::new(),
            ticks: 0,
            interval: BUSY_INTERVAL,
            due: None,
        }
    }

    pub fn due(&self) -> Option<Micros> {
        self.due
    }

    /// Call it when a command starts.
    pub fn arm(&mut self, command_has_limit: bool) {
        if command_has_limit
            || self.memory.is_some()
            || self.processes.is_some()
            || self.disk.is_some()
        {
            self.interval = BUSY_INTERVAL;
            let soon = sys::now() + BUSY_INTERVAL;
            self.due = Some(self.due.map_or(soon, |due| due.min(soon)));
        }
    }

    /// Call it when no process is left.
    pub fn disarm(&mut self) {
        self.due = None;
    }

    pub fn limits_disk(&self) -> bool {
        self.disk.is_some()
    }

    /// The periodic check. `memory_of` gives a command's own limit.
    pub fn check(
        &mut self,
        is_dying: impl Fn(u64) -> bool,
        memory_of: impl Fn(u64) -> Option<u64>,
    ) -> Option<Breach> {
        let began = sys::cpu_time();
        let mut trees = read_trees();
        // Leave out commands that are being killed, so that their usage gets no other one killed.
        trees.retain(|&id, _| !is_dying(id));
        let ticks = trees.values().flatten().map(|process| process.ticks).sum();
        let busy = ticks != core::mem::replace(&mut self.ticks, ticks);
        let breach = self
            .check_processes(&trees)
            .or_else(|| self.check_memory(&trees, memory_of));
        self.interval = if busy {
            BUSY_INTERVAL
        } else {
            (2 * self.interval).min(QUIET_INTERVAL)
        };
        // However many processes there are, this takes at most a twentieth of a core.
        self.due = Some(sys::now() + self.interval.max(20 * (sys::cpu_time() - began)));
        breach.or_else(|| self.check_disk(busy))
    }

    /// Call it when a command fails, in case a refused fork was the cause.
    pub fn check_processes_now(&self) -> Option<Breach> {
        self.processes
            .and_then(|_| self.check_processes(&read_trees()))
    }

    fn check_processes(&self, trees: &Trees) -> Option<Breach> {
        let threads = per_command(trees, |process| process.threads);
        (total(&threads) > self.processes?.into()).then_some((largest(threads)?, Exit::Processes))
    }

    fn check_memory(
        &mut self,
        trees: &Trees,
        memory_of: impl Fn(u64) -> Option<u64>,
    ) -> Option<Breach> {
        // The resident size counts shared pages many times, but is cheap and never too low.
        let resident = per_command(trees, |process| process.resident_pages * self.page_size);
        let exact = |process: &Process| {
            let (anonymous, shared) = process.memory();
            anonymous + shared
        };
        for &(resident, id) in &resident {
            if let Some(limit) = memory_of(id)
                && resident > limit
                && trees[&id].iter().map(exact).sum::<u64>() > limit
            {
                return Some((id, Exit::Memory));
            }
        }
        let limit = self.memory?;
        let memfds = self.memfds(trees);
        let stored = self.stored_shared_memory() + total(&memfds);
        if total(&resident) + stored <= limit {
            return None;
        }
        let mut mapped = 0;
        let used = per_command(trees, |process| {
            let (anonymous, shared) = process.memory();
            mapped += shared;
            anonymous + shared
        });
        let unmapped = stored.saturating_sub(mapped);
        let over = total(&used) + unmapped > limit;
        over.then_some((largest([used, memfds].concat())?, Exit::Memory))
    }

    /// The bytes in each command's open memfds.
    fn memfds(&mut self, trees: &Trees) -> Vec<(u64, u64)> {
        self.memfd_countdown -= 1;
        if self.memfd_countdown > 0 {
            return Vec::new();
        }
        let mut seen = BTreeSet::new();
        let sizes = per_command(trees, |process| {
            let memfds = process
                .open_files()
                .filter(|file| Some(file.device) == self.memfd_device);
            memfds
                .filter(|file| seen.insert(file.inode))
                .map(|file| file.blocks * 512)
                .sum()
        });
        self.memfd_countdown = if total(&sizes) > 0 { 1 } else { MEMFD_PERIOD };
        sizes
    }

    /// The bytes in `/dev/shm` and in System V segments, which stay when no process maps them.
    fn stored_shared_memory(&self) -> u64 {
        const SHM_INFO: usize = 14;
        let mut info = [0u64; 6];
        let _ = call!(nr::SHMCTL, 0, SHM_INFO, info.as_mut_ptr());
        let [_, _, resident_pages, ..] = info;
        resident_pages * self.page_size + self.shm.as_ref().map_or(0, sys::filesystem_usage)
    }

    /// Also call it before reaping, while `/proc` still says what a finished command wrote.
    pub fn check_disk(&mut self, busy: bool) -> Option<Breach> {
        let disk = self.disk.as_mut()?;
        if !disk.needs_measuring(busy) {
            return None;
        }
        let trees = read_trees();
        let open_files = trees.values().flatten().flat_map(Process::open_files);
        let over = disk.measure(open_files.filter(|file| Some(file.device) != self.memfd_device));
        let before = core::mem::take(&mut self.activity);
        let mut increases = Vec::new();
        for (&id, tree) in &trees {
            let written: u64 = tree.iter().map(Process::written).sum();
            let ticks: u64 = tree.iter().map(|process| process.ticks).sum();
            self.activity.insert(id, (written, ticks));
            // `fallocate` writes nothing and takes no time, so a new command is a suspect too.
            let (old_written, old_ticks) = before.get(&id).copied().unwrap_or_default();
            let increase = (written.abs_diff(old_written), ticks.abs_diff(old_ticks));
            if increase != (0, 0) || !before.contains_key(&id) {
                increases.push((increase, id));
            }
        }
        over.then_some((largest(increases)?, Exit::Disk))
    }
}

fn read_trees() -> Trees {
    let mut trees = Trees::new();
    for pid in processes::all() {
        if let (Some(id), Some(process)) = (processes::command_of(pid), Process::read(pid)) {
            trees.entry(id).or_default().push(process);
        }
    }
    trees
}

fn per_command(trees: &Trees, mut amount: impl FnMut(&Process) -> u64) -> Vec<(u64, u64)> {
    let sums = trees
        .iter()
        .map(|(&id, tree)| (tree.iter().map(&mut amount).sum(), id));
    sums.collect()
}

fn total(amounts: &[(u64, u64)]) -> u64 {
    amounts.iter().map(|(amount, _)| amount).sum()
}

/// The command with the most, or the newest of those that tie.
fn largest<T: Ord>(amounts: Vec<(T, u64)>) -> Option<u64> {
    amounts.into_iter().max().map(|(_, id)| id)
}
