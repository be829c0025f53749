//! Which directories a sandbox is made of, and opening them.

use std::path::{Component, Path, PathBuf};

use tokio_util::sync::CancellationToken;

use super::copy::{Links, copy_tree};
use super::sys::{self, Handle};
use super::volume::{Volume, within};
use crate::error::{Error, Result};

const SCRATCH: &str = "/tmp";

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

impl Layout {
    fn named_paths(&self) -> impl Iterator<Item = &PathBuf> {
        let workspace = match &self.workspace {
            Workspace::Empty => None,
            Workspace::CopyOf(path) | Workspace::InPlace(path) => Some(path),
        };
        let mounts = self.mounts.iter().map(|mount| &mount.host);
        mounts.chain(workspace)
    }

    pub(super) fn host_paths(&self) -> Vec<PathBuf> {
        let paths = self.named_paths();
        paths.filter_map(|path| path.canonicalize().ok()).collect()
    }

    /// Refuses a path that enters `writable` and comes out again. An earlier guest may have put a
    /// link there, for a reset or the next sandbox to follow.
    fn refuse_detours(&self, writable: &Path) -> Result<()> {
        let is_inside = |path: &Path| path.starts_with(writable);
        for path in self
            .named_paths()
            .filter(|path| passes_through(path, is_inside))
        {
            if let Ok(target) = path.canonicalize()
                && !is_inside(&target)
            {
                return Err(Error::Denied(format!(
                    "{} leads to {} by way of {}, where guests can write; if that is what you \
                     mean, name it directly",
                    path.display(),
                    target.display(),
                    writable.display()
                )));
            }
        }
        Ok(())
    }

    /// The volumes, the workspace first.
    pub(super) fn open(&self, cancel: &CancellationToken) -> Result<Vec<Volume>> {
        let mut volumes = Vec::with_capacity(self.mounts.len() + 2);
        if let Workspace::CopyOf(path) | Workspace::InPlace(path) = &self.workspace {
            volumes.push(lend(path, String::new(), false)?);
        }
        for mount in &self.mounts {
            let at = normalise(&mount.guest)?;
            if volumes.iter().any(|volume: &Volume| volume.at == at) {
                let (host, guest) = (mount.host.display(), &mount.guest);
                return Err(Error::Invalid(format!(
                    "cannot mount {host} at {guest}: another directory is already there"
                )));
            }
            volumes.push(lend(&mount.host, at, mount.read_only)?);
        }
        let copied = usize::from(matches!(self.workspace, Workspace::CopyOf(_)));
        if volumes.len() > 1 {
            let writable = volumes[copied..].iter().filter(|volume| !volume.read_only);
            for path in writable.filter_map(Volume::lent_path) {
                self.refuse_detours(&path)?;
            }
        }
        volumes.sort_by(|a, b| a.at.cmp(&b.at));
        if !volumes.first().is_some_and(Volume::is_workspace) {
            volumes.insert(0, Volume::temporary(String::new()));
        }

        let mut has_scratch = volumes.iter().any(|volume| volume.at == SCRATCH);
        if let Some(workspace) = volumes[0].handle() {
            for mount in &volumes[1..] {
                refuse_hiding(&workspace, &mount.at)?;
            }
            has_scratch |= matches!(sys::lookup(&workspace, &SCRATCH[1..]), Ok(Some(_)));
        }
        if !has_scratch {
            volumes.push(Volume::temporary(SCRATCH.into()));
        }
        if let Workspace::CopyOf(path) = &self.workspace {
            volumes[0] = private_copy(&volumes[0], path, cancel)?;
        }
        protect_read_only(&mut volumes)?;
        Ok(volumes)
    }
}

/// A temporary volume with the contents of `original`, which errors call `name`.
pub(super) fn private_copy(
    original: &Volume,
    name: &Path,
    cancel: &CancellationToken,
) -> Result<Volume> {
    let copy = Volume::temporary(original.at.clone());
    if let Some(from) = original.handle() {
        let to = copy.make_handle().map_err(|fault| {
            let parent = std::env::temp_dir();
            fault.explain(format!("cannot make a workspace in {}", parent.display()))
        })?;
        copy_tree(from, to, Links::Verbatim, name, cancel)?;
    }
    Ok(copy)
}

