//! The public handle on a store: quick lookups of what it has, and imports of what it lacks.

mod deriving;
mod making;
mod sending;

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::cleanup::{self, Removed};
use crate::component;
use crate::digest::Digest;
use crate::error::{Error, ErrorKind, InStore, Result, quote};
use crate::image::{Image, WeakImage};
use crate::import::Importer;
use crate::inventory::{self, Item};
use crate::job::{Callback, Job, Progress};
use crate::layout::Layout;
use crate::local::path::LocalImage;
use crate::manifest::{Descriptor, Platform};
use crate::names::{Name, Origin};
use crate::reference::Reference;
use crate::registry::repository::pull_from_any;
use crate::source::Source;

/// Each import takes one of the runtime's blocking threads, which name lookups need too.
const IMPORTS_AT_ONCE: usize = 8;

/// A directory of unpacked images, which any number of processes of one user can share.
///
/// Keep one and clone it: clones share their leases, and remember which directories they have
/// checked. Every call is cancel safe. Dropping one stops its work, and keeps the finished layers.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let (directory, rootfs) = (tempfile::tempdir()?, tempfile::tempdir()?);
/// use cohab_images::{Source, Store};
///
/// let store = Store::new(directory.path());
/// let image = store.resolve(&Source::Path(rootfs.path().into())).await?;
/// assert_eq!(store.list().await?[0].digest, *image.digest());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Store {
    shared: Arc<Shared>,
    progress: Option<Callback>,
}

struct Shared {
    path: PathBuf,
    layout: OnceLock<Layout>,
    /// A thousand sandboxes on one image share one lease, and so one open file.
    leased: Mutex<HashMap<Digest, WeakImage>>,
    /// For each directory that has been walked: its stamp then, and the fingerprint that was found.
    walked: Mutex<HashMap<PathBuf, (Digest, Digest)>>,
    /// Callers who want the same name queue here, without a thread each.
    queues: Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>,
    imports: Semaphore,
}

/// Whether the stored image for a name is good enough, or the latest must be fetched.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Freshness {
    Stored,
    Latest,
}

