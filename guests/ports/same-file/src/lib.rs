//! The part of `same-file` by which `walkdir` and `ignore` find a loop of links.

use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::path::Path;

/// An open file. Two are equal if they are the same file.
#[derive(Debug)]
pub struct Handle {
    file: File,
    identity: (libc::dev_t, libc::ino_t),
}

impl Handle {
    pub fn from_path(path: impl AsRef<Path>) -> io::Result<Self> {
        let file = File::open(path)?;
        let mut status = MaybeUninit::uninit();
        // SAFETY: the descriptor is open, and `fstat` fills in `status` if it succeeds.
        let status = unsafe {
            if libc::fstat(file.as_raw_fd(), status.as_mut_ptr()) != 0 {
                return Err(io::Error::last_os_error());
            }
            status.assume_init()
        };
        let identity = (status.st_dev, status.st_ino);
        Ok(Self { file, identity })
    }

    /// Always fails, since WASI's stdout is a stream and no file.
    pub fn stdout() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn as_file(&self) -> &File {
        &self.file
    }
}

impl PartialEq for Handle {
    fn eq(&self, other: &Self) -> bool {
        self.identity == other.identity
    }
}

impl Eq for Handle {}
