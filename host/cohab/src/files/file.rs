//! An open file, which is read and written within the quota.

use std::fs::File;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use rustix::buffer::spare_capacity;
use rustix::fs::{self, Timestamps};
use rustix::io::Errno;

use super::access::{FileAccess, WritePermit};
use super::copy::{Style, copy_contents};
use super::error::FileResult;
use super::handle::link_to;
use super::ledger::{Records, Resizing};
use super::metadata::{FileId, FileKind, Status};
use super::path::GuestPath;
use super::resolve::Entry;
use super::shared::off_thread;
use super::sys::{self, DeferredFree};
use super::volume::Volume;
use crate::events::Record;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Position {
    At(u64),
    End,
}

/// What a file was opened for.
#[derive(Clone, Copy)]
pub(super) struct Purpose {
    pub write: bool,
    pub created: bool,
}

/// A regular file.
pub(crate) struct OpenFile {
    file: Arc<File>,
    id: FileId,
    path: GuestPath,
    volume: Arc<Volume>,
    purpose: Purpose,
    /// Whether the journal showed `path` as untouched when the file was opened for writing.
    is_original: bool,
    has_other_names: bool,
    /// The guest that has the file open for writing, if that blocks a snapshot.
    writer: Option<Arc<str>>,
    resizing: Resizing,
    /// The next change is to be noted in the journal.
    needs_noting: AtomicBool,
    written: AtomicU64,
    /// A duplicate descriptor of a large deleted file. It is dropped after `file`, so that the
    /// blocks are freed on another thread.
    last: Option<DeferredFree>,
    access: FileAccess,
}

impl OpenFile {
    /// Counts and logs `file`, which is at `entry`. `status` must be current under the ledger's
    /// lock.
    pub(super) fn register(
        access: &FileAccess,
        records: &mut Records,
        entry: Entry,
        (file, status): (File, Status),
        purpose: Purpose,
    ) -> Self {
        let (path, volume) = (entry.path, entry.parent.volume);
        let has_other_names = status.links > 1;
        let is_original =
            purpose.write && volume.is_workspace() && records.journal.is_untouched(&path);
        let needs_noting = is_original || has_other_names;
        if purpose.write {
            access.recorder().emit(|| Record::FileOpen {
                path: path.to_string(),
            });
        }
        let is_own = volume.is_workspace() || volume.is_scratch;
        let writer = access
            .recorder()
            .guest()
            .filter(|_| purpose.write && is_own);
        let file = Arc::new(file);
        if let Some(recount) = access.files().recount() {
            recount.opened(&file);
        }
        Self {
            file,
            id: status.id,
            path,
            volume,
            purpose,
            is_original,
            has_other_names,
            resizing: records.opened(status.id, writer),
            writer: writer.cloned(),
            needs_noting: AtomicBool::new(needs_noting),
            written: AtomicU64::new(0),
            last: None,
            access: access.clone(),
        }
    }

    pub fn access(&self) -> &FileAccess {
        &self.access
    }

    /// Where it was when it was opened.
    pub fn path(&self) -> &GuestPath {
        &self.path
    }

    pub fn id(&self) -> FileId {
        self.id
    }

    pub fn is_on_read_only_mount(&self) -> bool {
        self.volume.read_only
    }

    pub fn was_created(&self) -> bool {
        self.purpose.created
    }

    pub fn status(&self) -> FileResult<Status> {
        Ok(sys::status(&self.file)?)
    }

