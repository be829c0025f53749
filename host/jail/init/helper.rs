//! Work that the host needs done on a jail's files, with rights over all of the jail's users.
//!
//! For this the init runs in a user namespace with the host's mounts, and no guest's code runs.

use alloc::vec::Vec;

use crate::sys::{self, Context, Fd, call, nr};
use crate::wire::{CONTROL_FD, Failure, Spawn};
use crate::{spawn, walk};

/// Gives everything below `directory` to the user and the group with the id `owner`.
pub fn reclaim(directory: &[u8], owner: u32) -> Result<(), Failure> {
    let top = sys::open(sys::CWD, directory, sys::O_PATH).context("open the directory")?;
    let mut result = Ok(());
    let walked = walk::walk(&top, |parent, name, status| {
        if (status.uid, status.gid) != (owner, owner) {
            result = result.and(sys::chown(parent.raw(), name, owner, owner));
        }
    });
    walked.and(result).context("change the files' owner")
}

/// Runs a program with `handles` as its descriptors, until it ends or the host does.
pub fn execute(program: &Spawn, handles: &[Fd]) -> Result<(), Failure> {
    let [ended, running] = sys::pipe().context("make a pipe")?;
    let pid = call!(nr::CLONE, sys::SIGCHLD).context("fork")?;
    if pid == 0 {
        let sources: Vec<_> = handles.iter().chain([&running]).map(Fd::raw).collect();
        if spawn::keep_only(&sources, &mut ended.raw()).is_ok() {
            sys::set_blocked_signals(0);
            spawn::execute(program);
        }
        sys::exit(127);
    }
    drop(running);
    let mut status = 1u32;
    if sys::poll([CONTROL_FD, ended.raw()].into_iter(), None).is_ok_and(|ready| !ready[0]) {
        call!(nr::WAIT4, pid, &raw mut status, 0, 0).context("wait")?;
    }
    match status {
        0 => Ok(()),
        _ => Err(sys::EIO).context("run the program"),
    }
}
