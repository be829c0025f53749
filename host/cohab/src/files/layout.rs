//! Which directories a sandbox is made of, and opening them.

use std::path::{Path, PathBuf};

use rustix::io::Errno;
use tokio_util::sync::CancellationToken;

use super::copy::{Style, copy_tree};
use super::handle::Handle;
use super::host_path::{HostDir, Route};
use super::path::GuestPath;
use super::sys;
use super::volume::{SCRATCH, Volume};
use crate::error::{Error, Result};

#[derive(Clone, Debug, Default)]
pub(crate) struct Layout {
    pub workspace: Workspace,
    pub mounts: Vec<Mount>,
}

#[derive(Clone, Debug, Default)]
pub(crate) enum Workspace {
    #[default]
    Empty,
    CopyOf(PathBuf),
    InPlace(PathBuf),
}

#[derive(Clone, Debug)]
pub(crate) struct Mount {
    pub host: PathBuf,
    pub guest: String,
    pub read_only: bool,
}

/// A directory that the owner named, traced but not yet opened.
struct Named<'a> {
    host: &'a Path,
    route: Route,
    at: GuestPath,
    usage: Usage,
}

#[derive(Clone, Copy, PartialEq)]
enum Usage {
    Copied,
    ReadOnly,
    Writable,
}

impl Layout {
    pub(super) fn host_paths(&self) -> Vec<PathBuf> {
        let named = self.trace().unwrap_or_default();
        named.into_iter().map(|named| named.route.end).collect()
    }

    fn trace(&self) -> Result<Vec<Named<'_>>> {
        let mut all = Vec::new();
        match &self.workspace {
            Workspace::Empty => {}
            Workspace::CopyOf(host) => {
                all.push(Named::trace(host, GuestPath::ROOT, Usage::Copied)?)
            }
            Workspace::InPlace(host) => {
                all.push(Named::trace(host, GuestPath::ROOT, Usage::Writable)?);
            }
        }
        for Mount {
            host,
            guest,
            read_only,
        } in &self.mounts
        {
            if guest.is_empty() || guest.contains('\0') {
                return Err(Error::Invalid(format!("cannot mount at {guest:?}")));
            }
            let at = GuestPath::ROOT.resolve(guest);
            if all.iter().any(|other| other.at == at) {
                return Err(already_mounted(host, guest));
            }
            let usage = if *read_only {
                Usage::ReadOnly
            } else {
                Usage::Writable
            };
            all.push(Named::trace(host, at, usage)?);
        }
        Ok(all)
    }

    /// A volume for each directory that the owner named, in the order of their guest paths.
    pub(super) fn open_named(&self) -> Result<Vec<Volume>> {
        let all = self.trace()?;
        for named in &all {
            named.refuse_detour(&all)?;
        }
        let mut volumes = all.iter().map(Named::open).collect::<Result<Vec<_>>>()?;
        volumes.sort_by(|a, b| a.at.cmp(&b.at));
        Ok(volumes)
    }

    /// The volumes, the workspace first.
    pub(super) fn open(&self, cancel: &CancellationToken) -> Result<Vec<Volume>> {
        let mut volumes = self.open_named()?;
        if !volumes.first().is_some_and(Volume::is_workspace) {
            volumes.insert(0, Volume::temporary(GuestPath::ROOT));
        }
        let scratch = GuestPath::ROOT.join(SCRATCH);
        let mut has_scratch = volumes.iter().any(|volume| volume.at == scratch);
        if let Some(workspace) = volumes[0].handle() {
            for mount in &volumes[1..] {
                refuse_hiding(&workspace, &mount.at)?;
            }
            has_scratch |= matches!(sys::lookup(&workspace, SCRATCH), Ok(Some(_)));
        }
        if !has_scratch {
            volumes.push(Volume::scratch());
        }
        if let Workspace::CopyOf(path) = &self.workspace {
            volumes[0] = private_copy(&volumes[0], &path.to_string_lossy(), cancel)?;
        }
        protect_read_only(&mut volumes);
        Ok(volumes)
    }
}

impl<'a> Named<'a> {
    fn trace(host: &'a Path, at: GuestPath, usage: Usage) -> Result<Self> {
        Ok(Self {
            route: Route::of(host).map_err(|errno| cannot_open(host, errno))?,
            host,
            at,
            usage,
        })
    }

