//! Brings an image into the store, whatever its origin: its layers first, then its record.

use std::collections::HashSet;
use std::io::Read;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::compression::too_large;
use crate::config::Config;
use crate::digest::{Digest, Hashing};
use crate::error::{Error, InStore, Result};
use crate::image::{CONFIG_FILE, Image, RECORD_FILE, Record};
use crate::job::Job;
use crate::layer::listing::Listing;
use crate::layer::merge::Merged;
use crate::layer::unpack::unpack;
use crate::layout::{Area, FILES, Layout, Staging};
use crate::limits;
use crate::lock::Lock;
use crate::manifest::{Descriptor, Manifest, Platform, read_json};

const LAYERS_AT_ONCE: usize = 3;

pub(crate) type Reader<'a> = Box<dyn Read + 'a>;

/// A layer as its origin holds it, perhaps compressed.
pub(crate) struct Blob<'a> {
    pub size: u64,
    /// None for an archive from `docker save`. The diff id still checks the content.
    pub digest: Option<Digest>,
    pub open: Box<dyn Fn() -> Result<Reader<'a>> + Sync + 'a>,
}

#[derive(Clone, Copy)]
pub(crate) struct Importer<'a> {
    pub layout: &'a Layout,
    pub job: &'a Job,
}

impl Importer<'_> {
    /// Imports the image that `manifest` describes. `open` reads one of its blobs.
    pub fn manifest<'b>(
        self,
        manifest: &'b Manifest,
        open: &'b (impl Fn(&Descriptor) -> Result<Reader<'b>> + Sync),
    ) -> Result<Image> {
        manifest.require_image()?;
        let what = "the configuration";
        let config = read_json(open(&manifest.config)?, what)?;
        manifest.config.digest.verify(Digest::of(&config), what)?;
        if manifest
            .layers
            .iter()
            .any(|it| it.media_type.ends_with("+encrypted"))
        {
            return Err(Error::invalid("encrypted layers are not supported"));
        }
        let blobs = manifest.layers.iter().map(|layer| Blob {
            size: layer.size,
            digest: Some(layer.digest),
            open: Box::new(move || open(layer)),
        });
        self.image(&config, &blobs.collect::<Vec<_>>())
    }

    /// Imports an image from its configuration. Layers that the store has are not read.
    pub fn image(self, json: &[u8], blobs: &[Blob]) -> Result<Image> {
        let config = Config::parse(json)?;
        if config.is_over_host {
            let why = "its label `cohab.base` asks for this machine's own programs";
            return Err(Error::invalid(why));
        }
        if config.native && !config.platform.runs_here() {
            let (theirs, ours) = (config.platform, Platform::this_machine());
            let message = format_args!("it is for {theirs}, and this machine is {ours}");
            return Err(Error::invalid(message));
        }
        if config.diff_ids.len() != blobs.len() {
            let (named, listed) = (config.diff_ids.len(), blobs.len());
            return Err(Error::damaged(format_args!(
                "its configuration has {named} layers, and its manifest {listed}"
            )));
        }
        // These keep the layers from being pruned until the image's record names them.
        let mut locks = Vec::new();
        let (mut missing, mut seen) = (Vec::new(), HashSet::new());
        for (index, (&diff_id, blob)) in config.diff_ids.iter().zip(blobs).enumerate() {
            if seen.insert(diff_id) {
                match Lock::shared(&self.layout.path(Area::Layers, diff_id))? {
                    Some(lock) => locks.push(lock),
                    None => missing.push((index + 1, diff_id, blob)),
                }
            }
        }
        locks.extend(self.layers(&missing)?);
        self.record(json, config.diff_ids)
    }

    /// Imports an unpacked root filesystem as an image of one layer.
    pub fn root_filesystem(self, layer: Staging, diff_id: Digest) -> Result<Image> {
        let _lock = layer.publish(&self.layout.path(Area::Layers, diff_id))?;
        self.record(&Config::for_root_filesystem(diff_id), vec![diff_id])
    }

    /// Unpacks several layers at once. After a failure no more are started.
    fn layers(self, missing: &[(usize, Digest, &Blob)]) -> Result<Vec<Lock>> {
        let sizes = missing.iter().map(|(.., blob)| blob.size);
        self.job.expect(sizes.fold(0, u64::saturating_add));
        let (next, failure) = (AtomicUsize::new(0), OnceLock::new());
        let work = || {
            let mut locks = Vec::new();
            while failure.get().is_none()
                && let Some((number, diff_id, blob)) =
                    missing.get(next.fetch_add(1, Ordering::Relaxed))
            {
                match self.layer(*diff_id, blob) {
                    Ok(lock) => locks.push(lock),
                    Err(error) => _ = failure.set(error.context(format_args!("layer {number}"))),
                }
            }
            locks
        };
        let locks = std::thread::scope(|scope| {
            // If a thread cannot start, the others do its share.
            let helpers: Vec<_> = (1..missing.len().min(LAYERS_AT_ONCE))
                .filter_map(|_| std::thread::Builder::new().spawn_scoped(scope, work).ok())
                .collect();
            let mut locks = work();
            for helper in helpers {
                locks.extend(
                    helper
                        .join()
                        .unwrap_or_else(|it| std::panic::resume_unwind(it)),
                );
            }
            locks
        });
        failure.into_inner().map_or(Ok(locks), Err)
    }

    fn layer(self, diff_id: Digest, blob: &Blob) -> Result<Lock> {
        if blob.size > limits::LAYER_BYTES {
            return Err(too_large());
        }
        let mut stream = Hashing::new(self.job.track((blob.open)()?.take(blob.size)));
        let (staging, found) = unpack(self.layout, self.job, &mut stream)?;
        if let Some(digest) = blob.digest {
            digest.verify(stream.finish()?, "the blob")?;
        }
        diff_id.verify(found, "the content")?;
        staging.publish(&self.layout.path(Area::Layers, diff_id))
    }

    pub fn record(self, config: &[u8], diff_ids: Vec<Digest>) -> Result<Image> {
        let digest = Digest::of(config);
        if let Some(image) = Image::open(self.layout, digest)? {
            return Ok(image);
        }
        let mut merged = Merged::default();
        for &diff_id in &diff_ids {
            self.job.check()?;
            let listing = Listing::read(&self.layout.path(Area::Layers, diff_id))?;
            merged.push(diff_id, listing);
        }
        let staging = self.layout.stage()?;
        merged.write_attributes(staging.path())?;
        let record = Record {
            diff_ids,
            mounted: merged.layers().to_vec(),
            top_layer: merged.write_top_layer(staging.path().join(FILES))?,
            bytes: merged.bytes,
        };
        let target = self.layout.path(Area::Images, digest);
        staging.write(RECORD_FILE, serde_json::to_vec(&record).in_store(&target)?)?;
        staging.write(CONFIG_FILE, config)?;
        let _lock = staging.publish(&target)?;
        Image::open(self.layout, digest)?.ok_or_else(|| {
            let why = "files of the image are missing; remove it with `cohab image rm`";
            Error::store(&target, why)
        })
    }
}
