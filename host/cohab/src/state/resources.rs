//! What a sandbox lends to its guests and a reset replaces: the files, and with an image the jail.

use std::sync::Arc;

use cohab_jail::Paused;

use crate::error::{Error, Result};
use crate::files::{FileAccess, Files, ImageStorage, Layout};
use crate::native::{Executor, Image};
use crate::network::Network;
use crate::supervisor::Shared;

#[derive(Clone)]
pub(crate) struct Resources {
    /// Declared first, so the jail is dropped before the files that its processes write to.
    pub native: Option<Arc<Executor>>,
    pub files: Arc<Files>,
}

impl Resources {
    pub async fn create(
        layout: &Layout,
        image: Option<&Image>,
        registered: Arc<[String]>,
        network: &Arc<Network>,
        shared: &Shared,
    ) -> Result<Self> {
        let Some(image) = image else {
            let files = Files::create(layout, &shared.limits).await?;
            return Ok(Self {
                native: None,
                files,
            });
        };
        // Boxed, so that a sandbox without an image does not pay for the size of this future.
        Box::pin(async {
            if let Some(image) = image.without_jail() {
                let files = Files::from_wasm_image(layout, &shared.limits, image).await?;
                return Ok(Self {
                    native: None,
                    files,
                });
            }
            let storage = ImageStorage::create(layout, &shared.limits, image.layout()).await?;
            Self::mount(image, registered, storage, true, network, shared).await
        })
        .await
    }

    /// A copy for the sandbox that has `network` and `shared`. `access` is a lease on these files.
    pub async fn fork(
        &self,
        access: &FileAccess,
        network: &Arc<Network>,
        shared: &Shared,
    ) -> Result<Self> {
        let Some(native) = &self.native else {
            let files = access.fork().await?;
            return Ok(Self {
                native: None,
                files,
            });
        };
        let paused = native.pause().await?;
        let storage = access.fork_image().await?;
        drop(paused);
        let (image, registered) = (native.image(), native.registered().clone());
        Box::pin(Self::mount(
            image, registered, storage, false, network, shared,
        ))
        .await
    }

    async fn mount(
        image: &Image,
        registered: Arc<[String]>,
        storage: ImageStorage,
        is_fresh: bool,
        network: &Arc<Network>,
        shared: &Shared,
    ) -> Result<Self> {
        let started = Executor::start(
            image.clone(),
            registered,
            storage,
            is_fresh,
            network,
            shared,
        );
        let (executor, files) = started.await?;
        let native = Some(Arc::new(executor));
        Ok(Self { native, files })
    }

    /// Pauses native processes until the result is dropped.
    pub async fn pause(&self) -> Result<Option<Paused>> {
        match &self.native {
            Some(native) => native.pause().await.map(Some),
            None => Ok(None),
        }
    }

    /// Kills what is left in the jail, waits for that, and removes the files.
    pub async fn dispose(self) -> Result<()> {
        if let Some(native) = &self.native {
            native.shut_down().await;
        }
        let disposal = tokio::task::spawn_blocking(move || self.dispose_blocking()).await;
        disposal.map_err(|cause| Error::io("cannot remove the old workspace", cause))?
    }

    /// Like [`Self::dispose`], but does not wait for the jail.
    pub(super) fn dispose_blocking(self) -> Result<()> {
        if let Some(native) = self.native {
            native.start_shutdown();
        }
        self.files.dispose()
    }

    /// Points the sandbox's wasm guests at the loopback of this jail, if there is one.
    pub fn activate(&self) {
        self.native.iter().for_each(|native| native.activate());
    }
}