impl Store {
    /// The store in the directory `path`. Nothing is read or made until it is used.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        let shared = Shared {
            path: std::path::absolute(&path).unwrap_or(path),
            layout: OnceLock::new(),
            leased: Mutex::default(),
            walked: Mutex::default(),
            queues: Mutex::default(),
            imports: Semaphore::new(IMPORTS_AT_ONCE),
        };
        Self {
            shared: Arc::new(shared),
            progress: None,
        }
    }

    /// The store in `$COHAB_STORE`, or else `cohab-images` in the user's cache directory.
    pub fn from_env() -> Result<Self> {
        let chosen = std::env::var_os("COHAB_STORE").filter(|path| !path.is_empty());
        let usual = || Some(dirs::cache_dir()?.join("cohab-images"));
        let path = chosen.map(PathBuf::from).or_else(usual);
        let message = "this user has no cache directory for images; set COHAB_STORE";
        path.map(Self::new)
            .ok_or_else(|| Error::new(ErrorKind::Store, message))
    }

    /// The store's directory, which may not exist yet.
    pub fn path(&self) -> &Path {
        &self.shared.path
    }

    /// Calls `callback` as pulls and imports advance. It is called often, from other threads.
    pub fn with_progress(mut self, callback: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.progress = Some(Arc::new(callback));
        self
    }

    /// Returns the image, after pulling or importing it if the store does not have it.
    ///
    /// A stored reference is not checked against its registry. An archive or a layout is imported
    /// again when it changes. So is a root filesystem's directory, but it is walked only the first
    /// time that this handle sees it and when its top directory changes.
    pub async fn resolve(&self, source: &Source) -> Result<Image> {
        self.image(source, Freshness::Stored).await
    }

    /// Like [`resolve`](Self::resolve), but asks the registry or reads the path again.
    pub async fn pull(&self, source: &Source) -> Result<Image> {
        self.image(source, Freshness::Latest).await
    }

    /// Returns the file of the component `oci://REFERENCE`, which is pulled unless it is stored.
    pub async fn component(&self, name: &str) -> Result<PathBuf> {
        Ok(self.fetch_component(name, Freshness::Stored).await?.1)
    }

    /// Asks the registry for the component `oci://REFERENCE`, and returns its file's digest.
    pub async fn pull_component(&self, name: &str) -> Result<Digest> {
        Ok(self.fetch_component(name, Freshness::Latest).await?.0)
    }

    /// The images and components in the store, newest first.
    pub async fn list(&self) -> Result<Vec<Item>> {
        self.blocking(inventory::list).await
    }

    /// Removes a reference, a path or `oci://…`, and its image unless that has another name. A
    /// digest, or its first six or more digits, removes an image with all its names.
    ///
    /// Fails with [`ErrorKind::InUse`], and changes nothing, if it would delete a leased image.
    pub async fn remove(&self, value: &str) -> Result<Removed> {
        let value = value.to_owned();
        self.blocking(move |it| cleanup::remove(it, &value)).await
    }

    /// Removes what is neither in use nor named. A path that no longer exists names nothing. A cached
    /// image stays for a week after its last use, and a snapshot without a name for an hour.
    pub async fn prune(&self) -> Result<Removed> {
        self.blocking(|layout| cleanup::prune(layout, false)).await
    }

    /// Removes everything that is not in use.
    pub async fn prune_all(&self) -> Result<Removed> {
        self.blocking(|layout| cleanup::prune(layout, true)).await
    }

    async fn image(&self, source: &Source, freshness: Freshness) -> Result<Image> {
        let found = match source {
            Source::Host => Err(Error::invalid("it is this machine, and is never stored")),
            Source::Stored(digest) => self.shared.lease(*digest).and_then(|image| {
                let message = "it is not in the store; pull or import it again by its name";
                image.ok_or_else(|| Error::new(ErrorKind::NotFound, message))
            }),
            Source::Registry(reference) => self.registry_image(reference, freshness).await,
            Source::Path(path) => self.local_image(path, freshness).await,
        };
        let context = |it: Error| it.context(format_args!("image {}", quote(source.to_string())));
        found.map_err(context)
    }

    async fn registry_image(&self, reference: &Reference, freshness: Freshness) -> Result<Image> {
        let (name, reference) = (reference.to_string(), reference.clone());
        let stored = move |shared: &Shared, name: &str| match freshness {
            Freshness::Stored => shared.named(name, None),
            Freshness::Latest => match Name::find(shared.layout()?, name)? {
                Some(name) if name.origin == Origin::Local => Err(Error::invalid(
                    "it was made here, and is never pulled; `cohab image rm` frees the name",
                )),
                _ => Ok(None),
            },
        };
        self.fetch(&name, stored, move |shared, importer, name| {
            let _claim = importer.layout.claim(name, importer.job)?;
            if let Some(image) = stored(shared, name)? {
                return Ok(image);
            }
            importer.layout.sweep()?;
            let image = pull_from_any(&reference, importer.job, |repository| {
                let manifest = repository.manifest(Platform::runs_here)?;
                importer.manifest(&manifest, &|blob: &Descriptor| Ok(repository.blob(blob)))
            })?;
            shared.name(name, image, None)
        })
        .await
    }

    async fn local_image(&self, path: &Path, freshness: Freshness) -> Result<Image> {
        // Create the store first, since that changes the directory if the store is inside it.
        self.shared.layout()?;
        let local = LocalImage::inspect(path)?;
        let name = local.path.display().to_string();
        let stored = move |shared: &Shared, name: &str, fingerprint| match freshness {
            Freshness::Stored => shared.named(name, Some(fingerprint)),
            Freshness::Latest => Ok(None),
        };
        let known = local.clone();
        let quick = move |shared: &Shared, name: &str| match shared.known_fingerprint(&known) {
            Some(fingerprint) => stored(shared, name, fingerprint),
            None => Ok(None),
        };
        self.fetch(&name, quick, move |shared, importer, name| {
            let fingerprint = local.fingerprint(importer)?;
            lock(&shared.walked).insert(local.path.clone(), (local.stamp, fingerprint));
            if let Some(image) = stored(shared, name, fingerprint)? {
                return Ok(image);
            }
            let _claim = importer.layout.claim(name, importer.job)?;
            if let Some(image) = stored(shared, name, fingerprint)? {
                return Ok(image);
            }
            importer.layout.sweep()?;
            shared.name(name, local.import(importer)?, Some(fingerprint))
        })
        .await
    }

    async fn fetch_component(&self, name: &str, freshness: Freshness) -> Result<(Digest, PathBuf)> {
        let reference = component::parse(name)?;
        let name = format!("{}{reference}", component::SCHEME);
        let stored = move |shared: &Shared, name: &str| {
            let layout = shared.layout()?;
            let name = Name::find(layout, name)?.filter(|_| freshness == Freshness::Stored);
            let found = name.map(|name| (name.digest, component::path(layout, name.digest)));
            Ok(found.filter(|(_, path)| path.exists()))
        };
        let fetching = self.fetch(&name, stored, move |shared, importer, name| {
            let Importer { layout, job } = importer;
            let _claim = layout.claim(name, job)?;
            if let Some(found) = stored(shared, name)? {
                return Ok(found);
            }
            layout.sweep()?;
            let (digest, _lock) =
                pull_from_any(&reference, job, |it| component::pull(importer, it))?;
            Name::new(name, digest, None).save(layout)?;
            Ok((digest, component::path(layout, digest)))
        });
        let context = |error: Error| error.context(format_args!("component {}", quote(&name)));
        fetching.await.map_err(context)
    }

    /// Returns what `stored` finds for `name`, or else runs `import` on a thread.
    ///
    /// `stored` reads a few small files, which takes less time than a change of threads would.
    async fn fetch<T: Send + 'static>(
        &self,
        name: &str,
        stored: impl Fn(&Shared, &str) -> Result<Option<T>>,
        import: impl FnOnce(&Shared, Importer, &str) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if let Some(found) = stored(&self.shared, name)? {
            return Ok(found);
        }
        let _turn = self.shared.queue(name).lock_owned().await;
        if let Some(found) = stored(&self.shared, name)? {
            return Ok(found);
        }
        let (shared, owned) = (self.shared.clone(), name.to_owned());
        self.work(name, move |importer| import(&shared, importer, &owned))
            .await
    }

    /// Runs long work on a thread, and stops it if the future is dropped. Progress is under `name`.
    async fn work<T: Send + 'static>(
        &self,
        name: &str,
        work: impl FnOnce(Importer) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let _permit = self.shared.imports.acquire().await;
        let cancelled = CancellationToken::new();
        let _cancel_on_drop = cancelled.clone().drop_guard();
        let job = Job::new(name, cancelled, self.progress.clone());
        self.blocking(move |layout| work(Importer { layout, job: &job }))
            .await
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Layout) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        // Reopen the store, since a cache directory may be deleted while a long-lived process runs.
        let path = self.shared.path.clone();
        let working = tokio::task::spawn_blocking(move || work(&Layout::open(&path)?));
        working.await.in_store(self.path())?
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&self.shared.path).finish()
    }
}

