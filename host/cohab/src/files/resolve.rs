//! Turns a guest's path into a place in a volume, as a kernel would for a process whose root is
//! the sandbox: `..` stops at `/`, an absolute link starts there, and both cross mounts.

use std::borrow::Cow;

use rustix::fs::FileType;
use rustix::io::Errno;

use super::device::{DEVICES_DIR, Device};
use super::dir::Dir;
use super::error::{FileError, FileResult};
use super::handle::Handle;
use super::metadata::{FileId, Status};
use super::path::GuestPath;
use super::shared::Files;
use super::sys::{self, MAX_LINKS, MAX_PATH};
use crate::error::{Error, Result};

/// The longest full path of a directory, in bytes. Every handle on a directory stores its path.
const MAX_FULL_PATH: usize = 64 << 10;
/// The most names that one call may look up, so that no chain of links makes it slow.
const MAX_LOOKUPS: usize = 40_000;

pub(super) enum Place {
    /// A directory that cannot be removed by this path: it is implied, or the path ends in dots.
    Dir(Dir),
    Entry(Entry),
    Device(Device),
}

/// A name in a directory, which may not exist yet.
pub(super) struct Entry {
    pub parent: Dir,
    pub path: GuestPath,
    /// The path ended in a slash.
    pub wants_dir: bool,
}

impl Entry {
    pub fn name(&self) -> &str {
        self.path.name()
    }

    /// Updates `path` if a parent was renamed. It stays correct while the ledger is locked.
    pub fn update_path(&mut self) -> FileResult<()> {
        if self.parent.update_path()? {
            self.path = self.parent.path.join(self.name());
        }
        Ok(())
    }

    /// The parent's handle, for work on an entry that must exist.
    pub fn dir(&self) -> FileResult<Handle> {
        Ok(self.parent.handle()?.ok_or(Errno::NOENT)?)
    }

    pub fn lookup(&self) -> FileResult<Option<Status>> {
        match self.parent.handle()? {
            Some(dir) => Ok(sys::lookup(dir, self.name())?),
            None => Ok(None),
        }
    }

    pub fn open_dir(self) -> FileResult<Dir> {
        let handle = sys::open_dir(self.dir()?, self.name())?;
        Ok(self.parent.child(self.path, handle))
    }

    pub fn read_link(&self) -> FileResult<String> {
        let target = sys::read_link(self.dir()?, self.name())?;
        let target = target.into_os_string().into_string();
        Ok(target.map_err(|_| Errno::ILSEQ)?)
    }
}

/// What to do with the last name of a path.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Last {
    /// Don't look at it.
    Unseen,
    /// Look it up, and follow it if it is a link with a slash after it.
    Seen,
    Followed,
    /// A file may be created there. A trailing slash rules that out, so then it is not looked up.
    ToCreate {
        follow: bool,
    },
}

impl Last {
    pub fn following(follow: bool) -> Self {
        if follow { Self::Followed } else { Self::Seen }
    }
}

impl Files {
    /// Where `path` is, or would be created.
    pub(super) fn locate(&self, base: &Dir, path: &str) -> FileResult<Place> {
        Ok(self.resolve(base, path, Last::Unseen)?.0)
    }

    /// What is at `path`, which must exist.
    pub(super) fn find(&self, base: &Dir, path: &str, follow: bool) -> FileResult<(Place, Status)> {
        let (place, status) = self.resolve(base, path, Last::following(follow))?;
        self.existing(place, status)
    }

    /// Completes what [`Self::resolve`] gave, or fails if nothing is there.
    pub(super) fn existing(
        &self,
        place: Place,
        seen: Option<Status>,
    ) -> FileResult<(Place, Status)> {
        let status = match (&place, seen) {
            (Place::Dir(dir), _) => self.dir_status(dir)?,
            (Place::Device(device), _) => device.status(),
            (Place::Entry(entry), Some(status)) if entry.wants_dir && !status.is_dir() => {
                return Err(Errno::NOTDIR.into());
            }
            (Place::Entry(_), Some(status)) => status,
            (Place::Entry(_), None) => return Err(Errno::NOENT.into()),
        };
        Ok((place, status))
    }

