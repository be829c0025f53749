//! Opens what a path names.

use rustix::fs::{FileType, OFlags};
use rustix::io::Errno;

use super::access::{FileAccess, WritePermit};
use super::device::Device;
use super::dir::Dir;
use super::error::{FileError, FileResult};
use super::file::{self, OpenFile, Purpose};
use super::handle::Handle;
use super::metadata::{FileKind, Status};
use super::resolve::{Entry, Last, Place};
use super::sys;

/// How often to look again when a name changes between looking it up and opening it.
const ATTEMPTS: usize = 100;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct OpenOptions {
    pub read: bool,
    pub write: bool,
    /// When creating, fail if the name is taken.
    pub exclusive: bool,
    pub directory: bool,
    pub follow: bool,
}

pub(crate) enum Opened {
    File(OpenFile),
    Dir(Dir),
    Device(Device),
}

impl OpenOptions {
    fn flags(self) -> OFlags {
        match (self.read, self.write) {
            (true, true) => OFlags::RDWR,
            (false, true) => OFlags::WRONLY,
            (_, false) => OFlags::RDONLY,
        }
    }
}

impl WritePermit<'_> {
    pub fn open_or_create(
        &self,
        base: &Dir,
        path: &str,
        options: OpenOptions,
    ) -> FileResult<Opened> {
        if options.directory {
            return Err(Errno::INVAL.into());
        }
        let follow = options.follow && !options.exclusive;
        let last = Last::ToCreate { follow };
        retrying(|| match self.files().resolve(base, path, last)? {
            (Place::Entry(entry), None) if entry.wants_dir => Err(Errno::ISDIR.into()),
            (Place::Entry(entry), None) => match self.create_file(entry, options) {
                Err(FileError::Os(Errno::EXIST)) if !options.exclusive => Ok(None),
                created => Ok(Some(Opened::File(created?))),
            },
            _ if options.exclusive => Err(Errno::EXIST.into()),
            (place, seen) => match self.files().existing(place, seen)? {
                (_, status) if status.is_dir() => Err(Errno::ISDIR.into()),
                (place, status) => self.open_existing(place, &status, options),
            },
        })
    }

    fn create_file(&self, mut entry: Entry, options: OpenOptions) -> FileResult<OpenFile> {
        let (flags, mode) = (options.flags(), self.masked(sys::FILE_MODE));
        let make = |dir: &Handle, name: &str| sys::open_new_file(dir, name.as_ref(), flags, mode);
        let records = &mut self.ledger().lock();
        let opened = self.create(records, &mut entry, FileKind::File, 0, make)?;
        let purpose = Purpose {
            write: options.write,
            created: true,
        };
        Ok(OpenFile::register(self, records, entry, opened, purpose))
    }
}

impl FileAccess {
    /// Opens what exists.
    pub fn open(&self, base: &Dir, path: &str, options: OpenOptions) -> FileResult<Opened> {
        retrying(|| {
            let (place, status) = self.files().find(base, path, options.follow)?;
            if options.directory && !status.is_dir() {
                return Err(Errno::NOTDIR.into());
            }
            self.open_existing(place, &status, options)
        })
    }

    /// None if the name has changed since `status` was taken.
    fn open_existing(
        &self,
        place: Place,
        status: &Status,
        options: OpenOptions,
    ) -> FileResult<Option<Opened>> {
        let mut entry = match place {
            Place::Entry(entry) if status.kind() == FileKind::File => entry,
            place => {
                return match open_other(place, status, options) {
                    Err(FileError::Os(Errno::NOTDIR)) => Ok(None),
                    opened => opened.map(Some),
                };
            }
        };
        if options.write {
            entry.parent.check_writable()?;
        }
        // The ledger is not locked yet, so that a slow open holds up no other guest.
        let names_changed = self.ledger().names_changed();
        let (file, mut status) = match sys::open_file(entry.dir()?, entry.name(), options.flags()) {
            Err(Errno::NOENT | Errno::LOOP) => return Ok(None),
            opened => opened?,
        };
        let records = &mut self.ledger().lock();
        if self.ledger().names_changed() != names_changed {
            match entry.lookup()? {
                Some(now) if now.id == status.id => status = now,
                _ => return Ok(None),
            }
        }
        if options.write {
            entry.update_path()?;
        }
        let purpose = Purpose {
            write: options.write,
            created: false,
        };
        let file = OpenFile::register(self, records, entry, (file, status), purpose);
        Ok(Some(Opened::File(file)))
    }
}

impl Dir {
    /// Waits until the directory's entries are on the disk, unless it is a temporary one.
    pub async fn sync(&self) -> FileResult<()> {
        match self.handle()? {
            Some(handle) if !self.volume.is_temporary() => {
                file::sync(sys::open_readable_dir(handle, ".")?.into()).await
            }
            _ => Ok(()),
        }
    }
}

fn retrying(mut attempt: impl FnMut() -> FileResult<Option<Opened>>) -> FileResult<Opened> {
    let opened = (0..ATTEMPTS).find_map(|_| attempt().transpose());
    opened.unwrap_or(Err(Errno::BUSY.into()))
}

fn open_other(place: Place, status: &Status, options: OpenOptions) -> FileResult<Opened> {
    match place {
        Place::Device(device) => Ok(Opened::Device(device)),
        _ if status.is_dir() && options.write => Err(Errno::ISDIR.into()),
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
