//! What this process holds, as Linux reports it.

use std::fs;

use anyhow::{Context, Result};

/// Memory that no other process or guest shares, with the page tables that map it.
pub fn resident_kib() -> Result<u64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let field = |name: &str| {
        let line = status.lines().find_map(|line| line.strip_prefix(name));
        let value = line.and_then(|rest| rest.trim().strip_suffix(" kB")?.parse::<u64>().ok());
        value.with_context(|| format!("/proc/self/status has no {name}"))
    };
    Ok(field("RssAnon:")? + field("VmPTE:")?)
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
