//! Takes privileges away: from the whole jail once, and from each command as it starts.

use crate::sys::{self, Context, Fd, Result, call, nr};
use crate::wire::{Failure, Setup, Spawn};

const PR_SET_DUMPABLE: usize = 4;
const PR_SET_NAME: usize = 15;
const PR_CAPBSET_DROP: usize = 24;
const PR_SET_NO_NEW_PRIVS: usize = 38;

/// What root may do in a command: CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID,
/// SETPCAP, NET_BIND_SERVICE, SYS_CHROOT and AUDIT_WRITE. A container would also have NET_RAW,
/// which could read another command's proxy credentials, SETFCAP and MKNOD.
const COMMAND_CAPABILITIES: u32 = 0b1111_1011 | 1 << 8 | 1 << 10 | 1 << 18 | 1 << 29;
/// The init also reads and limits every process: SYS_PTRACE and SYS_RESOURCE.
const INIT_CAPABILITIES: u32 = COMMAND_CAPABILITIES | 1 << 19 | 1 << 24;

const LANDLOCK_MAKE_BLOCK: u64 = 1 << 11;
const LANDLOCK_REFER: u64 = 1 << 13;
const LANDLOCK_RESOLVE_UNIX: u64 = 1 << 16;

/// How far past the limit on processes the kernel lets a jail go, so that the watchdog sees it.
const PROCESS_MARGIN: u64 = 8;

pub fn assume_identity(setup: &Setup) -> core::result::Result<(), Failure> {
    if setup.leave_root {
        set_ids(0, 0, &[]).context("change to the jail's root user")?;
    }
    let _ = call!(nr::PRCTL, PR_SET_NAME, c"cohab-init".as_ptr());
    let _ = call!(nr::UMASK, 0o022);
    let name = &setup.hostname;
    call!(nr::SETHOSTNAME, name.as_ptr(), name.len()).context("set the host name")?;
    Ok(())
}

/// Restricts the init, and so every command. Returns the Landlock ruleset for commands.
pub fn restrict_jail(setup: &Setup) -> core::result::Result<Option<Fd>, Failure> {
    let lower = |resource, value: u64| {
        sys::set_limit(resource, value.min(sys::hard_limit(0, resource)?), 0)
    };
    if let Some(processes) = setup.processes {
        lower(sys::RLIMIT_NPROC, u64::from(processes) + PROCESS_MARGIN)
            .context("limit processes")?;
    }
    if let Some(disk) = setup.disk {
        lower(sys::RLIMIT_FSIZE, disk).context("limit the size of files")?;
    }
    drop_privileges().context("drop privileges")?;
    if setup.landlock_abi >= 9 {
        // Commands share this domain, so they reach each other's Unix sockets and no others.
        ruleset(LANDLOCK_RESOLVE_UNIX)
            .and_then(|ruleset| enter_domain(&ruleset))
            .context("enter a Landlock domain")?;
    }
    install_filter(&setup.filter).context("install the seccomp filter")?;
    // A Landlock domain must forbid something, so forbid making block devices. Nobody can do that
    // anyway, and the right is not checked when a file is opened, so it costs nothing.
    (setup.landlock_abi >= 2)
        .then(|| ruleset(LANDLOCK_MAKE_BLOCK))
        .transpose()
        .context("make a Landlock ruleset")
}

/// Runs in the forked child.
pub fn restrict_command(spawn: &Spawn, ruleset: Option<&Fd>) -> Result<()> {
    if let Some(ids) = &spawn.credentials {
        set_ids(ids.uid, ids.gid, &ids.groups)?;
    }
    set_capabilities(if spawn.is_root {
        COMMAND_CAPABILITIES
    } else {
        0
    })?;
    ruleset.map_or(Ok(()), enter_domain)
}

pub fn set_ids(uid: u32, gid: u32, groups: &[u32]) -> Result<()> {
    call!(nr::SETGROUPS, groups.len(), groups.as_ptr())?;
    call!(nr::SETRESGID, gid, gid, gid)?;
    call!(nr::SETRESUID, uid, uid, uid).map(drop)
}

fn drop_privileges() -> Result<()> {
    for capability in (0..64).filter(|bit| u64::from(COMMAND_CAPABILITIES) >> bit & 1 == 0) {
        match call!(nr::PRCTL, PR_CAPBSET_DROP, capability) {
            Err(sys::EINVAL) => break,
            result => result?,
        };
    }
    set_capabilities(INIT_CAPABILITIES)?;
    call!(nr::PRCTL, PR_SET_DUMPABLE, 0)?;
    call!(nr::PRCTL, PR_SET_NO_NEW_PRIVS, 1).map(drop)
}

/// Also empties the inheritable set, and with it the ambient one.
fn set_capabilities(set: u32) -> Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    let mut header = [VERSION_3, 0];
    call!(
        nr::CAPSET,
        header.as_mut_ptr(),
        [set, set, 0, 0, 0, 0].as_ptr()
    )
    .map(drop)
}

/// A ruleset that forbids `access`. It allows renames between directories, which Landlock would
/// otherwise refuse.
fn ruleset(access: u64) -> Result<Fd> {
    const PATH_BENEATH: usize = 1;
    let handled = access | LANDLOCK_REFER;
    let ruleset = call!(nr::LANDLOCK_CREATE_RULESET, &raw const handled, 8, 0).map(Fd::own)?;
    let root = sys::open(sys::CWD, b"/", sys::O_PATH)?;
    let rule = [LANDLOCK_REFER, root.raw() as u64];
    call!(
        nr::LANDLOCK_ADD_RULE,
        ruleset.raw(),
        PATH_BENEATH,
        rule.as_ptr(),
        0
    )?;
    Ok(ruleset)
}

fn enter_domain(ruleset: &Fd) -> Result<()> {
    call!(nr::LANDLOCK_RESTRICT_SELF, ruleset.raw(), 0).map(drop)
}

fn install_filter(program: &[u8]) -> Result<()> {
    const SET_MODE_FILTER: usize = 1;
    let header = [program.len() / 8, program.as_ptr() as usize];
    call!(nr::SECCOMP, SET_MODE_FILTER, 0, header.as_ptr()).map(drop)
}
