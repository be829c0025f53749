//! What each reference, path and key of the cache stands for.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::error::{InStore, Result};
use crate::layout::{Area, Layout};
use crate::lock::if_present;

/// How long `prune` spares a cached image after its last use.
const CACHE_LIFE: Duration = Duration::from_secs(7 * 24 * 60 * 60);
/// How long `prune` spares an unnamed snapshot, so that its maker can start a sandbox from it.
const UNNAMED_LIFE: Duration = Duration::from_secs(60 * 60);

/// How an image got a name.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Origin {
    /// It was pulled or imported.
    #[default]
    Fetched,
    /// It was made here, so no registry is asked for this name.
    Local,
    /// It was made for a key of the cache, at this time.
    Cached(SystemTime),
    /// It is a snapshot that was given no name.
    Unnamed,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Name {
    /// A whole reference, an absolute path, or `oci://` and a reference. Internal names contain a
    /// space, which no reference can.
    pub name: String,
    pub digest: Digest,
    /// For a path, a hash of its files' sizes, times and inodes when it was imported.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<Digest>,
    #[serde(default)]
    pub origin: Origin,
}

impl Name {
    pub fn new(name: &str, digest: Digest, fingerprint: Option<Digest>) -> Self {
        Self {
            name: name.to_owned(),
            digest,
            fingerprint,
            origin: Origin::Fetched,
        }
    }

    pub fn made_here(name: &str, digest: Digest, origin: Origin) -> Self {
        Self {
            origin,
            ..Self::new(name, digest, None)
        }
    }

    /// Whether users know the image by it.
    pub fn is_visible(&self) -> bool {
        matches!(self.origin, Origin::Fetched | Origin::Local)
    }

    /// A local name belongs to no registry, so it is shown without the one that is implied.
    pub fn shown(&self) -> &str {
        let implied = ["docker.io/library/", "docker.io/"].into_iter();
        let mut short = implied.filter_map(|prefix| self.name.strip_prefix(prefix));
        let short = short.next().filter(|_| self.origin == Origin::Local);
        short.unwrap_or(&self.name)
    }

    /// Whether it no longer keeps its image from being pruned.
    pub fn has_lapsed(&self, layout: &Layout) -> bool {
        let life = match self.origin {
            Origin::Cached(_) => CACHE_LIFE,
            Origin::Unnamed => UNNAMED_LIFE,
            Origin::Fetched | Origin::Local => {
                let path = Path::new(&self.name);
                return path.is_absolute() && path.try_exists().is_ok_and(|exists| !exists);
            }
        };
        let used = fs::metadata(self.path(layout)).and_then(|record| record.modified());
        used.is_ok_and(|used| used.elapsed().is_ok_and(|age| age > life))
    }

    /// Records a use, by updating the modification time of the name's file.
    pub fn touch(&self, layout: &Layout) -> Result<()> {
        let path = self.path(layout);
        let touched = File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        if_present(touched).in_store(&path).map(drop)
    }

    fn path(&self, layout: &Layout) -> PathBuf {
        layout.path(Area::Names, Digest::of(&self.name))
    }

    pub fn find(layout: &Layout, name: &str) -> Result<Option<Self>> {
        Self::read(layout, Digest::of(name))
    }

    pub fn all(layout: &Layout) -> Result<Vec<Self>> {
        let keys = layout.digests(Area::Names)?.into_iter();
        let names = keys.filter_map(|key| Self::read(layout, key).transpose());
        names.collect()
    }

    /// A record that does not parse counts as missing, so the next pull replaces it.
    fn read(layout: &Layout, key: Digest) -> Result<Option<Self>> {
        let path = layout.path(Area::Names, key);
        let json = if_present(fs::read(&path)).in_store(&path)?;
        Ok(json.and_then(|json| serde_json::from_slice(&json).ok()))
    }

    pub fn save(&self, layout: &Layout) -> Result<()> {
        let path = self.path(layout);
        let staging = layout.stage()?;
        staging.write("name", serde_json::to_vec(self).in_store(&path)?)?;
        fs::rename(staging.path().join("name"), &path).in_store(&path)
    }

    pub fn delete(&self, layout: &Layout) -> Result<()> {
        let path = self.path(layout);
        if_present(fs::remove_file(&path)).in_store(&path).map(drop)
    }
}
