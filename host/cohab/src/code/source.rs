//! A program's file, and a way to tell that it is unchanged without reading it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::shortage::io_shortage;
use crate::error::{Error, Result};

const MAX_MIB: u64 = 256;

/// Identifies one version of a file. Any change to the file changes it, since nobody can set a
/// ctime.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    device: u64,
    inode: u64,
    size: u64,
    changed: (i64, i64),
}

#[derive(Clone, Debug)]
pub(crate) struct SourceFile {
    pub path: PathBuf,
    pub identity: Identity,
}

impl SourceFile {
    pub fn find(path: &Path) -> Result<Self> {
        let metadata = fs::metadata(path).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => {
                Error::NotFound(format!("there is no program {}", path.display()))
            }
            _ => unreadable(path, cause),
        })?;
        let file = Self {
            path: path.to_owned(),
            identity: Identity {
                device: metadata.dev(),
                inode: metadata.ino(),
                size: metadata.size(),
                changed: (metadata.ctime(), metadata.ctime_nsec()),
            },
        };
        if !metadata.is_file() {
            return Err(file.invalid("is not a file"));
        }
        if metadata.size() > MAX_MIB << 20 {
            return Err(file.invalid(format!("is over the {MAX_MIB} MiB that a program may be")));
        }
        Ok(file)
    }

    pub(super) fn read(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let reserved = bytes.try_reserve_exact(self.identity.size as usize);
        (reserved.map_err(io::Error::from))
            .and_then(|()| File::open(&self.path))
            .and_then(|file| file.take(self.identity.size).read_to_end(&mut bytes))
            .map_err(|cause| unreadable(&self.path, cause))?;
        Ok(bytes)
    }

    /// The file's name without its extension.
    pub fn name(&self) -> String {
        let stem = self.path.file_stem().unwrap_or_default();
        stem.to_string_lossy().into_owned()
    }

    pub fn invalid(&self, complaint: impl std::fmt::Display) -> Error {
        Error::Invalid(format!("{} {complaint}", self.path.display()))
    }
}

fn unreadable(path: &Path, cause: io::Error) -> Error {
    let what = format!("read {}", path.display());
    io_shortage(&cause, &what).unwrap_or_else(|| Error::io(format!("cannot {what}"), cause))
}