    pub(super) fn find_dir(&self, base: &Dir, path: &str) -> FileResult<Dir> {
        match self.find(base, path, true)?.0 {
            Place::Dir(dir) => Ok(dir),
            Place::Entry(entry) => entry.open_dir(),
            Place::Device(_) => Err(Errno::NOTDIR.into()),
        }
    }

    pub fn status_at(&self, base: &Dir, path: &str, follow: bool) -> FileResult<Status> {
        Ok(self.find(base, path, follow)?.1)
    }

    /// Fails unless a guest can start in the directory `path`.
    pub fn check_working_dir(&self, path: &str) -> Result<()> {
        let error = match self.status_at(&self.root(), path, true) {
            Ok(status) if status.is_dir() => return Ok(()),
            Ok(_) => Errno::NOTDIR.into(),
            Err(error) => error,
        };
        match error.for_owner(format!("cannot start in the directory {path:?}")) {
            fault if fault.is_infrastructure() => Err(fault),
            error => Err(Error::Invalid(error.to_string())),
        }
    }

    pub fn dir_status(&self, dir: &Dir) -> FileResult<Status> {
        let mut status = match dir.handle()? {
            Some(handle) => sys::status(handle)?,
            None => Status::synthetic(dir.path.as_str(), FileType::Directory, self.created),
        };
        if dir.implied {
            // Derive the id from the path, so that it does not change when the directory is made on
            // disk.
            status.id = FileId::of_path(dir.path.as_str());
            status.mode = dir.shown_mode().unwrap_or(status.mode);
        }
        Ok(status)
    }

    pub fn read_link(&self, base: &Dir, path: &str) -> FileResult<String> {
        let (place, seen) = self.resolve(base, path, Last::Seen)?;
        // `realpath` reads each parent of a device as a link, so `/dev` must say "not a link".
        if seen.is_none()
            && matches!(&place, Place::Entry(entry) if entry.path.as_str() == DEVICES_DIR)
        {
            return Err(Errno::INVAL.into());
        }
        match self.existing(place, seen)?.0 {
            Place::Entry(entry) => entry.read_link(),
            Place::Dir(_) | Place::Device(_) => Err(Errno::INVAL.into()),
        }
    }

    /// The place, and an entry's status if it was looked up and exists.
    pub(super) fn resolve(
        &self,
        base: &Dir,
        path: &str,
        last: Last,
    ) -> FileResult<(Place, Option<Status>)> {
        let mut dir = base.clone();
        let mut path = Cow::Borrowed(path);
        let mut lookups = 0;
        for _ in 0..=MAX_LINKS {
            check_path(&path)?;
            if path.starts_with('/') {
                dir = self.root();
            }
            match self.resolve_to_link(dir, &path, last, &mut lookups)? {
                Reached::End(place, status) => return Ok((place, status)),
                Reached::Link { parent, onward } => (dir, path) = (parent, Cow::Owned(onward)),
            }
        }
        Err(Errno::LOOP.into())
    }

