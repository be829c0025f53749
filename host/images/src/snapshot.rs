//! Makes an image from another and one more layer.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::config::{self, Config};
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::image::Image;
use crate::import::Importer;
use crate::layer::skeleton::Replay;
use crate::layer::squash::squash;
use crate::layer::writer::{Layer, LayerWriter};
use crate::layout::Area;
use crate::lock::Lock;
use crate::manifest::parse_json;

/// Each layer slows a sandbox's start, so a snapshot with more than this merges its highest layers.
const MOST_LAYERS: usize = 64;
/// These lowest layers are never merged, so that a large base is not copied.
const KEPT_LAYERS: usize = 32;

/// What a snapshot's sandbox started from. The snapshot has its files and settings.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let directory = tempfile::tempdir()?;
/// # let store = cohab_images::Store::new(directory.path());
/// let layer = store.new_layer()?.finish()?;
/// let image = store.snapshot(cohab_images::Base::Nothing, layer, None).await?;
/// assert!(!image.native());
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub enum Base {
    /// No image, so the snapshot may not run native code.
    Nothing,
    /// The machine's own programs.
    Host,
    /// An image of this store.
    Image(Image),
}

impl Importer<'_> {
    pub(crate) fn snapshot(self, base: &Base, layer: Layer) -> Result<Image> {
        let json = match base {
            Base::Nothing => Config::with_label(config::NATIVE_LABEL, "false"),
            Base::Host => Config::with_label(config::BASE_LABEL, config::HOST_BASE),
            Base::Image(image) if layer.is_empty && !layer.hides_all => return Ok(image.clone()),
            Base::Image(image) => image.config_json()?,
        };
        let mut diff_ids = Config::parse(&json)?.diff_ids;
        let _top = self.stack(&mut diff_ids, layer)?;
        let _merged = self.shorten(&mut diff_ids)?;
        config::check_layer_count(diff_ids.len())?;

        let document: Value = parse_json(&json, "the configuration")?;
        let Value::Object(mut document) = document else {
            return Err(Error::damaged("the configuration is not an object"));
        };
        // The history has a line for each layer, and would no longer match the layers.
        document.remove("history");
        let layers = json!({ "diff_ids": diff_ids, "type": "layers" });
        document.insert("rootfs".into(), layers);
        self.record(Value::from(document).to_string().as_bytes(), diff_ids)
    }

    /// The lock keeps the layer from being pruned until an image's record names it.
    fn stack(self, diff_ids: &mut Vec<Digest>, layer: Layer) -> Result<Lock> {
        if layer.hides_all {
            diff_ids.clear();
        }
        diff_ids.push(layer.diff_id);
        layer.staging.publish(&self.layer_path(&layer.diff_id))
    }

    fn shorten(self, diff_ids: &mut Vec<Digest>) -> Result<Option<Lock>> {
        if diff_ids.len() <= MOST_LAYERS {
            return Ok(None);
        }
        let highest = diff_ids[KEPT_LAYERS..].iter().rev();
        let highest = highest.map(|diff_id| self.layer_path(diff_id));
        let mut layers: Vec<_> = highest.take_while(|it| Replay::is_possible(it)).collect();
        layers.reverse();
        let mut writer = LayerWriter::start(self.layout.root())?;
        squash(&layers, &mut writer)?;
        diff_ids.truncate(diff_ids.len() - layers.len());
        self.stack(diff_ids, writer.finish()?).map(Some)
    }

    fn layer_path(self, diff_id: &Digest) -> PathBuf {
        self.layout.path(Area::Layers, *diff_id)
    }
}
