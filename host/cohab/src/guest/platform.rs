//! What all the sandboxes of one host share: the engine, the programs and the process's capacity.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use wasmtime::Engine;
use wasmtime::component::Linker;

use super::linking::{self, Inspection};
use super::program::{Label, Linked, Program, ProgramSource, Source};
use super::state::GuestState;
use crate::code::{Bundle, Compiler, Identity, SourceFile};
use crate::engine::Scheduler;
use crate::error::{Error, Result};
use crate::limits::Budget;

/// Programs kept in memory for the next launch, beside those that somebody holds.
const REMEMBERED: usize = 256;

const OUT_OF_GUESTS: &str =
    "the host is full of guests; raise `HostBuilder::max_guests`, and `vm.max_map_count` with it";
const OUT_OF_HANDLES: &str =
    "guests hold their whole share of the process's descriptors; raise it with `ulimit -n`";

pub(crate) struct Platform {
    pub compiler: Compiler,
    pub bundle: Bundle,
    pub(super) scheduler: Scheduler,
    pub(super) guests: Budget,
    handles: Budget,
    linker: Linker<GuestState>,
    loaded: Mutex<HashMap<PathBuf, (Identity, Loading)>>,
    ids: (RandomState, AtomicU64),
}

type Loading = Shared<BoxFuture<'static, Result<Arc<Linked>>>>;

/// A program that exists, and may have yet to be compiled.
pub(super) enum Found {
    Loaded(Program),
    File(Label, SourceFile),
}

impl Found {
    pub fn name(&self) -> &str {
        match self {
            Self::Loaded(program) => program.name(),
            Self::File(label, _) => &label.name,
        }
    }
}

impl Platform {
    pub fn new(
        compiler: Compiler,
        bundle: Bundle,
        linker: Linker<GuestState>,
        max_guests: u32,
    ) -> Result<Self> {
        Ok(Self {
            scheduler: Scheduler::start(&compiler.engine)?,
            guests: Budget::capacity(max_guests.into(), OUT_OF_GUESTS, None),
            handles: Budget::capacity(descriptors() / 4 * 3, OUT_OF_HANDLES, None),
            loaded: Mutex::default(),
            ids: Default::default(),
            compiler,
            bundle,
            linker,
        })
    }

    pub(super) fn engine(&self) -> &Engine {
        &self.compiler.engine
    }

    /// One sandbox may take half, so that it cannot starve the others.
    pub(super) fn handles_for_a_sandbox(&self) -> Budget {
        Budget::capacity(self.handles.max() / 2, OUT_OF_HANDLES, Some(&self.handles))
    }

    pub(super) fn new_sandbox_id(&self) -> Arc<str> {
        let (keys, count) = &self.ids;
        format!("{:016x}", keys.hash_one(count.fetch_add(1, Relaxed))).into()
    }

    pub async fn program(self: &Arc<Self>, source: &ProgramSource) -> Result<Program> {
        self.load(self.find(source, &BTreeMap::new())?, || ()).await
    }

    pub async fn inspect(self: &Arc<Self>, source: &ProgramSource) -> Result<Inspection> {
        let component = match self.find(source, &BTreeMap::new())? {
            Found::Loaded(program) => program.linked.pre.component().clone(),
            Found::File(_, file) => {
                self.off_runtime(move |us| us.compiler.component(&file))
                    .await?
            }
        };
        Ok(linking::inspect(&self.linker, &component))
    }

