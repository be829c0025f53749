//! What a path holds, and whether it has changed since it was imported.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use sha2::{Digest as _, Sha256};

use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::image::Image;
use crate::import::Importer;
use crate::local::directory::{self, hash_metadata};
use crate::local::{archive, saved};
use crate::source::is_build_context;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Holds {
    Archive,
    SavedImage,
    RootFilesystem,
}

#[derive(Clone)]
pub(crate) struct LocalImage {
    pub path: PathBuf,
    holds: Holds,
    /// A hash of the metadata of the path itself, and of a saved image's index.
    pub stamp: Digest,
}

impl LocalImage {
    /// Takes a few system calls, however large the image is.
    pub fn inspect(path: &Path) -> Result<Self> {
        let opening = |cause| Error::opening(path, cause);
        let path = path.canonicalize().map_err(opening)?;
        let metadata = path.metadata().map_err(opening)?;
        let find = |name: &&str| path.join(name).symlink_metadata().ok();
        let indexes: Vec<Metadata> = saved::INDEXES.iter().filter_map(find).collect();
        let is_system = || ["bin", "usr"].iter().any(|name| find(name).is_some());
        let holds = if metadata.is_file() {
            Holds::Archive
        } else if !metadata.is_dir() {
            return Err(Error::invalid(
                "it is neither a regular file nor a directory",
            ));
        } else if is_build_context(&path) {
            return Err(Error::invalid(
                "it holds a Dockerfile; build it with `cohab image build`",
            ));
        } else if is_system() {
            Holds::RootFilesystem
        } else if !indexes.is_empty() {
            Holds::SavedImage
        } else {
            Holds::RootFilesystem
        };
        let mut hasher = Sha256::new();
        hasher.update(metadata.dev().to_le_bytes());
        for metadata in indexes.iter().chain([&metadata]) {
            hash_metadata(&mut hasher, metadata);
        }
        let stamp = Digest::finish(hasher);
        Ok(Self { path, holds, stamp })
    }

    /// The fingerprint, if it is known without walking a directory.
    pub fn quick_fingerprint(&self) -> Option<Digest> {
        (self.holds != Holds::RootFilesystem).then_some(self.stamp)
    }

    /// A hash that changes whenever the image does.
    pub fn fingerprint(&self, importer: Importer) -> Result<Digest> {
        match self.quick_fingerprint() {
            Some(fingerprint) => Ok(fingerprint),
            None => Ok(directory::survey(importer, &self.path)?.fingerprint),
        }
    }

    pub fn import(&self, importer: Importer) -> Result<Image> {
        match self.holds {
            Holds::Archive => archive::import(importer, &self.path),
            Holds::SavedImage => saved::import(importer, &saved::Directory(&self.path)),
            Holds::RootFilesystem => directory::import(importer, &self.path),
        }
    }
}
