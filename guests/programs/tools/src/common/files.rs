//! Paths, directories, and replacing a file in one step.

use std::ffi::{CString, c_char, c_int};
use std::fs::{self, File, FileType};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;

/// Keeps the spelling of `directory`, as GNU's tools do in their output.
pub fn join(directory: &str, name: &str) -> String {
    let slash = if directory.is_empty() || directory.ends_with('/') {
        ""
    } else {
        "/"
    };
    format!("{directory}{slash}{name}")
}

/// For a path that would count as the current directory when empty, as an unset variable is.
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

/// WASI has no permission bits. These are the ones that the tools show and archive.
pub fn assumed_mode(kind: FileType) -> u32 {
    match kind {
        _ if kind.is_symlink() => 0o777,
        _ if kind.is_dir() => 0o755,
        _ => 0o644,
    }
}

/// As in `ls -l`.
pub fn mode_text(kind: char, mode: u32) -> String {
    let bits = "rwxrwxrwx".chars().enumerate();
    let bits = bits.map(|(index, letter)| {
        if mode & (0o400 >> index) == 0 {
            '-'
        } else {
            letter
        }
    });
    std::iter::once(kind).chain(bits).collect()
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
    pub fn new(target: impl Into<PathBuf>) -> io::Result<Self> {
        let target = target.into();
        let draft = target.with_file_name(format!(".tmp{:016x}", RandomState::new().hash_one(())));
        let writer = BufWriter::with_capacity(64 * 1024, File::create_new(&draft)?);
        Ok(Self {
            target,
            draft,
            writer,
            committed: false,
        })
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
