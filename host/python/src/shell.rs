//! A handle on a shell session.

use std::sync::Arc;

use pyo3::prelude::*;
use tokio::sync::Mutex;
use tokio_util::task::TaskTracker;

use crate::call::{Call, Place};
use crate::errors::OrRaise;
use crate::guests::Process;
use crate::runtime::{self, ProcessLocal};
use crate::settings::seconds;
use crate::stopper::{Handle, Target};

#[pyclass(frozen, module = "cohab._cohab")]
pub struct Shell {
    /// The lock is fair, so commands run in the order that they were given.
    shell: ProcessLocal<Arc<Mutex<cohab::Shell>>>,
    process: ProcessLocal<Arc<cohab::Process>>,
    calls: TaskTracker,
}

impl Shell {
    pub fn new(shell: cohab::Shell, calls: TaskTracker) -> Self {
        Self {
            process: ProcessLocal::new(shell.process()),
            shell: ProcessLocal::new(Arc::new(Mutex::new(shell))),
            calls,
        }
    }
}

impl Handle for Shell {
    fn target(&self) -> PyResult<Target> {
        Ok(Target::Process(Arc::downgrade(self.process.get()?)))
    }
}

#[pymethods]
impl Shell {
    fn process(&self) -> PyResult<Process> {
        Ok(Process::new(self.process.get()?.clone()))
    }

    fn run(&self, command: String, timeout: Option<f64>) -> PyResult<Call> {
        let timeout = timeout.map(|it| seconds("timeout", it)).transpose()?;
        let shell = self.shell.get()?.clone();
        let output = async move {
            let mut shell = shell.lock().await;
            let output = match timeout {
                Some(timeout) => shell.run_within(command, timeout).await,
                None => shell.run(command).await,
            };
            let output = output.or_raise_with(shell.stdio())?;
            let truncated = shell.stdio().truncated();
            Ok((output.exit_code, output.stdout, output.stderr, truncated))
        };
        Ok(Call::new(Place::InOrder, self.calls.track_future(output)))
    }

    /// Ends it once it has run the commands that it was given. This does not wait.
    fn end_when_idle(&self) -> PyResult<()> {
        let shell = self.shell.get()?.clone();
        runtime::handle()?.spawn(async move { shell.lock().await.process().kill() });
        Ok(())
    }
}
