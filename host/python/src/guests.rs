//! Handles on processes and agents.

use std::sync::{Arc, Weak};

use futures::FutureExt;
use pyo3::prelude::*;
use tokio_util::task::TaskTracker;

use crate::call::{Call, Place};
use crate::errors::OrRaise;
use crate::pipes::{Reader, Writer};
use crate::runtime::{self, Owned};

/// The exit code, stdout, stderr, and whether either was cut.
type Output = (u8, Vec<u8>, Vec<u8>, bool);

pub async fn output(process: &cohab::Process) -> PyResult<Output> {
    let stdio = process.stdio();
    let code = process.wait().await.or_raise_with(stdio)?;
    Ok((code, stdio.stdout(), stdio.stderr(), stdio.truncated()))
}

#[pyclass(frozen, module = "cohab._cohab")]
pub struct Process(Owned<Arc<cohab::Process>>);

impl Process {
    /// Lets `process` run to its end whether or not Python keeps its handle, as with `Popen`.
    pub fn keep(process: cohab::Process) -> Self {
        let process = Arc::new(process);
        let kept = process.clone();
        tokio::spawn(async move { kept.wait().await });
        Self(Owned::new(process))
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

    fn wait(&self) -> PyResult<Call> {
        let process = self.0.get()?.clone();
        let ended = async move { output(&process).await };
        Ok(Call::new(Place::Runtime, ended))
    }

    /// Kills it and waits for its end, whatever that was.
    fn stop(&self) -> PyResult<Call> {
        let process = self.0.get()?.clone();
        Ok(Call::new(Place::ToTheEnd, async move {
            process.kill();
            let _ = process.wait().await;
            Ok(())
        }))
    }

    fn stopper(&self) -> PyResult<Stopper> {
        Ok(Stopper(Guest::Process(Arc::downgrade(self.0.get()?))))
    }
}

#[pyclass(frozen, module = "cohab._cohab")]
pub struct Agent {
    agent: Owned<Arc<cohab::Agent>>,
    calls: TaskTracker,
}

impl Agent {
    pub fn new(agent: cohab::Agent, calls: TaskTracker) -> Self {
        let agent = Owned::new(Arc::new(agent));
        Self { agent, calls }
    }

    pub fn get(&self) -> PyResult<&Arc<cohab::Agent>> {
        self.agent.get()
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
        Ok(Call::new(Place::ToTheEnd, async move {
            agent.stop().await;
            Ok(())
        }))
    }

    fn stopper(&self) -> PyResult<Stopper> {
        Ok(Stopper(Guest::Agent(Arc::downgrade(self.get()?))))
    }
}

/// Stops a guest without waiting for it, and does not keep it alive.
#[pyclass(frozen, module = "cohab._cohab")]
pub struct Stopper(Guest);

enum Guest {
    Process(Weak<cohab::Process>),
    Agent(Weak<cohab::Agent>),
}

#[pymethods]
impl Stopper {
    /// Whether there is nothing left to stop.
    fn spent(&self) -> bool {
        match &self.0 {
            Guest::Process(process) => process.strong_count() == 0,
            Guest::Agent(agent) => agent.strong_count() == 0,
        }
    }

    fn stop(&self) -> PyResult<()> {
        let _entered = runtime::handle()?.enter();
        match &self.0 {
            Guest::Process(process) => {
                if let Some(process) = process.upgrade() {
                    process.kill();
                }
            }
            Guest::Agent(agent) => {
                if let Some(agent) = agent.upgrade() {
                    tokio::spawn(async move { agent.stop().await });
                }
            }
        }
        Ok(())
    }
}
