//! The host, the owner's handle on a sandbox, and its events.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use cohab_telemetry::Trace;
use pyo3::exceptions::PyBaseException;
use pyo3::prelude::*;
use tokio::sync::Mutex;
use tokio_util::task::TaskTracker;

use crate::call::{Call, Place};
use crate::errors::{CohabError, OrRaise, exception};
use crate::forward::Forward;
use crate::images::{Build, Config};
use crate::runtime::{self, ProcessLocal};
use crate::settings::{Settings, seconds};
use crate::stopper::{Handle, Target};
use crate::view::View;

#[pyclass(frozen, module = "cohab._cohab")]
pub struct Host(pub ProcessLocal<cohab::Host>);

#[pymethods]
impl Host {
    #[new]
    fn new(
        py: Python<'_>,
        programs_dir: PathBuf,
        precompiled_dir: PathBuf,
        cache_dir: Option<PathBuf>,
        max_guests: Option<u32>,
        dense: bool,
    ) -> PyResult<Self> {
        runtime::handle()?;
        let builder = cohab::Host::builder().programs_dir(programs_dir);
        let mut builder = builder.precompiled_dir(precompiled_dir).dense(dense);
        if let Some(directory) = cache_dir {
            builder = builder.cache_dir(directory);
        }
        if let Some(count) = max_guests {
            builder = builder.max_guests(count);
        }
        Ok(Self(ProcessLocal::new(
            py.detach(|| builder.build()).or_raise()?,
        )))
    }

    fn bundled(&self) -> PyResult<Vec<String>> {
        Ok(self.0.get()?.bundled())
    }

    fn resolve_image(&self, image: String) -> PyResult<Call> {
        let host = self.0.get()?.clone();
        Ok(Call::new(Place::Runtime, async move {
            host.resolve_image(&image).await.or_raise()
        }))
    }

    fn build_image(&self, build: Build) -> PyResult<Call> {
        let (host, build) = (self.0.get()?.clone(), build.into_library());
        Ok(Call::new(Place::Runtime, async move {
            host.build_image(build).await.or_raise()
        }))
    }

    fn image_config(&self, image: String) -> PyResult<Call> {
        let host = self.0.get()?.clone();
        Ok(Call::new(Place::Runtime, async move {
            host.image_config(&image).await.map(Config::from).or_raise()
        }))
    }

    fn save_image(&self, image: String, path: PathBuf) -> PyResult<Call> {
        let host = self.0.get()?.clone();
        Ok(Call::new(Place::Runtime, async move {
            host.save_image(&image, path).await.or_raise()
        }))
    }

    fn create(&self, settings: Settings) -> PyResult<Call> {
        let place = if settings.loads_files() {
            Place::Runtime
        } else {
            Place::Here
        };
        let traceparent = settings.traceparent.clone();
        let builder = settings.builder(self.0.get()?).or_raise()?;
        Ok(Call::for_handle(place, async move {
            let sandbox = builder.create().await.or_raise()?;
            Ok(Sandbox::new(sandbox, traceparent))
        }))
    }
}

#[pyclass(frozen, weakref, module = "cohab._cohab")]
pub struct Sandbox {
    sandbox: ProcessLocal<Arc<cohab::Sandbox>>,
    /// What Python has asked for, including what the runtime has yet to hand to the library.
    calls: TaskTracker,
    traceparent: Option<String>,
}

impl Sandbox {
    fn new(sandbox: cohab::Sandbox, traceparent: Option<String>) -> Self {
        Trace::start("sandbox", traceparent.as_deref()).follow(&sandbox);
        let calls = TaskTracker::new();
        // A closed tracker still tracks, and its `wait` returns whenever it is empty.
        calls.close();
        let sandbox = ProcessLocal::new(Arc::new(sandbox));
        Self {
            sandbox,
            calls,
            traceparent,
        }
    }

    fn call<T, F>(
        &self,
        place: Place,
        work: impl FnOnce(Arc<cohab::Sandbox>) -> F,
    ) -> PyResult<Call>
    where
        F: Future<Output = cohab::Result<T>> + Send + 'static,
        T: for<'py> IntoPyObject<'py> + Send + 'static,
    {
        let work = work(self.sandbox.get()?.clone());
        Ok(Call::new(place, async { work.await.or_raise() }))
    }
}

