//! What is known about a file.

use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::fs::{FileType, Mode, Stat, Timespec, Timestamps};

/// The mode of an implied directory, which guests see before it exists on disk.
pub(super) const IMPLIED_DIR_MODE: Mode = Mode::from_raw_mode(0o755);

/// What a directory entry is.
///
/// ```
/// # #[tokio::main]
/// # async fn main() -> cohab::Result<()> {
/// let sandbox = cohab::Host::new()?.sandbox().create().await?;
/// let kind = sandbox.view().metadata("/tmp").await?.kind;
/// assert_eq!(kind, cohab::FileKind::Directory);
/// assert_eq!(kind.name(), "directory");
/// # sandbox.close().await
/// # }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FileKind {
    /// A regular file.
    File,
    /// A directory.
    Directory,
    /// A symbolic link.
    Symlink,
    /// A device, FIFO or socket.
    Other,
}

impl FileKind {
    pub(super) fn of(file_type: FileType) -> Self {
        match file_type {
            FileType::RegularFile => Self::File,
            FileType::Directory => Self::Directory,
            FileType::Symlink => Self::Symlink,
            _ => Self::Other,
        }
    }

    /// `file`, `directory`, `symlink` or `other`, as in events.
    pub fn name(self) -> &'static str {
        match self {
            Self::File => "file",
            Self::Directory => "directory",
            Self::Symlink => "symlink",
            Self::Other => "other",
        }
    }
}

impl fmt::Display for FileKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// One entry of a directory. A link is described itself, not what it points to.
///
/// ```
/// # #[tokio::main]
/// # async fn main() -> cohab::Result<()> {
/// let sandbox = cohab::Host::new()?.sandbox().create().await?;
/// sandbox.view().write("src/main.rs", "fn main() {}").await?;
/// let entries = sandbox.view().list("src").await?;
/// assert_eq!((entries[0].name.as_str(), entries[0].size), ("main.rs", 12));
/// # sandbox.close().await
/// # }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DirEntry {
    /// Its name within the directory.
    pub name: String,
    /// What it is.
    pub kind: FileKind,
    /// Its apparent size in bytes.
    pub size: u64,
}

/// Facts about a file or directory.
///
/// ```
/// # #[tokio::main]
/// # async fn main() -> cohab::Result<()> {
/// let sandbox = cohab::Host::new()?.sandbox().create().await?;
/// sandbox.view().write("notes.txt", "hello").await?;
/// let metadata = sandbox.view().metadata("notes.txt").await?;
/// assert_eq!((metadata.kind, metadata.size), (cohab::FileKind::File, 5));
/// # sandbox.close().await
/// # }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metadata {
    /// What it is.
    pub kind: FileKind,
    /// Its apparent size in bytes.
    pub size: u64,
    /// When its contents last changed.
    pub modified: SystemTime,
    /// Its permission bits, such as `0o644`.
    pub mode: u32,
}

/// Tells files apart, whatever their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FileId {
    pub device: u64,
    pub inode: u64,
}

impl FileId {
    /// An id for something that may not be on disk. Its device is 0, which no real device is.
    pub(super) fn of_path(path: &str) -> Self {
        Self {
            device: 0,
            inode: BuildHasherDefault::<DefaultHasher>::new().hash_one(path),
        }
    }
}

/// The result of `stat`, with the same types on every platform.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Status {
    pub id: FileId,
    pub file_type: FileType,
    pub mode: Mode,
    pub links: u64,
    pub size: u64,
    /// Bytes on disk, which a sparse file has fewer of than `size`.
    pub allocated: u64,
    pub accessed: Timespec,
    pub modified: Timespec,
    pub changed: Timespec,
}

impl Status {
    /// For a device, or a directory that is not on disk.
    pub(super) fn synthetic(path: &str, file_type: FileType, time: SystemTime) -> Self {
        let since_epoch = time.duration_since(UNIX_EPOCH).unwrap_or_default();
        let time = Timespec::try_from(since_epoch).unwrap_or_default();
        Self {
            id: FileId::of_path(path),
            file_type,
            mode: match file_type {
                FileType::Directory => IMPLIED_DIR_MODE,
                _ => Mode::from_raw_mode(0o666),
            },
            links: 1,
            size: 0,
            allocated: 0,
            accessed: time,
            modified: time,
            changed: time,
        }
    }

    pub fn kind(&self) -> FileKind {
        FileKind::of(self.file_type)
    }

    pub fn is_dir(&self) -> bool {
        self.file_type == FileType::Directory
    }

    pub(super) fn times(&self) -> Timestamps {
        Timestamps {
            last_access: self.accessed,
            last_modification: self.modified,
        }
    }
}

impl From<Stat> for Status {
    fn from(stat: Stat) -> Self {
        let time = |tv_sec, tv_nsec| Timespec { tv_sec, tv_nsec };
        let blocks: u64 = stat.st_blocks as _;
        Self {
            id: FileId {
                device: stat.st_dev as _,
                inode: stat.st_ino as _,
            },
            file_type: FileType::from_raw_mode(stat.st_mode),
            mode: Mode::from_raw_mode(stat.st_mode),
            links: stat.st_nlink as _,
            size: stat.st_size as _,
            allocated: blocks.saturating_mul(512),
            accessed: time(stat.st_atime as _, stat.st_atime_nsec as _),
            modified: time(stat.st_mtime as _, stat.st_mtime_nsec as _),
            changed: time(stat.st_ctime as _, stat.st_ctime_nsec as _),
        }
    }
}

impl From<Status> for Metadata {
    fn from(status: Status) -> Self {
        let since_epoch = Duration::try_from(status.modified).unwrap_or_default();
        Self {
            kind: status.kind(),
            size: status.size,
            modified: UNIX_EPOCH.checked_add(since_epoch).unwrap_or(UNIX_EPOCH),
            mode: status.mode.bits() as _,
        }
    }
}
