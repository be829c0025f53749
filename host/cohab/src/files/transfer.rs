//! Copies between the host and a live sandbox.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, OFlags};
use rustix::io::Errno;
use tokio_util::sync::CancellationToken;

use super::access::{ExclusivePermit, FileAccess};
use super::copy::{Style, copy_file, copy_tree_except};
use super::dir::Dir;
use super::error::{FileError, FileResult};
use super::handle::Handle;
use super::host_path::Route;
use super::metadata::FileId;
use super::path::GuestPath;
use super::resolve::{Entry, Place};
use super::shared::shutting_down;
use super::sys;
use super::volume::SCRATCH;
use super::walk::{Found, Step, Walk};
use crate::error::{Error, Result};

/// How a copy returns from a directory that it has entered.
enum WayBack {
    /// Go up to the parent, which has this id.
    Up(FileId),
    /// Go back to the directory that held the link that was followed.
    To(Dir),
}

impl FileAccess {
    pub async fn copy_in(&self, host_path: &Path, path: &str) -> Result<()> {
        let (from, to) = (host_path.to_owned(), path.to_owned());
        self.exclusively(move |permit, cancel| {
            permit.refuse_exposed(&from)?;
            let mut at = from.clone();
            let copied = permit.import(&mut at, &to, cancel);
            copied.map_err(|error| error.for_owner(format!("cannot copy {} to {to}", at.display())))
        })
        .await
        .map_err(shutting_down)?
    }

    pub async fn copy_out(&self, path: &str, host_path: &Path) -> Result<()> {
        let (from, to) = (path.to_owned(), host_path.to_owned());
        self.exclusively(move |permit, cancel| {
            permit.refuse_exposed(&to)?;
            let failed = |error: FileError| {
                error.for_owner(format!("cannot copy {from} to {}", to.display()))
            };
            let files = permit.files();
            let dir = match files.find(&files.root(), &from, true).map_err(failed)? {
                (Place::Dir(dir), _) => dir,
                (Place::Entry(entry), status) if status.is_dir() => {
                    entry.open_dir().map_err(failed)?
                }
                (Place::Entry(entry), status) if status.file_type == FileType::RegularFile => {
                    return export_file(&entry, &to).map_err(failed);
                }
                _ => return Err(failed(Errno::NXIO.into())),
            };
            let target = make_host_dir(&to).map_err(failed)?;
            let Some(source) = dir.handle().map_err(failed)? else {
                return Ok(());
            };
            let root = dir.path();
            // Leave out mount points: an image has a real directory under `/tmp` and under each
            // mount.
            let is_overlay = dir.volume.is_overlay();
            let mut is_mount_point = |_: &Handle, path: &Path| {
                let is_there =
                    |at: &GuestPath| at.below(root).is_some_and(|names| path == Path::new(names));
                let mut over = files
                    .volumes
                    .iter()
                    .filter(|it| is_overlay || it.is_scratch);
                Ok(over.any(|volume| is_there(&volume.at))
                    || (files.overlay.is_some() && root.is_root() && path == Path::new(SCRATCH)))
            };
            let style = Style::Confined { root };
            copy_tree_except(
                source,
                target,
                style,
                root.as_str(),
                &mut is_mount_point,
                cancel,
            )
        })
        .await
        .map_err(shutting_down)?
    }
}