    /// Reads up to `length` bytes. The result is empty at the end of the file.
    pub fn read(&self, length: usize, offset: u64) -> FileResult<Vec<u8>> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(length).map_err(|_| Errno::NOMEM)?;
        rustix::io::pread(&self.file, spare_capacity(&mut bytes), offset)?;
        bytes.truncate(length);
        Ok(bytes)
    }

    /// Writes all of `bytes` or, if they would pass the quota, none.
    pub fn write(
        &self,
        permit: &WritePermit<'_>,
        bytes: &[u8],
        position: Position,
    ) -> FileResult<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let start = |size| match position {
            Position::At(offset) => offset,
            Position::End => size,
        };
        let new_size = |size| start(size).saturating_add(bytes.len() as u64).max(size);
        self.resize(permit, new_size, |size| match position {
            Position::At(offset) => self.write_all(bytes, offset, rustix::io::pwrite),
            Position::End => self.write_all(bytes, size, sys::append),
        })
    }

    fn write_all<'a>(
        &'a self,
        mut bytes: &'a [u8],
        mut offset: u64,
        write: impl Fn(&'a File, &'a [u8], u64) -> rustix::io::Result<usize>,
    ) -> FileResult<()> {
        while !bytes.is_empty() {
            let count = match rustix::io::retry_on_intr(|| write(&self.file, bytes, offset))? {
                0 => return Err(Errno::IO.into()),
                count => count,
            };
            self.written.fetch_add(count as u64, Relaxed);
            (bytes, offset) = (&bytes[count..], offset + count as u64);
        }
        Ok(())
    }

    /// Makes `bytes` the whole contents or, if they would pass the quota, changes nothing.
    pub(super) fn replace(&self, permit: &WritePermit<'_>, bytes: &[u8]) -> FileResult<()> {
        let length = bytes.len() as u64;
        let replace = |_| {
            self.write_all(bytes, 0, rustix::io::pwrite)?;
            Ok(fs::ftruncate(&self.file, length)?)
        };
        self.resize(permit, |_| length, replace)
    }

    /// Makes this a copy of `source` or, if that would pass the quota, changes nothing.
    pub(super) fn fill(
        &self,
        permit: &WritePermit<'_>,
        source: &File,
        status: &Status,
        style: Style<'_>,
    ) -> FileResult<()> {
        let fill = |size| {
            if size > 0 {
                fs::ftruncate(&self.file, 0)?;
            }
            copy_contents(source, status, &self.file, style)?;
            self.written.fetch_add(status.size, Relaxed);
            Ok(())
        };
        self.resize(permit, |_| status.size, fill)
    }

    /// Empties a file that is about to be written anew.
    pub async fn truncate(self: &Arc<Self>) -> FileResult<()> {
        self.set_size(0).await?;
        // ext4 flushes a truncated file on its next close, to survive a crash, which a temporary
        // file need not. Triggering that close now, while it is empty, costs far less.
        if cfg!(target_os = "linux") && self.volume.needs_deleting() {
            drop(File::open(link_to(&self.file)));
        }
        Ok(())
    }

    pub async fn set_size(self: &Arc<Self>, size: u64) -> FileResult<()> {
        let set = move |file: &Self, permit: &WritePermit<'_>| {
            file.resize(permit, |_| size, |_| Ok(fs::ftruncate(&file.file, size)?))
        };
        if self.status()?.allocated > sys::LARGE {
            let file = self.clone();
            let done = self
                .access
                .change_off_thread(move |permit| set(&file, permit));
            return done.await?;
        }
        let permit = self.access.permit().await;
        set(self, &permit)
    }

    /// Runs `change`, which takes the file to `new_size`. Both are given the present size.
    fn resize(
        &self,
        permit: &WritePermit<'_>,
        new_size: impl FnOnce(u64) -> u64,
        change: impl FnOnce(u64) -> FileResult<()>,
    ) -> FileResult<()> {
        if !self.purpose.write {
            return Err(Errno::BADF.into());
        }
        let ledger = permit.ledger();
        let _resizing = self.resizing.lock();
        let status = self.status()?;
        let before = status.size;
        let mut after = new_size(before);
        let growth = after.saturating_sub(before);
        let reserved = self.access.reserve(&ledger.bytes, growth)?;
        self.clear_set_id(&status)?;
        if self.needs_noting.swap(false, Relaxed) {
            let journal = &mut ledger.lock().journal;
            if self.is_original {
                journal.note(&self.path, Some(FileKind::File));
            }
            if self.has_other_names {
                journal.note_linked(self.id);
            }
        }
        let changed = change(before);
        if changed.is_err() {
            after = self.status().map_or(after, |status| status.size);
        }
        reserved.spend(after.saturating_sub(before));
        ledger.bytes.give_back(before.saturating_sub(after));
        changed
    }

    /// Clears the set-id bits before a write. Linux does so only for an ordinary user, so under
    /// root a guest's bytes would become a set-id program.
    fn clear_set_id(&self, status: &Status) -> FileResult<()> {
        if sys::PLAIN_BITS.contains(status.mode) || self.volume.is_temporary() {
            return Ok(());
        }
        match sys::set_mode(&self.file, status.mode & sys::PLAIN_BITS) {
            // `EPERM` means that the file is another user's, and then the write itself clears the
            // bits.
            Ok(_) | Err(Errno::PERM) => Ok(()),
            Err(errno) => Err(errno.into()),
        }
    }

    pub fn set_times(&self, _: &WritePermit<'_>, times: &Timestamps) -> FileResult<()> {
        if self.volume.read_only {
            return Err(Errno::ROFS.into());
        }
        Ok(fs::futimens(&self.file, times)?)
    }

    pub fn set_mode(&self, permit: &WritePermit<'_>, mode: u32) -> FileResult<()> {
        if self.volume.read_only {
            return Err(Errno::ROFS.into());
        }
        let (records, at) = (&mut permit.ledger().lock(), (&*self.volume, &self.path));
        permit.change_mode(records, self.file.as_fd(), at, mode)
    }

    /// Waits until the file is on the disk, unless it is a temporary one.
    pub async fn sync(&self) -> FileResult<()> {
        if self.volume.is_temporary() {
            return Ok(());
        }
        sync(self.file.try_clone()?).await
    }
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        let ledger = self.access.ledger();
        if ledger.lock().closed(self.id, self.writer.as_ref())
            && let Ok(status) = self.status()
        {
            ledger.bytes.give_back(status.size);
            self.last = Some(DeferredFree::file(&self.file, &status));
        }
        if self.purpose.write {
            self.access.recorder().emit(|| Record::FileClose {
                path: self.path.to_string(),
                bytes: self.written.load(Relaxed),
            });
        }
    }
}

/// Waits until `file` is on the disk. That cannot be interrupted, so the thread that waits holds
/// nothing of the sandbox's, and a guest that is stopped meanwhile ends at once.
pub(super) async fn sync(file: File) -> FileResult<()> {
    Ok(off_thread(move |_| file.sync_all()).await??)
}
