//! Follows a host path one name at a time, to learn whether guests can influence where it leads.
//!
//! Directories are compared by identity. Their paths would not do, since a file system that ignores
//! case, or a bind mount, gives one directory several.

use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, FileType};
use rustix::io::{Errno, Result};

use super::error::errno_of;
use super::handle::Handle;
use super::metadata::FileId;
use super::storage::is_our_name;
use super::sys;

/// The directories and links that a host path passes through.
pub(super) struct Route {
    /// Where it ends, with no links and no dots.
    pub end: PathBuf,
    /// The ids of `/` and then of each name in `end`. None for one that could not be looked up.
    ids: Vec<Option<FileId>>,
    /// The directories in which a name was looked up.
    searched: Vec<FileId>,
    /// The directories that hold, at any depth, a link that was followed.
    above_links: Vec<FileId>,
    /// The last of cohab's own temporary directories that was entered.
    pub temp_dir: Option<PathBuf>,
    /// Why the path does not exist. The names past that point were taken as written.
    missing: Option<Errno>,
}

/// An open directory of the host.
#[derive(Clone, Debug)]
pub(super) struct HostDir {
    pub handle: Handle,
    pub id: FileId,
    /// With no links and no dots.
    pub path: PathBuf,
    /// The ids of `/` and then of each name in `path`.
    pub ancestry: Vec<FileId>,
}

impl Route {
    /// Traces `path`, which need not exist. Fails if its route cannot be determined.
    pub fn of(path: &Path) -> Result<Self> {
        if path.as_os_str().is_empty() {
            return Err(Errno::NOENT);
        }
        let mut rest = std::path::absolute(path).map_err(|error| errno_of(&error))?;
        let mut route = Self {
            end: "/".into(),
            ids: vec![sys::lookup(CWD, "/")?.map(|root| root.id)],
            searched: Vec::new(),
            above_links: Vec::new(),
            temp_dir: None,
            missing: None,
        };
        let mut links = 0;
        loop {
            let mut parts = rest.components();
            let target = loop {
                let Some(part) = parts.next() else {
                    return Ok(route);
                };
                if let Some(target) = route.step(part)? {
                    break target;
                }
            };
            links += 1;
            if links > sys::MAX_LINKS {
                return Err(Errno::LOOP);
            }
            rest = target.join(parts.as_path());
        }
    }

    /// Moves on by `part` or, if that is a link, stays and returns its target.
    fn step(&mut self, part: Component<'_>) -> Result<Option<PathBuf>> {
        let name = match part {
            Component::Normal(name) => name,
            Component::RootDir => {
                self.end = "/".into();
                self.ids.truncate(1);
                return Ok(None);
            }
            Component::ParentDir if self.end.pop() => {
                self.ids.pop();
                return Ok(None);
            }
            _ => return Ok(None),
        };
        self.searched.extend(self.id());
        self.end.push(name);
        if is_our_name(name) {
            self.temp_dir = Some(self.end.clone());
        }
        match sys::lookup(CWD, &self.end).and_then(|found| found.ok_or(Errno::NOENT)) {
            Ok(status) if status.file_type == FileType::Symlink => {
                let target = sys::read_link(CWD, &self.end)?;
                self.end.pop();
                self.above_links.extend(self.ids.iter().flatten());
                return Ok(Some(target));
            }
            Ok(status) => self.ids.push(Some(status.id)),
            // Guests have only the host's rights, so they cannot get past this name either.
            Err(errno @ (Errno::NOENT | Errno::NOTDIR | Errno::ACCESS)) => {
                self.missing.get_or_insert(errno);
                self.ids.push(None);
            }
            Err(errno) => return Err(errno),
        }
        Ok(None)
    }

    pub fn id(&self) -> Option<FileId> {
        *self.ids.last()?
    }

    /// Whether whoever can write to `dir` can change where the path leads, or what is there.
    pub fn enters(&self, dir: FileId) -> bool {
        self.searched.contains(&dir) || self.ends_in(dir)
    }

    pub fn ends_in(&self, dir: FileId) -> bool {
        self.ids.contains(&Some(dir))
    }

    pub fn follows_a_link_in(&self, dir: FileId) -> bool {
        self.above_links.contains(&dir)
    }

    /// Opens the directory at the end. No link is followed, so a guest that has changed the path
    /// since it was traced can make this fail, but cannot redirect it.
    pub fn open(&self) -> Result<HostDir> {
        if let Some(errno) = self.missing {
            return Err(errno);
        }
        let mut handle = sys::open_dir(CWD, "/")?;
        let mut id = sys::status(&handle)?.id;
        let mut ancestry = vec![id];
        for name in self.end.iter().skip(1) {
            handle = sys::open_dir(&handle, name)?;
            id = sys::status(&handle)?.id;
            ancestry.push(id);
        }
        Ok(HostDir {
            handle,
            id,
            path: self.end.clone(),
            ancestry,
        })
    }
}