    pub(super) fn find(
        &self,
        source: &ProgramSource,
        registered: &BTreeMap<String, Program>,
    ) -> Result<Found> {
        let name = match &source.0 {
            Source::Name(name) | Source::NameOrPath(name) => name,
            Source::Path(path) => return find_file(path),
            Source::Loaded(program) => return self.check_ours(program),
        };
        if let Some(program) = registered.get(name) {
            return Ok(Found::Loaded(program.clone()));
        }
        let may_be_bundled = !name.contains('/');
        if let Some(path) = may_be_bundled.then(|| self.bundle.find(name)).flatten() {
            let label = Label::of(name);
            return Ok(match self.linked_already(path) {
                Some(linked) => Found::Loaded(Program { label, linked }),
                None => Found::File(label, SourceFile::find(path)?),
            });
        }
        let may_be_path = matches!(source.0, Source::NameOrPath(_));
        match may_be_path && (name.contains(['/', '.']) || Path::new(name).is_file()) {
            true => find_file(Path::new(name)),
            false => Err(Bundle::not_found(name)),
        }
    }

    fn check_ours(&self, program: &Program) -> Result<Found> {
        match Engine::same(program.linked.pre.engine(), self.engine()) {
            true => Ok(Found::Loaded(program.clone())),
            false => Err(Error::Invalid(format!(
                "{} belongs to another host",
                program.name()
            ))),
        }
    }

    fn linked_already(&self, path: &Path) -> Option<Arc<Linked>> {
        self.loaded.lock().get(path)?.1.peek()?.clone().ok()
    }

    /// If this has to wait for the compiler, it holds the result of `meanwhile` while it does.
    pub(super) async fn load<G>(
        self: &Arc<Self>,
        found: Found,
        meanwhile: impl FnOnce() -> G,
    ) -> Result<Program> {
        let (label, loading) = match found {
            Found::Loaded(program) => return Ok(program),
            Found::File(label, file) => (label, self.loading(file)),
        };
        let _guard = loading.peek().is_none().then(meanwhile);
        let linked = loading.await?;
        Ok(Program { label, linked })
    }

    /// One compilation serves all who ask for the same file. A failed one is tried again.
    fn loading(self: &Arc<Self>, file: SourceFile) -> Loading {
        let mut loaded = self.loaded.lock();
        if let Some((identity, loading)) = loaded.get(&file.path)
            && *identity == file.identity
            && !matches!(loading.peek(), Some(Err(_)))
        {
            return loading.clone();
        }
        if loaded.len() >= REMEMBERED {
            loaded.clear();
        }
        let (path, identity) = (file.path.clone(), file.identity);
        let link = move |us: &Self| {
            let component = us.compiler.component(&file)?;
            linking::link(&us.linker, &component, &file).map(Arc::new)
        };
        let loading = self.off_runtime(link).boxed().shared();
        loaded.insert(path, (identity, loading.clone()));
        loading
    }

    /// On a thread of its own: a runtime that shuts down would wait for one of its blocking pool.
    fn off_runtime<T: Send + 'static, F: FnOnce(&Self) -> Result<T> + Send + 'static>(
        self: &Arc<Self>,
        work: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        let (platform, (done, result)) = (self.clone(), tokio::sync::oneshot::channel());
        let thread = std::thread::Builder::new().name("cohab-compiler".into());
        let started = thread
            .spawn(move || drop(done.send(work(&platform))))
            .map(drop);
        async move {
            started.map_err(|cause| Error::io("cannot start a thread", cause))?;
            let crashed = |_| Error::Invalid("the compiler crashed on this program".into());
            result.await.map_err(crashed)?
        }
    }
}

fn find_file(path: &Path) -> Result<Found> {
    let file = SourceFile::find(path)?;
    let label = Label {
        name: file.name().into(),
        argv0: path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into(),
    };
    Ok(Found::File(label, file))
}

/// Raises the process's soft limit on descriptors, which is often less than one guest may hold.
fn descriptors() -> u64 {
    const PLENTY: u64 = 1 << 20;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let (have, want) = (
        current.unwrap_or(PLENTY),
        maximum.unwrap_or(PLENTY).min(PLENTY),
    );
    let current = Some(want);
    match want > have && setrlimit(Resource::Nofile, Rlimit { current, maximum }).is_ok() {
        true => want,
        false => have,
    }
}
