//! Handles on processes and agents.

use std::sync::Arc;

use futures::FutureExt;
use pyo3::prelude::*;
use tokio_util::task::TaskTracker;

use crate::call::{Call, Place};
use crate::errors::OrRaise;
use crate::pipes::{Reader, Writer};
use crate::runtime::{self, ProcessLocal};
use crate::stopper::{Handle, Stopper, Target};

/// The exit code, stdout, stderr, and whether either was cut.
type Output = (u8, Vec<u8>, Vec<u8>, bool);

pub async fn output(process: &cohab::Process) -> PyResult<Output> {
    let stdio = process.stdio();
    let code = process.wait().await.or_raise_with(stdio)?;
    Ok((code, stdio.stdout(), stdio.stderr(), stdio.truncated()))
}

#[pyclass(frozen, module = "cohab._cohab")]
pub struct Process(ProcessLocal<Arc<cohab::Process>>);

impl Process {
    /// Lets `process` run to its end whether or not Python keeps its handle, as with `Popen`.
    pub fn keep(process: cohab::Process) -> Self {
        let process = Arc::new(process);
        let kept = process.clone();
        tokio::spawn(async move { kept.wait().await });
        Self::new(process)
    }

    pub fn new(process: Arc<cohab::Process>) -> Self {
        Self(ProcessLocal::new(process))
    }
}

impl Handle for Process {
    fn target(&self) -> PyResult<Target> {
        Ok(Target::Process(Arc::downgrade(self.0.get()?)))
    }
}

#[pymethods]
impl Process {
    fn name(&self) -> PyResult<&str> {
        Ok(self.0.get()?.name())
    }

    /// Those of stdin, stdout and stderr that are pipes, once.
    fn take_pipes(&self) -> PyResult<(Option<Writer>, Option<Reader>, Option<Reader>)> {
        let stdio = self.0.get()?.stdio();
        Ok((
            stdio.take_stdin().map(Writer::new),
            stdio.take_stdout().map(Reader::new),
            stdio.take_stderr().map(Reader::new),
        ))
    }

    fn running(&self) -> PyResult<bool> {
        let _entered = runtime::handle()?.enter();
        Ok(self.0.get()?.wait().now_or_never().is_none())
    }

    fn resize(&self, rows: u16, columns: u16) -> PyResult<()> {
        self.0.get()?.resize(rows, columns).or_raise()
    }

    fn wait(&self) -> PyResult<Call> {
        let process = self.0.get()?.clone();
        let ended = async move { output(&process).await };
        Ok(Call::new(Place::Runtime, ended))
    }

    /// Kills it and waits for its end, whatever that was.
    fn stop(&self) -> PyResult<Call> {
        let process = self.0.get()?.clone();
        Ok(Call::new(Place::Detached, async move {
            process.kill();
            let _ = process.wait().await;
            Ok(())
        }))
    }

    fn stopper(&self) -> PyResult<Stopper> {
        self.target().map(Stopper)
    }
}

#[pyclass(frozen, module = "cohab._cohab")]
pub struct Agent {
    agent: ProcessLocal<Arc<cohab::Agent>>,
    calls: TaskTracker,
}

impl Agent {
    pub fn new(agent: cohab::Agent, calls: TaskTracker) -> Self {
        let agent = ProcessLocal::new(Arc::new(agent));
        Self { agent, calls }
    }

    pub fn get(&self) -> PyResult<&Arc<cohab::Agent>> {
        self.agent.get()
    }
}

impl Handle for Agent {
    fn target(&self) -> PyResult<Target> {
        Ok(Target::Agent(Arc::downgrade(self.get()?)))
    }
}

#[pymethods]
impl Agent {
    fn name(&self) -> PyResult<&str> {
        Ok(self.get()?.name())
    }

    /// Its stdout and stderr so far.
    fn written(&self) -> PyResult<(Vec<u8>, Vec<u8>)> {
        let stdio = self.get()?.stdio();
        Ok((stdio.stdout(), stdio.stderr()))
    }

    fn ask(&self, message: String) -> PyResult<Call> {
        let agent = self.get()?.clone();
        let reply = async move { agent.ask(message).await.or_raise_with(agent.stdio()) };
        Ok(Call::new(Place::InOrder, self.calls.track_future(reply)))
    }

    fn stop(&self) -> PyResult<Call> {
        let agent = self.get()?.clone();
        Ok(Call::new(Place::Detached, async move {
            agent.stop().await;
            Ok(())
        }))
    }

    fn stopper(&self) -> PyResult<Stopper> {
        self.target().map(Stopper)
    }
}
