//! The store's calls for the steps of a build that run no program. Their results are cached.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::Store;
use crate::config::Config;
use crate::derive::{CopyFrom, FileCopy, Selection};
use crate::digest::Digest;
use crate::error::Result;
use crate::image::Image;
use crate::snapshot::Base;

impl Store {
    /// The image that has the files of `base`, or none, and `settings` as its
    /// [`settings`](Image::settings).
    pub async fn configure(
        &self,
        base: Option<&Image>,
        settings: Map<String, Value>,
    ) -> Result<Image> {
        let diff_ids = base.map(|it| it.diff_ids().to_vec()).unwrap_or_default();
        let config = Config::document(&settings.into(), &diff_ids);
        Config::parse(&config)?;
        let key = json!(["configure 1", Digest::of(&config)]).to_string();
        // The thread may outlive this call, and the lease keeps the layers.
        let lease = base.cloned();
        let making = self.work("", move |importer| {
            let _lease = lease;
            importer.record(&config, diff_ids)
        });
        let making = async { Ok(self.shared.share(making.await?)) };
        self.cached_image(&key, false, making).await
    }

    /// The image that has the files of `copy` on top of `base`. Unless `rebuild` is set, it comes
    /// from the cache if files with the same names, modes and contents have been copied before.
    pub async fn copy(&self, base: &Image, copy: FileCopy, rebuild: bool) -> Result<Image> {
        let copy = Arc::new(copy);
        if let CopyFrom::Image(image) = &copy.from {
            let key = copy.key(base, &(image.digest(), &copy.sources));
            let making = async { self.add(base, &copy, self.select(&copy).await?).await };
            return self.cached_image(&key, rebuild, making).await;
        }
        // The contents are read only if the files' metadata is new.
        let files = self.select(&copy).await?;
        let key = copy.key(base, &("metadata", files.fingerprint()?));
        let by_content = async {
            let summing = self.work("", move |it| Ok((files.checksum(it.job)?, files)));
            let (checksum, files) = summing.await?;
            let key = copy.key(base, &("content", checksum));
            let making = self.add(base, &copy, files);
            self.cached_image(&key, rebuild, making).await
        };
        self.cached_image(&key, rebuild, by_content).await
    }

    async fn select(&self, copy: &Arc<FileCopy>) -> Result<Selection> {
        let copy = copy.clone();
        self.work("", move |importer| copy.select(importer)).await
    }

    async fn add(&self, base: &Image, copy: &Arc<FileCopy>, files: Selection) -> Result<Image> {
        let (base, copy) = (base.clone(), copy.clone());
        let making = self.work("", move |importer| {
            let layer = copy.layer(importer, &base, &files)?;
            importer.snapshot(&Base::Image(base), layer)
        });
        Ok(self.shared.share(making.await?))
    }
}
