//! What WASI knows about a file. `std` hides its identity and its links on this target.

use std::ffi::CString;
use std::io;
use std::path::Path;

use cohab_guest::modes;
use wasip2::filesystem::preopens::get_directories;
use wasip2::filesystem::types::{DescriptorType, PathFlags};

/// A device and an inode.
pub type Identity = (u64, u64);

#[derive(Clone, Copy)]
pub struct Status(pub libc::stat);

fn c_string(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_encoded_bytes())?)
}

fn check(result: i32) -> io::Result<()> {
    if result == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}

/// wasi-libc gives a FIFO no type, just like a socket.
fn type_in_wasi(path: &Path) -> Option<DescriptorType> {
    let (root, _) = get_directories()
        .into_iter()
        .find(|(_, name)| name == "/")?;
    let path = std::env::current_dir().ok()?.join(path);
    let path = path.to_str()?.trim_start_matches('/');
    Some(root.stat_at(PathFlags::SYMLINK_FOLLOW, path).ok()?.type_)
}

impl Status {
    pub fn of(path: &Path, follows_links: bool) -> io::Result<Self> {
        let (name, ask) = (
            c_string(path)?,
            if follows_links {
                libc::stat
            } else {
                libc::lstat
            },
        );
        // SAFETY: all zeros is a valid `stat`, and `name` is a C string.
        let mut status = unsafe {
            let mut status = std::mem::zeroed();
            check(ask(name.as_ptr(), &mut status)).map(|()| Self(status))
        }?;
        if status.is(0) && type_in_wasi(path) == Some(DescriptorType::Fifo) {
            status.0.st_mode |= libc::S_IFIFO;
        }
        Ok(status)
    }

    pub fn is(&self, kind: libc::mode_t) -> bool {
        self.0.st_mode & libc::S_IFMT == kind
    }

    pub fn identity(&self) -> Identity {
        (self.0.st_dev, self.0.st_ino)
    }

    pub fn size(&self) -> u64 {
        self.0.st_size as u64
    }

    pub fn modified(&self) -> (i64, i64) {
        (self.0.st_mtim.tv_sec, self.0.st_mtim.tv_nsec.into())
    }

    /// WASI does not say, so this is what a disk with 4 KiB blocks would use.
    pub fn disk_usage(&self) -> u64 {
        if self.is(libc::S_IFLNK) {
            0
        } else {
            self.size().next_multiple_of(4096)
        }
    }

    /// The mode's `0o7777` bits. `path` is the path that this status was read from.
    pub fn permissions(&self, path: &Path) -> io::Result<u32> {
        match self.is(libc::S_IFLNK) {
            true => modes::get_link(path),
            false => modes::get(path),
        }
    }

    /// What `ls` shows before the permissions, the words of `stat`, and the bits on Linux.
    pub fn kind(&self) -> (char, &'static str, u32) {
        match self.0.st_mode & libc::S_IFMT {
            libc::S_IFDIR => ('d', "directory", 0o040000),
            libc::S_IFLNK => ('l', "symbolic link", 0o120000),
            libc::S_IFREG if self.size() == 0 => ('-', "regular empty file", 0o100000),
            libc::S_IFREG => ('-', "regular file", 0o100000),
            libc::S_IFCHR => ('c', "character special file", 0o020000),
            libc::S_IFBLK => ('b', "block special file", 0o060000),
            // The host gives a socket no type.
            0 => ('s', "socket", 0o140000),
            _ => ('p', "fifo", 0o010000),
        }
    }

    /// Such as `-rw-r--r--`.
    pub fn mode_letters(&self, path: &Path) -> io::Result<String> {
        let letters = permission_letters(self.permissions(path)?);
        Ok(format!("{}{letters}", self.kind().0))
    }

    pub fn copy_times_to(&self, path: &Path) -> io::Result<()> {
        let (path, times) = (c_string(path)?, [self.0.st_atim, self.0.st_mtim]);
        // Through a link, unless it is a link that was copied.
        let flags = if self.is(libc::S_IFLNK) {
            libc::AT_SYMLINK_NOFOLLOW
        } else {
            0
        };
        // SAFETY: `path` is a C string, and `times` has the two entries that are read.
        check(unsafe { libc::utimensat(libc::AT_FDCWD, path.as_ptr(), times.as_ptr(), flags) })
    }
}

/// Such as `rwxr-xr-t`.
pub fn permission_letters(mode: u32) -> String {
    let letters = "rwxrwxrwx".char_indices().map(|(index, letter)| {
        let is_set = mode & 0o400 >> index != 0;
        let is_special = letter == 'x' && mode & 0o4000 >> (index / 3) != 0;
        let special = if index == 8 { 't' } else { 's' };
        match (is_special, is_set) {
            (true, true) => special,
            (true, false) => special.to_ascii_uppercase(),
            (false, true) => letter,
            (false, false) => '-',
        }
    });
    letters.collect()
}

#[expect(deprecated, reason = "its replacement is not stable on WASI")]
pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    std::fs::soft_link(target, link)
}

/// The names in a directory, in order.
pub fn names_in(directory: &Path) -> io::Result<Vec<std::ffi::OsString>> {
    let entries = std::fs::read_dir(directory)?.map(|entry| Ok(entry?.file_name()));
    let mut names = entries.collect::<io::Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}
