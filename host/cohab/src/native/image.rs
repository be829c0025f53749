//! The image that a sandbox starts from, and the store that it comes from.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use cohab_images::{Base, Kind, Progress, Source, Store};
use cohab_jail::{Ids, Jail, Ownership, Root};

use crate::env::Env;
use crate::error::{Error, Result};
use crate::files::{ImageLayout, Owners, WasmImage, switching_user};

#[derive(Clone)]
pub(crate) enum Image {
    /// The machine's own programs and libraries.
    Host,
    /// An image in the store, which cannot be removed from there while this value lives.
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
                None => Store::from_env().map_err(Error::from_store)?,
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
        self.open(&value.parse().map_err(Error::from_store)?).await
    }

    pub async fn open(&self, source: &Source) -> Result<Image> {
        match source {
            Source::Host => Ok(Image::Host),
            source => {
                let image = self.store()?.resolve(source).await;
                image.map(Image::Stored).map_err(Error::from_store)
            }
        }
    }

    /// The digest of the image cached under `key`. On a miss or a `rebuild`, `make` names the
    /// image.
    pub async fn cached(
        &self,
        key: &str,
        rebuild: bool,
        make: impl Future<Output = Result<String>>,
    ) -> Result<String> {
        let store = self.store()?;
        let make = async {
            match self.resolve(&make.await?).await? {
                Image::Stored(image) => Ok(image),
                Image::Host => Ok(store
                    .snapshot(Base::Host, store.new_layer()?.finish()?, None)
                    .await?),
            }
        };
        let image = store.cached_image(key, rebuild, make).await;
        Ok(image.map_err(|Failure(error)| error)?.digest().to_string())
    }

    /// The file of a component that is named `oci://…`.
    pub async fn component(&self, name: &str) -> Result<PathBuf> {
        self.store()?
            .component(name)
            .await
            .map_err(Error::from_store)
    }
}

/// Lets `?` take the store's errors and the library's alike.
struct Failure(Error);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl From<cohab_images::Error> for Failure {
    fn from(error: cohab_images::Error) -> Self {
        Self(Error::from_store(error))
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
            Self::Stored(image) if image.is_over_host() => {
                (image.layers().to_vec(), cohab_jail::host_directories())
            }
            Self::Stored(image) => (image.layers().to_vec(), Vec::new()),
        };
        ImageLayout {
            layers,
            host_directories,
            reclaim: cohab_jail::reclaim_blocking,
            copy_owned: cohab_jail::copy_owned_blocking,
        }
    }

    /// The image as one for components only. None if it may run native code, and so needs a jail.
    pub fn without_jail(&self) -> Option<WasmImage> {
        let image = self.stored().filter(|image| !image.native())?;
        Some(WasmImage {
            layers: image.layers().to_vec(),
            has_hard_links: image.has_hard_links(),
            mount: |layers, storage, names| {
                let mounted = cohab_jail::mount_overlay_blocking(layers, storage, names);
                let (root, owner) = mounted.map_err(io::Error::other)?;
                Ok((root, switching_user(move || owner.enter())))
            },
        })
    }

    pub fn as_base(&self) -> Base {
        self.stored().cloned().map_or(Base::Host, Base::Image)
    }

    /// Who owns the files in `jail`, which has this image.
    pub fn snapshot_owners(&self, jail: &Jail) -> Result<Owners> {
        let user = jail
            .user(None)
            .map_err(|it| Error::Invalid(it.to_string()))?;
        let default = (user.uid, user.gid);
        let owners = self.owners()?.into_iter();
        let in_image = owners.map(|it| (it.path, (it.uid, it.gid))).collect();
        Ok(match jail.ids() {
            Ids::Range => Owners::OnDisk,
            Ids::Single => Owners::Single { default, in_image },
            Ids::Subordinate => Owners::Subordinate {
                default,
                in_image,
                host: cohab_jail::ARCHIVED_HOST_ID,
                archive: cohab_jail::archive_owned_blocking,
            },
        })
    }

    pub(super) fn root(&self) -> Root {
        match self.stored() {
            None => Root::Host,
            Some(image) if image.is_over_host() => Root::OverHost(image.layers().to_vec()),
            Some(image) => Root::Layers(image.layers().to_vec()),
        }
    }

    pub fn runs_native_code(&self) -> bool {
        self.stored().is_none_or(cohab_images::Image::native)
    }

    pub fn env(&self) -> Env {
        match self {
            Self::Host => Env::new(),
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
        let files = image.attributes().map_err(Error::from_store)?.iter();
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
