//! Checks a command, and asks the init to start it.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use rustix::fs::{FileType, Mode};
use rustix::net::{AddressFamily, SocketType, sockopt};
use tokio::sync::{mpsc, oneshot, watch};

use super::census::Census;
use super::channel;
use super::child::Child;
use super::driver::{Link, Progress, Waiter};
use super::ids::Mapping;
use super::terminal::Terminal;
use super::wire::{self, Request, SpawnStep};
use crate::command::{Command, DEFAULT_PATH, Stdio};
use crate::error::SpawnError;
use crate::spec::{Ids, User};

/// The kernel accepts no more for arguments and variables, whatever the stack's size.
const MAX_BYTES: usize = 6 << 20;
const MAX_EXTRA: usize = 32;

pub async fn spawn(
    link: &Link,
    census: &Census,
    mapping: &Mapping,
    user: &User,
    mut command: Command,
) -> Result<Child, SpawnError> {
    let spawn = describe(&command, mapping, user)?;
    let wants_terminal = spawn.terminal.is_some();
    let handles = take_handles(&mut command, mapping.kind)?;

    let id = link.new_id();
    let (started, result) = oneshot::channel();
    let (sender, progress) = watch::channel(Progress::default());
    census.add(id, command.label.clone(), progress.clone());
    let (queue, calls) = mpsc::unbounded_channel();
    let waiter = Waiter::Command {
        started: Some(started),
        progress: sender,
        calls: queue,
    };
    link.send(
        &Request::Spawn(id, spawn.into()),
        handles,
        Some((id, waiter)),
    )?;
    let mut unclaimed = KillOnDrop { link, id: Some(id) };
    let terminal = match result.await.map_err(|_| SpawnError::JailEnded)? {
        Ok(handle) if wants_terminal => Some(Terminal::new(channel::expected(handle)?)?),
        Ok(_) => None,
        Err((step, errno)) => return Err(refusal(command, step, errno)),
    };
    unclaimed.id = None;
    Ok(Child {
        id,
        link: link.clone(),
        progress,
        calls: calls.into(),
        terminal,
    })
}

/// Kills a command whose `spawn` was cancelled.
struct KillOnDrop<'a> {
    link: &'a Link,
    id: Option<u64>,
}

impl Drop for KillOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            self.link.notify(&Request::Kill(id));
        }
    }
}

/// The paths at which a shell would look for `program`.
pub fn candidates(program: &OsStr, path: &OsStr) -> impl Iterator<Item = std::path::PathBuf> {
    const LONGEST_NAME: usize = 255;
    const MOST_DIRECTORIES: usize = 4096;
    let is_path = program.as_bytes().contains(&b'/');
    let is_name = !is_path && (1..=LONGEST_NAME).contains(&program.len());
    let directories = std::env::split_paths(path).take(if is_name { MOST_DIRECTORIES } else { 0 });
    (is_path.then(|| program.into()).into_iter())
        .chain(directories.map(move |directory| directory.join(program)))
}

fn describe(command: &Command, mapping: &Mapping, user: &User) -> Result<wire::Spawn, SpawnError> {
    let invalid = |message: &str| Err(SpawnError::Invalid(message.into()));
    if command
        .env
        .iter()
        .any(|(name, _)| name.is_empty() || name.as_bytes().contains(&b'='))
    {
        return invalid("a variable's name may not be empty or hold `=`");
    }
    let arguments = [&command.program].into_iter().chain(&command.args);
    let arguments: Vec<_> = arguments
        .map(|argument| argument.as_bytes().to_vec())
        .collect();
    let environment = (command.env.iter())
        .map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes()].concat());
    let environment: Vec<_> = environment.collect();
    let directory = Path::new("/")
        .join(&command.directory)
        .into_os_string()
        .into_vec();
    let strings = || arguments.iter().chain(&environment).chain([&directory]);
    if strings().any(|string| string.contains(&0)) {
        return invalid("a command's arguments, variables and directory may not hold NUL");
    }
    if strings().map(|string| string.len() + 8).sum::<usize>() > MAX_BYTES {
        return invalid(TOO_LONG);
    }
    let path = command.env.iter().find(|(name, _)| name == "PATH");
    let path = path.map_or(DEFAULT_PATH.as_ref(), |(_, value)| value.as_os_str());
    Ok(wire::Spawn {
        candidates: candidates(&command.program, path)
            .map(|path| path.into_os_string().into_vec())
            .collect(),
        arguments,
        environment,
        directory,
        umask: command.umask,
        credentials: mapping.kind.has_other_users().then(|| wire::Credentials {
            uid: user.uid,
            gid: user.gid,
            groups: user
                .groups
                .iter()
                .copied()
                .filter(|&group| mapping.groups.contains(group))
                .collect(),
        }),
        is_root: user.uid == 0,
        terminal: match command.stdio {
            Stdio::Terminal(size) => Some(wire::WindowSize {
                rows: size.rows,
                columns: size.columns,
            }),
            _ => None,
        },
        timeout_micros: command
            .timeout
            .map(|timeout| timeout.as_micros().try_into().unwrap_or(u64::MAX)),
        memory: command.memory,
    })
}

