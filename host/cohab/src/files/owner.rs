//! The owner's operations on whole files and trees. They use the same calls as guests, so they see
//! the same tree, count against the same quota and make the same events.

use std::sync::Arc;

use rustix::fs::{AtFlags, Mode};
use rustix::io::Errno;
use tokio_util::sync::CancellationToken;

use super::access::{ExclusivePermit, FileAccess, WritePermit};
use super::change::Change;
use super::dir::Dir;
use super::error::{FileError, FileResult};
use super::file::OpenFile;
use super::handle::Handle;
use super::metadata::{DirEntry, FileKind, Metadata};
use super::open::{OpenOptions, Opened};
use super::path::GuestPath;
use super::resolve::{Entry, Place};
use super::shared::{Files, off_thread, shutting_down};
use super::sys::{self, MAX_PATH};
use super::volume::SCRATCH;
use super::walk::{Step, Walk};
use crate::error::Result;

impl FileAccess {
    pub async fn read(&self, path: &str) -> Result<Vec<u8>> {
        self.look("read", path, |access, root, path| {
            let options = OpenOptions {
                read: true,
                follow: true,
                ..OpenOptions::default()
            };
            read_to_end(&regular(access.open(root, path, options)?)?)
        })
        .await
    }

    pub async fn list(&self, path: &str) -> Result<Vec<DirEntry>> {
        self.look("list", path, |access, root, path| {
            let files = access.files();
            let dir = files.find_dir(root, path)?;
            let mut listing = files.listing(&dir)?;
            let mut entries = Vec::new();
            while let Some((name, file_type)) = listing.next_entry()? {
                let (kind, size) = match files.status_at(&dir, &name, false) {
                    Ok(status) => (status.kind(), status.size),
                    // Its name is not UTF-8, or it has just been removed.
                    Err(FileError::Os(Errno::NOENT)) => (FileKind::of(file_type), 0),
                    Err(error) => return Err(error),
                };
                entries.push(DirEntry { name, kind, size });
            }
            entries.sort_by(|a, b| a.name.cmp(&b.name));
            Ok(entries)
        })
        .await
    }

    pub async fn metadata(&self, path: &str) -> Result<Metadata> {
        self.look("inspect", path, |access, root, path| {
            Ok(access.files().status_at(root, path, true)?.into())
        })
        .await
    }

    pub async fn write(&self, path: &str, bytes: Vec<u8>) -> Result<()> {
        let owned = path.to_owned();
        let done = self.change_off_thread(move |permit| {
            permit.make_parents(&owned)?;
            let root = permit.files().root();
            permit.put_file(&root, &owned, |file| file.replace(permit, &bytes))
        });
        for_owner(done.await, "write", path)
    }

    pub async fn create_dir(&self, path: &str) -> Result<()> {
        let owned = path.to_owned();
        let done = self.change_off_thread(move |permit| permit.make_dirs(&owned).map(drop));
        for_owner(done.await, "create", path)
    }

    pub async fn set_mode(&self, path: &str, mode: u32) -> Result<()> {
        let owned = path.to_owned();
        let set = move |permit: &WritePermit<'_>| match mode {
            ..=0o7777 => permit.set_mode(&permit.files().root(), &owned, mode),
            _ => Err(Errno::INVAL.into()),
        };
        for_owner(self.change_off_thread(set).await, "set the mode of", path)
    }

    pub async fn remove(&self, path: &str) -> Result<()> {
        let owned = path.to_owned();
        let done = self.exclusively(move |permit, cancel| {
            permit.remove_tree(&permit.files().root(), &owned, cancel)
        });
        for_owner(done.await, "remove", path)
    }

    pub async fn rename(&self, from: &str, to: &str) -> Result<()> {
        let root = self.files().root();
        let moved = self.move_entry((&root, from), (&root, to)).await;
        moved.map_err(|error| error.for_owner(format!("cannot rename {from} to {to}")))
    }

    pub async fn changes(&self) -> Result<Vec<Change>> {
        let done = self.exclusively(|permit, cancel| {
            if let Some(overlay) = &permit.files().overlay {
                let is_left_out = |path: &GuestPath| {
                    path.names().next() == Some(SCRATCH)
                        || !permit.files().dir_at(path.clone()).volume.is_workspace()
                };
                return overlay
                    .start
                    .changes(&overlay.upper, &overlay.lower, is_left_out, cancel);
            }
            let Some(workspace) = permit.files().volumes[0].handle() else {
                return Ok(Vec::new());
            };
            let journal = permit.ledger().lock().journal.clone();
            journal.changes(&workspace, cancel)
        });
        for_owner(done.await, "list the changes in", "/")
    }

    /// The files as they are at one moment. Changes wait until the copy is made.
    pub async fn fork(&self) -> Result<Arc<Files>> {
        let done = self.exclusively(|permit, cancel| permit.files().duplicate(cancel));
        done.await.map_err(shutting_down)?
    }

    async fn look<T: Send + 'static>(
        &self,
        verb: &str,
        path: &str,
        work: impl FnOnce(&Self, &Dir, &str) -> FileResult<T> + Send + 'static,
    ) -> Result<T> {
        let (access, owned) = (self.clone(), path.to_owned());
        let done = off_thread(move |_| work(&access, &access.files().root(), &owned));
        for_owner(done.await, verb, path)
    }
}

