//! Compiled code on disk, shared between processes. The directory is flat:
//!
//! - `KEY.code` is the code for one program's content and one engine. It is mapped, never read.
//! - `KEY.sum` is its checksum, and the lock of whoever builds it.
//! - `KEY.link` points from a file's [`Identity`] to its code, so a warm start hashes nothing.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use rustix::fs::{Mode, OFlags};
use wasmtime::Engine;
use wasmtime::component::Component;

use super::ownership::{check_directory, check_file};
use super::shortage::shortage;
use super::source::Identity;
use crate::error::Result;

/// Raise this whenever a change makes the same program compile to different code.
const FORMAT: u32 = 2;
const MAX_BYTES: u64 = 2 << 30;

/// The directory that has a path for each open descriptor. wasmtime maps components only by path.
const OPEN_FILES: &str = match cfg!(target_os = "linux") {
    true => "/proc/self/fd",
    false => "/dev/fd",
};

/// How long to wait for another process to compile a program of `bytes`. That process may have been
/// suspended, and compiling twice only wastes time.
fn lock_timeout(bytes: usize) -> Duration {
    Duration::from_secs((5 + 5 * (bytes as u64 >> 20)).min(120))
}

/// The mtime that marks a code file as verified. Any write to the file changes it.
fn seal() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1)
}

#[derive(Debug)]
pub(crate) struct Cache {
    dir: PathBuf,
    engine: Engine,
}

/// The place for one program's code, locked against other builders where that is possible.
pub(super) struct Slot<'a> {
    cache: &'a Cache,
    code: PathBuf,
    _lock: Option<File>,
}

impl Cache {
    /// None for a user with no cache directory.
    pub fn locate(chosen_dir: Option<PathBuf>, engine: &Engine) -> Option<Self> {
        let from_env = std::env::var_os("COHAB_CACHE_DIR").filter(|dir| !dir.is_empty());
        let dir = chosen_dir
            .or(from_env.map(Into::into))
            .or_else(|| Some(dirs::cache_dir()?.join("cohab")))?;
        Some(Self {
            dir: std::path::absolute(dir).ok()?,
            engine: engine.clone(),
        })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The code that was last built from this very file.
    pub(super) fn recall(&self, identity: Identity) -> Result<Option<Component>> {
        let target = fs::read_link(self.link(identity)).unwrap_or_default();
        target
            .file_name()
            .map_or(Ok(None), |name| self.load(&self.dir.join(name)))
    }

    /// Locks the cache entry for `wasm`, waiting a limited time if another process is building it.
    pub(super) fn slot(&self, wasm: &[u8]) -> Slot<'_> {
        let key = blake3::Hasher::new()
            .update(&self.fingerprint(()).to_le_bytes())
            .update(wasm)
            .finalize();
        let code = self.dir.join(format!("{key}.code"));
        let lock = || {
            self.create_dir()?;
            let sum = code.with_extension("sum");
            let file = File::options().append(true).create(true).open(sum)?;
            lock_within(file, lock_timeout(wasm.len()))
        };
        Slot {
            cache: self,
            _lock: lock().ok(),
            code,
        }
    }

    fn create_dir(&self) -> io::Result<()> {
        let mut builder = DirBuilder::new();
        builder.recursive(true).mode(0o700).create(&self.dir)?;
        check_directory(&self.dir)
    }

    fn fingerprint(&self, of: impl Hash) -> u64 {
        let mut hasher = DefaultHasher::new();
        let engine = self.engine.precompile_compatibility_hash();
        (FORMAT, env!("CARGO_PKG_VERSION"), engine, of).hash(&mut hasher);
        hasher.finish()
    }

    fn link(&self, identity: Identity) -> PathBuf {
        self.dir
            .join(format!("{:016x}.link", self.fingerprint(identity)))
    }

