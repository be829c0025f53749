//! Between WASI's types and the system's.

use rustix::fs::{FileType, Timespec, Timestamps, UTIME_NOW, UTIME_OMIT};
use rustix::io::Errno;
use wasmtime_wasi::p2::bindings::clocks::wall_clock::Datetime;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    DescriptorStat, DescriptorType, ErrorCode, MetadataHashValue, NewTimestamp,
};
use wasmtime_wasi::p2::{FsError, StreamError};

use crate::files::{FileError, FileId, FileResult, Status};

impl From<FileError> for FsError {
    fn from(error: FileError) -> Self {
        match error.for_guest() {
            Ok(errno) => error_code(errno).into(),
            Err(fatal) => Self::trap(fatal),
        }
    }
}

impl From<FileError> for StreamError {
    fn from(error: FileError) -> Self {
        match error.for_guest() {
            Ok(errno) => Self::LastOperationFailed(std::io::Error::from(errno).into()),
            Err(fatal) => Self::Trap(fatal.into()),
        }
    }
}

pub(super) fn error_code(errno: Errno) -> ErrorCode {
    match errno {
        Errno::ACCESS => ErrorCode::Access,
        Errno::AGAIN => ErrorCode::WouldBlock,
        Errno::BADF => ErrorCode::BadDescriptor,
        Errno::BUSY => ErrorCode::Busy,
        Errno::DQUOT => ErrorCode::Quota,
        Errno::EXIST => ErrorCode::Exist,
        Errno::FBIG => ErrorCode::FileTooLarge,
        Errno::ILSEQ => ErrorCode::IllegalByteSequence,
        Errno::INTR => ErrorCode::Interrupted,
        Errno::INVAL => ErrorCode::Invalid,
        Errno::ISDIR => ErrorCode::IsDirectory,
        Errno::LOOP => ErrorCode::Loop,
        Errno::MLINK => ErrorCode::TooManyLinks,
        Errno::NAMETOOLONG => ErrorCode::NameTooLong,
        Errno::NODEV => ErrorCode::NoDevice,
        Errno::NOENT => ErrorCode::NoEntry,
        Errno::NOMEM => ErrorCode::InsufficientMemory,
        Errno::NOSPC => ErrorCode::InsufficientSpace,
        Errno::NOSYS | Errno::NOTSUP => ErrorCode::Unsupported,
        Errno::NOTDIR => ErrorCode::NotDirectory,
        Errno::NOTEMPTY => ErrorCode::NotEmpty,
        Errno::NXIO => ErrorCode::NoSuchDevice,
        Errno::OVERFLOW => ErrorCode::Overflow,
        Errno::PERM => ErrorCode::NotPermitted,
        Errno::PIPE => ErrorCode::Pipe,
        Errno::ROFS => ErrorCode::ReadOnly,
        Errno::SPIPE => ErrorCode::InvalidSeek,
        Errno::TXTBSY => ErrorCode::TextFileBusy,
        Errno::XDEV => ErrorCode::CrossDevice,
        _ => ErrorCode::Io,
    }
}

pub(super) fn descriptor_type(file_type: FileType) -> DescriptorType {
    match file_type {
        FileType::RegularFile => DescriptorType::RegularFile,
        FileType::Directory => DescriptorType::Directory,
        FileType::Symlink => DescriptorType::SymbolicLink,
        FileType::CharacterDevice => DescriptorType::CharacterDevice,
        FileType::BlockDevice => DescriptorType::BlockDevice,
        FileType::Fifo => DescriptorType::Fifo,
        // The preview 1 adapter traps on `socket`.
        FileType::Socket | FileType::Unknown => DescriptorType::Unknown,
    }
}

pub(super) fn descriptor_stat(status: Status) -> DescriptorStat {
    let datetime = |time: Timespec| {
        Some(Datetime {
            seconds: time.tv_sec.try_into().ok()?,
            nanoseconds: time.tv_nsec.try_into().ok()?,
        })
    };
    DescriptorStat {
        type_: descriptor_type(status.file_type),
        link_count: status.links,
        size: status.size,
        data_access_timestamp: datetime(status.accessed),
        data_modification_timestamp: datetime(status.modified),
        status_change_timestamp: datetime(status.changed),
    }
}

/// The inode number that guests see. It mixes in the device, since their C libraries report none.
pub(crate) fn inode(id: FileId) -> u64 {
    const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;
    id.inode ^ id.device.wrapping_mul(SPREAD)
}

pub(super) fn metadata_hash(id: FileId) -> MetadataHashValue {
    MetadataHashValue {
        lower: inode(id),
        upper: id.device,
    }
}

pub(super) fn timestamps(accessed: NewTimestamp, modified: NewTimestamp) -> FileResult<Timestamps> {
    let timespec = |time| {
        let (tv_sec, tv_nsec) = match time {
            NewTimestamp::NoChange => (0, UTIME_OMIT),
            NewTimestamp::Now => (0, UTIME_NOW),
            NewTimestamp::Timestamp(time) if time.nanoseconds >= 1_000_000_000 => {
                return Err(Errno::INVAL);
            }
            NewTimestamp::Timestamp(time) => {
                let seconds = time.seconds.try_into().map_err(|_| Errno::OVERFLOW)?;
                (seconds, time.nanoseconds.into())
            }
        };
        Ok(Timespec { tv_sec, tv_nsec })
    };
    Ok(Timestamps {
        last_access: timespec(accessed)?,
        last_modification: timespec(modified)?,
    })
}
