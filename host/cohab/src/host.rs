//! The entry point: one engine, one linker and the compiled programs.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use wasmtime::component::Linker;

use crate::build::{Aliases, BuildProgress, ImageBuild, ImageBuilder, ImageConfig, OnProgress};
use crate::code::{Bundle, Cache, Compiler, SlowCompile};
use crate::engine::{Allocation, new_engine};
use crate::error::{Error, Result};
use crate::files::survive_file_size_limit;
use crate::native::Images;
use crate::sandbox::{NetworkSpec, ResolveImage, SandboxBuilder};
use crate::state::HostState;
use crate::wasm::{GuestState, Inspection, Program, ProgramSource, Runtime, new_linker};

/// Makes sandboxes. Keep one per process, and clone it freely.
///
/// Guests run on the tokio runtime of whoever launches them, which needs its time and I/O drivers.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let host = cohab::Host::new()?;
/// let (one, two) = (host.sandbox().create().await?, host.sandbox().create().await?);
/// assert_ne!(one.id(), two.id());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Host(Arc<HostState>, Arc<ImageBuilder>);

impl Host {
    /// A host with the default settings.
    ///
    /// # Errors
    /// If the system refuses a thread, or wasmtime does not support this processor.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// Starts from the default settings.
    pub fn builder() -> HostBuilder {
        HostBuilder {
            cache_dir: None,
            requires_cache: false,
            programs_dir: None,
            precompiled_dir: None,
            max_guests: 8192,
            pools: true,
            is_dense: false,
            on_slow_compile: None,
            images: Images::default(),
            aliases: Aliases::default(),
            on_build_progress: None,
            imports: Vec::new(),
        }
    }

    /// Describes a sandbox, which by default has an empty workspace and no network.
    pub fn sandbox(&self) -> SandboxBuilder {
        SandboxBuilder::new(self.0.clone(), self.1.clone())
    }

    /// Reads, compiles and links a program, or takes it from the cache. Launching does so too; this
    /// is for finding errors early, or for fixing which version of a file will run.
    ///
    /// # Errors
    /// [`Error::NotFound`], or [`Error::Invalid`] for a file that this host cannot run.
    pub async fn program(&self, source: impl Into<ProgramSource>) -> Result<Program> {
        self.0
            .wasm
            .program(&self.0.fetch(source.into()).await?)
            .await
    }

    /// Compiles a program for other machines of this architecture, and writes the code to `dir`.
    /// Ship that as a [`precompiled_dir`](HostBuilder::precompiled_dir).
    ///
    /// # Errors
    /// Those of [`program`](Self::program), and [`Error::Io`] if `dir` cannot be written.
    pub async fn precompile(
        &self,
        source: impl Into<ProgramSource>,
        dir: impl Into<PathBuf>,
    ) -> Result<()> {
        let source = self.0.fetch(source.into()).await?;
        self.0.wasm.precompile(&source, dir.into()).await
    }

    /// Describes a program, even one that this host cannot link.
    ///
    /// # Errors
    /// [`Error::NotFound`], or [`Error::Invalid`] for a file that is not valid WebAssembly.
    pub async fn inspect(&self, source: impl Into<ProgramSource>) -> Result<Inspection> {
        self.0
            .wasm
            .inspect(&self.0.fetch(source.into()).await?)
            .await
    }

    /// Pulls or imports an image unless the store has it, and returns a value that names exactly
    /// that image: its digest, or `host`. A directory with a Dockerfile is built, with no network.
    ///
    /// # Errors
    /// [`Error::NotFound`], [`Error::Denied`], [`Error::Invalid`] for a damaged image, or
    /// [`Error::Infrastructure`] if the registry or the store fails.
    pub async fn resolve_image(&self, image: &str) -> Result<String> {
        Ok(self.1.resolve(image, &NetworkSpec::default()).await?.id())
    }

    /// Builds a Dockerfile, from the cache as far as that goes, and returns the image's digest.
    ///
    /// # Errors
    /// [`Error::Invalid`] or [`Error::NotFound`] for a mistake in the Dockerfile, [`Error::Failed`]
    /// for a `RUN` that exits with another code than 0, and [`Error::TimedOut`]. Also those of
    /// [`resolve_image`](Self::resolve_image), and those of a launch.
    ///
    /// # Cancel safety
    /// Dropping the future stops the step that is running. The earlier ones stay in the cache.
    pub async fn build_image(&self, build: ImageBuild) -> Result<String> {
        Ok(self.1.build(&build).await?.digest().to_string())
    }