    fn resolve_to_link(
        &self,
        mut dir: Dir,
        mut rest: &str,
        last: Last,
        lookups: &mut usize,
    ) -> FileResult<Reached> {
        let mut may_batch = true;
        loop {
            let ahead = rest.trim_start_matches('/');
            let name;
            (name, rest) = ahead.split_at(ahead.find('/').unwrap_or(ahead.len()));
            let after = rest.trim_start_matches('/');
            match name {
                "" => return Ok(Reached::End(Place::Dir(dir), None)),
                "." => continue,
                ".." => {
                    // Resolve `..` by path, because the kernel's `..` would not stop at the
                    // volume's root.
                    dir.update_path()?;
                    dir.path.pop();
                    dir = self.dir_at(dir.path);
                    continue;
                }
                _ => {}
            }

            let path = dir.path.join(name);
            if let Some(device) = device_at(dir.path.as_str(), path.as_str(), ahead, after) {
                return Ok(Reached::End(Place::Device(device), None));
            }
            if dir.implied && self.is_fixed(&path) {
                dir = self.dir_at(path);
                continue;
            }
            *lookups += 1;
            if dir.handle.is_none() {
                *lookups += dir.path.names().count();
                dir.handle = dir.handle()?;
            }
            if *lookups > MAX_LOOKUPS || dir.path.len() + ahead.len() > MAX_FULL_PATH {
                return Err(Errno::NAMETOOLONG.into());
            }

            // A protected directory may be reachable by other names, so in its volume check every
            // name.
            let checks_each_name = !dir.volume.protected.is_empty();

            // Most paths have no links or dots, so try all of the parents in one call.
            if may_batch
                && !checks_each_name
                && let Some(handle) = &dir.handle
                && let Some(parents) = plain_parents(ahead)
            {
                match sys::descend(handle, parents) {
                    Ok(handle) => {
                        dir = dir.child(dir.path.join(parents), handle);
                        rest = &ahead[parents.len()..];
                        continue;
                    }
                    Err(Errno::NOENT) => return Err(Errno::NOENT.into()),
                    Err(_) => {}
                }
            }
            may_batch = false;

            let entry = Entry {
                parent: dir,
                path,
                wants_dir: !rest.is_empty(),
            };
            let is_unseen = after.is_empty()
                && match last {
                    Last::Unseen => true,
                    Last::ToCreate { .. } => entry.wants_dir,
                    Last::Seen | Last::Followed => false,
                };
            if is_unseen && !checks_each_name {
                return Ok(Reached::End(Place::Entry(entry), None));
            }
            let status = entry.lookup()?;
            if let Some(path) = status.and_then(|seen| entry.parent.volume.protected_path(seen.id))
            {
                dir = self.dir_at(path.clone());
                continue;
            }
            if is_unseen {
                return Ok(Reached::End(Place::Entry(entry), None));
            }
            let is_link = status.is_some_and(|status| status.file_type == FileType::Symlink);
            let follows = matches!(last, Last::Followed | Last::ToCreate { follow: true });
            if is_link && (entry.wants_dir || follows) {
                match entry.read_link() {
                    Err(FileError::Os(Errno::INVAL)) => {}
                    target => {
                        let (onward, parent) = (target? + rest, entry.parent);
                        return Ok(Reached::Link { parent, onward });
                    }
                }
            } else if after.is_empty() {
                return Ok(Reached::End(Place::Entry(entry), status));
            } else {
                match sys::open_dir(entry.dir()?, name) {
                    Err(Errno::NOTDIR) if status.is_some_and(|seen| seen.is_dir()) => {}
                    handle => {
                        dir = entry.parent.child(entry.path, handle?);
                        continue;
                    }
                }
            }
            // Something else has just replaced this name, so look it up again.
            (dir, rest) = (entry.parent, ahead);
        }
    }
}

enum Reached {
    End(Place, Option<Status>),
    /// `onward` is the link's target, followed by the rest of the path.
    Link {
        parent: Dir,
        onward: String,
    },
}

pub(super) fn check_path(path: &str) -> FileResult<()> {
    match path {
        "" => Err(Errno::NOENT.into()),
        _ if path.len() >= MAX_PATH => Err(Errno::NAMETOOLONG.into()),
        _ if path.contains('\0') => Err(Errno::INVAL.into()),
        _ => Ok(()),
    }
}

/// The device that the rest of a path names. Devices exist whether or not the workspace has a
/// `/dev`.
fn device_at(dir: &str, child: &str, in_dir: &str, in_child: &str) -> Option<Device> {
    match (dir, child) {
        (DEVICES_DIR, _) => Device::named(in_dir),
        (_, DEVICES_DIR) => Device::named(in_child),
        _ => None,
    }
}

/// All but the last name of `path`, if there are any and none is special.
fn plain_parents(path: &str) -> Option<&str> {
    let (parents, _) = path.trim_end_matches('/').rsplit_once('/')?;
    let plain = |name| !matches!(name, "" | "." | "..");
    parents.split('/').all(plain).then_some(parents)
}
