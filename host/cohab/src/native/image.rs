//! The image that a sandbox starts from, and the store that it comes from.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use cohab_images::{Kind, Progress, Source, Store};
use cohab_jail::{Ownership, Root};

use super::failure::from_store;
use crate::env::Env;
use crate::error::Result;
use crate::files::ImageLayout;

const HOST_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(Clone)]
pub(crate) enum Image {
    /// The machine's own programs and libraries.
    Host,
    /// It cannot be removed from the store while this lives.
    Stored(cohab_images::Image),
}

/// A host's image store, which is not located until an image is needed.
#[derive(Default)]
pub(crate) struct Images {
    pub dir: Option<PathBuf>,
    pub on_progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
    store: OnceLock<Result<Store>>,
}

impl Images {
    pub fn store(&self) -> Result<&Store> {
        let locate = || {
            let store = match &self.dir {
                Some(dir) => Store::new(dir),
                None => Store::from_env().map_err(from_store)?,
            };
            Ok(match self.on_progress.clone() {
                Some(tell) => store.with_progress(move |progress| tell(progress)),
                None => store,
            })
        };
        self.store
            .get_or_init(locate)
            .as_ref()
            .map_err(Clone::clone)
    }

    /// Pulls or imports the image if the store lacks it.
    pub async fn resolve(&self, value: &str) -> Result<Image> {
        match value.parse().map_err(from_store)? {
            Source::Host => Ok(Image::Host),
            source => {
                let image = self.store()?.resolve(&source).await;
                image.map(Image::Stored).map_err(from_store)
            }
        }
    }

    /// The file of a component that is named `oci://…`.
    pub async fn component(&self, name: &str) -> Result<PathBuf> {
        self.store()?.component(name).await.map_err(from_store)
    }
}

impl Image {
    /// A value that names exactly this image.
    pub fn id(&self) -> String {
        match self {
            Self::Host => "host".into(),
            Self::Stored(image) => image.digest().to_string(),
        }
    }

    pub fn layout(&self) -> ImageLayout {
        let (layers, host_directories) = match self {
            Self::Host => (Vec::new(), cohab_jail::host_directories()),
            Self::Stored(image) => (image.layers().to_vec(), Vec::new()),
        };
        ImageLayout {
            layers,
            host_directories,
            reclaim: cohab_jail::reclaim_blocking,
            copy_owned: cohab_jail::copy_owned_blocking,
        }
    }

    pub(super) fn root(&self) -> Root {
        self.stored()
            .map_or(Root::Host, |image| Root::Layers(image.layers().to_vec()))
    }

    pub fn runs_native_code(&self) -> bool {
        self.stored().is_none_or(cohab_images::Image::native)
    }

    pub(super) fn env(&self) -> Env {
        match self {
            Self::Host => Env::from([("PATH".into(), HOST_PATH.into())]),
            Self::Stored(image) => image.env().iter().cloned().collect(),
        }
    }

    pub(super) fn working_dir(&self) -> &Path {
        Path::new(
            self.stored()
                .and_then(|image| image.working_dir())
                .unwrap_or("/"),
        )
    }

    pub(super) fn user(&self) -> Option<&str> {
        self.stored()?.user()
    }

    /// The files that do not belong to root.
    pub(super) fn owners(&self) -> Result<Vec<Ownership>> {
        let Some(image) = self.stored() else {
            return Ok(Vec::new());
        };
        let files = image.attributes().map_err(from_store)?.iter();
        let owners = files
            .filter(|file| file.kind != Kind::Device)
            .map(|file| Ownership {
                path: file.path.clone(),
                uid: file.uid,
                gid: file.gid,
                mode: file.mode,
            });
        Ok(owners.collect())
    }

    fn stored(&self) -> Option<&cohab_images::Image> {
        match self {
            Self::Host => None,
            Self::Stored(image) => Some(image),
        }
    }
}
