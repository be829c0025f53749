//! Starts the init in new namespaces, and makes sure that it is killed and reaped.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use rustix::fs::{MemfdFlags, SealFlags};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::process::{Signal, WaitId, WaitIdOptions};

use super::wire::CONTROL_FD;

static PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/init"));

/// Enough for an init that only holds a user namespace, or acts in one.
pub const USER_NAMESPACE: c_int = libc::CLONE_NEWUSER | libc::CLONE_NEWPID;
pub const ALL_NAMESPACES: c_int = USER_NAMESPACE
    | libc::CLONE_NEWNS
    | libc::CLONE_NEWNET
    | libc::CLONE_NEWIPC
    | libc::CLONE_NEWUTS;

#[derive(Debug)]
pub struct InitProcess {
    pub pid: i32,
    pidfd: OwnedFd,
}

impl InitProcess {
    /// Returns the init, which waits for its first request, and the socket to it.
    pub fn spawn(namespaces: c_int) -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = rustix::net::socketpair(
            AddressFamily::UNIX,
            SocketType::SEQPACKET,
            SocketFlags::CLOEXEC,
            None,
        )?;
        let mut launch = Launch {
            program: program()?.as_raw_fd(),
            control: theirs.as_raw_fd(),
            errno: 0,
        };
        let mut stack = [MaybeUninit::<u128>::uninit(); 1024];
        let mut pidfd: c_int = -1;
        // Sharing memory until the exec avoids copying the host's mappings, of which there are many.
        let flags =
            namespaces | libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_PIDFD | libc::SIGCHLD;
        // SAFETY: this thread sleeps until the child executes or exits, so the child has `launch`
        // and `stack` to itself. Signals are blocked meanwhile, so it runs no handler of the host's.
        let pid = unsafe {
            let [mut all, mut before] = [std::mem::zeroed::<libc::sigset_t>(); 2];
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
            let top = stack.as_mut_ptr_range().end.cast();
            let pid = libc::clone(
                execute,
                top,
                flags,
                (&raw mut launch).cast(),
                &raw mut pidfd,
            );
            let pid = if pid < 0 {
                Err(io::Error::last_os_error())
            } else {
                Ok(pid)
            };
            libc::pthread_sigmask(libc::SIG_SETMASK, &before, null_mut());
            pid
        }?;
        if pidfd < 0 {
            // The kernel is too old for `CLONE_PIDFD`. The child exits when the socket closes.
            return Err(Errno::NOSYS.into());
        }
        // SAFETY: the kernel has just made this descriptor for us.
        let pidfd = unsafe { OwnedFd::from_raw_fd(pidfd) };
        let init = Self { pid, pidfd };
        match launch.errno {
            0 => Ok((init, ours)),
            errno => Err(io::Error::from_raw_os_error(errno)),
        }
    }

    /// Kills the init. The kernel then kills every other process of the jail.
    pub fn kill(&self) {
        // It fails only if the init has been reaped.
        let _ = rustix::process::pidfd_send_signal(&self.pidfd, Signal::KILL);
    }

    /// Kills it, and blocks until the whole jail is gone.
    pub fn end(&self) {
        self.kill();
        reap(self.pidfd.as_fd(), WaitIdOptions::empty());
    }

    /// Whether it has ended.
    pub fn try_reap(&self) -> bool {
        reap(self.pidfd.as_fd(), WaitIdOptions::NOHANG)
    }
}

fn reap(pidfd: BorrowedFd, options: WaitIdOptions) -> bool {
    let wait = || rustix::process::waitid(WaitId::PidFd(pidfd), WaitIdOptions::EXITED | options);
    // An error means that it has been reaped already, perhaps by the embedder.
    !matches!(rustix::io::retry_on_intr(wait), Ok(None))
}

impl AsRawFd for InitProcess {
    fn as_raw_fd(&self) -> c_int {
        self.pidfd.as_raw_fd()
    }
}

impl Drop for InitProcess {
    fn drop(&mut self) {
        self.kill();
        if !self.try_reap()
            && let Ok(pidfd) = self.pidfd.try_clone()
        {
            // If no thread can start, the init stays a zombie until the host exits, which is
            // harmless.
            let _ = std::thread::Builder::new()
                .spawn(move || reap(pidfd.as_fd(), WaitIdOptions::empty()));
        }
    }
}

/// The init's binary, in a file that nobody can change.
fn program() -> io::Result<BorrowedFd<'static>> {
    static FILE: OnceLock<OwnedFd> = OnceLock::new();
    if let Some(file) = FILE.get() {
        return Ok(file.as_fd());
    }
    let create = |flags| {
        rustix::fs::memfd_create(
            "cohab-init",
            MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING | flags,
        )
    };
    let mut file = File::from(match create(MemfdFlags::EXEC) {
        // Kernels before Linux 6.3 do not know `MFD_EXEC`.
        Err(Errno::INVAL) => create(MemfdFlags::empty()),
        result => result,
    }?);
    file.write_all(PROGRAM)?;
    rustix::fs::fcntl_add_seals(
        &file,
        SealFlags::SEAL | SealFlags::SHRINK | SealFlags::GROW | SealFlags::WRITE,
    )?;
    let file = rustix::io::fcntl_dupfd_cloexec(&file, CONTROL_FD + 1)?;
    Ok(FILE.get_or_init(|| file).as_fd())
}

struct Launch {
    program: c_int,
    control: c_int,
    errno: c_int,
}

/// Runs in the child, on the host's memory, so it only makes system calls.
extern "C" fn execute(launch: *mut c_void) -> c_int {
    const CAPABILITY_VERSION_3: u32 = 0x2008_0522;
    // SAFETY: `launch` is the parent's, which sleeps. Each call gets what its manual page asks for.
    unsafe {
        let launch = &mut *launch.cast::<Launch>();
        // Its user is not mapped yet, so it would lose its capabilities in the exec unless they
        // were ambient. If this is refused, the init's first step fails and says so.
        let mut header = [CAPABILITY_VERSION_3, 0];
        let mut sets = [[0u32; 3]; 2];
        libc::syscall(libc::SYS_capget, header.as_mut_ptr(), sets.as_mut_ptr());
        for [_, permitted, inheritable] in &mut sets {
            *inheritable = *permitted;
        }
        libc::syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr());
        let raise = libc::PR_CAP_AMBIENT_RAISE as usize;
        let mut capability = 0usize;
        while libc::prctl(libc::PR_CAP_AMBIENT, raise, capability, 0usize, 0usize) == 0 {
            capability += 1;
        }
        if libc::dup2(launch.control, CONTROL_FD) >= 0
            && libc::fcntl(CONTROL_FD, libc::F_SETFD, 0) == 0
        {
            let arguments = [c"cohab-init".as_ptr(), null()];
            libc::syscall(
                libc::SYS_execveat,
                launch.program,
                c"".as_ptr(),
                arguments.as_ptr(),
                arguments[1..].as_ptr(),
                libc::AT_EMPTY_PATH,
            );
        }
        launch.errno = *libc::__errno_location();
    }
    127
}