    /// None if the entry is missing or unusable, so that it is built again.
    fn load(&self, code: &Path) -> Result<Option<Component>> {
        self.map(code).map(Some).or_else(|cause| {
            tracing::debug!("cannot load {}: {cause:#}", code.display());
            shortage(&cause, format_args!("load {}", code.display())).map_or(Ok(None), Err)
        })
    }

    fn map(&self, code: &Path) -> wasmtime::Result<Component> {
        check_directory(&self.dir)?;
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(code, flags, Mode::empty())?);
        let metadata = file.metadata()?;
        check_file(code, &metadata)?;
        if metadata.modified()? != seal() {
            // The file was either damaged or copied by a tool that drops mtimes. The checksum tells
            // which.
            let actual = blake3::Hasher::new().update_reader(&file)?.finalize();
            if fs::read(code.with_extension("sum"))? != actual.to_hex().as_bytes() {
                wasmtime::bail!("{} is damaged", code.display());
            }
            file.set_modified(seal()).ok();
        }
        let checked = format!("{OPEN_FILES}/{}", file.as_raw_fd());
        // SAFETY: this is code that cohab compiled. Only this user or root can write the open file
        // and the directories above it, no sandbox whose guests could is created, the seal or the
        // checksum shows it to be intact, and entries are replaced by renaming, never in place.
        unsafe { Component::deserialize_file(&self.engine, checked) }
    }

    /// Removes the oldest code over the size limit, and the links that lead nowhere.
    fn prune(&self) -> io::Result<()> {
        let entries = fs::read_dir(&self.dir)?.flatten().map(|entry| entry.path());
        let paths: Vec<_> = entries.collect();
        let having = |extension: &'static str| {
            let matches = move |path: &&PathBuf| path.extension() == Some(extension.as_ref());
            paths.iter().filter(matches)
        };
        let mut codes: Vec<_> = having("code")
            .filter(|code| code.with_extension("sum").exists())
            .filter_map(|code| Some((code.metadata().ok()?, code)))
            .collect();
        codes.sort_by_key(|(metadata, _)| -metadata.ctime());
        let mut total = 0;
        for (metadata, code) in codes {
            total += metadata.len();
            if total > MAX_BYTES {
                fs::remove_file(code)?;
                fs::remove_file(code.with_extension("sum"))?;
            }
        }
        let is_stale = |link: &&PathBuf| {
            let is_ours = |to: PathBuf| to.extension() == Some("code".as_ref());
            link.read_link().is_ok_and(is_ours) && !link.exists()
        };
        having("link")
            .filter(is_stale)
            .try_for_each(fs::remove_file)
    }
}

impl Slot<'_> {
    pub fn load(&self) -> Result<Option<Component>> {
        self.cache.load(&self.code)
    }

    pub fn store(&self, code: &[u8]) -> io::Result<()> {
        self.cache.create_dir()?;
        let mut file = tempfile::NamedTempFile::new_in(&self.cache.dir)?;
        file.write_all(code)?;
        // Let everyone read it: a container image is often built by root and run by another user.
        let readable = std::os::unix::fs::PermissionsExt::from_mode(0o644);
        file.as_file().set_permissions(readable)?;
        file.as_file().set_modified(seal())?;
        file.as_file().sync_all()?;
        let sum = blake3::hash(code).to_hex();
        fs::write(self.code.with_extension("sum"), sum.as_bytes())?;
        file.persist(&self.code)?;
        self.cache.prune().ok();
        Ok(())
    }

    /// Lets [`Cache::recall`] find this code. Failing only costs the next start a hash.
    pub fn remember(&self, identity: Identity) {
        let link = self.cache.link(identity);
        fs::remove_file(&link).ok();
        symlink(self.code.file_name().unwrap_or_default(), link).ok();
    }
}

/// Polls, since the system's own wait has no timeout.
fn lock_within(file: File, timeout: Duration) -> io::Result<File> {
    let deadline = Instant::now() + timeout;
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(10));
            }
            locked => return Ok(locked.map(|()| file)?),
        }
    }
}
