//! An image in the store, and the lease on it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::config::Config;
use crate::digest::Digest;
use crate::error::{InStore, Result};
use crate::layer::merge::Attributes;
use crate::layout::{Area, FILES, HARD_LINKS_FILE, Layout};
use crate::lock::{Lock, if_present};
use crate::manifest::parse_json;

pub(crate) const CONFIG_FILE: &str = "config.json";
pub(crate) const RECORD_FILE: &str = "image.json";

/// What was worked out when the image was imported.
#[derive(Serialize, Deserialize)]
pub(crate) struct Record {
    /// Every layer that the configuration names.
    pub diff_ids: Vec<Digest>,
    /// The layers to mount, lowest first.
    pub mounted: Vec<Digest>,
    /// Whether the image's own directory has a layer to go above those.
    pub top_layer: bool,
    pub bytes: u64,
}

impl Record {
    pub fn read(image: &Path) -> Result<Option<Self>> {
        let path = image.join(RECORD_FILE);
        let json = if_present(fs::read(&path)).in_store(&path)?;
        let record = json.map(|json| serde_json::from_slice(&json));
        record.transpose().in_store(&path)
    }
}

/// An image whose layers are unpacked in the store.
///
/// It is also a lease: no process can remove the image until every clone is dropped, or this
/// process ends. Keep one for as long as the layers are mounted.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # use cohab_images::{Source, Store};
/// # let (store, rootfs) = (tempfile::tempdir()?, tempfile::tempdir()?);
/// # let (store, source) = (Store::new(store.path()), Source::Path(rootfs.path().into()));
/// let image = store.resolve(&source).await?;
/// let again = store.resolve(&Source::Stored(*image.digest())).await?;
/// assert_eq!(again.layers(), image.layers());
/// assert!(store.remove(&image.digest().to_string()).await.is_err());
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Image(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    digest: Digest,
    directory: PathBuf,
    config: Config,
    layers: Vec<PathBuf>,
    bytes: u64,
    attributes: OnceLock<Vec<Attributes>>,
    _lease: Lock,
}

impl Image {
    /// Leases the image. Returns `None` if it, or a layer of it, is not in the store.
    pub(crate) fn open(layout: &Layout, digest: Digest) -> Result<Option<Self>> {
        let directory = layout.path(Area::Images, digest);
        let Some(lease) = Lock::shared(&directory)? else {
            return Ok(None);
        };
        let Some(record) = Record::read(&directory)? else {
            return Ok(None);
        };
        let shared = record.mounted.iter();
        let shared = shared.map(|diff_id| layout.path(Area::Layers, *diff_id));
        let own = record.top_layer.then(|| directory.clone());
        let layers: Vec<_> = shared.chain(own).map(|it| it.join(FILES)).collect();
        if !layers.iter().all(|layer| layer.exists()) {
            return Ok(None);
        }
        let path = directory.join(CONFIG_FILE);
        let config = Config::parse(&fs::read(&path).in_store(&path)?).in_store(&path)?;
        Ok(Some(Self(Arc::new(Inner {
            digest,
            directory,
            config,
            layers,
            bytes: record.bytes,
            attributes: OnceLock::new(),
            _lease: lease,
        }))))
    }

    /// Identifies the image's files and settings, wherever it came from.
    pub fn digest(&self) -> &Digest {
        &self.0.digest
    }

    /// The lower directories for an overlay mount with `userxattr`, lowest first. There is at
    /// least one, and none repeats. Nothing may write to them.
    pub fn layers(&self) -> &[PathBuf] {
        &self.0.layers
    }

    /// The image's variables, sorted by name. If it sets no `PATH`, the usual one is added.
    pub fn env(&self) -> &[(String, String)] {
        &self.0.config.env
    }

    /// The absolute path that commands start in, if the image names one.
    pub fn working_dir(&self) -> Option<&str> {
        self.0.config.working_dir.as_deref()
    }

    /// The user that commands run as, if the image names one: `USER` or `USER:GROUP`, where each
    /// is a name or a number.
    pub fn user(&self) -> Option<&str> {
        self.0.config.user.as_deref()
    }

    /// All its settings, such as `Env` and `Cmd`: the `config` object of its configuration.
    pub fn settings(&self) -> Result<Map<String, Value>> {
        let document: Value = parse_json(&self.config_json()?, "the configuration")?;
        Ok(document["config"].as_object().cloned().unwrap_or_default())
    }

    /// Whether the image may run native code. Its metadata says so, never its files.
    pub fn native(&self) -> bool {
        self.0.config.native
    }

    /// Whether it was made from `host`, so that its layers go over the machine's own programs.
    pub fn is_over_host(&self) -> bool {
        self.0.config.is_over_host
    }

    /// Whether a file of any layer has several names.
    pub fn has_hard_links(&self) -> bool {
        let mut layers = self.layers().iter();
        layers.any(|files| files.with_file_name(HARD_LINKS_FILE).exists())
    }

    /// The paths of the merged image that are not root's, are devices or have extended attributes,
    /// parents first. The first call reads them from the store.
    ///
    /// Devices and attributes are not on disk. Other owners are on disk only in root's store.
    pub fn attributes(&self) -> Result<&[Attributes]> {
        if let Some(attributes) = self.0.attributes.get() {
            return Ok(attributes);
        }
        let attributes = Attributes::read_all(&self.0.directory)?;
        Ok(self.0.attributes.get_or_init(|| attributes))
    }

    pub(crate) fn diff_ids(&self) -> &[Digest] {
        &self.0.config.diff_ids
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.0.bytes
    }

    /// The configuration, whose digest is the image's.
    pub(crate) fn config_json(&self) -> Result<Vec<u8>> {
        let path = self.0.directory.join(CONFIG_FILE);
        fs::read(&path).in_store(&path)
    }

    pub(crate) fn downgrade(&self) -> WeakImage {
        WeakImage(Arc::downgrade(&self.0))
    }
}

/// Finds an image again while something else holds it.
pub(crate) struct WeakImage(Weak<Inner>);

impl WeakImage {
    pub fn upgrade(&self) -> Option<Image> {
        self.0.upgrade().map(Image)
    }
}
