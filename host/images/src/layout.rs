//! The store on disk, and the only ways to change it.
//!
//! ```text
//! format                   the version of all this
//! layers/DIFF_ID/          fs/ is the unpacked layer, `listing` describes its entries, and
//!                          `skeleton` is the rest of its tar stream
//! images/DIGEST/           config.json, image.json, `attributes`, and sometimes a last layer, fs/
//! components/DIGEST/       component.wasm
//! names/HASH_OF_NAME       what a reference, a path or a cache's key stands for
//! tmp/                     work under way
//! ```
//!
//! Everything is made in `tmp` and enters by one rename, and leaves by a rename back. So a process
//! that dies leaves only an unlocked directory in `tmp`, which the next one removes.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind as IoKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::digest::Digest;
use crate::error::{Error, ErrorKind, InStore, Result, quote};
use crate::job::Job;
use crate::lock::{Lock, if_present};

const FORMAT_FILE: &str = "format";
const FORMAT: &str = "cohab image store 1";
pub(crate) const CLAIM_POLL: Duration = Duration::from_millis(20);

/// The directory, in a layer's or an image's, that an overlay mounts.
pub(crate) const FILES: &str = "fs";
/// An empty file in the directory of a layer that has hard links.
pub(crate) const HARD_LINKS_FILE: &str = "hard-links";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Area {
    Layers,
    Images,
    Components,
    Names,
}

pub(crate) struct Layout {
    root: PathBuf,
}

