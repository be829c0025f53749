//! Stops a process, an agent, a sandbox or a forward without owning it.

use std::sync::Weak;
use std::time::Duration;

use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::runtime;

/// Stops its target without waiting for it, and does not keep it alive.
#[pyclass(frozen, module = "cohab._cohab")]
pub struct Stopper(pub Target);

pub enum Target {
    Process(Weak<cohab::Process>),
    Agent(Weak<cohab::Agent>),
    Sandbox(Weak<cohab::Sandbox>),
    Forward(Weak<Mutex<Option<cohab::Forward>>>),
}

/// A Python object that stands for something which runs until it is stopped.
pub trait Handle {
    fn target(&self) -> PyResult<Target>;
}

#[pymethods]
impl Stopper {
    /// Whether there is nothing left to stop.
    fn is_gone(&self) -> bool {
        match &self.0 {
            Target::Process(process) => process.strong_count() == 0,
            Target::Agent(agent) => agent.strong_count() == 0,
            Target::Sandbox(sandbox) => sandbox.strong_count() == 0,
            Target::Forward(forward) => forward.strong_count() == 0,
        }
    }

    pub fn stop(&self) -> PyResult<()> {
        let _entered = runtime::handle()?.enter();
        match &self.0 {
            Target::Process(process) => {
                if let Some(process) = process.upgrade() {
                    process.kill();
                }
            }
            Target::Agent(agent) => {
                if let Some(agent) = agent.upgrade() {
                    tokio::spawn(async move { agent.stop().await });
                }
            }
            Target::Forward(forward) => {
                if let Some(forward) = forward.upgrade() {
                    *forward.lock() = None;
                }
            }
            Target::Sandbox(sandbox) => {
                if let Some(sandbox) = sandbox.upgrade() {
                    tokio::spawn(async move { sandbox.shutdown(Duration::ZERO).await });
                }
            }
        }
        Ok(())
    }
}

/// Stops its target when dropped, unless it was disarmed.
pub struct StopOnDrop(Option<Stopper>);

impl StopOnDrop {
    pub fn new(target: Target) -> Self {
        Self(Some(Stopper(target)))
    }

    pub fn disarm(mut self) -> Option<Stopper> {
        self.0.take()
    }
}

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        if let Some(stopper) = &self.0 {
            // This fails only in a forked child, which must leave its parent's guests alone.
            let _ = stopper.stop();
        }
    }
}
