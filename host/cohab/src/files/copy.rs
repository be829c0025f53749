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

use super::attributes::copy_attributes;
use super::error::{FileError, FileResult};
use super::handle::Handle;
use super::metadata::{FileId, Status};
use super::path::GuestPath;
use super::sys;
use super::walk::{self, Cursor, Found, Step, Walk};
use crate::error::Result;

/// What a copy keeps of the original.
#[derive(Clone, Copy)]
pub(super) enum Style<'a> {
    /// Files, directories and links, with their modes less the set-id bits.
    WithModes,
    /// Like `WithModes`, but always writable by the owner, since native programs must obey modes.
    Writable,
    /// Like `Writable`, for programs on the host to read. A link that might lead out of the copy
    /// becomes a file that holds its target. `root` is where guests see the tree.
    Confined { root: &'a GuestPath },
    /// Also modes, owners, extended attributes, FIFOs and an overlay's whiteouts.
    Exact,
    /// Exact copies of the directories, with hard links to the original files in them.
    Linked,
}

impl Style<'_> {
    /// The mode for the copy of a regular file.
    pub fn file_mode(self, original: &Status) -> Mode {
        match self {
            Self::WithModes => original.mode & sys::PLAIN_BITS,
            _ => (original.mode & sys::DIR_MODE) | Mode::RUSR | Mode::WUSR,
        }
    }
}

/// Says whether to leave out the directory at a relative path, given the directory that holds it.
pub(super) type Filter<'a> = &'a mut dyn FnMut(&Handle, &Path) -> FileResult<bool>;

/// Copies what is in `from` into `to`. `name` is what error messages call `from`.
pub(super) fn copy_tree(
    from: Handle,
    to: Handle,
    style: Style<'_>,
    name: &str,
    cancel: &CancellationToken,
) -> Result<()> {
    copy_tree_except(from, to, style, name, &mut |_, _| Ok(false), cancel)
}

pub(super) fn copy_tree_except(
    from: Handle,
    to: Handle,
    style: Style<'_>,
    name: &str,
    left_out: Filter<'_>,
    cancel: &CancellationToken,
) -> Result<()> {
    let name = Path::new(name);
    let failed =
        |error: FileError, path: &Path| error.for_owner(format!("cannot copy {}", path.display()));
    let mut copier = Copier::new(from, to, style, cancel).map_err(|error| failed(error, name))?;
    let copied = copier.run(left_out);
    copied.map_err(|error| failed(error, &name.join(copier.walk.path())))
}

/// [`copy_tree`], for a guest.
pub(super) fn copy_contents_of(
    from: Handle,
    to: Handle,
    style: Style<'_>,
    cancel: &CancellationToken,
) -> FileResult<()> {
    Copier::new(from, to, style, cancel)?.run(&mut |_, _| Ok(false))
}

struct Copier<'a> {
    walk: Walk,
    to: Cursor,
    root: Handle,
    style: Style<'a>,
    /// Holds one link to each copied file that has several, for later names to link to. The path of
    /// the first copy could be too long to keep instead.
    hard_links: Option<Staging>,
    staged: HashSet<FileId>,
}

impl<'a> Copier<'a> {
    fn new(
        from: Handle,
        to: Handle,
        style: Style<'a>,
        cancel: &CancellationToken,
    ) -> FileResult<Self> {
        Ok(Self {
            walk: Walk::new(from, cancel)?,
            to: Cursor::new(to.clone())?,
            root: to,
            style,
            hard_links: None,
            staged: HashSet::new(),
        })
    }

