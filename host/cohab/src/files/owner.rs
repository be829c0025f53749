//! The owner's operations on whole files and trees. They go the way that a guest's do, so they see
//! the same tree, count against the same quota and make the same events.

use std::sync::Arc;

use rustix::fs::{self, AtFlags};
use rustix::io::Errno;
use tokio_util::sync::CancellationToken;

use super::borrow::{Borrow, Company};
use super::dir::Dir;
use super::fault::{Fault, Outcome};
use super::journal::Change;
use super::metadata::{DirEntry, FileKind, Metadata};
use super::open::{OpenFile, OpenOptions, Opened};
use super::resolve::{Entry, Place};
use super::shared::{Files, off_thread};
use super::sys::{self, Handle, MAX_PATH};
use super::walk::{Step, Walk};
use crate::error::Result;

impl Borrow {
    pub async fn read(&self, path: &str) -> Result<Vec<u8>> {
        self.look("read", path, |borrow, root, path| {
            let options = OpenOptions {
                read: true,
                follow: true,
                ..OpenOptions::default()
            };
            read_to_end(&regular(borrow.open(root, path, options)?)?)
        })
        .await
    }

    pub async fn list(&self, path: &str) -> Result<Vec<DirEntry>> {
        self.look("list", path, |borrow, root, path| {
            let files = borrow.files();
            let dir = files.find_dir(root, path)?;
            let mut listing = files.listing(&dir)?;
            let mut entries = Vec::new();
            while let Some((name, file_type)) = listing.next_entry()? {
                let (kind, size) = match files.status_at(&dir, &name, false) {
                    Ok(status) => (status.kind(), status.size),
                    // Its name is not UTF-8, or it has just been removed.
                    Err(Fault::Os(Errno::NOENT)) => (FileKind::of(file_type), 0),
                    Err(fault) => return Err(fault),
                };
                entries.push(DirEntry { name, kind, size });
            }
            entries.sort_by(|a, b| a.name.cmp(&b.name));
            Ok(entries)
        })
        .await
    }

    pub async fn metadata(&self, path: &str) -> Result<Metadata> {
        self.look("inspect", path, |borrow, root, path| {
            Ok(borrow.files().status_at(root, path, true)?.into())
        })
        .await
    }

    pub async fn write(&self, path: &str, bytes: Vec<u8>) -> Result<()> {
        self.alter("write", path, Company::Shared, move |borrow, path, _| {
            let root = borrow.files().root();
            borrow.make_parents(path)?;
            borrow.put_file(&root, path, |file| file.replace(&bytes))
        })
        .await
    }

    pub async fn create_dir(&self, path: &str) -> Result<()> {
        self.alter("create", path, Company::Shared, |borrow, path, _| {
            borrow.make_dirs(path).map(drop)
        })
        .await
    }

    pub async fn remove(&self, path: &str) -> Result<()> {
        self.alter("remove", path, Company::Alone, |borrow, path, cancel| {
            borrow.remove_tree(&borrow.files().root(), path, cancel)
        })
        .await
    }

    pub async fn rename(&self, from: &str, to: &str) -> Result<()> {
        let root = self.files().root();
        let moved = self.move_entry((&root, from), (&root, to)).await;
        moved.map_err(|fault| fault.explain(format!("cannot rename {from} to {to}")))
    }

    pub async fn changes(&self) -> Result<Vec<Change>> {
        self.alter(
            "list the changes in",
            "/",
            Company::Alone,
            |borrow, _, cancel| {
                let Some(workspace) = borrow.files().volumes[0].handle() else {
                    return Ok(Vec::new());
                };
                let journal = borrow.ledger().books().journal.clone();
                journal.changes(&workspace, cancel)
            },
        )
        .await
    }

    /// The files as they are at one moment. Changes wait until the copy is made.
    pub async fn fork(&self) -> Result<Arc<Files>> {
        let duplicate =
            |borrow: &Self, cancel: &CancellationToken| borrow.files().duplicate(cancel);
        self.blocking(Company::Alone, duplicate).await?
    }

