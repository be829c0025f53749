//! The file calls that wasi/include/libgit2_wasi.h redirects here.
//!
//! They add modes. They also leave out inode numbers, for each of which wasi-libc would make one
//! more call to the host.

use std::ffi::{CStr, c_char, c_int};
use std::sync::LazyLock;
use std::{io, mem, ptr};

use cohab_guest::modes;
use wasip2::filesystem::preopens;
use wasip2::filesystem::types::{
    Datetime, Descriptor, DescriptorFlags, DescriptorType, DirectoryEntryStream, ErrorCode,
    OpenFlags, PathFlags,
};

static ROOT: LazyLock<Option<Descriptor>> = LazyLock::new(|| {
    let mut all = preopens::get_directories().into_iter();
    all.find_map(|(directory, path)| (path == "/").then_some(directory))
});

/// The root directory, and `path` relative to it.
fn from_root(path: &str) -> io::Result<(&'static Descriptor, String)> {
    let root = ROOT.as_ref().filter(|_| !path.is_empty());
    let root = root.ok_or(to_io(ErrorCode::NoEntry))?;
    let way = match path.trim_start_matches('/') {
        "" => ".".to_owned(),
        rest if rest.len() < path.len() => rest.to_owned(),
        _ => format!(".{}/{path}", std::env::current_dir()?.display()),
    };
    Ok((root, way))
}

fn to_io(code: ErrorCode) -> io::Error {
    io::Error::from_raw_os_error(match code {
        ErrorCode::NoEntry => libc::ENOENT,
        ErrorCode::NotDirectory => libc::ENOTDIR,
        ErrorCode::Access => libc::EACCES,
        ErrorCode::NotPermitted => libc::EPERM,
        ErrorCode::Loop => libc::ELOOP,
        ErrorCode::NameTooLong => libc::ENAMETOOLONG,
        ErrorCode::Quota => libc::EDQUOT,
        ErrorCode::InsufficientMemory => libc::ENOMEM,
        _ => libc::EIO,
    })
}

/// Reports an error as libc does.
fn or_errno<T>(result: io::Result<T>, failed: T) -> T {
    result.unwrap_or_else(|error| {
        // SAFETY: `errno` is valid for the whole of the thread's life.
        unsafe { *libc::__errno_location() = error.raw_os_error().unwrap_or(libc::EIO) };
        failed
    })
}

/// # Safety
///
/// `path` is a C string that outlives the result.
unsafe fn to_str<'a>(path: *const c_char) -> io::Result<&'a str> {
    // SAFETY: the caller says so.
    let path = unsafe { CStr::from_ptr(path) }.to_str();
    path.map_err(|_| io::Error::from_raw_os_error(libc::EILSEQ))
}

fn stat(path: &str, follow: bool) -> io::Result<libc::stat> {
    let (root, way) = from_root(path)?;
    let flags = match follow {
        true => PathFlags::SYMLINK_FOLLOW,
        false => PathFlags::empty(),
    };
    let found = root.stat_at(flags, &way).map_err(to_io)?;
    let time = |time: Option<Datetime>| libc::timespec {
        tv_sec: time.map_or(0, |time| time.seconds as _),
        tv_nsec: time.map_or(0, |time| time.nanoseconds as _),
    };
    // SAFETY: all zeros is a valid `stat`.
    let mut stat: libc::stat = unsafe { mem::zeroed() };
    stat.st_mode = match found.type_ {
        DescriptorType::RegularFile => libc::S_IFREG | modes::get(path)?,
        // git tracks permissions only for regular files.
        DescriptorType::Directory => libc::S_IFDIR | 0o755,
        DescriptorType::SymbolicLink => libc::S_IFLNK | 0o777,
        _ => libc::S_IFCHR,
    };
    stat.st_size = found.size as _;
    stat.st_mtim = time(found.data_modification_timestamp);
    stat.st_ctim = time(found.status_change_timestamp);
    Ok(stat)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cohab_stat(path: *const c_char, out: *mut libc::stat, follow: c_int) -> c_int {
    // SAFETY: the caller keeps to the contract of `stat`.
    let result = unsafe {
        to_str(path)
            .and_then(|path| stat(path, follow != 0))
            .map(|found| out.write(found))
    };
    or_errno(result.map(|()| 0), -1)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cohab_chmod(path: *const c_char, mode: u32) -> c_int {
    // SAFETY: the caller keeps to the contract of `chmod`.
    let result = unsafe { to_str(path) }.and_then(|path| modes::set(path, mode & 0o7777));
    or_errno(result.map(|()| 0), -1)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cohab_open(path: *const c_char, flags: c_int, mode: u32) -> c_int {
    // SAFETY: the caller keeps to the contract of `open`.
    let (file, path) = unsafe { (libc::open(path, flags), to_str(path)) };
    // A new file already has what the umask leaves of 0o666.
    if file < 0 || flags & libc::O_CREAT == 0 || mode & 0o777 == 0o666 {
        return file;
    }
    let result = path.and_then(|path| modes::set(path, mode & 0o777 & !modes::umask()));
    if result.is_err() {
        // SAFETY: the file was opened above, and nobody else has it.
        unsafe { libc::close(file) };
    }
    or_errno(result.map(|()| file), -1)
}

pub fn open_directory(path: &str, flags: PathFlags) -> io::Result<Descriptor> {
    let (root, way) = from_root(path)?;
    root.open_at(flags, &way, OpenFlags::DIRECTORY, DescriptorFlags::READ)
        .map_err(to_io)
}

/// Each name in a directory, with whether it is a directory. `std` would also look each one up.
pub fn list(path: &str) -> io::Result<Vec<(String, bool)>> {
    let entries = open_directory(path, PathFlags::SYMLINK_FOLLOW)?.read_directory();
    let (entries, mut names) = (entries.map_err(to_io)?, Vec::new());
    while let Some(entry) = entries.read_directory_entry().map_err(to_io)? {
        names.push((entry.name, entry.type_ == DescriptorType::Directory));
    }
    Ok(names)
}

struct Listing {
    entries: DirectoryEntryStream,
    /// Room for the last `dirent` and its name, suitably aligned.
    last: Vec<u64>,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cohab_opendir(path: *const c_char) -> *mut Listing {
    // SAFETY: the caller keeps to the contract of `opendir`.
    let listing = unsafe { to_str(path) }.and_then(|path| {
        let entries = open_directory(path, PathFlags::SYMLINK_FOLLOW)?.read_directory();
        let (entries, last) = (entries.map_err(to_io)?, Vec::new());
        Ok(Box::into_raw(Box::new(Listing { entries, last })))
    });
    or_errno(listing, ptr::null_mut())
}

/// Fills in only the name, since libgit2 reads nothing else.
#[unsafe(no_mangle)]
extern "C" fn cohab_readdir(listing: &mut Listing) -> *mut libc::dirent {
    let next = listing.entries.read_directory_entry().map_err(to_io);
    let Some(entry) = or_errno(next, None) else {
        return ptr::null_mut();
    };
    let offset = mem::offset_of!(libc::dirent, d_name);
    listing.last.clear();
    listing.last.resize((offset + entry.name.len()) / 8 + 1, 0);
    let start = listing.last.as_mut_ptr().cast::<u8>();
    // SAFETY: `last` has room for the header, the name and a NUL.
    unsafe {
        start
            .add(offset)
            .copy_from(entry.name.as_ptr(), entry.name.len())
    };
    start.cast()
}

#[unsafe(no_mangle)]
extern "C" fn cohab_closedir(_listing: Option<Box<Listing>>) -> c_int {
    0
}
