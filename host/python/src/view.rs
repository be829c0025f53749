//! A borrow of a sandbox: launches and files.

use std::collections::BTreeMap;
use std::path::PathBuf;

use cohab::{Launch, Policy, Stdin, Stdout};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use tokio_util::task::TaskTracker;

use crate::call::{Call, Place};
use crate::errors::OrRaise;
use crate::function::Inbox;
use crate::guests::{Agent, Process, output};
use crate::runtime::ProcessLocal;
use crate::settings::seconds;
use crate::shell::Shell;

#[pyclass(frozen, module = "cohab._cohab")]
pub struct View {
    view: ProcessLocal<cohab::View>,
    calls: TaskTracker,
}

impl View {
    pub fn new(view: cohab::View, calls: TaskTracker) -> Self {
        let view = ProcessLocal::new(view);
        Self { view, calls }
    }

    /// Work that leaving the sandbox's `with` block waits for.
    fn tracked<T>(&self, work: impl Future<Output = PyResult<T>> + Send + 'static) -> Call
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
    {
        Call::new(Place::Runtime, self.calls.track_future(work))
    }

    fn on_files<T, F>(&self, work: impl FnOnce(cohab::View) -> F) -> PyResult<Call>
    where
        F: Future<Output = cohab::Result<T>> + Send + 'static,
        T: for<'py> IntoPyObject<'py> + Send + 'static,
    {
        let work = work(self.view.get()?.clone());
        Ok(self.tracked(async { work.await.or_raise() }))
    }
}

#[pymethods]
impl View {
    fn with_env(&self, env: BTreeMap<String, String>) -> PyResult<Self> {
        let view = self.view.get()?.with_env(env);
        Ok(Self::new(view, self.calls.clone()))
    }

    fn require(&self, allow: Vec<String>, block: Vec<String>) -> PyResult<Self> {
        let policy = Policy::new(allow, block).or_raise()?;
        let view = self.view.get()?.require(&policy).or_raise()?;
        Ok(Self::new(view, self.calls.clone()))
    }

    fn exec(&self, command: Command) -> PyResult<Call> {
        let launch = command.launch(self.view.get()?)?;
        Ok(self.tracked(async { output(&launch.process().await.or_raise()?).await }))
    }

    fn spawn(&self, command: Command) -> PyResult<Call> {
        let launch = command.launch(self.view.get()?)?;
        let started = async { launch.process().await.map(Process::keep).or_raise() };
        Ok(Call::for_handle(
            Place::Runtime,
            self.calls.track_future(started),
        ))
    }

    fn agent(&self, command: Command) -> PyResult<Call> {
        let launch = command.launch(self.view.get()?)?;
        let calls = self.calls.clone();
        let started = async { Ok(Agent::new(launch.agent().await.or_raise()?, calls)) };
        Ok(Call::for_handle(
            Place::Runtime,
            self.calls.track_future(started),
        ))
    }

    fn shell(&self, command: Command) -> PyResult<Call> {
        let launch = command.launch(self.view.get()?)?;
        let calls = self.calls.clone();
        let started = async { Ok(Shell::new(launch.shell().await.or_raise()?, calls)) };
        Ok(Call::for_handle(
            Place::Runtime,
            self.calls.track_future(started),
        ))
    }

    /// An agent whose messages Python takes from the inbox.
    fn function(&self, name: String) -> PyResult<Call> {
        let (view, calls) = (self.view.get()?.clone(), self.calls.clone());
        Ok(Call::for_handle(Place::Here, async move {
            let (agent, inbox) = Inbox::open(&view, &name).or_raise()?;
            Ok((Agent::new(agent, calls), inbox))
        }))
    }

    fn publish(&self, name: &str, agent: &Agent) -> PyResult<()> {
        self.view.get()?.publish(name, agent.get()?).or_raise()
    }

    fn read(&self, path: String) -> PyResult<Call> {
        self.on_files(async move |view| view.read(&path).await)
    }

    fn write(&self, path: String, data: PyBackedBytes) -> PyResult<Call> {
        let data = data.to_vec();
        self.on_files(async move |view| view.write(&path, data).await)
    }

    fn listdir(&self, path: String) -> PyResult<Call> {
        self.on_files(async move |view| {
            let entries = view.list(&path).await?.into_iter();
            Ok(entries.map(|entry| entry.name).collect::<Vec<_>>())
        })
    }

    /// The kind of file, and its size.
    fn stat(&self, path: String) -> PyResult<Call> {
        self.on_files(async move |view| {
            let metadata = view.metadata(&path).await?;
            Ok((metadata.kind.to_string(), metadata.size))
        })
    }

    fn mode(&self, path: String) -> PyResult<Call> {
        self.on_files(async move |view| Ok(view.metadata(&path).await?.mode))
    }

    fn chmod(&self, path: String, mode: u32) -> PyResult<Call> {
        self.on_files(async move |view| view.set_mode(&path, mode).await)
    }

    fn mkdir(&self, path: String) -> PyResult<Call> {
        self.on_files(async move |view| view.create_dir(&path).await)
    }

    fn remove(&self, path: String) -> PyResult<Call> {
        self.on_files(async move |view| view.remove(&path).await)
    }

    fn rename(&self, source: String, target: String) -> PyResult<Call> {
        self.on_files(async move |view| view.rename(&source, &target).await)
    }

    fn copy_in(&self, host_path: PathBuf, path: String) -> PyResult<Call> {
        self.on_files(async move |view| view.copy_in(&host_path, &path).await)
    }

    fn copy_out(&self, path: String, host_path: PathBuf) -> PyResult<Call> {
        self.on_files(async move |view| view.copy_out(&path, &host_path).await)
    }
}

#[derive(FromPyObject)]
enum Program {
    /// A registered or bundled name, or else a path.
    Text(String),
    Path(PathBuf),
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Command {
    program: Program,
    args: Vec<String>,
    name: Option<String>,
    env: BTreeMap<String, String>,
    cwd: Option<String>,
    user: Option<String>,
    /// Rows and columns.
    terminal: Option<(u16, u16)>,
    secrets: Vec<String>,
    timeout: Option<f64>,
    input: Option<PyBackedBytes>,
    /// Whether stdin, stdout and stderr are pipes.
    pipes: (bool, bool, bool),
    merge_stderr: bool,
}

impl Command {
    fn launch(self, view: &cohab::View) -> PyResult<Launch> {
        let mut launch = match self.program {
            Program::Text(text) => view.launch(text),
            Program::Path(path) => view.launch(path),
        };
        launch = launch.args(self.args);
        launch = self.name.into_iter().fold(launch, Launch::name);
        launch = self.cwd.into_iter().fold(launch, Launch::cwd);
        launch = self.user.into_iter().fold(launch, Launch::user);
        launch = self.secrets.into_iter().fold(launch, Launch::secret);
        for (key, value) in self.env {
            launch = launch.env(key, value);
        }
        if let Some((rows, columns)) = self.terminal {
            launch = launch.terminal(rows, columns);
        }
        if let Some(timeout) = self.timeout {
            launch = launch.timeout(seconds("timeout", timeout)?);
        }
        if let Some(input) = self.input {
            launch = launch.stdin(Stdin::Bytes(input.to_vec()));
        }
        let (stdin, stdout, stderr) = self.pipes;
        if stdin {
            launch = launch.stdin(Stdin::Piped);
        }
        if stdout {
            launch = launch.stdout(Stdout::Stream);
        }
        if stderr {
            launch = launch.stderr(Stdout::Stream);
        }
        if self.merge_stderr {
            launch = launch.merge_stderr();
        }
        Ok(launch)
    }
}