    /// Whether a build or a snapshot has been stored under `name`. Such a name means that image, even
    /// beside a directory of the same name that holds a Dockerfile.
    ///
    /// # Errors
    /// [`Error::Infrastructure`] if the store fails.
    pub fn has_image_tag(&self, name: &str) -> Result<bool> {
        self.1.has_tag(name)
    }

    /// An image's variables, user, entry point and other settings.
    ///
    /// # Errors
    /// As [`resolve_image`](Self::resolve_image).
    pub async fn image_config(&self, image: &str) -> Result<ImageConfig> {
        ImageConfig::of(&self.1.resolve(image, &NetworkSpec::default()).await?)
    }

    /// Writes a stored image to `path` as an OCI archive, which as an image's value has the same
    /// digest on any machine.
    ///
    /// # Errors
    /// [`Error::NotFound`] if the store lacks it, [`Error::Invalid`] if it was made from `host`, or
    /// [`Error::Infrastructure`] if the file cannot be written.
    ///
    /// # Cancel safety
    /// The file is replaced whole or not at all.
    pub async fn save_image(&self, image: &str, path: impl AsRef<Path>) -> Result<()> {
        let source = image.parse().map_err(Error::from_store)?;
        let saved = self.0.images.store()?.save(&source, path.as_ref()).await;
        saved.map(drop).map_err(Error::from_store)
    }

    /// Returns the digest of the image that is cached under `key`. If there is none, it awaits
    /// `make`, which gives an image's value such as a snapshot's, and caches that.
    ///
    /// Callers with one key, in any process, take turns, so only one makes the image. If it fails,
    /// is cancelled or is killed, nothing is cached and the next one tries. With `rebuild`, only an
    /// image that is finished after this call began will do.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let store = tempfile::tempdir()?;
    /// # let host = cohab::Host::builder().image_store(store.path()).build()?;
    /// let set_up = async || {
    ///     let sandbox = host.sandbox().create().await?;
    ///     sandbox.view().write("/id", sandbox.id()).await?;
    ///     sandbox.snapshot_unnamed().await
    /// };
    /// let first = host.cached_image("task 1", false, set_up()).await?;
    /// assert_eq!(host.cached_image("task 1", false, set_up()).await?, first);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// Those of `make`, and [`Error::Infrastructure`] if the store fails.
    pub async fn cached_image(
        &self,
        key: &str,
        rebuild: bool,
        make: impl Future<Output = Result<String>>,
    ) -> Result<String> {
        self.0.images.cached(key, rebuild, make).await
    }

    /// The names of the bundled programs that are installed.
    pub fn bundled(&self) -> Vec<String> {
        self.0.wasm.bundle.names().cloned().collect()
    }
}

type Imports = Box<dyn FnOnce(&mut Linker<GuestState>) -> wasmtime::Result<()> + Send>;

/// The settings of a [`Host`].
///
/// ```
/// let host = cohab::Host::builder().max_guests(64).pool(false).build()?;
/// assert!(host.bundled().contains(&"sh".to_owned()));
/// # Ok::<(), cohab::Error>(())
/// ```
#[must_use]
pub struct HostBuilder {
    cache_dir: Option<PathBuf>,
    requires_cache: bool,
    programs_dir: Option<PathBuf>,
    precompiled_dir: Option<PathBuf>,
    max_guests: u32,
    pools: bool,
    is_dense: bool,
    on_slow_compile: Option<SlowCompile>,
    images: Images,
    aliases: Aliases,
    on_build_progress: Option<OnProgress>,
    imports: Vec<Imports>,
}