    fn run(&mut self, left_out: Filter<'_>) -> FileResult<()> {
        let own_root = sys::status(&self.root)?.id;
        while let Some(step) = self.walk.step()? {
            match step {
                Step::Visit(found) if !found.status.is_dir() => self.copy_entry(&found)?,
                Step::Visit(found) => {
                    if found.status.id != own_root && !left_out(self.walk.dir(), self.walk.path())?
                    {
                        self.enter(found)?;
                    }
                }
                Step::Leave(Found { name, status }) => {
                    self.to.up()?;
                    match self.style {
                        Style::Exact | Style::Linked => {
                            copy_attributes(self.walk.dir(), self.to.dir(), &name)?
                        }
                        _ => sys::set_times(self.to.dir(), &name, &status.times())?,
                    }
                    if let Style::WithModes = self.style {
                        let copy = sys::open_dir(self.to.dir(), &name)?;
                        sys::set_mode(copy, status.mode & sys::PLAIN_BITS)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn enter(&mut self, found: Found) -> FileResult<()> {
        let (dir, name) = (self.to.dir(), &found.name);
        if !sys::lookup(dir, name)?.is_some_and(|existing| existing.is_dir()) {
            let mode = (found.status.mode & sys::DIR_MODE) | Mode::RWXU;
            replacing(dir, name, || sys::make_dir(dir, name, mode))?;
        }
        self.to.down(name)?;
        Ok(self.walk.enter(found)?)
    }

    /// Copies anything but a directory.
    fn copy_entry(&mut self, found: &Found) -> FileResult<()> {
        let name = &*found.name;
        match (self.style, found.status.file_type) {
            (Style::Linked, _) => sys::make_link((self.walk.dir(), name), (self.to.dir(), name))?,
            (_, FileType::RegularFile) => self.file(found)?,
            (_, FileType::Symlink) => self.symlink(found)?,
            // Any user may make a whiteout, which is the character device with the number 0.
            (
                Style::Exact,
                kind @ (FileType::Fifo | FileType::Socket | FileType::CharacterDevice),
            ) => {
                fs::mknodat(self.to.dir(), name, kind, Mode::empty(), 0)?;
            }
            _ => return Ok(()),
        }
        if let Style::Exact = self.style {
            copy_attributes(self.walk.dir(), self.to.dir(), name)?;
        }
        Ok(())
    }

    fn file(&mut self, Found { name, status }: &Found) -> FileResult<()> {
        let (from, to) = (self.walk.dir(), self.to.dir());
        if status.links <= 1 {
            return copy_file((from, name), (to, name), self.style);
        }
        let staging = match &mut self.hard_links {
            Some(staging) => staging,
            none => none.insert(Staging::create(self.root.clone())?),
        };
        let kept = format!("{}-{}", status.id.device, status.id.inode);
        let kept = (&staging.dir, OsStr::new(&kept));
        if self.staged.insert(status.id) {
            copy_file((from, name), kept, self.style)?;
        }
        // The staged name counts against the file system's limit on links, so at that limit the
        // last real name is made by renaming it.
        let link = || match sys::make_link(kept, (to, name)) {
            Err(Errno::MLINK) => sys::rename(kept, (to, name)),
            linked => linked,
        };
        Ok(replacing(to, name, link)?)
    }

    fn symlink(&mut self, Found { name, status }: &Found) -> FileResult<()> {
        let to = self.to.dir();
        let target = sys::read_link(self.walk.dir(), name)?;
        let allowed = match self.style {
            Style::Confined { root } => confine(&target, root, self.walk.depth()),
            _ => Some(target.clone()),
        };
        match allowed {
            Some(target) => replacing(to, name, || sys::make_symlink(&target, to, name))?,
            None => replacing(to, name, || sys::create_file(to, name))?
                .write_all(target.as_os_str().as_bytes())?,
        }
        Ok(sys::set_times(to, name, &status.times())?)
    }
}

/// A directory with a random name for unfinished work. It is deleted on drop.
pub(super) struct Staging {
    /// None after `keep`, so that the directory is not deleted.
    parent: Option<Handle>,
    pub name: String,
    pub dir: Handle,
}

impl Staging {
    pub fn create(parent: Handle) -> FileResult<Self> {
        let number = getrandom::u64().map_err(|_| Errno::IO)?;
        let name = format!(".cohab-staging-{number:016x}");
        sys::make_dir(&parent, &name, Mode::RWXU)?;
        Ok(Self {
            dir: sys::open_dir(&parent, &name)?,
            parent: Some(parent),
            name,
        })
    }

    pub fn keep(mut self) {
        self.parent = None;
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let Some(parent) = &self.parent else { return };
        let remove = |()| sys::remove(parent, &self.name, AtFlags::REMOVEDIR);
        if let Err(error) = walk::empty(self.dir.clone()).and_then(remove) {
            tracing::warn!("cannot delete {} from a copy: {error}", self.name);
        }
    }
}

/// Rewrites `target`, for a link `depth` directories below `root`, to climb no higher than `root`
/// and then only descend, if it can. If all of a tree's links do so, none leads out of it.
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
        Err(Errno::EXIST) => sys::remove(dir, name, AtFlags::empty()).and_then(|()| create()),
        created => created,
    }
}

pub(super) fn copy_file(
    (from, name): sys::Name<'_>,
    (to, new_name): sys::Name<'_>,
    style: Style<'_>,
) -> FileResult<()> {
    let (source, status) = sys::open_file(from, name, OFlags::RDONLY)?;
    let copy = replacing(to, new_name, || sys::create_file(to, new_name))?;
    copy_contents(&source, &status, &copy, style)
}

/// Fills the empty file `to`, and gives it the mode and times of `from`.
pub(super) fn copy_contents(
    from: &File,
    status: &Status,
    to: &File,
    style: Style<'_>,
) -> FileResult<()> {
    if status.size > 0 && !sys::reflink(from, to) {
        if status.allocated < status.size {
            copy_sparse(from, status.size, to)?;
        } else {
            io::copy(&mut from.take(status.size), &mut &*to)?;
        }
    }
    fs::fchmod(to, style.file_mode(status))?;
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
