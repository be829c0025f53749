//! Opening files, and reading and writing them within the quota.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use rustix::buffer::spare_capacity;
use rustix::fs::{self, FileType, OFlags, Timestamps};
use rustix::io::Errno;

use super::borrow::{Borrow, Company};
use super::copy::copy_contents;
use super::device::Device;
use super::dir::Dir;
use super::fault::{Fault, Outcome};
use super::ledger::Resizing;
use super::metadata::{FileId, FileKind, Status};
use super::resolve::{Entry, Last, Place};
use super::shared::off_thread;
use super::sys::{self, Handle, SlowToFree};
use super::volume::Volume;
use crate::events::Record;

/// How often to look again when a name changes between looking it up and opening it.
const ATTEMPTS: usize = 100;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct OpenOptions {
    pub read: bool,
    pub write: bool,
    pub create: bool,
    pub exclusive: bool,
    pub directory: bool,
    pub follow: bool,
}

pub(crate) enum Opened {
    File(OpenFile),
    Dir(Dir),
    Device(Device),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Position {
    At(u64),
    End,
}

impl Borrow {
    /// To create, the caller holds a pass.
    pub fn open(&self, base: &Dir, path: &str, options: OpenOptions) -> Outcome<Opened> {
        if options.create && options.directory {
            return Err(Errno::INVAL.into());
        }
        let exclusive = options.create && options.exclusive;
        let last = Last::following(options.follow && !exclusive);
        for _ in 0..ATTEMPTS {
            let (entry, exists) = match self.files().resolve(base, path, last)? {
                (Place::Entry(entry), None) if options.create && entry.wants_dir => {
                    return Err(Errno::ISDIR.into());
                }
                (Place::Entry(entry), None) if options.create => (entry, false),
                _ if exclusive => return Err(Errno::EXIST.into()),
                (place, seen) => match self.files().existing(place, seen)? {
                    (_, status) if options.directory && !status.is_dir() => {
                        return Err(Errno::NOTDIR.into());
                    }
                    (Place::Entry(entry), status) if status.kind() == FileKind::File => {
                        (entry, true)
                    }
                    (place, status) => return open_other(place, &status, options),
                },
            };
            match self.open_file(entry, exists, options) {
                Err(Fault::Os(Errno::EXIST | Errno::NOENT | Errno::LOOP)) if exists => {}
                Err(Fault::Os(Errno::EXIST)) if !exclusive => {}
                opened => return opened.map(Opened::File),
            }
        }
        Err(Errno::BUSY.into())
    }

    fn open_file(&self, entry: Entry, exists: bool, options: OpenOptions) -> Outcome<OpenFile> {
        let flags = match (options.read, options.write) {
            (true, true) => OFlags::RDWR,
            (false, true) => OFlags::WRONLY,
            (_, false) => OFlags::RDONLY,
        };
        if options.write {
            entry.parent.check_writable()?;
        }
        let books = &mut self.ledger().books();
        let (file, status) = if exists {
            sys::open_file(entry.dir()?, entry.name(), flags)?
        } else {
            let flags = flags | OFlags::CREATE | OFlags::EXCL;
            let make = |dir: &Handle| sys::open_file(dir, entry.name(), flags);
            self.create(books, &entry, FileKind::File, 0, make)?
        };
        let mut untouched = false;
        if options.write {
            untouched = books.journal.is_untouched(&entry.path) && entry.is_journaled(books);
            self.recorder().emit(|| Record::FileOpen {
                path: entry.path.to_string(),
            });
        }
        Ok(OpenFile {
            file,
            id: status.id,
            path: entry.path,
            volume: entry.parent.volume,
            writable: options.write,
            created: !exists,
            resizing: books.opened(status.id),
            untouched: AtomicBool::new(untouched),
            written: AtomicU64::new(0),
            last: None,
            borrow: self.clone(),
        })
    }

    /// Waits until a directory's entries are on the disk.
    pub async fn sync_dir(&self, dir: &Dir) -> Outcome<()> {
        match dir.handle()? {
            Some(handle) if !dir.volume.needs_deleting() => {
                let dir = sys::open_readable_dir(handle, ".")?;
                self.sync(move || fs::fsync(dir)).await
            }
            _ => Ok(()),
        }
    }

    async fn sync(
        &self,
        sync: impl FnOnce() -> rustix::io::Result<()> + Send + 'static,
    ) -> Outcome<()> {
        let lease = self.clone();
        let done = off_thread(move |_| {
            let _lease = lease;
            sync()
        });
        Ok(done.await.unwrap_or(Err(Errno::CANCELED))?)
    }
}

fn open_other(place: Place, status: &Status, options: OpenOptions) -> Outcome<Opened> {
    match place {
        Place::Device(device) => Ok(Opened::Device(device)),
        _ if status.is_dir() && (options.write || options.create) => Err(Errno::ISDIR.into()),
        Place::Dir(mut dir) => {
            if !dir.implied {
                dir.handle = dir.handle()?;
            }
            Ok(Opened::Dir(dir))
        }
        Place::Entry(entry) => match status.file_type {
            FileType::Directory => entry.open_dir().map(Opened::Dir),
            FileType::Symlink => Err(Errno::LOOP.into()),
            // Merely opening a FIFO or a device can block, or act on the host.
            _ => Err(Errno::NXIO.into()),
        },
    }
}

/// A regular file. To change it, the caller holds a pass, unless the method is async.
pub(crate) struct OpenFile {
    file: File,
    id: FileId,
    path: String,
    volume: Arc<Volume>,
    writable: bool,
    created: bool,
    resizing: Resizing,
    /// The journal is yet to hear of a change.
    untouched: AtomicBool,
    written: AtomicU64,
    /// Dropped after `file`, so that it is the one that frees the blocks.
    last: Option<SlowToFree>,
    borrow: Borrow,
}

impl OpenFile {
    pub fn borrow(&self) -> &Borrow {
        &self.borrow
    }

