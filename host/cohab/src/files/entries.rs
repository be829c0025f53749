//! Creating and removing names.
//!
//! Each change is made, counted and logged with the ledger locked, so events come in the order in
//! which things happened.

use std::sync::Arc;

use rustix::fs::{AtFlags, Mode, Timestamps};
use rustix::io::Errno;

use super::access::WritePermit;
use super::dir::Dir;
use super::error::FileResult;
use super::handle::Handle;
use super::ledger::Records;
use super::metadata::{FileKind, IMPLIED_DIR_MODE};
use super::resolve::{Entry, Place, check_path};
use super::sys::{self, DeferredFree};
use crate::events::Record;

impl WritePermit<'_> {
    pub fn make_dir(&self, base: &Dir, path: &str) -> FileResult<()> {
        self.make_dir_with_mode(base, path, self.masked(sys::DIR_MODE))
    }

    pub(super) fn make_dir_with_mode(&self, base: &Dir, path: &str, mode: Mode) -> FileResult<()> {
        let mut entry = self.new_entry(base, path)?;
        let make = |dir: &Handle, name: &str| sys::make_dir_exactly(dir, name, mode);
        let records = &mut self.ledger().lock();
        self.create(records, &mut entry, FileKind::Directory, 0, make)
    }

    /// Any target is safe, since links are followed only by cohab's resolver, never by the kernel.
    pub fn make_symlink(&self, target: &str, base: &Dir, path: &str) -> FileResult<()> {
        check_path(target)?;
        let mut entry = self.new_file_entry(base, path)?;
        let make = |dir: &Handle, name: &str| sys::make_symlink(target.as_ref(), dir, name);
        let records = &mut self.ledger().lock();
        self.create(
            records,
            &mut entry,
            FileKind::Symlink,
            target.len() as u64,
            make,
        )
    }

    pub fn make_link(&self, from: (&Dir, &str), follow: bool, to: (&Dir, &str)) -> FileResult<()> {
        let (old, status) = match self.files().find(from.0, from.1, follow)? {
            (Place::Entry(old), status) => (old, status),
            (Place::Dir(_), _) => return Err(Errno::PERM.into()),
            (Place::Device(_), _) => return Err(Errno::XDEV.into()),
        };
        let mut new = self.new_file_entry(to.0, to.1)?;
        // This check also stops a file in a read-only mount from being linked into a writable one.
        check_same_volume(&old, &new)?;
        let old_dir = old.dir()?;
        let make = |dir: &Handle, name: &str| {
            sys::make_link((&old_dir, old.name().as_ref()), (dir, name.as_ref()))
        };
        self.create(&mut self.ledger().lock(), &mut new, status.kind(), 0, make)
    }

    fn new_entry(&self, base: &Dir, path: &str) -> FileResult<Entry> {
        match self.files().locate(base, path)? {
            Place::Entry(entry) => Ok(entry),
            Place::Dir(_) | Place::Device(_) => Err(Errno::EXIST.into()),
        }
    }

    fn new_file_entry(&self, base: &Dir, path: &str) -> FileResult<Entry> {
        let entry = self.new_entry(base, path)?;
        if entry.wants_dir && entry.lookup()?.is_none() {
            return Err(Errno::NOENT.into());
        }
        Ok(entry)
    }

    /// Has `make` create `entry`, with a size of `bytes`, from the directory and name that it is given.
    pub(super) fn create<T>(
        &self,
        records: &mut Records,
        entry: &mut Entry,
        kind: FileKind,
        bytes: u64,
        make: impl FnOnce(&Handle, &str) -> rustix::io::Result<T>,
    ) -> FileResult<T> {
        let ledger = self.ledger();
        let admitted = entry.parent.check_writable().and_then(|()| {
            self.check_room_for_a_name()?;
            let name = self.reserve(&ledger.names, 1)?;
            Ok((name, self.reserve(&ledger.bytes, bytes)?))
        });
        let (name, size) = match admitted {
            // Report `EEXIST` in preference, so that `mkdir -p` gets past directories that exist.
            Err(_) if entry.lookup()?.is_some() => return Err(Errno::EXIST.into()),
            admitted => admitted?,
        };
        entry.update_path()?;
        let dir = self.put_on_disk(records, &entry.parent)?;
        let made = ledger.changing(&dir, || make(&dir, entry.name()))?;
        name.spend(1);
        size.spend(bytes);
        if entry.parent.volume.is_workspace() {
            records.journal.note(&entry.path, None);
        }
        self.recorder().emit(|| Record::FileCreate {
            path: entry.path.to_string(),
            r#type: kind.name(),
        });
        Ok(made)
    }

    /// The handle of a writable directory, which is made now if it was only implied.
    pub(super) fn put_on_disk(&self, records: &mut Records, dir: &Dir) -> FileResult<Handle> {
        if let Some(handle) = dir.handle()? {
            return Ok(handle);
        }
        let mut handle = dir.volume.make_handle()?;
        let mut path = dir.volume.at.clone();
        for name in dir.path_in_volume().split_terminator('/') {
            path = path.join(name);
            if sys::lookup(&handle, name)?.is_none() {
                let reserved = self.reserve(&self.ledger().names, 1)?;
                sys::make_dir_exactly(&handle, name, IMPLIED_DIR_MODE)?;
                reserved.spend(1);
                if dir.volume.is_workspace() {
                    records.journal.note(&path, None);
                }
            }
            handle = sys::open_dir(&handle, name)?;
        }
        Ok(handle)
    }

    pub fn remove_file(&self, base: &Dir, path: &str) -> FileResult<()> {
        match self.files().locate(base, path)? {
            Place::Entry(entry) => self.remove_entry(entry, false),
            Place::Dir(_) => Err(Errno::ISDIR.into()),
            Place::Device(_) => Err(Errno::PERM.into()),
        }
    }

    pub fn remove_dir(&self, base: &Dir, path: &str) -> FileResult<()> {
        let last_name = path.trim_end_matches('/').rsplit('/').next();
        match self.files().locate(base, path)? {
            Place::Entry(entry) => self.remove_entry(entry, true),
            Place::Dir(dir) if dir.implied => Err(Errno::BUSY.into()),
            Place::Dir(_) if last_name == Some("..") => Err(Errno::NOTEMPTY.into()),
            Place::Dir(_) => Err(Errno::INVAL.into()),
            Place::Device(_) => Err(Errno::NOTDIR.into()),
        }
    }

    pub(super) fn remove_entry(&self, mut entry: Entry, is_dir: bool) -> FileResult<()> {
        entry.parent.check_writable()?;
        let records = &mut self.ledger().lock();
        entry.update_path()?;
        let (dir, name) = (entry.dir()?, entry.name());
        let status = sys::lookup(&dir, name)?.ok_or(Errno::NOENT)?;
        let flags = match (is_dir, status.is_dir()) {
            (true, true) => AtFlags::REMOVEDIR,
            (false, true) => return Err(Errno::ISDIR.into()),
            (false, false) if !entry.wants_dir => AtFlags::empty(),
            (_, false) => return Err(Errno::NOTDIR.into()),
        };
        let _blocks = DeferredFree::entry(&dir, name, Some(&status));
        let unlink = || sys::remove(&dir, name, flags);
        self.ledger().changing(&dir, unlink)?;
        self.ledger().removed(records, &status);
        if entry.parent.volume.is_workspace() {
            records.journal.note_removal(&entry.path, status.kind());
        }
        self.recorder().emit(|| Record::FileDelete {
            path: entry.path.to_string(),
        });
        Ok(())
    }

    pub fn set_times(
        &self,
        base: &Dir,
        path: &str,
        follow: bool,
        times: &Timestamps,
    ) -> FileResult<()> {
        let (dir, name) = match &self.files().find(base, path, follow)?.0 {
            Place::Device(_) => return Ok(()),
            Place::Dir(dir) => {
                dir.check_writable()?;
                let handle = self.put_on_disk(&mut self.ledger().lock(), dir)?;
                (handle, ".".to_owned())
            }
            Place::Entry(entry) => {
                entry.parent.check_writable()?;
                (entry.dir()?, entry.name().to_owned())
            }
        };
        Ok(sys::set_times(&dir, name, times)?)
    }
}

pub(super) fn check_same_volume(a: &Entry, b: &Entry) -> FileResult<()> {
    if !Arc::ptr_eq(&a.parent.volume, &b.parent.volume) {
        return Err(Errno::XDEV.into());
    }
    Ok(())
}
