//! Gives a copy the owner, mode, times and extended attributes of its original.

use std::ffi::OsStr;
use std::path::Path;

use rustix::buffer::spare_capacity;
use rustix::fs::{self, FileType, Gid, Uid, XattrFlags};
use rustix::io::{Errno, Result};

use super::handle::{Base, Handle, link_to, with_true_modes};
use super::layers::OPAQUE;
use super::metadata::Status;
use super::sys;

/// The most that Linux allows in an extended attribute, or in a list of their names.
const MAX_XATTR: usize = 64 << 10;

/// `name` is that of the original in `from`, and of the copy in `to`.
pub(super) fn copy_attributes(from: &Handle, to: &Handle, name: &OsStr) -> Result<()> {
    // Some of these calls always follow links, so they are aimed at open files and not at names.
    let (original, copy) = (sys::locate(from, name)?, sys::locate(to, name)?);
    let stat = with_true_modes(|| fs::fstat(&original))?;
    let copy_stat = fs::fstat(&copy)?;
    let (status, path) = (Status::from(stat), link_to(&copy));
    if (stat.st_uid, stat.st_gid) != (copy_stat.st_uid, copy_stat.st_gid) {
        let (user, group) = (Uid::from_raw(stat.st_uid), Gid::from_raw(stat.st_gid));
        match fs::chown(&path, Some(user), Some(group)) {
            // Only root can change a file's owner, so for anyone else the copy stays theirs.
            Err(Errno::PERM | Errno::INVAL) => {}
            changed => changed?,
        }
    }
    if Status::from(copy_stat).file_type != FileType::Symlink {
        let copy_all = || copy_extended(&link_to(&original), &path);
        from.attempt(name, || to.attempt(name, copy_all))?;
        fs::chmod(&path, status.mode)?;
    }
    sys::set_times(to, name, &status.times())
}

fn copy_extended(from: &Path, to: &Path) -> Result<()> {
    let mut names = Vec::with_capacity(MAX_XATTR);
    match fs::listxattr(from, spare_capacity(&mut names)) {
        Err(Errno::NOTSUP) => return Ok(()),
        listed => listed?,
    };
    for name in names
        .split(|byte| *byte == 0)
        .filter(|name| !name.is_empty())
    {
        let is_opaque = name == OPAQUE.as_bytes();
        // Skip overlayfs's own attributes, except the opaque mark: they refer to the original
        // mount.
        if name.starts_with(b"user.overlay.") && !is_opaque {
            continue;
        }
        let mut value = Vec::with_capacity(MAX_XATTR);
        fs::getxattr(from, name, spare_capacity(&mut value))?;
        match fs::setxattr(to, name, &value, XattrFlags::empty()) {
            Err(Errno::PERM | Errno::NOTSUP | Errno::INVAL) if !is_opaque => {}
            set => set?,
        }
    }
    Ok(())
}
