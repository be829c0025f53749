//! Creating, removing and renaming names. Callers hold a pass.
//!
//! Each change is made, counted and recorded with the books locked, so events come in the order in
//! which things happened.

use std::sync::Arc;

use rustix::fs::{self, AtFlags, Timestamps};
use rustix::io::Errno;
use tokio_util::sync::CancellationToken;

use super::borrow::{Borrow, Company};
use super::dir::Dir;
use super::fault::Outcome;
use super::journal::inventory;
use super::ledger::Books;
use super::metadata::FileKind;
use super::resolve::{Entry, Place, check_path};
use super::sys::{self, Handle, SlowToFree};
use crate::events::Record;

impl Borrow {
    pub fn make_dir(&self, base: &Dir, path: &str) -> Outcome<()> {
        let entry = self.vacancy(base, path)?;
        let make = |dir: &Handle| fs::mkdirat(dir, entry.name(), sys::DIR_MODE);
        let books = &mut self.ledger().books();
        self.create(books, &entry, FileKind::Directory, 0, make)
    }

    /// Any target is safe, since only [`Files::resolve`](super::Files::resolve) follows it.
    pub fn make_symlink(&self, target: &str, base: &Dir, path: &str) -> Outcome<()> {
        check_path(target)?;
        let entry = self.vacancy_for_file(base, path)?;
        let make = |dir: &Handle| fs::symlinkat(target, dir, entry.name());
        let books = &mut self.ledger().books();
        self.create(books, &entry, FileKind::Symlink, target.len() as u64, make)
    }

    pub fn make_link(&self, from: (&Dir, &str), follow: bool, to: (&Dir, &str)) -> Outcome<()> {
        let (old, status) = match self.files().find(from.0, from.1, follow)? {
            (Place::Entry(old), status) => (old, status),
            (Place::Dir(_), _) => return Err(Errno::PERM.into()),
            (Place::Device(_), _) => return Err(Errno::XDEV.into()),
        };
        let new = self.vacancy_for_file(to.0, to.1)?;
        // This is also what keeps a file of a read-only mount from getting a writable name.
        check_same_volume(&old, &new)?;
        let old_dir = old.dir()?;
        let make =
            |dir: &Handle| fs::linkat(&old_dir, old.name(), dir, new.name(), AtFlags::empty());
        self.create(&mut self.ledger().books(), &new, status.kind(), 0, make)
    }

    fn vacancy(&self, base: &Dir, path: &str) -> Outcome<Entry> {
        match self.files().locate(base, path)? {
            Place::Entry(entry) => Ok(entry),
            Place::Dir(_) | Place::Device(_) => Err(Errno::EXIST.into()),
        }
    }

    fn vacancy_for_file(&self, base: &Dir, path: &str) -> Outcome<Entry> {
        let entry = self.vacancy(base, path)?;
        if entry.wants_dir && entry.lookup()?.is_none() {
            return Err(Errno::NOENT.into());
        }
        Ok(entry)
    }

    /// Has `make` create `entry`, with a size of `bytes`, in the directory that it is given.
    pub(super) fn create<T>(
        &self,
        books: &mut Books,
        entry: &Entry,
        kind: FileKind,
        bytes: u64,
        make: impl FnOnce(&Handle) -> rustix::io::Result<T>,
    ) -> Outcome<T> {
        let ledger = self.ledger();
        let admitted = entry.parent.check_writable().and_then(|()| {
            self.check_room_for_a_name()?;
            let name = self.reserve(&ledger.names, 1)?;
            Ok((name, self.reserve(&ledger.bytes, bytes)?))
        });
        let (name, size) = match admitted {
            // `mkdir -p` must still get past what exists.
            Err(_) if entry.lookup()?.is_some() => return Err(Errno::EXIST.into()),
            admitted => admitted?,
        };
        let dir = self.put_on_disk(books, &entry.parent)?;
        let made = ledger.changing(&dir, || make(&dir))?;
        name.spend(1);
        size.spend(bytes);
        if entry.is_journaled(books) {
            books.journal.note(&entry.path, None);
        }
        self.recorder().emit(|| Record::FileCreate {
            path: entry.path.to_string(),
            r#type: kind.name(),
        });
        Ok(made)
    }

