//! Copies trees so that the copy takes no more disk than the original: holes stay holes, and hard
//! links stay links.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, SeekFrom};
use rustix::io::Errno;
use tokio_util::sync::CancellationToken;

use super::error::{FileError, FileResult};
use super::metadata::{FileId, Status};
use super::path::GuestPath;
use super::sys::{self, Handle};
use super::walk::{self, Cursor, Found, Step, Walk};
use crate::error::Result;

/// What becomes of symbolic links.
#[derive(Clone, Copy)]
pub(super) enum Links<'a> {
    Verbatim,
    /// For a copy that programs on the host will read. No link in it leads out of it: one that
    /// might becomes a file that holds its target. `root` is where guests see the tree.
    Confined {
        root: &'a GuestPath,
    },
}

/// Copies what is in `from` into `to`, but for FIFOs, sockets and devices. Errors call it `name`.
pub(super) fn copy_tree(
    from: Handle,
    to: Handle,
    links: Links<'_>,
    name: &str,
    cancel: &CancellationToken,
) -> Result<()> {
    let name = Path::new(name);
    let failed =
        |error: FileError, path: &Path| error.for_owner(format!("cannot copy {}", path.display()));
    let mut copier = Copier::new(from, to, links, cancel).map_err(|error| failed(error, name))?;
    let copied = copier.run();
    copied.map_err(|error| failed(error, &name.join(copier.walk.path())))
}

struct Copier<'a> {
    walk: Walk,
    to: Cursor,
    root: Handle,
    links: Links<'a>,
    hard_links: Option<HardLinks>,
}

impl<'a> Copier<'a> {
    fn new(
        from: Handle,
        to: Handle,
        links: Links<'a>,
        cancel: &CancellationToken,
    ) -> FileResult<Self> {
        Ok(Self {
            walk: Walk::new(from, cancel)?,
            to: Cursor::new(to.clone())?,
            root: to,
            links,
            hard_links: None,
        })
    }

    fn run(&mut self) -> FileResult<()> {
        let own_root = sys::status(&self.root)?.id;
        while let Some(step) = self.walk.step()? {
            match step {
                Step::Visit(found) => match found.status.file_type {
                    FileType::Directory if found.status.id != own_root => self.enter(found)?,
                    FileType::RegularFile => self.file(&found)?,
                    FileType::Symlink => self.symlink(&found)?,
                    _ => {}
                },
                Step::Leave(Found { name, status }) => {
                    self.to.up()?;
                    let flags = AtFlags::SYMLINK_NOFOLLOW;
                    fs::utimensat(self.to.dir(), &name, &status.times(), flags)?;
                }
            }
        }
        Ok(())
    }

    fn enter(&mut self, found: Found) -> FileResult<()> {
        let (dir, name) = (self.to.dir(), &found.name);
        if !sys::lookup(dir, name)?.is_some_and(|existing| existing.is_dir()) {
            let mode = (found.status.mode & sys::DIR_MODE) | Mode::RWXU;
            replacing(dir, name, || fs::mkdirat(dir, name, mode))?;
        }
        self.to.down(name)?;
        Ok(self.walk.enter(found)?)
    }

    fn file(&mut self, Found { name, status }: &Found) -> FileResult<()> {
        let (from, to) = (self.walk.dir(), self.to.dir());
        if status.links <= 1 {
            return copy_file(from, name, to, name);
        }
        let hard_links = match &mut self.hard_links {
            Some(hard_links) => hard_links,
            none => none.insert(HardLinks::new(self.root.clone())?),
        };
        let kept = format!("{}-{}", status.id.device, status.id.inode);
        if hard_links.copied.insert(status.id) {
            copy_file(from, name, &hard_links.dir, kept.as_ref())?;
        }
        // The kept name takes up one of the links that the file system allows, so the last real
        // name may have to take its place.
        let link = || match fs::linkat(&hard_links.dir, &kept, to, name, AtFlags::empty()) {
            Err(Errno::MLINK) => fs::renameat(&hard_links.dir, &kept, to, name),
            linked => linked,
        };
        Ok(replacing(to, name, link)?)
    }