impl Shared {
    fn layout(&self) -> Result<&Layout> {
        if let Some(layout) = self.layout.get() {
            return Ok(layout);
        }
        let layout = Layout::open(&self.path)?;
        Ok(self.layout.get_or_init(|| layout))
    }

    fn lease(&self, digest: Digest) -> Result<Option<Image>> {
        if let Some(image) = lock(&self.leased).get(&digest).and_then(WeakImage::upgrade) {
            return Ok(Some(image));
        }
        Ok(Image::open(self.layout()?, digest)?.map(|image| self.share(image)))
    }

    /// Returns the lease that is held already, if there is one, and else remembers this one.
    fn share(&self, image: Image) -> Image {
        let mut leased = lock(&self.leased);
        if let Some(held) = leased.get(image.digest()).and_then(WeakImage::upgrade) {
            return held;
        }
        leased.insert(*image.digest(), image.downgrade());
        image
    }

    /// The image that `name` last resolved to, if its files still have this fingerprint.
    fn named(&self, name: &str, fingerprint: Option<Digest>) -> Result<Option<Image>> {
        match Name::find(self.layout()?, name)? {
            Some(name) if name.fingerprint == fingerprint => self.lease(name.digest),
            _ => Ok(None),
        }
    }

    fn name(&self, name: &str, image: Image, fingerprint: Option<Digest>) -> Result<Image> {
        Name::new(name, *image.digest(), fingerprint).save(self.layout()?)?;
        Ok(self.share(image))
    }

    fn known_fingerprint(&self, local: &LocalImage) -> Option<Digest> {
        local.quick_fingerprint().or_else(|| {
            let (stamp, fingerprint) = *lock(&self.walked).get(&local.path)?;
            (stamp == local.stamp).then_some(fingerprint)
        })
    }

    fn queue(&self, name: &str) -> Arc<tokio::sync::Mutex<()>> {
        let mut queues = lock(&self.queues);
        queues.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
            let queue = Arc::default();
            queues.retain(|_, queue| queue.strong_count() > 0);
            queues.insert(name.to_owned(), Arc::downgrade(&queue));
            queue
        })
    }
}

/// Ignores poisoning: these maps are consistent after every step, so a panic cannot corrupt them.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
