//! The engine of one host, with the programs that it has loaded.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use wasmtime::Engine;
use wasmtime::component::Linker;

use super::instance::Instance;
use super::linking::{self, Inspection};
use super::program::{BUNDLED, Label, Linked, Program, ProgramSource, Source};
use super::state::GuestState;
use crate::code::{Bundle, Compiler, Identity, SourceFile, precompile};
use crate::engine::{Scheduler, Stoppable};
use crate::error::{Error, Result};
use crate::files::FileAccess;
use crate::launch::{LaunchRequest, Launcher};
use crate::network::Network;
use crate::supervisor::Guest;

/// Scripts expect programs in these directories, so each appears to hold every named program.
const BIN_DIRECTORIES: [&str; 3] = ["/bin", "/usr/bin", "/usr/local/bin"];

/// How many programs are kept in memory for the next launch, beside those still in use.
const REMEMBERED: usize = 256;

pub(crate) struct Runtime {
    pub compiler: Compiler,
    pub bundle: Bundle,
    scheduler: Scheduler,
    linker: Linker<GuestState>,
    loaded: Mutex<HashMap<PathBuf, (Identity, Loading)>>,
}

type Loading = Shared<BoxFuture<'static, Result<Arc<Linked>>>>;

/// A program that exists, and may have yet to be compiled.
pub(crate) enum Found {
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

impl Runtime {
    pub fn new(compiler: Compiler, bundle: Bundle, linker: Linker<GuestState>) -> Result<Self> {
        Ok(Self {
            scheduler: Scheduler::start(&compiler.engine)?,
            loaded: Mutex::default(),
            compiler,
            bundle,
            linker,
        })
    }

    fn engine(&self) -> &Engine {
        &self.compiler.engine
    }

    /// Makes the store for a guest. No code of the guest's runs yet.
    pub fn instance(
        &self,
        guest: &Arc<Guest>,
        program: &Program,
        mut request: LaunchRequest,
        files: FileAccess,
        network: Arc<Network>,
        launcher: Arc<dyn Launcher>,
    ) -> Result<Instance> {
        request.args.insert(0, program.argv0().to_owned());
        let state = GuestState::new(guest.clone(), request, files, network, launcher)?;
        Ok(Instance::new(
            self.engine(),
            &self.scheduler,
            program.clone(),
            state,
        ))
    }

    /// Runs the task that drives an [`Instance`].
    pub fn spawn(
        &self,
        runtime: &Handle,
        guest: Arc<Guest>,
        task: impl Future<Output = ()> + Send + 'static,
    ) {
        self.scheduler.spawn(runtime, guest, task);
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

    pub async fn precompile(self: &Arc<Self>, source: &ProgramSource, dir: PathBuf) -> Result<()> {
        let bundled = source.owners_text().map(|name| self.bundle.find(name));
        let file = match (
            bundled.transpose()?.flatten(),
            self.find(source, &BTreeMap::new())?,
        ) {
            (Some(path), _) => SourceFile::find(path)?,
            (None, Found::File(_, file)) => file,
            (None, Found::Loaded(program)) => {
                let name = program.name();
                let message = format!("{name} is compiled already; give its name or its file");
                return Err(Error::Invalid(message));
            }
        };
        self.off_runtime(move |_| precompile(&file, &dir)).await
    }

    pub fn find(
        &self,
        source: &ProgramSource,
        registered: &BTreeMap<String, Program>,
    ) -> Result<Found> {
        let name = match &source.0 {
            Source::Name(name) | Source::NameOrPath(name) => name,
            Source::Path(path) => return find_file(path),
            Source::Loaded(program) => return self.check_ours(program),
        };
        if let Some(name) = name
            .strip_prefix(BUNDLED)
            .filter(|rest| !rest.starts_with(BUNDLED))
        {
            return self.find(&ProgramSource::name_only(name.into()), &BTreeMap::new());
        }
        if let Some((directory, name)) = name.rsplit_once('/')
            && BIN_DIRECTORIES.contains(&directory)
            && (registered.contains_key(name) || self.bundle.find(name)?.is_some())
        {
            return self.find(&ProgramSource::name_only(name.into()), registered);
        }
        if let Some(program) = registered.get(name) {
            return Ok(Found::Loaded(program.clone()));
        }
        let may_be_bundled = !name.contains('/');
        if let Some(path) = may_be_bundled
            .then(|| self.bundle.find(name))
            .transpose()?
            .flatten()
        {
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

    /// Loads a program. If that means waiting for the compiler, it calls `meanwhile` and keeps the
    /// result (a guard) until the wait is over.
    pub async fn load<G>(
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

    /// Runs `work` on its own thread. On tokio's blocking pool, it would delay the runtime's
    /// shutdown.
    fn off_runtime<T: Send + 'static, F: FnOnce(&Self) -> Result<T> + Send + 'static>(
        self: &Arc<Self>,
        work: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        let (runtime, (done, result)) = (self.clone(), tokio::sync::oneshot::channel());
        let thread = std::thread::Builder::new().name("cohab-compiler".into());
        let started = thread
            .spawn(move || drop(done.send(work(&runtime))))
            .map(drop);
        async move {
            let no_thread = |cause| format!("cannot start the compiler's thread: {cause}");
            started.map_err(|cause| Error::Infrastructure(no_thread(cause)))?;
            let crashed = |_| Error::Infrastructure("the compiler crashed".into());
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

impl Stoppable for Guest {
    fn is_due_to_stop(&self) -> bool {
        self.exit_status().is_some()
    }
}
