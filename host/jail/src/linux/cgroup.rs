//! Hard limits through cgroup v2, where the host has been given a part of the hierarchy.
//!
//! The watchdog still runs, because it knows which command to blame. The cgroup stops a jail from
//! overshooting between two of its checks.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use crate::spec::Limits;

const HIERARCHY: &str = "/sys/fs/cgroup";
/// Names a cgroup in which to make the jails' own.
const VARIABLE: &str = "COHAB_CGROUP";
/// Room for the init, and for the watchdog to see the limit passed.
const SPARE_MEMORY: u64 = 8 << 20;
const SPARE_PROCESSES: u64 = 8;

/// The cgroup in which this process may make others.
///
/// A cgroup that holds processes cannot share out memory, so this is the parent of the process's
/// own. systemd marks the cgroups that it delegates.
pub fn delegated() -> Option<PathBuf> {
    if let Some(named) = std::env::var_os(VARIABLE).filter(|value| !value.is_empty()) {
        return Some(named.into());
    }
    let membership = fs::read_to_string("/proc/self/cgroup").ok()?;
    let own = membership
        .lines()
        .find_map(|line| line.strip_prefix("0::/"))?;
    let parent = Path::new(HIERARCHY).join(Path::new(own).parent()?);
    rustix::fs::getxattr(&parent, "user.delegate", &mut [0; 8]).ok()?;
    // This fails if the controllers were not delegated, or the parent holds processes too.
    enable_controllers(&parent).ok()?;
    Some(parent)
}

fn enable_controllers(parent: &Path) -> io::Result<()> {
    fs::write(parent.join("cgroup.subtree_control"), "+memory +pids")
}

/// One jail's cgroup. It is removed on drop, if it is empty by then.
#[derive(Debug)]
pub struct Cgroup {
    path: PathBuf,
    kills_seen: AtomicU64,
}

impl Cgroup {
    pub fn create(parent: &Path, limits: &Limits, init: i32) -> io::Result<Self> {
        enable_controllers(parent)?;
        remove_abandoned(parent)?;
        let path = parent.join(format!("cohab-{init}"));
        // Remove any cgroup left by an earlier init with the same process id.
        let _ = fs::remove_dir(&path);
        fs::create_dir(&path)?;
        let cgroup = Self {
            path,
            kills_seen: AtomicU64::new(0),
        };
        let set = |file, value: u64| fs::write(cgroup.path.join(file), value.to_string());
        if let Some(memory) = limits.memory {
            set("memory.max", memory.saturating_add(SPARE_MEMORY))?;
            // The file is missing where swap is not accounted.
            let _ = set("memory.swap.max", 0);
        }
        if let Some(processes) = limits.processes {
            // The kernel refuses a value above its own maximum number of processes.
            set(
                "pids.max",
                (u64::from(processes) + SPARE_PROCESSES).min(1 << 22),
            )?;
        }
        set("cgroup.procs", init as u64)?;
        Ok(cgroup)
    }

    /// Whether the kernel has killed a process for memory since this was last asked.
    pub fn ran_out_of_memory(&self) -> bool {
        let events = fs::read_to_string(self.path.join("memory.events")).unwrap_or_default();
        let kills = events
            .lines()
            .find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok());
        kills.is_some_and(|kills| self.kills_seen.fetch_max(kills, Ordering::Relaxed) < kills)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // If this fails, the next jail removes it.
        let _ = fs::remove_dir(&self.path);
    }
}

/// Removes the cgroups of inits that are gone, as after a `kill -9` of the host.
fn remove_abandoned(parent: &Path) -> io::Result<()> {
    for entry in fs::read_dir(parent)? {
        let name = entry?.file_name();
        if let Some(pid) = name.to_str().and_then(|name| name.strip_prefix("cohab-"))
            && pid.parse::<u32>().is_ok()
            && !Path::new("/proc").join(pid).exists()
        {
            // The kernel refuses if it has processes.
            let _ = fs::remove_dir(parent.join(&name));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A plain directory stands in for the hierarchy, which a test may not change.
    #[test]
    fn limits_are_written_and_each_kill_is_reported_once() {
        let parent = tempfile::tempdir().unwrap();
        let abandoned = parent.path().join("cohab-4194305");
        fs::create_dir(&abandoned).unwrap();
        let limits = Limits {
            memory: Some(100),
            processes: Some(5),
            ..Limits::default()
        };
        let cgroup = Cgroup::create(parent.path(), &limits, 1).unwrap();
        let read = |file| fs::read_to_string(cgroup.path.join(file)).unwrap();
        assert_eq!(
            ["memory.max", "pids.max", "cgroup.procs"].map(read),
            ["8388708", "13", "1"]
        );
        assert!(!abandoned.exists());

        assert!(!cgroup.ran_out_of_memory());
        fs::write(cgroup.path.join("memory.events"), "oom 3\noom_kill 1\n").unwrap();
        assert!(cgroup.ran_out_of_memory());
        assert!(!cgroup.ran_out_of_memory());
    }
}