    /// The handle of a writable directory, which is made now if it was only implied.
    fn put_on_disk(&self, books: &mut Books, dir: &Dir) -> Outcome<Handle> {
        if let Some(handle) = dir.handle()? {
            return Ok(handle);
        }
        let mut handle = dir.volume.make_handle().inspect_err(|fault| {
            // The error number alone seems to be about the file that was to be made.
            self.files().complained.call_once(|| {
                let (parent, cause) = (std::env::temp_dir(), fault.errno());
                tracing::warn!("cannot make a workspace in {}: {cause}", parent.display());
            });
        })?;
        let mut path = dir.volume.at.clone();
        for name in dir.path_in_volume().split_terminator('/') {
            path.extend(["/", name]);
            if sys::lookup(&handle, name)?.is_none() {
                let reserved = self.reserve(&self.ledger().names, 1)?;
                fs::mkdirat(&handle, name, sys::DIR_MODE)?;
                reserved.spend(1);
                if dir.volume.is_workspace() {
                    books.journal.note(&path, None);
                }
            }
            handle = sys::open_dir(&handle, name)?;
        }
        Ok(handle)
    }

    pub fn remove_file(&self, base: &Dir, path: &str) -> Outcome<()> {
        match self.files().locate(base, path)? {
            Place::Entry(entry) => self.remove_entry(&entry, false),
            Place::Dir(_) => Err(Errno::ISDIR.into()),
            Place::Device(_) => Err(Errno::PERM.into()),
        }
    }

    pub fn remove_dir(&self, base: &Dir, path: &str) -> Outcome<()> {
        let last_name = path.trim_end_matches('/').rsplit('/').next();
        match self.files().locate(base, path)? {
            Place::Entry(entry) => self.remove_entry(&entry, true),
            Place::Dir(dir) if dir.implied => Err(Errno::BUSY.into()),
            Place::Dir(_) if last_name == Some("..") => Err(Errno::NOTEMPTY.into()),
            Place::Dir(_) => Err(Errno::INVAL.into()),
            Place::Device(_) => Err(Errno::NOTDIR.into()),
        }
    }

    pub(super) fn remove_entry(&self, entry: &Entry, is_dir: bool) -> Outcome<()> {
        entry.parent.check_writable()?;
        let (dir, name) = (entry.dir()?, entry.name());
        let books = &mut self.ledger().books();
        let status = sys::lookup(&dir, name)?.ok_or(Errno::NOENT)?;
        let flags = match (is_dir, status.is_dir()) {
            (true, true) => AtFlags::REMOVEDIR,
            (false, true) => return Err(Errno::ISDIR.into()),
            (false, false) if !entry.wants_dir => AtFlags::empty(),
            (_, false) => return Err(Errno::NOTDIR.into()),
        };
        let _blocks = SlowToFree::entry(&dir, name, Some(&status));
        let unlink = || fs::unlinkat(&dir, name, flags);
        self.ledger().changing(&dir, unlink)?;
        self.ledger().removed(books, &status);
        if entry.is_journaled(books) {
            books.journal.note_removal(&entry.path, status.kind());
        }
        self.recorder().emit(|| Record::FileDelete {
            path: entry.path.to_string(),
        });
        Ok(())
    }

    /// Takes its own pass.
    pub async fn move_entry(&self, from: (&Dir, &str), to: (&Dir, &str)) -> Outcome<()> {
        let pass = self.pass().await;
        let (old, new) = self.movable(from, to)?;
        if self.try_move(&old, &new, None)? {
            return Ok(());
        }
        drop(pass);
        let (from, to) = (
            (from.0.clone(), from.1.to_owned()),
            (to.0.clone(), to.1.to_owned()),
        );
        self.slowly(Company::Alone, move |borrow, cancel| {
            let (old, new) = borrow.movable((&from.0, &from.1), (&to.0, &to.1))?;
            let contents = borrow.original_contents(&old, cancel)?;
            borrow.try_move(&old, &new, Some(contents)).map(drop)
        })
        .await
    }

    fn movable(&self, from: (&Dir, &str), to: (&Dir, &str)) -> Outcome<(Entry, Entry)> {
        let old = self.files().locate(from.0, from.1)?;
        match (old, self.files().locate(to.0, to.1)?) {
            (Place::Entry(old), Place::Entry(new)) => {
                check_same_volume(&old, &new)?;
                new.parent.check_writable()?;
                Ok((old, new))
            }
            (Place::Device(_), _) | (_, Place::Device(_)) => Err(Errno::PERM.into()),
            _ => Err(Errno::BUSY.into()),
        }
    }

    /// What `entry` holds that was there at the start. The tree must stand still.
    fn original_contents(
        &self,
        entry: &Entry,
        cancel: &CancellationToken,
    ) -> Outcome<Vec<(String, FileKind)>> {
        if !entry.lookup()?.is_some_and(|status| status.is_dir()) {
            return Ok(Vec::new());
        }
        let dir = sys::open_dir(entry.dir()?, entry.name())?;
        inventory(dir, &entry.path, cancel)
    }