impl HostBuilder {
    /// Where compiled code is kept. The default is `COHAB_CACHE_DIR`, or else `cohab` in the user's
    /// cache directory.
    pub fn cache_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.cache_dir = Some(dir.into());
        self
    }

    /// Whether loading a program fails if its code cannot be kept in the cache. By default that is
    /// a warning, and the next process compiles the program again.
    pub fn require_cache(mut self, required: bool) -> Self {
        self.requires_cache = required;
        self
    }

    /// Where the bundled programs are. The default is `COHAB_PROGRAMS_DIR`, or else both
    /// `cohab-programs` beside the executable and `cohab/programs` in the user's data directory.
    pub fn programs_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.programs_dir = Some(dir.into());
        self
    }

    /// Where [`Host::precompile`] has left code, which saves the first run of a program its compile.
    /// Code for another version or processor is passed over.
    ///
    /// It runs as native code, so whoever can write there can take over this process. Keep it with
    /// your executable. The host stops using it once a sandbox's guests can write there.
    pub fn precompiled_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.precompiled_dir = Some(dir.into());
        self
    }

    /// How many guests may be live in all sandboxes together; 8,192 by default. Each place reserves
    /// address space but no memory, and adds about 2 µs to [`build`](Self::build). On Linux there are at
    /// most an eighth of `vm.max_map_count`, which is 8,191 on a stock kernel.
    pub fn max_guests(mut self, count: u32) -> Self {
        self.max_guests = count;
        self
    }

    /// Whether places for guests are reserved up front and reused, as they are by default. Without
    /// that the host starts sooner and each launch takes longer, which suits a one-off command.
    pub fn pool(mut self, enabled: bool) -> Self {
        self.pools = enabled;
        self
    }

    /// Whether to trade speed for numbers, so that [`max_guests`](Self::max_guests) can be up to
    /// 21,843 on a stock kernel. There is then no pool, and each guest gets a copy of its program's
    /// data, which suits small agents and not Python. It needs Linux 6.13.
    pub fn dense(mut self, enabled: bool) -> Self {
        self.is_dense = enabled;
        self
    }

    /// Where images are kept. The default is `COHAB_STORE`, or else `cohab-images` in the user's
    /// cache directory.
    pub fn image_store(mut self, dir: impl Into<PathBuf>) -> Self {
        self.images.dir = Some(dir.into());
        self
    }

    /// Calls `tell` again and again while an image is pulled or imported.
    pub fn on_image_progress(
        mut self,
        tell: impl Fn(cohab_images::Progress) + Send + Sync + 'static,
    ) -> Self {
        self.images.on_progress = Some(Arc::new(tell));
        self
    }

    /// Makes the registry's reference `name` mean `image`, which is any image value. This adds to
    /// `COHAB_IMAGE_ALIASES`.
    pub fn image_alias(mut self, name: impl Into<String>, image: impl Into<String>) -> Self {
        self.aliases.given.push((name.into(), image.into()));
        self
    }

    /// Calls `tell` for each step of a build that runs a command, and for each line of its output.
    pub fn on_build_progress(
        mut self,
        tell: impl Fn(BuildProgress<'_>) + Send + Sync + 'static,
    ) -> Self {
        self.on_build_progress = Some(Arc::new(tell));
        self
    }

    /// Calls `tell` with a program's name once compiling it has taken a second.
    pub fn on_slow_compile(mut self, tell: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.on_slow_compile = Some(Box::new(tell));
        self
    }

    /// Offers the embedder's own imports to guests. See [`Caller`](crate::Caller) for what they
    /// may do in the caller's sandbox.
    ///
    /// This ties the embedder to the major version of [`wasmtime`] that cohab uses.
    #[cfg(feature = "linker")]
    pub fn linker(
        mut self,
        add: impl FnOnce(&mut Linker<GuestState>) -> wasmtime::Result<()> + Send + 'static,
    ) -> Self {
        self.imports.push(Box::new(add));
        self
    }

    /// Starts the host. This raises the process's soft limit on open files to its hard limit.
    ///
    /// # Errors
    /// As [`Host::new`], and [`Error::Invalid`] if an embedder's import cannot be defined.
    pub fn build(self) -> Result<Host> {
        survive_file_size_limit();
        let allocation = match (self.is_dense, self.pools) {
            (true, _) => Allocation::Dense,
            (false, true) => Allocation::Pooled,
            (false, false) => Allocation::OnDemand,
        };
        let max_guests = self.max_guests.clamp(1, allocation.most_guests());
        let engine = new_engine(allocation, max_guests)?;
        let linker = new_linker(&engine)
            .and_then(|mut linker| {
                self.imports
                    .into_iter()
                    .try_for_each(|add| add(&mut linker))?;
                Ok(linker)
            })
            .map_err(|cause| Error::Invalid(format!("cannot define an import: {cause:#}")))?;
        let compiler = Compiler {
            cache: Cache::locate(self.cache_dir, &engine),
            requires_cache: self.requires_cache,
            precompiled_dir: self.precompiled_dir.into(),
            on_slow: self.on_slow_compile,
            engine,
        };
        let bundle = Bundle::new(self.programs_dir);
        let wasm = Runtime::new(compiler, bundle, linker)?;
        let state = Arc::new(HostState::new(wasm, self.images, max_guests));
        let images = ImageBuilder {
            host: state.clone(),
            aliases: Arc::new(self.aliases),
            on_progress: self.on_build_progress,
        };
        Ok(Host(state, Arc::new(images)))
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host").finish_non_exhaustive()
    }
}

impl fmt::Debug for HostBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostBuilder").finish_non_exhaustive()
    }
}
