//! The process's tokio runtime, and what becomes of it after `os.fork`.

use std::process;
use std::sync::OnceLock;

use pyo3::PyResult;
use tokio::runtime::{Builder, Handle, Runtime};

use crate::errors::{ForkedProcessError, host_os_error};

struct Started {
    runtime: Runtime,
    pid: u32,
}

static STARTED: OnceLock<Started> = OnceLock::new();

/// The runtime, which starts on first use.
///
/// A forked child has none of its parent's threads, and any lock that they held stays locked, so
/// it is refused.
pub fn handle() -> PyResult<&'static Handle> {
    let started = match STARTED.get() {
        Some(started) => started,
        None => {
            let mut builder = Builder::new_multi_thread();
            let runtime = builder.thread_name("cohab").enable_all().build();
            let runtime =
                runtime.map_err(|cause| host_os_error("start cohab's threads", &cause))?;
            let pid = process::id();
            STARTED.get_or_init(|| Started { runtime, pid })
        }
    };
    if started.pid != process::id() {
        return Err(ForkedProcessError::new_err(
            "cohab cannot run in a process that was forked after its parent had used cohab; \
             start it with multiprocessing's \"spawn\" method, or fork before the first sandbox",
        ));
    }
    Ok(started.runtime.handle())
}

/// A value that only the process that made it may use or drop.
///
/// A forked child that dropped a sandbox would delete its parent's files.
pub struct ProcessLocal<T>(Option<T>);

impl<T> ProcessLocal<T> {
    pub fn new(value: T) -> Self {
        Self(Some(value))
    }

    pub fn get(&self) -> PyResult<&T> {
        handle()?;
        Ok(self.0.as_ref().expect("taken only when dropped"))
    }

    pub fn get_mut(&mut self) -> PyResult<&mut T> {
        handle()?;
        Ok(self.0.as_mut().expect("taken only when dropped"))
    }
}

impl<T> Drop for ProcessLocal<T> {
    fn drop(&mut self) {
        let value = self.0.take();
        match handle() {
            Ok(runtime) => {
                let _entered = runtime.enter();
                drop(value);
            }
            Err(_) => std::mem::forget(value),
        }
    }
}
