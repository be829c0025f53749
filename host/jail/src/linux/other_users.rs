//! Copies and takes back files that belong to a jail's other users.
//!
//! With [`Ids::Subordinate`], a jail can leave files that the host can neither read nor remove. An
//! init in a user namespace that maps the whole range can.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use rustix::fs::MemfdFlags;

use super::channel;
use super::ids::{Mapping, RANGE};
use super::init_process::{InitProcess, USER_NAMESPACE};
use super::wire::{Reply, Request, Spawn};
use crate::error::StartError;
use crate::spec::{Ids, User};

/// The host's id in that namespace. It is past the range, so that it displaces no other.
const HOST: u32 = RANGE;

/// The id that [`archive_owned_blocking`] gives the files of the jail's default user.
pub const ARCHIVED_HOST_ID: u32 = HOST;

/// Makes this process's user the owner of everything below `directory`, without following links.
///
/// It changes nothing unless this user's jails get [`Ids::Subordinate`].
pub async fn reclaim(directory: &Path) -> io::Result<()> {
    let directory = directory.to_owned();
    tokio::task::spawn_blocking(move || reclaim_blocking(&directory)).await?
}

/// [`reclaim`], for code that may block.
pub fn reclaim_blocking(directory: &Path) -> io::Result<()> {
    let directory = directory.canonicalize()?.into_os_string().into_vec();
    with_all_ids(&Request::Reclaim(directory, HOST), Vec::new()).map(drop)
}

/// Copies a directory of a jail with [`Ids::Subordinate`] to `to`, which is empty or missing.
///
/// It keeps owners, modes, times, hard links, special files and extended attributes, and follows
/// no link. Nothing may change `from` meanwhile. It uses the machine's GNU `cp`.
pub fn copy_owned_blocking(from: &Path, to: &Path) -> io::Result<()> {
    let mut arguments =
        Vec::from(["cp", "-aT", "--preserve=xattr", "--reflink=auto"].map(Vec::from));
    for path in [from, to] {
        arguments.push(std::path::absolute(path)?.into_os_string().into_vec());
    }
    run("cp", arguments, None)
}

/// Writes an upper directory of a jail with [`Ids::Subordinate`] to `output`, as a tar archive with
/// the jail's ids, the overlay's marks as they are, and nothing of the relative paths `left_out`.
/// It uses the machine's GNU `tar`.
pub fn archive_owned_blocking(upper: &Path, left_out: &[&str], output: OwnedFd) -> io::Result<()> {
    let options = "tar --create --file=- --format=posix --numeric-owner --sort=name --anchored \
                   --pax-option=delete=atime,delete=ctime \
                   --xattrs --xattrs-include=user.overlay.opaque";
    let mut arguments = Vec::from_iter(options.split(' ').map(Vec::from));
    arguments.extend(left_out.iter().map(|it| format!("--exclude=./{it}").into()));
    let upper = std::path::absolute(upper)?.into_os_string().into_vec();
    arguments.extend(["--directory".into(), upper, ".".into()]);
    run("tar", arguments, Some(output))
}

/// Runs one of the machine's programs with rights over all of the ids.
fn run(program: &str, arguments: Vec<Vec<u8>>, output: Option<OwnedFd>) -> io::Result<()> {
    let request = Request::Execute(Box::new(Spawn {
        candidates: ["/bin", "/run/current-system/sw/bin"]
            .map(|directory| format!("{directory}/{program}").into())
            .into(),
        arguments,
        ..Spawn::default()
    }));
    let mut log = File::from(rustix::fs::memfd_create("log", MemfdFlags::CLOEXEC)?);
    let to_log = || log.try_clone().map(OwnedFd::from);
    let stdio = vec![to_log()?, output.map_or_else(to_log, Ok)?, to_log()?];
    match with_all_ids(&request, stdio) {
        Ok(true) => Ok(()),
        Ok(false) => Err(io::Error::new(
            io::ErrorKind::Unsupported,
            "this user has no subordinate ids",
        )),
        Err(error) => {
            let mut said = Vec::new();
            log.rewind()?;
            log.take(1000).read_to_end(&mut said)?;
            match String::from_utf8_lossy(&said).lines().next() {
                // The message holds names that a guest chose.
                Some(line) => Err(io::Error::other(line.replace(char::is_control, "?"))),
                None => Err(error),
            }
        }
    }
}

/// Returns false, having done nothing, if this user has no subordinate ids.
fn with_all_ids(request: &Request, handles: Vec<OwnedFd>) -> io::Result<bool> {
    let (init, control) = InitProcess::spawn(USER_NAMESPACE)?;
    let host = User {
        uid: HOST,
        gid: HOST,
        ..User::root()
    };
    let mapping = Mapping::apply(init.pid, &host, false)
        .map_err(|error| io::Error::other(StartError::from(error)))?;
    let result = match mapping.kind {
        Ids::Subordinate => match channel::exchange(&control, request, handles)? {
            (Reply::SetupFailed(failure), _) => Err(channel::os_error(failure.errno)),
            _ => Ok(true),
        },
        Ids::Single | Ids::Range => Ok(false),
    };
    init.end();
    result
}
