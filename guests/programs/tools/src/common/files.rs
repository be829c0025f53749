//! Paths, directories, and replacing a file in one step.

use std::ffi::{CString, c_char, c_int};
use std::fs::{self, File, FileType};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::mem::MaybeUninit;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use cohab_guest::modes;

/// Keeps the spelling of `directory`, as GNU's tools do in their output.
pub fn join(directory: &str, name: &str) -> String {
    let slash = if directory.is_empty() || directory.ends_with('/') {
        ""
    } else {
        "/"
    };
    format!("{directory}{slash}{name}")
}

/// Refuses an empty path, such as an unset variable gives, which would mean the current directory.
pub fn non_empty(path: &str) -> io::Result<&str> {
    if path.is_empty() {
        Err(io::Error::from_raw_os_error(libc::ENOENT))
    } else {
        Ok(path)
    }
}

pub fn base_name(path: &str) -> &str {
    path.rsplit('/')
        .find(|part| !part.is_empty())
        .unwrap_or(path)
}

/// Whether a name from an archive could lead out of the directory that it is extracted to.
pub fn has_parent_step(path: &str) -> bool {
    path.split('/').any(|part| part == "..")
}

/// Sorted by name, so that the same tree always gives the same output.
pub fn list(directory: &str) -> io::Result<Vec<(String, FileType)>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        entries.push((
            entry.file_name().to_string_lossy().into_owned(),
            entry.file_type()?,
        ));
    }
    entries.sort_unstable_by(|left, right| left.0.cmp(&right.0));
    Ok(entries)
}

pub fn create_parents(path: &str) -> io::Result<()> {
    Path::new(path).parent().map_or(Ok(()), fs::create_dir_all)
}

#[allow(deprecated, reason = "its replacement is not stable on WASI")]
pub fn symlink(target: &str, path: &str) -> io::Result<()> {
    fs::soft_link(target, path)
}

/// Whether following `path` leads back to a directory that `path` itself passes through.
pub fn is_loop(path: &str) -> bool {
    let Ok(target) = fs::canonicalize(path) else {
        return false;
    };
    let mut parents = Path::new(path).ancestors().skip(1);
    parents.any(|parent| fs::canonicalize(parent).is_ok_and(|parent| parent == target))
}

/// For what stable Rust does not show of a file on WASI.
pub fn status(path: &str, follows_link: bool) -> io::Result<libc::stat> {
    let (path, mut status) = (CString::new(path)?, MaybeUninit::uninit());
    let stat = if follows_link {
        libc::stat
    } else {
        libc::lstat
    };
    // SAFETY: `path` is NUL-terminated, and a call that returns 0 has filled in `status`.
    let status =
        unsafe { (stat(path.as_ptr(), status.as_mut_ptr()) == 0).then(|| status.assume_init()) };
    status.ok_or_else(io::Error::last_os_error)
}

/// The mode of the link itself if `kind` says that it is one.
pub fn mode(path: &str, kind: FileType) -> io::Result<u32> {
    if kind.is_symlink() {
        modes::get_link(path)
    } else {
        modes::get(path)
    }
}

/// Also succeeds on a file system whose one fixed mode is the one asked for.
pub fn set_mode(path: impl AsRef<Path>, mode: u32) -> io::Result<()> {
    modes::set(&path, mode).or_else(|error| match modes::get(&path) {
        Ok(present) if present == mode => Ok(()),
        _ => Err(error),
    })
}

unsafe extern "C" {
    fn fnmatch(pattern: *const c_char, name: *const c_char, flags: c_int) -> c_int;
}

/// A shell pattern in which `*` also matches `/` and a leading dot.
pub struct Glob(CString);

impl Glob {
    pub fn new(pattern: &str) -> Result<Self> {
        Ok(Self(CString::new(pattern)?))
    }

    pub fn matches(&self, name: &str) -> bool {
        // SAFETY: both are NUL-terminated strings that outlive the call.
        CString::new(name)
            .is_ok_and(|name| unsafe { fnmatch(self.0.as_ptr(), name.as_ptr(), 0) } == 0)
    }

    /// Whether it matches the path, or what follows any of its slashes.
    pub fn matches_tail(&self, path: &str) -> bool {
        self.matches(path)
            || path
                .match_indices('/')
                .any(|(at, _)| self.matches(&path[at + 1..]))
    }
}

/// New contents for a file. Others see the old file until [`commit`](Self::commit), and keep it
/// if that never happens.
pub struct Replacement {
    target: PathBuf,
    draft: PathBuf,
    writer: BufWriter<File>,
    committed: bool,
}

impl Replacement {
    /// It keeps the mode of the file that it replaces, if there is one.
    pub fn new(target: impl Into<PathBuf>) -> io::Result<Self> {
        let target = target.into();
        let mode = match modes::get(&target) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            found => Some(found?),
        };
        Self::with_mode(target, mode)
    }

    /// Without a mode, it gets that of any new file.
    pub fn with_mode(target: impl Into<PathBuf>, mode: Option<u32>) -> io::Result<Self> {
        let target = target.into();
        let draft = target.with_file_name(format!(".tmp{:016x}", RandomState::new().hash_one(())));
        let writer = BufWriter::with_capacity(64 * 1024, File::create_new(&draft)?);
        let replacement = Self {
            target,
            draft,
            writer,
            committed: false,
        };
        // Set the mode before the first write, so that private contents are never exposed.
        if let Some(mode) = mode {
            set_mode(&replacement.draft, mode)?;
        }
        Ok(replacement)
    }

    pub fn set_modified(&mut self, time: SystemTime) -> io::Result<()> {
        self.writer.flush()?;
        self.writer.get_ref().set_modified(time)
    }

    pub fn commit(mut self) -> io::Result<()> {
        self.writer.flush()?;
        fs::rename(&self.draft, &self.target)?;
        self.committed = true;
        Ok(())
    }
}

impl Write for Replacement {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

impl Seek for Replacement {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.writer.seek(position)
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        if !self.committed {
            // The failure that led here is the one to report.
            let _ = fs::remove_file(&self.draft);
        }
    }
}