impl Layout {
    /// Opens the store at `root`, and makes it if the directory is missing or empty.
    pub fn open(root: &Path) -> Result<Self> {
        let mut private = DirBuilder::new();
        private.recursive(true).mode(0o700);
        private.create(root).in_store(root)?;
        let root = root.canonicalize().in_store(root)?;
        let metadata = root.metadata().in_store(&root)?;
        if metadata.uid() != rustix::process::geteuid().as_raw() {
            return Err(refuse(&root, "it belongs to another user"));
        }
        check_format(&root)?;
        // Mode 0700 is what keeps the machine's other users from running an image's set-id files.
        if metadata.mode() & 0o7777 != 0o700 {
            fs::set_permissions(&root, Permissions::from_mode(0o700)).in_store(&root)?;
        }
        for name in ["layers", "images", "components", "names", "tmp"] {
            private.create(root.join(name)).in_store(&root)?;
        }
        Ok(Self { root })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    fn area(&self, area: Area) -> PathBuf {
        self.root.join(match area {
            Area::Layers => "layers",
            Area::Images => "images",
            Area::Components => "components",
            Area::Names => "names",
        })
    }

    fn tmp(&self) -> PathBuf {
        self.root.join("tmp")
    }

    pub fn path(&self, area: Area, digest: Digest) -> PathBuf {
        self.area(area).join(digest.hex())
    }

    pub fn digests(&self, area: Area) -> Result<Vec<Digest>> {
        let names = children(&self.area(area))?;
        let digest = |path: &PathBuf| Digest::from_hex(path.file_name()?.to_str()?);
        Ok(names.iter().filter_map(digest).collect())
    }

    /// A new, empty directory to work in.
    pub fn stage(&self) -> Result<Staging> {
        let tmp = self.tmp();
        loop {
            let path = tempfile::tempdir_in(&tmp).in_store(&tmp)?.keep();
            // Try again if a sweep removed the directory before it was locked.
            if let Some(lock) = Lock::shared(&path)? {
                let tree = Tree(Some(path.clone()));
                return Ok(Staging { path, tree, lock });
            }
        }
    }

    /// Waits until no other process is importing `name`, so that the work is done once.
    pub fn claim(&self, name: &str, job: &Job) -> Result<Staging> {
        loop {
            if let Some(claim) = self.try_claim(name)? {
                return Ok(claim);
            }
            job.check()?;
            std::thread::sleep(CLAIM_POLL);
        }
    }

    /// Like [`Self::claim`], but returns `None` instead of waiting.
    pub fn try_claim(&self, name: &str) -> Result<Option<Staging>> {
        let path = self.tmp().join(Digest::of(name).hex());
        match fs::create_dir(&path) {
            Err(error) if error.kind() == IoKind::AlreadyExists => {}
            made => made.in_store(&path)?,
        }
        Ok(Lock::try_exclusive(&path)?.map(|lock| {
            let tree = Tree(Some(path.clone()));
            Staging { path, tree, lock }
        }))
    }

    /// Takes the directory at `path`, which `lock` holds exclusively, out of the store. It is
    /// deleted when the result is dropped.
    pub fn withdraw(&self, path: &Path, lock: Lock) -> Result<Staging> {
        let staging = self.stage()?;
        fs::rename(path, staging.path.join("removed")).in_store(path)?;
        drop(lock);
        Ok(staging)
    }

    /// Removes what dead processes left behind.
    pub fn sweep(&self) -> Result<()> {
        for path in children(&self.tmp())? {
            if let Some(_lock) = Lock::try_exclusive(&path)? {
                remove_tree(&path).in_store(&path)?;
            }
        }
        Ok(())
    }
}

fn check_format(root: &Path) -> Result<()> {
    let path = root.join(FORMAT_FILE);
    if !path.exists() {
        let is_foreign = |child: &PathBuf| {
            let name = child.file_name().unwrap_or_default().to_string_lossy();
            !name.starts_with(FORMAT_FILE) && name != "lost+found"
        };
        if !children(root)?.iter().any(is_foreign) {
            let mut file =
                tempfile::NamedTempFile::with_prefix_in(FORMAT_FILE, root).in_store(root)?;
            writeln!(file, "{FORMAT}").in_store(&path)?;
            file.persist(&path).in_store(&path)?;
        }
    }
    // Read in any case, since another process may have made the store meanwhile.
    match if_present(fs::read_to_string(&path)).in_store(&path)? {
        Some(format) if format.trim_end() == FORMAT => Ok(()),
        Some(format) => {
            let format = quote(format.trim_end());
            let why = format!("its format is {format}, and this cohab reads \"{FORMAT}\"");
            Err(refuse(root, &why))
        }
        None => Err(refuse(root, "it holds other files")),
    }
}

fn refuse(root: &Path, why: &str) -> Error {
    let root = quote(root);
    let message = format_args!(
        "cannot use {root} as the image store: {why}; set COHAB_STORE to another directory"
    );
    Error::new(ErrorKind::Store, message)
}

fn children(directory: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(directory).in_store(directory)?;
    let paths = entries.map(|entry| entry.map(|entry| entry.path()));
    paths.collect::<io::Result<_>>().in_store(directory)
}

/// A locked directory in `tmp`, which is deleted on drop unless it is published.
pub(crate) struct Staging {
    path: PathBuf,
    // Declared before the lock, so that the deletion happens under it.
    tree: Tree,
    lock: Lock,
}

impl Staging {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<()> {
        let path = self.path.join(name);
        fs::write(&path, content).in_store(&path)
    }

    /// Moves the directory to `target`, and returns a shared lock on that. If another process got
    /// there first, its copy is the same and is kept.
    pub fn publish(mut self, target: &Path) -> Result<Lock> {
        loop {
            match fs::rename(&self.path, target).map_err(|error| (error.kind(), error)) {
                Ok(()) => {
                    self.tree.0 = None;
                    return Ok(self.lock);
                }
                Err((IoKind::DirectoryNotEmpty | IoKind::AlreadyExists, _)) => {
                    if let Some(lock) = Lock::shared(target)? {
                        return Ok(lock);
                    }
                }
                Err((_, error)) => return Err(Error::store(target, error)),
            }
        }
    }
}

/// Deletes a directory on drop.
struct Tree(Option<PathBuf>);

impl Drop for Tree {
    fn drop(&mut self) {
        // What cannot be deleted now is left to the next sweep, which reports the failure.
        let _ = self.0.as_deref().map(remove_tree);
    }
}

/// Like `remove_dir_all`, but an image's directories need not be readable or writable.
fn remove_tree(directory: &Path) -> io::Result<()> {
    fs::set_permissions(directory, Permissions::from_mode(0o700))?;
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_tree(&entry.path())?;
        } else {
            fs::remove_file(entry.path())?;
        }
    }
    fs::remove_dir(directory)
}