    /// Refuses a path that a guest could have redirected before a reset or the next sandbox follows
    /// it: one that leaves a writable directory, or that would mount a read-only one as writable.
    fn refuse_detour(&self, all: &[Self]) -> Result<()> {
        let route = &self.route;
        let used_as = |usage| {
            let chosen = all.iter().filter(move |other| other.usage == usage);
            chosen.filter_map(|other| Some((other.route.id()?, &other.route.end)))
        };
        let lifts_read_only = |writable| {
            let inside =
                |other: &&Self| other.usage == Usage::ReadOnly && other.route.ends_in(writable);
            let mut protected = all
                .iter()
                .filter(inside)
                .filter_map(|other| other.route.id());
            self.usage == Usage::Writable
                && route.follows_a_link_in(writable)
                && protected.any(|id| id != writable && route.ends_in(id))
        };
        let left = |id| route.enters(id) && !route.ends_in(id);
        let writable = used_as(Usage::Writable).find(|(id, _)| left(*id) || lifts_read_only(*id));
        let temporary = route.temp_dir.as_ref();
        let temporary = temporary.filter(|dir| !route.end.starts_with(dir));
        match writable.map(|(_, path)| path).or(temporary) {
            None => Ok(()),
            Some(writable) => Err(Error::Denied(format!(
                "{} leads to {} by way of {}, where guests can write; if that is what you mean, \
                 name it directly",
                self.host.display(),
                route.end.display(),
                writable.display()
            ))),
        }
    }

    fn open(&self) -> Result<Volume> {
        let failed = |errno| cannot_open(self.host, errno);
        let mut dir = self.route.open().map_err(failed)?;
        if self.usage == Usage::Writable {
            dir.handle = dir.handle.overriding_modes().map_err(failed)?;
        }
        if sys::is_procfs(&dir.handle).map_err(failed)? {
            return Err(Error::Denied(format!(
                "cannot give guests {}, since /proc shows the host's variables and memory",
                self.host.display()
            )));
        }
        let read_only = self.usage == Usage::ReadOnly;
        Ok(Volume::in_place(self.at.clone(), dir, read_only))
    }
}

fn cannot_open(host: &Path, errno: Errno) -> Error {
    let context = format!("cannot open the directory {}", host.display());
    Error::io(context, errno)
}

fn already_mounted(host: &Path, guest: &str) -> Error {
    let host = host.display();
    Error::Invalid(format!(
        "cannot mount {host} at {guest}: another directory is already there"
    ))
}

/// A temporary volume with the contents of `original`, which errors call `name`.
pub(super) fn private_copy(
    original: &Volume,
    name: &str,
    cancel: &CancellationToken,
) -> Result<Volume> {
    let mut copy = Volume::temporary(original.at.clone());
    copy.is_scratch = original.is_scratch;
    let on_disk = || Some(sys::status(original.handle()?).ok()?.mode & sys::PLAIN_BITS);
    if let Some(mode) = original.shown_root_mode().or_else(on_disk) {
        copy.show_root_mode(mode);
    }
    if let Some(from) = original.handle() {
        let made = copy.make_handle();
        let to = made.map_err(|error| error.for_owner(format!("cannot copy {name}")))?;
        copy_tree(from, to, Style::WithModes, name, cancel)?;
    }
    Ok(copy)
}

pub(super) fn refuse_hiding(workspace: &Handle, at: &GuestPath) -> Result<()> {
    let failed = |errno| Error::io(format!("cannot mount at {at}"), errno);
    let (mut dir, mut path) = (workspace.clone(), GuestPath::ROOT);
    for name in at.names() {
        path = path.join(name);
        match sys::lookup(&dir, name).map_err(failed)? {
            None => return Ok(()),
            Some(status) if status.is_dir() && path != *at => {
                dir = sys::open_dir(&dir, name).map_err(failed)?;
            }
            Some(_) => break,
        }
    }
    Err(Error::Invalid(format!(
        "a mount at {at} would hide {} of the workspace; mount it elsewhere",
        &path.as_str()[1..]
    )))
}

/// Where a read-only directory lies inside a writable one, mounts it read-only there too.
pub(super) fn protect_read_only(volumes: &mut Vec<Volume>) {
    let read_only = volumes.iter().filter(|volume| volume.read_only);
    let read_only: Vec<_> = read_only.filter_map(Volume::host_dir).collect();
    for inner in read_only {
        for index in 0..volumes.len() {
            let Some(at) = protect(&mut volumes[index], &inner) else {
                continue;
            };
            let outer = &volumes[index].at;
            let covers = |v: &Volume| v.at.len() > outer.len() && at.below(&v.at).is_some();
            if !volumes.iter().any(covers) {
                volumes.push(Volume::in_place(at, inner.clone(), true));
            }
        }
    }
}

/// If `outer` is writable and contains `inner`, marks the directories that lead to `inner` as
/// protected, and returns its guest path.
fn protect(outer: &mut Volume, inner: &HostDir) -> Option<GuestPath> {
    let outer_id = outer.host_dir().filter(|_| !outer.read_only)?.id;
    let way = inner.ancestry.iter().zip(&inner.path);
    let mut at = outer.at.clone();
    for (id, name) in way.skip_while(|(id, _)| **id != outer_id).skip(1) {
        // A name that is not UTF-8 needs no protection, since no guest can refer to it.
        at = at.join(name.to_str()?);
        outer.protected.push((*id, at.clone()));
    }
    (at != outer.at).then_some(at)
}
