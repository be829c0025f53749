//! Turns a guest's path into a place in a volume, as a kernel would for a process whose root is
//! the sandbox: `..` stops at `/`, an absolute link starts there, and both cross mounts.

use std::borrow::Cow;

use rustix::fs::FileType;
use rustix::io::Errno;

use super::device::{DEVICES_DIR, Device};
use super::dir::Dir;
use super::fault::Outcome;
use super::metadata::{FileId, Status};
use super::shared::Files;
use super::sys::{self, Handle, MAX_PATH};
use super::volume::within;

/// The bytes of the whole path to a directory, which every handle on it keeps.
const MAX_FULL_PATH: usize = 64 << 10;
const MAX_LINKS: usize = 40;
/// The names that one call may look up, so that it stays short whatever links it meets.
const MAX_LOOKUPS: usize = 40_000;

pub(super) enum Place {
    /// A directory that the path gives no removable name for: it is implied, or ends in dots.
    Dir(Dir),
    Entry(Entry),
    Device(Device),
}

/// A name in a directory, which may be free.
pub(super) struct Entry {
    pub parent: Dir,
    pub path: String,
    /// The path ended in a slash.
    pub wants_dir: bool,
}

impl Entry {
    pub fn name(&self) -> &str {
        &self.path[self.parent.path.len() + 1..]
    }

    /// The parent's handle, for work on an entry that must exist.
    pub fn dir(&self) -> Outcome<Handle> {
        Ok(self.parent.handle()?.ok_or(Errno::NOENT)?)
    }

    pub fn lookup(&self) -> Outcome<Option<Status>> {
        match self.parent.handle()? {
            Some(dir) => Ok(sys::lookup(dir, self.name())?),
            None => Ok(None),
        }
    }

    pub fn open_dir(self) -> Outcome<Dir> {
        let handle = sys::open_dir(self.dir()?, self.name())?;
        Ok(self.parent.child(self.path, handle))
    }

    pub fn read_link(&self) -> Outcome<String> {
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
}

impl Last {
    pub fn following(follow: bool) -> Self {
        if follow { Self::Followed } else { Self::Seen }
    }
}

impl Files {
    pub fn root(&self) -> Dir {
        self.dir_at(String::new())
    }

    /// The directory at a path that has no links and no dots.
    pub(super) fn dir_at(&self, path: String) -> Dir {
        let holders = self
            .volumes
            .iter()
            .filter(|v| within(&path, &v.at).is_some());
        let volume = holders.max_by_key(|volume| volume.at.len());
        Dir {
            volume: volume.unwrap_or(&self.volumes[0]).clone(),
            implied: self.is_fixed(&path),
            handle: None,
            path,
        }
    }

    /// Whether a volume is at or below `path`. Such a directory cannot be moved or removed.
    fn is_fixed(&self, path: &str) -> bool {
        self.volumes.iter().any(|v| within(&v.at, path).is_some())
    }

    /// Where `path` is, or would be created.
    pub(super) fn locate(&self, base: &Dir, path: &str) -> Outcome<Place> {
        Ok(self.resolve(base, path, Last::Unseen)?.0)
    }

    /// What is at `path`, which must exist.
    pub(super) fn find(&self, base: &Dir, path: &str, follow: bool) -> Outcome<(Place, Status)> {
        let (place, status) = self.resolve(base, path, Last::following(follow))?;
        self.existing(place, status)
    }

