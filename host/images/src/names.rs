//! What each reference and path last resolved to.

use std::fs;

use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::error::{InStore, Result};
use crate::layout::{Area, Layout};
use crate::lock::if_present;

#[derive(Serialize, Deserialize)]
pub(crate) struct Name {
    /// A whole reference, an absolute path, or `oci://` and a reference.
    pub name: String,
    pub digest: Digest,
    /// For a path, a hash of its files' sizes, times and inodes when it was imported.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<Digest>,
}

impl Name {
    pub fn new(name: &str, digest: Digest, fingerprint: Option<Digest>) -> Self {
        Self {
            name: name.to_owned(),
            digest,
            fingerprint,
        }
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
        let path = layout.path(Area::Names, Digest::of(&self.name));
        let staging = layout.stage()?;
        staging.write("name", serde_json::to_vec(self).in_store(&path)?)?;
        fs::rename(staging.path().join("name"), &path).in_store(&path)
    }

    pub fn delete(&self, layout: &Layout) -> Result<()> {
        let path = layout.path(Area::Names, Digest::of(&self.name));
        if_present(fs::remove_file(&path)).in_store(&path).map(drop)
    }
}