fn lend(host: &Path, at: String, read_only: bool) -> Result<Volume> {
    let failed = |cause| {
        let context = format!("cannot open the directory {}", host.display());
        Error::io(context, cause)
    };
    let path = host.canonicalize().map_err(failed)?;
    let handle = sys::open_host_dir(&path).map_err(failed)?;
    Ok(Volume::lent(at, handle, path, read_only))
}

/// The path that a guest at `/` reaches by `guest`, as [`Volume::at`] has it.
fn normalise(guest: &str) -> Result<String> {
    if guest.is_empty() || guest.contains('\0') {
        return Err(Error::Invalid(format!("cannot mount at {guest:?}")));
    }
    let mut at = String::new();
    for name in guest.split('/') {
        match name {
            "" | "." => {}
            ".." => at.truncate(at.rfind('/').unwrap_or(0)),
            name => at.extend(["/", name]),
        }
    }
    Ok(at)
}

fn refuse_hiding(workspace: &Handle, at: &str) -> Result<()> {
    let failed = |errno| Error::io(format!("cannot mount at {at}"), errno);
    let mut dir = workspace.clone();
    let mut end = 0;
    for name in at.split('/').skip(1) {
        end += 1 + name.len();
        match sys::lookup(&dir, name).map_err(failed)? {
            None => return Ok(()),
            Some(status) if status.is_dir() && end < at.len() => {
                dir = sys::open_dir(&dir, name).map_err(failed)?;
            }
            Some(_) => break,
        }
    }
    Err(Error::Invalid(format!(
        "a mount at {at} would hide {} of the workspace; mount it elsewhere",
        &at[1..end]
    )))
}

/// Where a read-only directory lies inside a writable one, mounts it read-only there too.
fn protect_read_only(volumes: &mut Vec<Volume>) -> Result<()> {
    let lent = |read_only: bool| -> Vec<(String, PathBuf)> {
        let chosen = volumes.iter().filter(|v| v.read_only == read_only);
        let paths = chosen.filter_map(|v| Some((v.at.clone(), v.lent_path()?)));
        paths.collect()
    };
    let (protected, writable) = (lent(true), lent(false));
    for (_, inner) in &protected {
        for (outer_at, outer) in &writable {
            let Some(rest) = inner.strip_prefix(outer).ok().and_then(Path::to_str) else {
                continue;
            };
            let at = format!("{outer_at}/{rest}");
            let covers = |v: &Volume| v.at.len() > outer_at.len() && within(&at, &v.at).is_some();
            if !rest.is_empty() && !volumes.iter().any(covers) {
                volumes.push(lend(inner, at, true)?);
            }
        }
    }
    Ok(())
}

/// Whether resolving `path` ends at, or looks up a name in, a place that is `exposed`.
pub(super) fn passes_through(path: &Path, exposed: impl Fn(&Path) -> bool) -> bool {
    let mut at = PathBuf::new();
    if path.is_relative() {
        at = std::env::current_dir().unwrap_or_default();
    }
    let mut rest = path.to_owned();
    let mut links = 0;
    loop {
        let mut parts = rest.components();
        let mut target = PathBuf::new();
        match parts.next() {
            None => return exposed(&at),
            Some(Component::Normal(_)) if exposed(&at) => return true,
            Some(Component::Normal(name)) => match at.join(name).read_link() {
                Ok(next) if links < 40 => (target, links) = (next, links + 1),
                _ => at.push(name),
            },
            Some(Component::ParentDir) => drop(at.pop()),
            Some(Component::RootDir) => at = "/".into(),
            Some(Component::CurDir | Component::Prefix(_)) => {}
        }
        rest = target.join(parts.as_path());
    }
}