    /// Completes what [`Self::resolve`] gave, or fails if nothing is there.
    pub(super) fn existing(&self, place: Place, seen: Option<Status>) -> Outcome<(Place, Status)> {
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

    pub(super) fn find_dir(&self, base: &Dir, path: &str) -> Outcome<Dir> {
        match self.find(base, path, true)?.0 {
            Place::Dir(dir) => Ok(dir),
            Place::Entry(entry) => entry.open_dir(),
            Place::Device(_) => Err(Errno::NOTDIR.into()),
        }
    }

    pub fn status_at(&self, base: &Dir, path: &str, follow: bool) -> Outcome<Status> {
        Ok(self.find(base, path, follow)?.1)
    }

    pub fn dir_status(&self, dir: &Dir) -> Outcome<Status> {
        let mut status = match dir.handle()? {
            Some(handle) => sys::status(handle)?,
            None => Status::imagined(&dir.path, FileType::Directory, self.created),
        };
        if dir.implied {
            // It must not seem to be another directory once it is on disk.
            status.id = FileId::of_path(&dir.path);
        }
        Ok(status)
    }

    pub fn read_link(&self, base: &Dir, path: &str) -> Outcome<String> {
        let (place, seen) = self.resolve(base, path, Last::Seen)?;
        // `realpath` asks this of each parent of a device.
        if seen.is_none() && matches!(&place, Place::Entry(entry) if entry.path == DEVICES_DIR) {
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
    ) -> Outcome<(Place, Option<Status>)> {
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
                Reached::Link { link, rest } => {
                    path = Cow::Owned(link.read_link()? + rest);
                    dir = link.parent;
                }
            }
        }
        Err(Errno::LOOP.into())
    }

    fn resolve_to_link<'a>(
        &self,
        mut dir: Dir,
        mut rest: &'a str,
        last: Last,
        lookups: &mut usize,
    ) -> Outcome<Reached<'a>> {
        let mut may_leap = true;
        loop {
            let ahead = rest.trim_start_matches('/');
            let name;
            (name, rest) = ahead.split_at(ahead.find('/').unwrap_or(ahead.len()));
            let after = rest.trim_start_matches('/');
            match name {
                "" => return Ok(Reached::End(Place::Dir(dir), None)),
                "." => continue,
                ".." => {
                    // Never the kernel's `..`: the directory may have been moved.
                    dir.path.truncate(dir.path.rfind('/').unwrap_or(0));
                    dir = self.dir_at(dir.path);
                    continue;
                }
                _ => {}
            }

            let path = [&dir.path, "/", name].concat();
            if let Some(device) = device_at(&dir.path, &path, ahead, after) {
                return Ok(Reached::End(Place::Device(device), None));
            }
            if dir.implied && self.is_fixed(&path) {
                dir = self.dir_at(path);
                continue;
            }
            *lookups += 1;
            if dir.handle.is_none() {
                *lookups += dir.path.matches('/').count();
                dir.handle = dir.handle()?;
            }
            if *lookups > MAX_LOOKUPS || dir.path.len() + ahead.len() > MAX_FULL_PATH {
                return Err(Errno::NAMETOOLONG.into());
            }

            // Most paths have no links or dots, so try all of the parents in one call.
            if may_leap
                && let Some(handle) = &dir.handle
                && let Some(parents) = plain_parents(ahead)
            {
                match sys::descend(handle, parents) {
                    Ok(handle) => {
                        dir = dir.child([&dir.path, "/", parents].concat(), handle);
                        rest = &ahead[parents.len()..];
                        continue;
                    }
                    Err(Errno::NOENT) => return Err(Errno::NOENT.into()),
                    Err(_) => {}
                }
            }
            may_leap = false;

            let entry = Entry {
                parent: dir,
                path,
                wants_dir: !rest.is_empty(),
            };
            if after.is_empty() && last == Last::Unseen {
                return Ok(Reached::End(Place::Entry(entry), None));
            }
            let status = entry.lookup()?;
            let is_link = status.is_some_and(|status| status.file_type == FileType::Symlink);
            if is_link && (entry.wants_dir || last == Last::Followed) {
                return Ok(Reached::Link { link: entry, rest });
            }
            if after.is_empty() {
                return Ok(Reached::End(Place::Entry(entry), status));
            }
            dir = entry.open_dir()?;
        }
    }
}

enum Reached<'a> {
    End(Place, Option<Status>),
    Link { link: Entry, rest: &'a str },
}

pub(super) fn check_path(path: &str) -> Outcome<()> {
    match path {
        "" => Err(Errno::NOENT.into()),
        _ if path.len() >= MAX_PATH => Err(Errno::NAMETOOLONG.into()),
        _ if path.contains('\0') => Err(Errno::INVAL.into()),
        _ => Ok(()),
    }
}

/// The devices are there whatever the workspace has at `/dev`, even nothing.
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