impl Handle for Sandbox {
    fn target(&self) -> PyResult<Target> {
        Ok(Target::Sandbox(Arc::downgrade(self.sandbox.get()?)))
    }
}

#[pymethods]
impl Sandbox {
    fn id(&self) -> PyResult<&str> {
        Ok(self.sandbox.get()?.id())
    }

    /// The normalised allow and block rules.
    fn policy(&self) -> PyResult<(Vec<String>, Vec<String>)> {
        let policy = self.sandbox.get()?.policy();
        Ok((policy.allow(), policy.block()))
    }

    fn guest_limit(&self) -> PyResult<u64> {
        Ok(self.sandbox.get()?.limits().guests)
    }

    fn infrastructure_error(&self, py: Python<'_>) -> PyResult<Option<Py<PyBaseException>>> {
        let fault = self.sandbox.get()?.infrastructure_error();
        Ok(fault.map(|error| exception(error, None).into_value(py)))
    }

    fn view(&self) -> PyResult<View> {
        Ok(View::new(self.sandbox.get()?.view(), self.calls.clone()))
    }

    fn events(&self) -> PyResult<Events> {
        let events = Mutex::new(self.sandbox.get()?.events());
        Ok(Events(ProcessLocal::new(Arc::new(events))))
    }

    /// Waits until nothing is under way, for `grace` seconds at most. Idle agents don't count.
    fn settle(&self, grace: Option<f64>) -> PyResult<Call> {
        let grace = grace.map_or(Ok(Duration::MAX), |grace| seconds("grace", grace))?;
        let calls = self.calls.clone();
        self.call(Place::Here, async move |sandbox| {
            let settled = async {
                loop {
                    calls.wait().await;
                    sandbox.settle().await;
                    if calls.is_empty() {
                        break;
                    }
                }
            };
            Ok(tokio::time::timeout(grace, settled).await.is_ok())
        })
    }

    /// Stops every guest and deletes the sandbox's files.
    fn stop(&self) -> PyResult<Call> {
        self.call(Place::Detached, async |sandbox| {
            sandbox.shutdown(Duration::ZERO).await
        })
    }

    fn reset(&self) -> PyResult<Call> {
        self.call(Place::Runtime, async |sandbox| sandbox.reset().await)
    }

    fn fork(&self) -> PyResult<Call> {
        let (sandbox, traceparent) = (self.sandbox.get()?.clone(), self.traceparent.clone());
        Ok(Call::for_handle(Place::Runtime, async move {
            Ok(Self::new(sandbox.fork().await.or_raise()?, traceparent))
        }))
    }

    fn snapshot(&self, name: Option<String>) -> PyResult<Call> {
        self.call(Place::Runtime, async move |sandbox| match name {
            Some(name) => sandbox.snapshot(&name).await,
            None => sandbox.snapshot_unnamed().await,
        })
    }

    fn forward(&self, port: u16) -> PyResult<Call> {
        let sandbox = self.sandbox.get()?.clone();
        Ok(Call::for_handle(Place::Runtime, async move {
            sandbox.forward(port).await.map(Forward::new).or_raise()
        }))
    }

    /// Each changed path, and what happened to it.
    fn changes(&self) -> PyResult<Call> {
        self.call(Place::Runtime, async |sandbox| {
            let changes = sandbox.changes().await?.into_iter();
            let pairs = changes.map(|change| (change.path, change.kind.to_string()));
            Ok(pairs.collect::<Vec<_>>())
        })
    }
}

/// A subscription, whose events are JSON text.
#[pyclass(frozen, module = "cohab._cohab")]
pub struct Events(ProcessLocal<Arc<Mutex<cohab::Events>>>);

#[pymethods]
impl Events {
    fn next(&self) -> PyResult<Call> {
        let events = self.0.get()?.clone();
        Ok(Call::new(Place::Here, async move {
            let event = events.lock().await.next().await;
            event.as_ref().map(json).transpose()
        }))
    }

    /// Those that are waiting. There are none for this caller while another waits in `next`.
    fn drain(&self) -> PyResult<Vec<String>> {
        let Ok(mut events) = self.0.get()?.try_lock() else {
            return Ok(Vec::new());
        };
        let waiting = std::iter::from_fn(|| events.try_next());
        waiting.map(|event| json(&event)).collect()
    }
}

fn json(event: &cohab::Event) -> PyResult<String> {
    serde_json::to_string(event).map_err(|error| CohabError::new_err(error.to_string()))
}