    async fn look<T: Send + 'static>(
        &self,
        verb: &str,
        path: &str,
        work: impl FnOnce(&Self, &Dir, &str) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        let (borrow, owned) = (self.clone(), path.to_owned());
        let done = off_thread(move |_| work(&borrow, &borrow.files().root(), &owned)).await?;
        done.map_err(|fault| fault.explain(format!("cannot {verb} {path}")))
    }

    async fn alter<T: Send + 'static>(
        &self,
        verb: &str,
        path: &str,
        company: Company,
        work: impl FnOnce(&Self, &str, &CancellationToken) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        let owned = path.to_owned();
        let done = self.blocking(company, move |borrow, cancel| work(borrow, &owned, cancel));
        done.await?
            .map_err(|fault| fault.explain(format!("cannot {verb} {path}")))
    }

    /// Opens or creates a file for `fill`. If that fails, a new file is removed again.
    pub(super) fn put_file(
        &self,
        base: &Dir,
        path: &str,
        fill: impl FnOnce(&OpenFile) -> Outcome<()>,
    ) -> Outcome<()> {
        let options = OpenOptions {
            write: true,
            create: true,
            follow: true,
            ..OpenOptions::default()
        };
        let file = regular(self.open(base, path, options)?)?;
        let filled = fill(&file);
        if filled.is_err() && file.was_created() {
            self.remove_file(base, file.path())?;
        }
        filled
    }

    pub(super) fn make_parents(&self, path: &str) -> Outcome<()> {
        match path.trim_end_matches('/').rsplit_once('/') {
            Some((parents, _)) if !parents.is_empty() => self.make_dirs(parents).map(drop),
            _ => Ok(()),
        }
    }

    /// As `mkdir -p`.
    pub(super) fn make_dirs(&self, path: &str) -> Outcome<Dir> {
        let mut dir = self.files().root();
        match self.files().find_dir(&dir, path) {
            Err(Fault::Os(Errno::NOENT)) if !path.is_empty() => {}
            found => return found,
        }
        for name in path.split('/').filter(|name| !name.is_empty()) {
            dir = self.make_or_find_dir(&dir, name)?;
        }
        Ok(dir)
    }

    pub(super) fn make_or_find_dir(&self, base: &Dir, name: &str) -> Outcome<Dir> {
        match self.make_dir(base, name) {
            Ok(()) | Err(Fault::Os(Errno::EXIST)) => self.files().find_dir(base, name),
            Err(fault) => Err(fault),
        }
    }

    /// As `rm -r`. The tree must stand still.
    pub(super) fn remove_tree(
        &self,
        base: &Dir,
        path: &str,
        cancel: &CancellationToken,
    ) -> Outcome<()> {
        let Place::Entry(entry) = self.files().locate(base, path)? else {
            return Err(Errno::BUSY.into());
        };
        let is_dir = entry.lookup()?.ok_or(Errno::NOENT)?.is_dir();
        if is_dir {
            let dir = sys::open_dir(entry.dir()?, entry.name())?;
            let empty = || self.remove_contents(&entry, dir.clone(), cancel);
            self.ledger().changing(&dir, empty)?;
        }
        self.remove_entry(&entry, is_dir)
    }

    /// Empties a directory. Its own removal stands for all of this in the event log.
    fn remove_contents(
        &self,
        entry: &Entry,
        dir: Handle,
        cancel: &CancellationToken,
    ) -> Outcome<()> {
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
            let books = &mut self.ledger().books();
            fs::unlinkat(walk.dir(), &found.name, flags)?;
            self.ledger().removed(books, &found.status);
            let nameable = walk.path().as_os_str().len() < MAX_PATH;
            if nameable && entry.parent.volume.is_workspace() {
                let path = format!("{}/{}", entry.path, walk.path().display());
                books.journal.note_removal(&path, found.status.kind());
            }
        }
        Ok(())
    }
}

fn regular(opened: Opened) -> Outcome<OpenFile> {
    match opened {
        Opened::File(file) => Ok(file),
        Opened::Dir(_) => Err(Errno::ISDIR.into()),
        Opened::Device(_) => Err(Errno::NXIO.into()),
    }
}

fn read_to_end(file: &OpenFile) -> Outcome<Vec<u8>> {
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
