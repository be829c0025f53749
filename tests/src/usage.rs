//! What this process holds, as Linux reports it.

use std::fs;

use anyhow::{Context, Result};

/// Memory that no other process or guest shares, with the page tables that map it.
pub fn resident_kib() -> Result<u64> {
    Ok(kib("/proc/self/status", "RssAnon:")? + kib("/proc/self/status", "VmPTE:")?)
}

/// What the whole machine has left, so that other processes and the kernel count too.
pub fn available_kib() -> Result<u64> {
    kib("/proc/meminfo", "MemAvailable:")
}

fn kib(file: &str, name: &str) -> Result<u64> {
    let text = fs::read_to_string(file)?;
    let line = text.lines().find_map(|line| line.strip_prefix(name));
    let value = line.and_then(|rest| rest.trim().strip_suffix(" kB")?.parse().ok());
    value.with_context(|| format!("{file} has no {name}"))
}

/// Open file descriptors.
pub fn descriptors() -> Result<usize> {
    Ok(fs::read_dir("/proc/self/fd")?.count())
}

/// Threads of the system.
pub fn threads() -> Result<usize> {
    Ok(fs::read_dir("/proc/self/task")?.count())
}

/// Memory mappings, which the kernel limits.
pub fn mappings() -> Result<usize> {
    Ok(fs::read_to_string("/proc/self/maps")?.lines().count())
}
