//! An image's files, read from its layers as an overlay would merge them.
//!
//! A character device is a whiteout, which deletes its name from the layers below. An opaque
//! directory hides what they have in it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::PathBuf;

use rustix::fs::{self, FileType};
use rustix::io::{Errno, Result};
use tokio_util::sync::CancellationToken;

use super::handle::{Base, Handle};
use super::metadata::{FileKind, Status};
use super::path::GuestPath;
use super::sys::{self, MAX_LINKS, MAX_PATH};
use super::walk::names_in;

pub(super) const OPAQUE: &str = "user.overlay.opaque";

/// One directory of the image, as its copies in the layers that show through, the highest first.
#[derive(Clone, Default)]
pub(super) struct Merged(Vec<Handle>);

pub(super) fn is_whiteout(status: &Status) -> bool {
    status.file_type == FileType::CharacterDevice
}

pub(super) fn is_opaque(parent: &Handle, name: &OsStr) -> Result<bool> {
    let read = || {
        let mut value = [0];
        let dir = sys::open_readable_dir(parent, name)?;
        fs::fgetxattr(dir, OPAQUE, &mut value).map(|_| value == *b"y")
    };
    match parent.attempt(name, read) {
        Err(Errno::NODATA | Errno::NOTSUP | Errno::RANGE | Errno::ACCESS) => Ok(false),
        read => read,
    }
}

/// The image is never changed, not even a mode, so what the host may not read counts as absent.
fn readable<T: Default>(result: Result<T>) -> Result<T> {
    match result {
        Err(Errno::ACCESS) => Ok(T::default()),
        result => result,
    }
}

impl Merged {
    /// The root of `layers`, which come lowest first.
    pub fn root(layers: &[PathBuf]) -> Result<Self> {
        let opened = layers.iter().rev().map(|layer| sys::open_host_dir(layer));
        opened.collect::<Result<_>>().map(Self)
    }

    /// What `name` is, and the directory that holds it.
    pub fn lookup(&self, name: &str) -> Result<Option<(&Handle, Status)>> {
        for dir in &self.0 {
            if let Some(status) = readable(sys::lookup(dir, name))? {
                return Ok((!is_whiteout(&status)).then_some((dir, status)));
            }
        }
        Ok(None)
    }

    /// Empty if `name` is not a directory.
    fn child(&self, name: &str) -> Result<Self> {
        let mut shown = Vec::new();
        for dir in &self.0 {
            match readable(sys::lookup(dir, name))? {
                None => continue,
                Some(status) if status.is_dir() => shown.push(sys::open_dir(dir, name)?),
                Some(_) => break,
            }
            if is_opaque(dir, name.as_ref())? {
                break;
            }
        }
        Ok(Self(shown))
    }

    /// The directory at `path` below this, without following links.
    pub fn descend(&self, path: &GuestPath) -> Result<Self> {
        path.names()
            .try_fold(self.clone(), |dir, name| dir.child(name))
    }

    /// The target of the link at `path` below this, if there is one.
    pub fn link_target(&self, path: &GuestPath) -> Result<Option<String>> {
        match self.descend(&path.parent())?.lookup(path.name())? {
            Some((dir, status)) if status.file_type == FileType::Symlink => {
                let target = sys::read_link(dir, path.name())?.into_os_string();
                target.into_string().map(Some).map_err(|_| Errno::ILSEQ)
            }
            _ => Ok(None),
        }
    }

    /// Where `path` leads by way of the image's links. It need not exist.
    pub fn follow_links(&self, path: &GuestPath) -> Result<GuestPath> {
        let mut rest: Vec<_> = path.as_str().rsplit('/').map(str::to_owned).collect();
        let (mut at, mut links) = (GuestPath::ROOT, 0);
        while let Some(name) = rest.pop() {
            at = at.resolve(&name);
            let Some(target) = self.link_target(&at)? else {
                continue;
            };
            links += 1;
            if links > MAX_LINKS {
                return Err(Errno::LOOP);
            }
            at = if target.starts_with('/') {
                GuestPath::ROOT
            } else {
                at.parent()
            };
            rest.extend(target.rsplit('/').map(str::to_owned));
        }
        Ok(at)
    }

    /// Everything in the directory at `path` below this, at any depth.
    pub fn inventory(
        &self,
        path: &GuestPath,
        cancel: &CancellationToken,
    ) -> Result<BTreeMap<GuestPath, FileKind>> {
        let (mut found, mut unread) = (BTreeMap::new(), vec![path.clone()]);
        while let Some(at) = unread.pop() {
            if cancel.is_cancelled() {
                return Err(Errno::CANCELED);
            }
            let dir = self.descend(&at)?;
            for layer in &dir.0 {
                for name in readable(names_in(layer))? {
                    let path = at.join(&name.to_string_lossy());
                    if path.len() < MAX_PATH
                        && let Some((_, status)) = dir.lookup(path.name())?
                        && found.insert(path.clone(), status.kind()).is_none()
                        && status.is_dir()
                    {
                        unread.push(path);
                    }
                }
            }
        }
        Ok(found)
    }
}