    /// Where it was when it was opened.
    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn id(&self) -> FileId {
        self.id
    }

    pub fn was_created(&self) -> bool {
        self.created
    }

    pub fn status(&self) -> Outcome<Status> {
        Ok(sys::status(&self.file)?)
    }

    /// Up to `length` bytes. None are left at the end of the file.
    pub fn read(&self, length: usize, offset: u64) -> Outcome<Vec<u8>> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(length).map_err(|_| Errno::NOMEM)?;
        rustix::io::pread(&self.file, spare_capacity(&mut bytes), offset)?;
        bytes.truncate(length);
        Ok(bytes)
    }

    /// Writes all of `bytes` or, if they would pass the quota, none.
    pub fn write(&self, bytes: &[u8], position: Position) -> Outcome<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let start = |size| match position {
            Position::At(offset) => offset,
            Position::End => size,
        };
        let new_size = |size| start(size).saturating_add(bytes.len() as u64).max(size);
        self.resize(new_size, |size| match position {
            Position::At(offset) => self.write_all(bytes, offset, rustix::io::pwrite),
            Position::End => self.write_all(bytes, size, sys::append),
        })
    }

    fn write_all<'a>(
        &'a self,
        mut bytes: &'a [u8],
        mut offset: u64,
        write: impl Fn(&'a File, &'a [u8], u64) -> rustix::io::Result<usize>,
    ) -> Outcome<()> {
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
    pub(super) fn replace(&self, bytes: &[u8]) -> Outcome<()> {
        let length = bytes.len() as u64;
        let replace = |_| {
            self.write_all(bytes, 0, rustix::io::pwrite)?;
            Ok(fs::ftruncate(&self.file, length)?)
        };
        self.resize(|_| length, replace)
    }

    /// Makes this a copy of `source` or, if that would pass the quota, changes nothing.
    pub(super) fn fill(&self, source: &File, status: &Status) -> Outcome<()> {
        let fill = |size| {
            if size > 0 {
                fs::ftruncate(&self.file, 0)?;
            }
            copy_contents(source, status, &self.file)?;
            self.written.fetch_add(status.size, Relaxed);
            Ok(())
        };
        self.resize(|_| status.size, fill)
    }

    /// Empties a file that is about to be written anew.
    pub async fn truncate(self: &Arc<Self>) -> Outcome<()> {
        self.set_size(0).await?;
        // ext4 writes an emptied file to the disk when it is next closed, in case of a crash, which
        // a temporary file need not survive. Closing it now, while it is empty, costs far less.
        if cfg!(target_os = "linux") && self.volume.needs_deleting() {
            drop(File::open(format!(
                "/proc/self/fd/{}",
                self.file.as_raw_fd()
            )));
        }
        Ok(())
    }

    pub async fn set_size(self: &Arc<Self>, size: u64) -> Outcome<()> {
        let set =
            move |file: &Self| file.resize(|_| size, |_| Ok(fs::ftruncate(&file.file, size)?));
        if self.status()?.allocated > sys::LARGE {
            let file = self.clone();
            return self
                .borrow
                .slowly(Company::Shared, move |_, _| set(&file))
                .await;
        }
        let _pass = self.borrow.pass().await;
        set(self)
    }

    /// Runs `change`, which takes the file to `new_size`. Both are given the present size.
    fn resize(
        &self,
        new_size: impl FnOnce(u64) -> u64,
        change: impl FnOnce(u64) -> Outcome<()>,
    ) -> Outcome<()> {
        if !self.writable {
            return Err(Errno::BADF.into());
        }
        let ledger = self.borrow.ledger();
        let _resizing = self.resizing.lock();
        let before = self.status()?.size;
        let mut after = new_size(before);
        let growth = after.saturating_sub(before);
        let reserved = self.borrow.reserve(&ledger.bytes, growth)?;
        if self.untouched.swap(false, Relaxed) {
            ledger
                .books()
                .journal
                .note(&self.path, Some(FileKind::File));
        }
        let changed = change(before);
        if changed.is_err() {
            after = self.status().map_or(after, |status| status.size);
        }
        reserved.spend(after.saturating_sub(before));
        ledger.bytes.give_back(before.saturating_sub(after));
        changed
    }

    pub fn set_times(&self, times: &Timestamps) -> Outcome<()> {
        if self.volume.read_only {
            return Err(Errno::ROFS.into());
        }
        Ok(fs::futimens(&self.file, times)?)
    }

    /// Waits until the file is on the disk, unless it is one that no crash would leave in use.
    pub async fn sync(self: &Arc<Self>) -> Outcome<()> {
        if self.volume.needs_deleting() {
            return Ok(());
        }
        let file = self.clone();
        self.borrow.sync(move || fs::fsync(&file.file)).await
    }
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        let ledger = self.borrow.ledger();
        if ledger.books().closed(self.id)
            && let Ok(status) = self.status()
        {
            ledger.bytes.give_back(status.size);
            self.last = Some(SlowToFree::file(&self.file, &status));
        }
        if self.writable {
            self.borrow.recorder().emit(|| Record::FileClose {
                path: self.path.to_string(),
                bytes: self.written.load(Relaxed),
            });
        }
    }
}
