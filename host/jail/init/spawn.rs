//! Forks and executes one command.
//!
//! This is a real fork, and the init does not wait for the `exec`: another command could stop the
//! child half way, and that must not stop the init.

use alloc::vec::Vec;
use core::convert::Infallible;

use crate::sys::{self, CWD, Errno, Fd, Result, Status, c, call, nr};
use crate::wire::{Bytes, Spawn, SpawnStep, WindowSize, Wire};
use crate::{confine, processes};

pub type Refusal = (SpawnStep, Errno);

/// A child that may not have reached its `exec`.
pub struct Starting {
    /// A pipe that the child closes by its `exec`, or on which it reports the step that failed.
    pub report: Fd,
    pub terminal: Option<Fd>,
}

impl Starting {
    /// Why the child failed to start, if it did. Call this once `report` is readable.
    pub fn refusal(&self) -> Option<Refusal> {
        let mut bytes = Vec::new();
        sys::read_more(&self.report, &mut bytes).ok()?;
        let input = &mut &bytes[..];
        Some((Wire::take(input)?, Wire::take(input)?))
    }
}

pub struct Spawner {
    pub ruleset: Option<Fd>,
    pub key: u64,
}

impl Spawner {
    pub fn spawn(
        &self,
        id: u64,
        spawn: &Spawn,
        handles: &[Fd],
    ) -> core::result::Result<(i32, Starting), Refusal> {
        let preparing = |errno| (SpawnStep::Prepare, errno);
        let terminal = spawn
            .terminal
            .as_ref()
            .map(|size| open_terminal(size, spawn));
        let (terminal, peer) = terminal.transpose().map_err(preparing)?.unzip();
        let [report, writer] = sys::pipe().map_err(preparing)?;

        let pid = call!(nr::CLONE, sys::SIGCHLD).map_err(|errno| (SpawnStep::Fork, errno))?;
        if pid == 0 {
            let mut writer = writer.raw();
            let Err((step, errno)) =
                self.become_command(id, spawn, peer.as_ref(), handles, &mut writer);
            let _ = sys::write_all(writer, &[step.encode(), errno.encode()].concat());
            sys::exit(127);
        }
        Ok((pid as i32, Starting { report, terminal }))
    }

    fn become_command(
        &self,
        id: u64,
        spawn: &Spawn,
        terminal: Option<&Fd>,
        handles: &[Fd],
        report: &mut i32,
    ) -> core::result::Result<Infallible, Refusal> {
        let mut prepare = || {
            const TIOCSCTTY: usize = 0x540e;
            processes::tag_self(id, self.key)?;
            call!(nr::SETSID)?;
            if let Some(mask) = spawn.umask {
                call!(nr::UMASK, mask)?;
            }
            let mut sources = Vec::new();
            if let Some(terminal) = terminal {
                call!(nr::IOCTL, terminal.raw(), TIOCSCTTY, 0)?;
                sources.extend([terminal.raw(); 3]);
            }
            sources.extend(handles.iter().map(Fd::raw));
            confine::restrict_command(spawn, self.ruleset.as_ref())?;
            // This comes before any path is used: `/proc/self/fd` would lead to the init's handles
            // on the host's directories.
            keep_only(&sources, report)
        };
        prepare().map_err(|errno| (SpawnStep::Prepare, errno))?;
        call!(nr::CHDIR, c(&spawn.directory).as_ptr())
            .map_err(|errno| (SpawnStep::Directory, errno))?;
        sys::set_blocked_signals(0);
        Err((SpawnStep::Execute, execute(spawn)))
    }
}

/// Returns the host's end and the command's.
fn open_terminal(size: &WindowSize, spawn: &Spawn) -> Result<(Fd, Fd)> {
    const TIOCSPTLCK: usize = 0x4004_5431;
    const TIOCGPTPEER: usize = 0x5441;
    const TIOCSWINSZ: usize = 0x5414;
    let flags = sys::O_RDWR | sys::O_NOCTTY | sys::O_CLOEXEC;
    let terminal = sys::open(CWD, b"/dev/pts/ptmx", flags | sys::O_NONBLOCK)?;
    call!(nr::IOCTL, terminal.raw(), TIOCSPTLCK, [0i32].as_ptr())?;
    call!(
        nr::IOCTL,
        terminal.raw(),
        TIOCSWINSZ,
        [size.rows, size.columns, 0, 0].as_ptr()
    )?;
    let peer = call!(nr::IOCTL, terminal.raw(), TIOCGPTPEER, flags).map(Fd::own)?;
    if let Some(ids) = &spawn.credentials {
        sys::chown(peer.raw(), b"", ids.uid, ids.gid)?;
    }
    Ok((terminal, peer))
}

/// Numbers `sources` from 0, puts `report` after them, and closes everything else.
pub fn keep_only(sources: &[i32], report: &mut i32) -> Result<()> {
    const F_DUPFD_CLOEXEC: usize = 1030;
    let count = sources.len();
    let move_aside = |handle: i32| call!(nr::FCNTL, handle, F_DUPFD_CLOEXEC, count + 1);
    *report = move_aside(*report)? as i32;
    let moved = sources.iter().map(|&source| move_aside(source));
    for (number, source) in moved.collect::<Result<Vec<_>>>()?.into_iter().enumerate() {
        call!(nr::DUP3, source, number, 0)?;
    }
    *report = call!(nr::DUP3, *report, count, sys::O_CLOEXEC)? as i32;
    call!(nr::CLOSE_RANGE, count + 1, u32::MAX, 0).map(drop)
}

/// Tries each candidate as `execvp` does, and returns why none ran.
pub fn execute(spawn: &Spawn) -> Errno {
    let terminate = |strings: &[Bytes]| strings.iter().map(|string| c(string)).collect::<Vec<_>>();
    let point_to = |strings: &[Bytes]| {
        let pointers = strings.iter().map(|string| string.as_ptr());
        pointers.chain([core::ptr::null()]).collect::<Vec<_>>()
    };
    let strings = (terminate(&spawn.arguments), terminate(&spawn.environment));
    let (arguments, environment) = (point_to(&strings.0), point_to(&strings.1));
    let mut cause = sys::ENOENT;
    for path in &spawn.candidates {
        match call!(
            nr::EXECVE,
            c(path).as_ptr(),
            arguments.as_ptr(),
            environment.as_ptr()
        ) {
            // The file is there, so it is the interpreter that is missing.
            Err(sys::ENOENT) if is_executable(path) => return sys::ENOEXEC,
            Err(sys::EACCES) if Status::of(CWD, path, 0).is_ok() => cause = sys::EACCES,
            Ok(_)
            | Err(sys::ENOENT | sys::ENOTDIR | sys::EACCES | sys::ELOOP | sys::ENAMETOOLONG) => {}
            Err(errno) => return errno,
        }
    }
    cause
}

pub fn is_executable(path: &[u8]) -> bool {
    sys::resolve(CWD, path, sys::RESOLVE_NO_MAGICLINKS)
        .and_then(|file| Status::of(file.raw(), b"", 0))
        .is_ok_and(|status| status.is_file() && status.mode & 0o111 != 0)
}