const TOO_LONG: &str = "the command's arguments and variables are too long";

fn take_handles(command: &mut Command, ids: Ids) -> Result<Vec<OwnedFd>, SpawnError> {
    if command.extra.len() > MAX_EXTRA {
        return Err(SpawnError::Invalid(format!(
            "a command may have at most {MAX_EXTRA} extra descriptors"
        )));
    }
    let mut handles = match std::mem::replace(&mut command.stdio, Stdio::Null) {
        Stdio::Null => {
            let null = OwnedFd::from(File::options().read(true).write(true).open("/dev/null")?);
            vec![null.try_clone()?, null.try_clone()?, null]
        }
        Stdio::Descriptors(handles) => handles.into(),
        Stdio::Terminal(_) => Vec::new(),
    };
    handles.append(&mut command.extra);
    for handle in &handles {
        if !admit(handle, ids)? {
            return Err(SpawnError::Invalid(
                "a command's descriptors must be pipes, connected Unix sockets or /dev/null".into(),
            ));
        }
    }
    Ok(handles)
}

/// Whether a command may hold this. A file could be opened again for writing through `/proc`, a
/// terminal could be typed into, and a network socket could be connected elsewhere.
fn admit(handle: &OwnedFd, ids: Ids) -> io::Result<bool> {
    const PIPEFS_MAGIC: u64 = 0x5049_5045;
    let status = rustix::fs::fstat(handle)?;
    Ok(match FileType::from_raw_mode(status.st_mode) {
        FileType::Fifo if rustix::fs::fstatfs(handle)?.f_type as u64 == PIPEFS_MAGIC => {
            if ids.has_other_users() {
                // Let any user reopen the pipe as /dev/stdout. This fails harmlessly on another
                // user's pipe.
                let _ = rustix::fs::fchmod(handle, Mode::from(0o666));
            }
            true
        }
        FileType::Socket => {
            sockopt::socket_domain(handle)? == AddressFamily::UNIX
                && sockopt::socket_type(handle)? != SocketType::DGRAM
                && rustix::net::getpeername(handle).is_ok()
        }
        FileType::CharacterDevice => status.st_rdev == rustix::fs::makedev(1, 3),
        _ => false,
    })
}

fn refusal(command: Command, step: SpawnStep, errno: u32) -> SpawnError {
    let error = channel::os_error(errno);
    match (step, errno.cast_signed()) {
        (SpawnStep::Fork | SpawnStep::Execute, libc::EAGAIN) => SpawnError::TooManyProcesses,
        (SpawnStep::Fork | SpawnStep::Prepare, _)
        | (_, libc::ENOMEM | libc::EMFILE | libc::ENFILE) => SpawnError::Io(error),
        (SpawnStep::Directory, _) => SpawnError::NoDirectory(command.directory, error),
        (SpawnStep::Execute, libc::ENOENT) => SpawnError::NotFound(command.program),
        (SpawnStep::Execute, libc::E2BIG) => SpawnError::Invalid(TOO_LONG.into()),
        (SpawnStep::Execute, libc::ENOEXEC) => {
            let cause = "it is not a program for this machine, or its interpreter is missing";
            SpawnError::NotExecutable(command.program, io::Error::other(cause))
        }
        (SpawnStep::Execute, _) => SpawnError::NotExecutable(command.program, error),
    }
}