    /// False, with nothing done, if the journal first needs the `contents` of a directory.
    fn try_move(
        &self,
        old: &Entry,
        new: &Entry,
        contents: Option<Vec<(String, FileKind)>>,
    ) -> Outcome<bool> {
        let (ledger, old_dir) = (self.ledger(), old.dir()?);
        let books = &mut ledger.books();
        let (notes_old, notes_new) = (old.is_journaled(books), new.is_journaled(books));
        let moved = sys::lookup(&old_dir, old.name())?.ok_or(Errno::NOENT)?;
        if !moved.is_dir() && (old.wants_dir || new.wants_dir) {
            return Err(Errno::NOTDIR.into());
        }
        let original = notes_old && moved.is_dir() && books.journal.is_untouched(&old.path);
        if original && contents.is_none() {
            return Ok(false);
        }
        let new_dir = self.put_on_disk(books, &new.parent)?;
        let replaced = sys::lookup(&new_dir, new.name())?;
        let _blocks = SlowToFree::entry(&new_dir, new.name(), replaced.as_ref());
        if replaced.is_none() {
            self.check_room_for_a_name()?;
        }
        let rename = || fs::renameat(&old_dir, old.name(), &new_dir, new.name());
        if sys::status(&old_dir)?.id == sys::status(&new_dir)?.id {
            ledger.changing(&new_dir, rename)?;
        } else {
            ledger.changing(&old_dir, || ledger.changing(&new_dir, rename))?;
        }
        books.has_moved_a_dir |= moved.is_dir();
        match &replaced {
            // Two names of one file: nothing happened.
            Some(replaced) if replaced.id == moved.id => return Ok(true),
            Some(replaced) => ledger.removed(books, replaced),
            None => {}
        }
        if notes_old {
            // An inventory has parents first, and the journal needs them last.
            for (path, kind) in contents.iter().flatten().rev() {
                books.journal.note_removal(path, *kind);
            }
            books.journal.note_removal(&old.path, moved.kind());
        }
        if notes_new {
            let was = replaced.map(|status| status.kind());
            books.journal.note(&new.path, was);
        }
        self.recorder().emit(|| Record::FileRename {
            from: old.path.to_string(),
            to: new.path.to_string(),
        });
        Ok(true)
    }

    pub fn set_times(
        &self,
        base: &Dir,
        path: &str,
        follow: bool,
        times: &Timestamps,
    ) -> Outcome<()> {
        let (dir, name) = match &self.files().find(base, path, follow)?.0 {
            Place::Device(_) => return Ok(()),
            Place::Dir(dir) => {
                dir.check_writable()?;
                let handle = self.put_on_disk(&mut self.ledger().books(), dir)?;
                (handle, ".".to_owned())
            }
            Place::Entry(entry) => {
                entry.parent.check_writable()?;
                (entry.dir()?, entry.name().to_owned())
            }
        };
        Ok(fs::utimensat(dir, name, times, AtFlags::SYMLINK_NOFOLLOW)?)
    }
}

impl Entry {
    /// Whether the journal is to hear of a change here. A directory that has moved is covered by
    /// the note of where it went, and nothing would ever clear notes under its old path.
    pub(super) fn is_journaled(&self, books: &Books) -> bool {
        let dir = &self.parent;
        let may_have_moved = books.has_moved_a_dir && books.journal.is_untouched(&dir.path);
        dir.volume.is_workspace() && !(may_have_moved && dir.has_moved())
    }
}

fn check_same_volume(a: &Entry, b: &Entry) -> Outcome<()> {
    if !Arc::ptr_eq(&a.parent.volume, &b.parent.volume) {
        return Err(Errno::XDEV.into());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::EventLog;
    use crate::files::journal::Journal;
    use crate::files::{Files, Layout, Workspace};
    use crate::limits::Limits;

    #[tokio::test]
    async fn files_that_came_and_went_leave_no_notes_when_their_directory_moves() {
        let work = tempfile::tempdir().unwrap();
        std::fs::create_dir(work.path().join("original")).unwrap();
        let layout = Layout {
            workspace: Workspace::InPlace(work.path().into()),
            mounts: Vec::new(),
        };
        let files = Files::create(&layout, &Limits::default()).await.unwrap();
        let log = EventLog::new("sandbox".into()).recorder(None);
        let (root, borrow) = (files.root(), Borrow::new(files.clone(), Arc::new(()), log));

        borrow.create_dir("original/new").await.unwrap();
        borrow.rename("original", "a").await.unwrap();
        let stale = files.find_dir(&root, "a").unwrap();
        borrow.rename("a", "b").await.unwrap();
        borrow.remove_dir(&stale, "new").unwrap();
        borrow.make_dir(&stale, "x").unwrap();
        borrow.remove_dir(&root, "b/x").unwrap();

        let Journal::Touched(noted) = files.ledger.books().journal.clone() else {
            panic!("the workspace did not start empty");
        };
        let mut paths: Vec<_> = noted.into_keys().collect();
        paths.sort();
        assert_eq!(paths, ["/b", "/original"]);
    }
}