    fn symlink(&mut self, Found { name, status }: &Found) -> FileResult<()> {
        let to = self.to.dir();
        let target = sys::read_link(self.walk.dir(), name)?;
        let allowed = match self.links {
            Links::Verbatim => Some(target.clone()),
            Links::Confined { root } => confine(&target, root, self.walk.depth()),
        };
        match allowed {
            Some(target) => replacing(to, name, || fs::symlinkat(&target, to, name))?,
            None => replacing(to, name, || sys::create_file(to, name))?
                .write_all(target.as_os_str().as_bytes())?,
        }
        let flags = AtFlags::SYMLINK_NOFOLLOW;
        Ok(fs::utimensat(to, name, &status.times(), flags)?)
    }
}

/// A directory in the copy that holds, while copying, one name for each file that has several. The
/// path of a file's first copy could be too long to keep.
struct HardLinks {
    parent: Handle,
    name: String,
    dir: Handle,
    copied: HashSet<FileId>,
}

impl HardLinks {
    fn new(parent: Handle) -> FileResult<Self> {
        let number = getrandom::u64().map_err(|_| Errno::IO)?;
        let name = format!(".cohab-links-{number:016x}");
        fs::mkdirat(&parent, &name, Mode::RWXU)?;
        Ok(Self {
            dir: sys::open_dir(&parent, &name)?,
            parent,
            name,
            copied: HashSet::new(),
        })
    }
}

impl Drop for HardLinks {
    fn drop(&mut self) {
        let remove = |()| fs::unlinkat(&self.parent, &self.name, AtFlags::REMOVEDIR);
        if let Err(error) = walk::empty(self.dir.clone()).and_then(remove) {
            tracing::warn!("cannot delete {} from a copy: {error}", self.name);
        }
    }
}

/// A relative form of `target`, for a link `depth` directories below `root`, that climbs no higher
/// than `root` and then only descends. If all of a tree's links are so, none leads out of it.
fn confine(target: &Path, root: &GuestPath, depth: usize) -> Option<PathBuf> {
    let target = match target.strip_prefix(root.as_str()) {
        Ok(inside) if inside.as_os_str().is_empty() && depth == 0 => ".".into(),
        Ok(inside) => Path::new(&"../".repeat(depth)).join(inside),
        Err(_) => target.to_owned(),
    };
    let mut parts = target.components().peekable();
    parts.next_if_eq(&Component::CurDir);
    let climbs = std::iter::from_fn(|| parts.next_if_eq(&Component::ParentDir)).count();
    let descends = parts.all(|part| matches!(part, Component::Normal(_)));
    let fits = target.as_os_str().len() < sys::MAX_PATH;
    (climbs <= depth && descends && fits).then_some(target)
}

/// Runs `create`, first deleting whatever has that name, so that nothing is written through it.
fn replacing<T>(
    dir: &Handle,
    name: &OsStr,
    create: impl Fn() -> rustix::io::Result<T>,
) -> rustix::io::Result<T> {
    match create() {
        Err(Errno::EXIST) => fs::unlinkat(dir, name, AtFlags::empty()).and_then(|()| create()),
        created => created,
    }
}

pub(super) fn copy_file(
    from: &Handle,
    name: &OsStr,
    to: &Handle,
    new_name: &OsStr,
) -> FileResult<()> {
    let (source, status) = sys::open_file(from, name, OFlags::RDONLY)?;
    let copy = replacing(to, new_name, || sys::create_file(to, new_name))?;
    copy_contents(&source, &status, &copy)
}

/// Fills the empty file `to`, and gives it the mode and times of `from`.
pub(super) fn copy_contents(from: &File, status: &Status, to: &File) -> FileResult<()> {
    if status.size > 0 && !sys::reflink(from, to) {
        if status.allocated < status.size {
            copy_sparse(from, status.size, to)?;
        } else {
            io::copy(&mut from.take(status.size), &mut &*to)?;
        }
    }
    // Guests have no `chmod`, so a copy must be theirs to change.
    fs::fchmod(to, (status.mode & sys::DIR_MODE) | Mode::RUSR | Mode::WUSR)?;
    Ok(fs::futimens(to, &status.times())?)
}

fn copy_sparse(from: &File, size: u64, to: &File) -> FileResult<()> {
    let mut end = 0;
    while end < size {
        let start = match fs::seek(from, SeekFrom::Data(end)) {
            Err(Errno::NXIO) => break,
            start => start?,
        };
        end = fs::seek(from, SeekFrom::Hole(start))?.min(size);
        fs::seek(from, SeekFrom::Start(start))?;
        fs::seek(to, SeekFrom::Start(start))?;
        io::copy(&mut from.take(end.saturating_sub(start)), &mut &*to)?;
    }
    Ok(fs::ftruncate(to, size)?)
}