impl ExclusivePermit<'_> {
    /// Refuses a host path that guests control, since the kernel would follow a link that a guest
    /// put in it.
    fn refuse_exposed(&self, host_path: &Path) -> Result<()> {
        let route = Route::of(host_path).map_err(|errno| {
            Error::io(
                format!("cannot copy to or from {}", host_path.display()),
                errno,
            )
        })?;
        if self.files().guests_control(&route) {
            return Err(Error::Denied(format!(
                "cannot copy to or from {}, since guests can write there",
                host_path.display()
            )));
        }
        Ok(())
    }

    fn import_style(&self) -> Style<'static> {
        match self.files().overlay {
            Some(_) => Style::Writable,
            None => Style::WithModes,
        }
    }

    /// On failure, `from` is left naming the file that failed.
    fn import(&self, from: &mut PathBuf, to: &str, cancel: &CancellationToken) -> FileResult<()> {
        let source = from.canonicalize()?;
        let status = sys::lookup(CWD, &source)?.ok_or(Errno::NOENT)?;
        match status.file_type {
            FileType::Directory => {
                let mut walk = Walk::new(sys::open_host_dir(&source)?, cancel)?;
                let imported = self.import_tree(&mut walk, self.make_dirs(to)?, cancel);
                imported.inspect_err(|_| from.push(walk.path()))
            }
            FileType::RegularFile => {
                let (file, status) = sys::open_file(CWD, &source, OFlags::RDONLY)?;
                self.make_parents(to)?;
                self.put_file(&self.files().root(), to, |copy| {
                    copy.fill(self, &file, &status, self.import_style())
                })
            }
            _ => Err(Errno::NXIO.into()),
        }
    }

    fn import_tree(
        &self,
        walk: &mut Walk,
        mut dir: Dir,
        cancel: &CancellationToken,
    ) -> FileResult<()> {
        let mut above = Vec::new();
        while let Some(step) = walk.step()? {
            let Step::Visit(found) = step else {
                dir = match above.pop().ok_or(Errno::INVAL)? {
                    WayBack::Up(id) => self.climb(dir, id)?,
                    WayBack::To(parent) => parent,
                };
                continue;
            };
            let Found { name, status } = &found;
            let text = name.to_str().ok_or(Errno::ILSEQ)?;
            match status.file_type {
                FileType::Directory if !self.is_writable_root(status.id) => {
                    if self.is_images_link_to_dir(&dir, text)? {
                        above.push(WayBack::To(dir.clone()));
                    } else {
                        self.clear(&dir, text, false, cancel)?;
                        above.push(WayBack::Up(self.files().dir_status(&dir)?.id));
                    }
                    let mode = match self.import_style() {
                        Style::WithModes => status.mode & sys::PLAIN_BITS,
                        _ => self.masked(sys::DIR_MODE),
                    };
                    dir = self.make_or_find_dir(&dir, text, mode)?;
                    walk.enter(found)?;
                }
                FileType::RegularFile => {
                    let (file, status) = sys::open_file(walk.dir(), name, OFlags::RDONLY)?;
                    self.clear(&dir, text, true, cancel)?;
                    self.put_file(&dir, text, |copy| {
                        copy.fill(self, &file, &status, self.import_style())
                    })?;
                }
                FileType::Symlink => {
                    let target = sys::read_link(walk.dir(), name)?;
                    self.clear(&dir, text, true, cancel)?;
                    self.make_symlink(target.to_str().ok_or(Errno::ILSEQ)?, &dir, text)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Whether `name` is the image's own link to a directory, as from `/bin` to `/usr/bin`. No
    /// guest made such a link, so a copy follows it instead of replacing it.
    fn is_images_link_to_dir(&self, dir: &Dir, name: &str) -> FileResult<bool> {
        let files = self.files();
        let Some(overlay) = files.overlay.as_ref().filter(|_| dir.volume.is_overlay()) else {
            return Ok(false);
        };
        let in_upper = match sys::descend(&overlay.upper, dir.path_in_volume()) {
            Err(Errno::NOENT) => None,
            upper => sys::lookup(upper?, name)?,
        };
        let is = |follow, kind| {
            files
                .status_at(dir, name, follow)
                .is_ok_and(|seen| seen.file_type == kind)
        };
        Ok(in_upper.is_none() && is(false, FileType::Symlink) && is(true, FileType::Directory))
    }

    /// The parent of `dir`, without the cost of looking up its whole path again.
    fn climb(&self, mut dir: Dir, parent_id: FileId) -> FileResult<Dir> {
        dir.path.pop();
        let mut parent = self.files().dir_at(dir.path);
        if let (Some(handle), false) = (dir.handle, parent.implied) {
            parent.handle = Some(sys::open_parent(handle, parent_id)?);
        }
        Ok(parent)
    }

    /// Whether `id` is the root of a writable volume. The source of a copy may contain such a root,
    /// which must not be copied into itself.
    fn is_writable_root(&self, id: FileId) -> bool {
        let writable = self.files().volumes.iter().filter(|v| !v.read_only);
        let mut roots = writable.filter_map(|volume| sys::status(volume.handle()?).ok());
        roots.any(|root| root.id == id)
    }

    /// Removes what is at `name`, so that nothing a guest left there redirects or stops the copy.
    fn clear(
        &self,
        dir: &Dir,
        name: &str,
        even_a_dir: bool,
        cancel: &CancellationToken,
    ) -> FileResult<()> {
        match self.remove_file(dir, name) {
            Err(FileError::Os(Errno::ISDIR)) if even_a_dir => self.remove_tree(dir, name, cancel),
            Err(FileError::Os(Errno::NOENT | Errno::ISDIR)) => Ok(()),
            removed => removed,
        }
    }
}

fn export_file(entry: &Entry, to: &Path) -> FileResult<()> {
    let to = std::path::absolute(to)?;
    let (parent, name) = to.parent().zip(to.file_name()).ok_or(Errno::ISDIR)?;
    let parent = make_host_dir(parent)?;
    match sys::lookup(&parent, name)?.map(|existing| existing.file_type) {
        None | Some(FileType::RegularFile | FileType::Symlink) => {
            let from = (&entry.dir()?, OsStr::new(entry.name()));
            copy_file(from, (&parent, name), Style::Writable)
        }
        Some(FileType::Directory) => Err(Errno::ISDIR.into()),
        // Never replace a special file, such as the host's `/dev/null`.
        Some(_) => Err(Errno::NXIO.into()),
    }
}

fn make_host_dir(path: &Path) -> FileResult<Handle> {
    std::fs::create_dir_all(path)?;
    Ok(sys::open_host_dir(path)?)
}
