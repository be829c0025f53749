//! A build's context: a directory, without what its `.dockerignore` leaves out.

use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::files::{Files, Listable, Node};
use super::patterns::Ignore;
use crate::error::{Error, Result};
use crate::layer::listing::{Entry, Kind};
use crate::layout::Layout;
use crate::lock::if_present;

pub(super) struct Context {
    root: PathBuf,
    ignore: Ignore,
    /// The image store. It is left out if it is inside the context, since copying changes it.
    store: PathBuf,
}

impl Context {
    pub fn open(layout: &Layout, root: &Path, ignore: &str) -> Result<Self> {
        Ok(Self {
            root: root.canonicalize().map_err(|it| Error::opening(root, it))?,
            ignore: Ignore::parse(ignore)?,
            store: layout.root().to_owned(),
        })
    }

    fn metadata(&self, path: &Path) -> Result<Option<Metadata>> {
        let on_disk = self.root.join(path);
        let found = if_present(on_disk.symlink_metadata());
        let found = found.map_err(|cause| Error::opening(&on_disk, cause))?;
        Ok(found.filter(|_| on_disk != self.store))
    }

    /// Whether `path` is kept, or is a directory in which an exception keeps something.
    fn keeps(&self, path: &Path) -> Result<bool> {
        let mut pending = vec![path.to_owned()];
        while let Some(path) = pending.pop() {
            if !self.ignore.excludes(&path) {
                return Ok(true);
            }
            if self.ignore.may_keep_below(&path)
                && self.metadata(&path)?.is_some_and(|it| it.is_dir())
            {
                pending.extend(self.names(&path)?.iter().map(|name| path.join(name)));
            }
        }
        Ok(false)
    }
}

impl Files for Context {
    fn node(&self, path: &Path) -> Result<Option<Node>> {
        if !self.keeps(path)? {
            return Ok(None);
        }
        let Some(metadata) = self.metadata(path)? else {
            return Ok(None);
        };
        let kind = match metadata.file_type() {
            it if it.is_dir() => Kind::Directory,
            it if it.is_file() => Kind::File,
            it if it.is_symlink() => Kind::Symlink,
            it if it.is_fifo() => Kind::Fifo,
            // A socket or a device means nothing in another machine's files.
            _ => return Ok(None),
        };
        let entry = Entry {
            kind,
            mode: metadata.mode() & 0o7777,
            mtime: (
                metadata.mtime(),
                metadata.mtime_nsec().try_into().unwrap_or(0),
            ),
            ..Entry::IMPLIED
        };
        Node::on_disk(entry, &self.root, path, &metadata).map(Some)
    }
}

impl Listable for Context {
    fn names(&self, directory: &Path) -> Result<Vec<OsString>> {
        let on_disk = self.root.join(directory);
        let list = || -> io::Result<Vec<_>> {
            fs::read_dir(&on_disk)?
                .map(|it| Ok(it?.file_name()))
                .collect()
        };
        let mut names = list().map_err(|cause| Error::opening(&on_disk, cause))?;
        names.sort();
        Ok(names)
    }
}
