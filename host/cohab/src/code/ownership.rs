//! Whether anyone but this user and root could change a file or a directory. Code from the cache
//! runs unchecked, so whoever can write there can run anything as this user.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::io::Errno;

const STICKY: u32 = 0o1000;
const GROUP_WRITES: u32 = 0o020;
const OTHERS_WRITE: u32 = 0o002;
/// As many links as Linux follows in one path.
const MAX_LINKS: u32 = 40;

/// Checks the absolute path `dir`, and each directory and link on the way to it.
pub(super) fn check_directory(dir: &Path) -> io::Result<()> {
    let mut links_left = MAX_LINKS;
    check_way_to(dir, &mut links_left)?;
    check_writers(dir, &fs::metadata(dir)?)
}

/// Checks an open file, whose `metadata` this is.
pub(super) fn check_file(path: &Path, metadata: &Metadata) -> io::Result<()> {
    check_owner(path, metadata)?;
    if metadata.is_file() && metadata.mode() & (GROUP_WRITES | OTHERS_WRITE) == 0 {
        return Ok(());
    }
    Err(refusal(path, "can be written by other users"))
}

/// Checks each step of `path` from the root down, so nobody else can change a step once checked.
fn check_way_to(path: &Path, links_left: &mut u32) -> io::Result<()> {
    let mut steps: Vec<_> = path.ancestors().collect();
    while let Some(step) = steps.pop() {
        let metadata = fs::symlink_metadata(step)?;
        check_owner(step, &metadata)?;
        if metadata.is_symlink() {
            *links_left = links_left.checked_sub(1).ok_or(Errno::LOOP)?;
            check_way_to(&step.with_file_name(fs::read_link(step)?), links_left)?;
        } else if metadata.mode() & STICKY == 0 {
            // In a sticky directory such as /tmp, only an entry's owner can replace it.
            check_writers(step, &metadata)?;
        }
    }
    Ok(())
}

fn check_owner(path: &Path, metadata: &Metadata) -> io::Result<()> {
    match [0, rustix::process::geteuid().as_raw()].contains(&metadata.uid()) {
        true => Ok(()),
        false => Err(refusal(path, "belongs to another user")),
    }
}

fn check_writers(dir: &Path, metadata: &Metadata) -> io::Result<()> {
    let shared = metadata.mode() & OTHERS_WRITE != 0
        || (metadata.mode() & GROUP_WRITES != 0 && !group_is_owner_alone(dir, metadata));
    match shared {
        true => Err(refusal(
            dir,
            "can be written by other users (`chmod go-w` stops that)",
        )),
        false => Ok(()),
    }
}

/// Whether the directory's group contains only its owner. Many systems give each user a group of
/// the same name, and a umask of 002 to go with it.
fn group_is_owner_alone(dir: &Path, metadata: &Metadata) -> bool {
    use uzers::os::unix::GroupExt;
    let user = uzers::get_user_by_uid(metadata.uid());
    let Some((user, group)) = user.zip(uzers::get_group_by_gid(metadata.gid())) else {
        return false;
    };
    // With an access list, the group's bits stand for everyone that the list names.
    let has_list = rustix::fs::getxattr(dir, "system.posix_acl_access", &mut [0u8; 0]).is_ok();
    !has_list
        && user.primary_group_id() == group.gid()
        && user.name() == group.name()
        && group.members().iter().all(|member| member == user.name())
}

fn refusal(path: &Path, why: &str) -> io::Error {
    let message = format!("{} {why}", path.display());
    io::Error::new(io::ErrorKind::PermissionDenied, message)
}