/// Puts the result of work that ran off the async threads in the owner's terms.
fn for_owner<T>(done: Result<FileResult<T>, Errno>, verb: &str, path: &str) -> Result<T> {
    let done = done.map_err(shutting_down)?;
    done.map_err(|error| error.for_owner(format!("cannot {verb} {path}")))
}

impl WritePermit<'_> {
    /// Opens or creates a file for `fill`. If that fails, a new file is removed again.
    pub(super) fn put_file(
        &self,
        base: &Dir,
        path: &str,
        fill: impl FnOnce(&OpenFile) -> FileResult<()>,
    ) -> FileResult<()> {
        let options = OpenOptions {
            write: true,
            follow: true,
            ..OpenOptions::default()
        };
        let file = regular(self.open_or_create(base, path, options)?)?;
        let filled = fill(&file);
        if filled.is_err() && file.was_created() {
            self.remove_file(base, file.path().as_str())?;
        }
        filled
    }

    pub(super) fn make_parents(&self, path: &str) -> FileResult<()> {
        match path.trim_end_matches('/').rsplit_once('/') {
            Some((parents, _)) if !parents.is_empty() => self.make_dirs(parents).map(drop),
            _ => Ok(()),
        }
    }

    /// As `mkdir -p`.
    pub(super) fn make_dirs(&self, path: &str) -> FileResult<Dir> {
        let mut dir = self.files().root();
        match self.files().find_dir(&dir, path) {
            Err(FileError::Os(Errno::NOENT)) if !path.is_empty() => {}
            found => return found,
        }
        for name in path.split('/').filter(|name| !name.is_empty()) {
            dir = self.make_or_find_dir(&dir, name, self.masked(sys::DIR_MODE))?;
        }
        Ok(dir)
    }

    pub(super) fn make_or_find_dir(&self, base: &Dir, name: &str, mode: Mode) -> FileResult<Dir> {
        match self.make_dir_with_mode(base, name, mode) {
            Ok(()) | Err(FileError::Os(Errno::EXIST)) => self.files().find_dir(base, name),
            Err(error) => Err(error),
        }
    }
}

impl ExclusivePermit<'_> {
    /// As `rm -r`.
    pub(super) fn remove_tree(
        &self,
        base: &Dir,
        path: &str,
        cancel: &CancellationToken,
    ) -> FileResult<()> {
        let Place::Entry(mut entry) = self.files().locate(base, path)? else {
            return Err(Errno::BUSY.into());
        };
        entry.update_path()?;
        let is_dir = entry.lookup()?.ok_or(Errno::NOENT)?.is_dir();
        if is_dir {
            let dir = sys::open_dir(entry.dir()?, entry.name())?;
            let empty = || self.remove_contents(&entry, dir.clone(), cancel);
            self.ledger().changing(&dir, empty)?;
        }
        self.remove_entry(entry, is_dir)
    }

    /// Empties a directory. This makes no events: the log has only the directory's own removal.
    fn remove_contents(
        &self,
        entry: &Entry,
        dir: Handle,
        cancel: &CancellationToken,
    ) -> FileResult<()> {
        entry.parent.check_writable()?;
        let mut walk = Walk::new(dir, cancel)?;
        while let Some(step) = walk.step()? {
            let (found, flags) = match step {
                Step::Visit(found) if found.status.is_dir() => {
                    walk.enter(found)?;
                    continue;
                }
                Step::Visit(found) => (found, AtFlags::empty()),
                Step::Leave(found) => (found, AtFlags::REMOVEDIR),
            };
            let records = &mut self.ledger().lock();
            sys::remove(walk.dir(), &found.name, flags)?;
            self.ledger().removed(records, &found.status);
            let nameable = walk.path().as_os_str().len() < MAX_PATH;
            if nameable && entry.parent.volume.is_workspace() {
                let path = entry.path.join(&walk.path().to_string_lossy());
                records.journal.note_removal(&path, found.status.kind());
            }
        }
        Ok(())
    }
}

fn regular(opened: Opened) -> FileResult<OpenFile> {
    match opened {
        Opened::File(file) => Ok(file),
        Opened::Dir(_) => Err(Errno::ISDIR.into()),
        Opened::Device(_) => Err(Errno::NXIO.into()),
    }
}

fn read_to_end(file: &OpenFile) -> FileResult<Vec<u8>> {
    let size = usize::try_from(file.status()?.size).map_err(|_| Errno::NOMEM)?;
    let mut bytes = file.read(size.max(1), 0)?;
    loop {
        let more = file.read(64 << 10, bytes.len() as u64)?;
        if more.is_empty() {
            return Ok(bytes);
        }
        bytes.extend(more);
    }
}
