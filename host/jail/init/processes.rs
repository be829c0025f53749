//! Finds, measures, stops and kills the jail's processes.
//!
//! Each process carries the id of its command as a tag: its hard `RLIMIT_LOCKS`, a limit that Linux
//! stores but has not used since 2.4. Children inherit it through any fork, exec or change of
//! session, and the seccomp filter lets only the init set it. So a daemon cannot leave its tree,
//! and a command needs no helper process that another could kill.

use alloc::collections::BTreeSet;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use crate::sys::{self, CWD, Micros, Result, call, nr};

/// Added to each id, so that the limit looks generous to any program that reads it.
const FIRST_TAG: u64 = 1 << 40;

pub fn tag_self(command: u64, key: u64) -> Result<()> {
    sys::set_limit(sys::RLIMIT_LOCKS, FIRST_TAG + command, key)
}

/// The command that a process came from, even if it is a zombie.
pub fn command_of(pid: i32) -> Option<u64> {
    let tag = sys::hard_limit(pid, sys::RLIMIT_LOCKS).ok()?;
    tag.checked_sub(FIRST_TAG)
}

/// The command that has a TCP connection open, if exactly one has.
pub fn command_holding(ipv4: Option<&[u8]>, ipv6: &[u8]) -> Option<u64> {
    let find = |table, addresses: &[u8]| {
        read(table)?.split(|&byte| byte == b'\n').find_map(|line| {
            let mut fields = line
                .split(|&byte| byte == b' ')
                .filter(|field| !field.is_empty());
            let found = [fields.nth(1)?, fields.next()?].join(&b' ');
            number(fields.nth(6)?).filter(|&inode| found == addresses && inode != 0)
        })
    };
    let inode = (ipv4.and_then(|addresses| find("/proc/net/tcp", addresses)))
        .or_else(|| find("/proc/net/tcp6", ipv6))?;
    // All sockets share one device number, so any socket reveals it.
    let any_socket = crate::socket::tcp(false).ok()?;
    let device = sys::Status::of(any_socket.raw(), b"", 0).ok()?.device;
    let holders = all()
        .into_iter()
        .filter_map(Process::read)
        .filter(|process| {
            (process.open_files()).any(|file| (file.device, file.inode) == (device, inode))
        });
    let commands: BTreeSet<_> = holders
        .filter_map(|process| command_of(process.pid))
        .collect();
    commands.first().copied().filter(|_| commands.len() == 1)
}

/// Whether a process of `command` has a named file of the overlay open for writing.
pub fn is_writing(command: u64) -> bool {
    let overlay = sys::Status::of(CWD, b"/", 0).map(|root| root.mount);
    let writes = |link: String| {
        let status = |flags| sys::Status::of(CWD, link.as_bytes(), flags);
        // The link's own mode says how the file was opened.
        status(sys::AT_SYMLINK_NOFOLLOW).is_ok_and(|link| link.mode & 0o200 != 0)
            && status(0).is_ok_and(|it| it.is_file() && it.links > 0 && Ok(it.mount) == overlay)
    };
    let mut tree = (all().into_iter())
        .filter(|&pid| command_of(pid) == Some(command))
        .filter_map(Process::read);
    tree.any(|process| {
        let directory = format!("{}/fd", process.directory);
        let mut descriptors = numbered(&directory).into_iter();
        descriptors.any(|descriptor| writes(format!("{directory}/{descriptor}")))
    })
}

fn number(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits).ok()?.trim().parse().ok()
}

fn numbered(directory: &str) -> Vec<i32> {
    let names = sys::list(CWD, directory.as_bytes()).unwrap_or_default();
    let ids = names.iter().filter_map(|name| number(name));
    ids.map(|id| id as i32).collect()
}

/// Every process but the init, in order of id.
pub fn all() -> Vec<i32> {
    let mut pids = numbered("/proc");
    pids.retain(|&pid| pid != 1);
    pids
}

fn read(path: &str) -> Option<Vec<u8>> {
    sys::read_to_end(&sys::open(CWD, path.as_bytes(), 0).ok()?).ok()
}

/// The number on the line that starts with `name`.
fn field(file: &[u8], name: &str) -> u64 {
    let mut lines = file.split(|&byte| byte == b'\n');
    let value = lines.find_map(|line| line.strip_prefix(name.as_bytes()));
    value
        .and_then(|value| number(value.strip_suffix(b"kB").unwrap_or(value)))
        .unwrap_or(0)
}

/// What `/proc` says of a process.
pub struct Process {
    pub pid: i32,
    parent: i32,
    /// The directory of a thread that is still alive, if any is.
    directory: String,
    state: u8,
    pub threads: u64,
    /// Processor time in clock ticks, with that of the children that it has waited for.
    pub ticks: u64,
    pub resident_pages: u64,
}

impl Process {
    pub fn read(pid: i32) -> Option<Self> {
        let leader = Self::read_at(pid, format!("/proc/{pid}"))?;
        // The main thread can exit before the others and then shows no memory, so use a live one.
        if leader.state == b'Z' && leader.threads > 1 {
            return Self::threads(pid)
                .find(|thread| thread.state != b'Z')
                .or(Some(leader));
        }
        Some(leader)
    }

