//! Opens files as WASI descriptors, since `std::fs` does not give out their streams.

use std::cell::LazyCell;
use std::io;

use wasip2::filesystem::preopens::get_directories;
use wasip2::filesystem::types::{Descriptor, DescriptorFlags, ErrorCode, OpenFlags, PathFlags};

use crate::text::to_utf8;

thread_local! {
    static ROOTS: LazyCell<Vec<(Descriptor, String)>> = LazyCell::new(get_directories);
}

/// `path` is absolute.
pub fn open(path: &str, how: OpenFlags, access: DescriptorFlags) -> io::Result<Descriptor> {
    at(path, |root, rest| {
        root.open_at(PathFlags::SYMLINK_FOLLOW, rest, how, access)
    })
}

/// Makes `call` with the preopened directory that holds `path`, and the rest of the path.
fn at<T>(
    path: &str,
    call: impl FnOnce(&Descriptor, &str) -> Result<T, ErrorCode>,
) -> io::Result<T> {
    let path = to_utf8(path).map_err(io::Error::other)?;
    let path = path.trim_start_matches('/');
    ROOTS.with(|roots| {
        let (root, rest) = roots
            .iter()
            .filter_map(|(root, name)| {
                let name = name.trim_matches('/');
                let rest = path.strip_prefix(name)?;
                let is_below = name.is_empty() || rest.is_empty() || rest.starts_with('/');
                is_below.then(|| (root, rest.trim_start_matches('/')))
            })
            .min_by_key(|(_, rest)| rest.len())
            .ok_or_else(|| to_io(ErrorCode::NoEntry))?;
        let rest = if rest.is_empty() { "." } else { rest };
        call(root, rest).map_err(to_io)
    })
}

pub fn to_io(code: ErrorCode) -> io::Error {
    io::Error::from_raw_os_error(match code {
        ErrorCode::Access => libc::EACCES,
        ErrorCode::BadDescriptor => libc::EBADF,
        ErrorCode::Exist => libc::EEXIST,
        ErrorCode::FileTooLarge => libc::EFBIG,
        ErrorCode::InsufficientSpace => libc::ENOSPC,
        ErrorCode::IsDirectory => libc::EISDIR,
        ErrorCode::Loop => libc::ELOOP,
        ErrorCode::NameTooLong => libc::ENAMETOOLONG,
        ErrorCode::NoEntry => libc::ENOENT,
        ErrorCode::NotDirectory => libc::ENOTDIR,
        ErrorCode::NotPermitted => libc::EPERM,
        ErrorCode::Quota => libc::EDQUOT,
        ErrorCode::ReadOnly => libc::EROFS,
        other => return io::Error::other(other.name()),
    })
}

/// Equal for two paths to one file.
pub fn identity(path: &str) -> Option<(u64, u64)> {
    let follow = PathFlags::SYMLINK_FOLLOW;
    let hash = at(path, |root, rest| root.metadata_hash_at(follow, rest)).ok()?;
    Some((hash.lower, hash.upper))
}
