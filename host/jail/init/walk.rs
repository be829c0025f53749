//! Visits a tree of any depth with two descriptors, while others may be changing it.

use alloc::vec::Vec;

use crate::sys::{self, Fd, Result, Status};

struct Level {
    inode: u64,
    unvisited: Vec<Vec<u8>>,
}

/// Calls `visit` with the parent, name and status of everything below `top`. It follows no link.
/// It fails part of the way if a directory that it is in is moved.
pub fn walk(top: &Fd, mut visit: impl FnMut(&Fd, &[u8], &Status)) -> Result<()> {
    let open = |parent: &Fd, name: &[u8]| {
        let directory = sys::open(parent.raw(), name, sys::O_DIRECTORY | sys::O_NOFOLLOW)?;
        Ok((Status::of(directory.raw(), b"", 0)?.inode, directory))
    };
    let mut enter = |inode, directory: &Fd| {
        let mut unvisited = sys::list(directory.raw(), b".").unwrap_or_default();
        unvisited.retain(|name| {
            Status::of(directory.raw(), name, sys::AT_SYMLINK_NOFOLLOW).is_ok_and(|status| {
                visit(directory, name, &status);
                status.is_directory()
            })
        });
        Level { inode, unvisited }
    };
    let opened: Result<_> = open(top, b".");
    let (inode, mut current) = opened?;
    let mut levels = Vec::from([enter(inode, &current)]);
    while let Some(level) = levels.last_mut() {
        if let Some(name) = level.unvisited.pop() {
            // Enter only a directory that can be searched, or `..` could not lead back out of it.
            if let Ok((inode, child)) = open(&current, &name)
                && Status::of(child.raw(), b"..", 0).is_ok()
            {
                levels.push(enter(inode, &child));
                current = child;
            }
            continue;
        }
        levels.pop();
        if let Some(parent) = levels.last() {
            let (inode, directory) = open(&current, b"..")?;
            if inode != parent.inode {
                return Err(sys::ESTALE);
            }
            current = directory;
        }
    }
    Ok(())
}