    fn threads(pid: i32) -> impl Iterator<Item = Self> {
        let threads = numbered(&format!("/proc/{pid}/task")).into_iter();
        threads.filter_map(move |thread| Self::read_at(pid, format!("/proc/{pid}/task/{thread}")))
    }

    fn read_at(pid: i32, directory: String) -> Option<Self> {
        let stat = read(&format!("{directory}/stat"))?;
        // The second field is a name that the process chose, so count from its end.
        let after_name = stat.get(stat.iter().rposition(|&byte| byte == b')')? + 2..)?;
        let fields: Vec<_> = after_name.split(|&byte| byte == b' ').collect();
        let nth = |position: usize| number(fields.get(position - 3)?);
        Some(Self {
            pid,
            parent: nth(4)? as i32,
            directory,
            state: *after_name.first()?,
            threads: nth(20)?,
            ticks: (14..=17).filter_map(nth).sum(),
            resident_pages: nth(24)?,
        })
    }

    fn shares_memory_with_parent(&self) -> bool {
        const KCMP_VM: usize = 1;
        // Two main threads that have exited also compare equal, as neither has memory. Rule that
        // out.
        call!(nr::KCMP, self.pid, self.parent, KCMP_VM) == Ok(0)
            && Self::read_at(self.pid, format!("/proc/{}", self.pid))
                .is_some_and(|first| first.state != b'Z')
    }

    /// Its share of anonymous memory and of shared memory, in bytes. Pages of ordinary files are
    /// left out, because the kernel can drop them.
    pub fn memory(&self) -> (u64, u64) {
        // Between `vfork` and `exec`, a child shows its parent's memory as its own.
        if self.shares_memory_with_parent() {
            return (0, 0);
        }
        let file = read(&format!("{}/smaps_rollup", self.directory)).unwrap_or_default();
        let anonymous = field(&file, "Pss_Anon:") + field(&file, "SwapPss:");
        (anonymous * 1024, field(&file, "Pss_Shmem:") * 1024)
    }

    /// The bytes that it has written, with those of the children that it has waited for.
    pub fn written(&self) -> u64 {
        let file = read(&format!("/proc/{}/io", self.pid)).unwrap_or_default();
        field(&file, "wchar:").max(field(&file, "write_bytes:"))
    }

    pub fn open_files(&self) -> impl Iterator<Item = sys::Status> {
        let directory = format!("{}/fd", self.directory);
        numbered(&directory)
            .into_iter()
            .filter_map(move |descriptor| {
                sys::Status::of(CWD, format!("{directory}/{descriptor}").as_bytes(), 0).ok()
            })
    }
}

/// Kills the processes that `is_member` accepts. All are stopped first, so that none sees another
/// die and carries on.
pub fn kill_tree(is_member: impl Fn(i32) -> bool) {
    const PASSES: usize = 8;
    let mut members = Vec::new();
    let mut seen = BTreeSet::new();
    let mut stop_new_members = || {
        let known = members.len();
        for pid in all() {
            if is_member(pid) && seen.insert(pid) {
                sys::kill(pid, sys::SIGSTOP);
                members.push(pid);
            }
        }
        members.len() > known
    };
    // A tree that forks faster than it can be listed is caught by stopping the whole jail.
    let pause = (0..PASSES).all(|_| stop_new_members()).then(Pause::begin);
    if pause.is_some() {
        stop_new_members();
    }
    // Children go first: when a parent dies, the kernel may continue its stopped children.
    members
        .iter()
        .rev()
        .for_each(|&pid| sys::kill(pid, sys::SIGKILL));
}

/// Keeps every process stopped until it is dropped.
pub struct Pause {
    already_stopped: BTreeSet<i32>,
}

impl Pause {
    pub fn begin() -> Self {
        let mut already_stopped = BTreeSet::new();
        for process in all().into_iter().filter_map(Process::read) {
            if process.state == b'T' {
                already_stopped.insert(process.pid);
            }
        }
        sys::kill(-1, sys::SIGSTOP);
        Self { already_stopped }
    }

    /// Waits until no thread runs, and says whether that happened within `patience`.
    pub fn wait(&self, patience: Micros) -> bool {
        let deadline = sys::now() + patience;
        loop {
            let threads: Vec<_> = all().into_iter().flat_map(Process::threads).collect();
            // A parent in `vfork` cannot stop until its stopped child goes on.
            let waits_for_child = |parent: &Process| {
                let mut children = threads.iter().filter(|child| child.parent == parent.pid);
                children.any(Process::shares_memory_with_parent)
            };
            let is_still = |thread: &Process| match thread.state {
                b'T' | b't' | b'Z' | b'X' => true,
                b'D' => waits_for_child(thread),
                _ => false,
            };
            if threads.iter().all(is_still) {
                return true;
            }
            if sys::now() > deadline {
                return false;
            }
            sys::sleep(500);
            // Stop them all again: one process may have continued another just before it stopped.
            sys::kill(-1, sys::SIGSTOP);
        }
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        // Children go first, so that a shell does not find its job stopped.
        for pid in all().into_iter().rev() {
            if !self.already_stopped.contains(&pid) {
                sys::kill(pid, sys::SIGCONT);
            }
        }
    }
}
