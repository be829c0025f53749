//! The store's calls for images that are made here: snapshots, their names, and the cache.

use std::time::SystemTime;

use super::Store;
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::image::Image;
use crate::layer::writer::{Layer, LayerWriter};
use crate::layout::CLAIM_POLL;
use crate::names::{Name, Origin};
use crate::reference::Reference;
use crate::snapshot::Base;

impl Store {
    /// Starts a layer for [`snapshot`](Self::snapshot). Call it within a tokio runtime.
    pub fn new_layer(&self) -> Result<LayerWriter> {
        LayerWriter::start(self.path())
    }

    /// Stores the image that has the settings of `base`, and `layer` on top of its files. If the
    /// layer changes nothing, that is the base itself.
    pub async fn snapshot(
        &self,
        base: Base,
        layer: Layer,
        name: Option<&Reference>,
    ) -> Result<Image> {
        let making = self.work("", move |importer| importer.snapshot(&base, layer));
        let image = self.shared.share(making.await?);
        match name {
            Some(name) => self.tag(name, &image)?,
            None => self.remember(
                &format!("unnamed {}", image.digest()),
                &image,
                Origin::Unnamed,
            )?,
        }
        Ok(image)
    }

    /// Makes `name` mean `image`, in place of any other. No registry is asked for it after that.
    pub fn tag(&self, name: &Reference, image: &Image) -> Result<()> {
        self.remember(&name.to_string(), image, Origin::Local)
    }

    /// Whether [`tag`](Self::tag) has given `name` to an image.
    pub fn has_tag(&self, name: &Reference) -> Result<bool> {
        let found = Name::find(self.shared.layout()?, &name.to_string())?;
        Ok(found.is_some_and(|name| name.origin == Origin::Local))
    }

    /// Returns the image that is cached under `key`, or else awaits `make` and caches its image.
    ///
    /// Callers with one key, in any process, take turns, so only one makes the image. If it fails,
    /// is cancelled or is killed, the next one tries. With `rebuild`, only an image that is finished
    /// after this call began will do.
    pub async fn cached_image<E: From<Error>>(
        &self,
        key: &str,
        rebuild: bool,
        make: impl Future<Output = Result<Image, E>>,
    ) -> Result<Image, E> {
        let name = format!("cached {}", Digest::of(key));
        let layout = self.shared.layout()?;
        let find = || Name::find(layout, &name);
        let stale = match rebuild {
            true => find()?.map(|entry| entry.origin),
            false => None,
        };
        let cached = || match find()?.filter(|entry| Some(entry.origin) != stale) {
            Some(entry) => entry
                .touch(layout)
                .and_then(|()| self.shared.lease(entry.digest)),
            None => Ok(None),
        };
        if let Some(image) = cached()? {
            return Ok(image);
        }
        let _turn = self.shared.queue(&name).lock_owned().await;
        // Reopen the store, since a cache directory may be deleted while a long-lived process runs.
        self.blocking(|_| Ok(())).await?;
        let _claim = loop {
            match layout.try_claim(&name)? {
                Some(claim) => break claim,
                None => tokio::time::sleep(CLAIM_POLL).await,
            }
        };
        if let Some(image) = cached()? {
            return Ok(image);
        }
        let image = make.await?;
        self.remember(&name, &image, Origin::Cached(SystemTime::now()))?;
        Ok(image)
    }

    fn remember(&self, name: &str, image: &Image, origin: Origin) -> Result<()> {
        Name::made_here(name, *image.digest(), origin).save(self.shared.layout()?)
    }
}
