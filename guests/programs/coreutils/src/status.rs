//! What WASI knows about a file. `std` hides its identity and its links on this target.

use std::ffi::CString;
use std::io::{self, Read};
use std::path::Path;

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

impl Status {
    pub fn of(path: &Path, follows_links: bool) -> io::Result<Self> {
        let (path, ask) = (
            c_string(path)?,
            if follows_links {
                libc::stat
            } else {
                libc::lstat
            },
        );
        // SAFETY: all zeros is a valid `stat`, and `path` is a C string.
        unsafe {
            let mut status = std::mem::zeroed();
            check(ask(path.as_ptr(), &mut status)).map(|()| Self(status))
        }
    }

    pub fn is(&self, kind: libc::mode_t) -> bool {
        self.0.st_mode & libc::S_IFMT == kind
    }

    pub fn identity(&self) -> (u64, u64) {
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

    /// WASI has no modes. As in the shell, a script counts as executable.
    pub fn permissions(&self, path: &Path) -> u32 {
        let mut start = [0; 2];
        if self.is(libc::S_IFREG) {
            _ = std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start));
        }
        match () {
            () if self.is(libc::S_IFLNK) => 0o777,
            () if self.is(libc::S_IFDIR) || start == *b"#!" => 0o755,
            () => 0o644,
        }
    }

    /// Such as `-rw-r--r--`.
    pub fn mode_letters(&self, path: &Path) -> String {
        let kind = match self.0.st_mode & libc::S_IFMT {
            libc::S_IFDIR => 'd',
            libc::S_IFLNK => 'l',
            libc::S_IFREG => '-',
            _ => 'c',
        };
        let permissions = self.permissions(path);
        let letters = "rwxrwxrwx".char_indices().map(|(index, letter)| {
            let is_set = permissions & 0o400 >> index != 0;
            if is_set { letter } else { '-' }
        });
        [kind].into_iter().chain(letters).collect()
    }

    pub fn copy_times_to(&self, path: &Path) -> io::Result<()> {
        let (path, times) = (c_string(path)?, [self.0.st_atim, self.0.st_mtim]);
        // SAFETY: `path` is a C string, and `times` has the two entries that are read.
        check(unsafe {
            libc::utimensat(
                libc::AT_FDCWD,
                path.as_ptr(),
                times.as_ptr(),
                libc::AT_SYMLINK_NOFOLLOW,
            )
        })
    }
}

pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    let (target, link) = (c_string(target)?, c_string(link)?);
    // SAFETY: both are C strings.
    check(unsafe { libc::symlink(target.as_ptr(), link.as_ptr()) })
}

/// The names in a directory, in order.
pub fn names_in(directory: &Path) -> io::Result<Vec<std::ffi::OsString>> {
    let entries = std::fs::read_dir(directory)?.map(|entry| Ok(entry?.file_name()));
    let mut names = entries.collect::<io::Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}
