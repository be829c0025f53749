//! A Rust future that Python can await or block on.

use std::mem;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use tokio::task::JoinError;
use tokio_util::task::AbortOnDropHandle;

use crate::caller::Caller;
use crate::errors::InfrastructureError;
use crate::notifier::Notifier;
use crate::runtime::{self, ProcessLocal};
use crate::stopper::{Handle, StopOnDrop, Stopper};

/// How soon a blocking call notices Ctrl-C.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

type Work = BoxFuture<'static, PyResult<Value>>;
type IntoPython = Box<dyn FnOnce(Python<'_>) -> PyResult<Py<PyAny>> + Send>;

/// A result that becomes a Python object once a Python thread asks for it.
struct Value {
    /// If the result is a handle. It comes first, so that it is dropped while the handle lives.
    guard: Option<StopOnDrop>,
    into_python: IntoPython,
}

impl Value {
    fn new<T>(value: T, guard: Option<StopOnDrop>) -> Self
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
    {
        let into_python: IntoPython = Box::new(move |py| value.into_py_any(py));
        Self { guard, into_python }
    }
}

/// Who polls the work.
#[derive(Clone, Copy)]
pub enum Place {
    /// The Python thread. That saves two thread switches, and cancelling loses no result.
    /// For work that never blocks and that nobody else waits for.
    Here,
    /// The runtime, until the call is cancelled.
    Runtime,
    /// The Python thread once, then as `Runtime`. Such calls begin in the order that they are made.
    InOrder,
    /// As `InOrder`, but cancelling the call does not stop the work. For clean-up.
    Detached,
}

enum State {
    Made(Work, Place),
    Running(Work),
    Finished(PyResult<Value>),
    /// Python has taken a handle, but may be interrupted before it passes that on.
    Delivered(Stopper),
    Over,
}

/// Python calls `start`, then `poll` or `wait`, then `result`; and `cancel` if anything raises.
#[pyclass(generic, module = "cohab._cohab")]
pub struct Call(ProcessLocal<Mutex<State>>);

impl Call {
    /// A call whose result is plain data.
    pub fn new<T>(place: Place, work: impl Future<Output = PyResult<T>> + Send + 'static) -> Self
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
    {
        Self::made(
            place,
            work.map(|value| Ok(Value::new(value?, None))).boxed(),
        )
    }

    /// A call whose result is a handle. Cancelling it at any moment stops what it has started.
    pub fn for_handle<T>(
        place: Place,
        work: impl Future<Output = PyResult<T>> + Send + 'static,
    ) -> Self
    where
        T: Handle + for<'py> IntoPyObject<'py> + Send + 'static,
    {
        let guarded = work.map(|handle| {
            let handle = handle?;
            let guard = StopOnDrop::new(handle.target()?);
            Ok(Value::new(handle, Some(guard)))
        });
        Self::made(place, guarded.boxed())
    }

    fn made(place: Place, work: Work) -> Self {
        Self(ProcessLocal::new(Mutex::new(State::Made(work, place))))
    }

    fn state(&mut self) -> PyResult<&mut State> {
        Ok(self.0.get_mut()?.get_mut())
    }
}

#[pymethods]
impl Call {
    /// Begins the work, on the turn of `caller` if a guest's message caused it.
    fn start(&mut self, py: Python<'_>, caller: Option<&Caller>) -> PyResult<()> {
        let state = self.state()?;
        let State::Made(mut work, place) = mem::replace(state, State::Over) else {
            return Err(out_of_order());
        };
        if let Some(caller) = caller {
            work = caller.0.get()?.clone().scope(work).boxed();
        }
        let _entered = runtime::handle()?.enter();
        let at_once = match place {
            Place::Runtime => None,
            _ => py.detach(|| (&mut work).now_or_never()),
        };
        *state = match (at_once, place) {
            (Some(result), _) => State::Finished(result),
            (None, Place::Here) => State::Running(work),
            (None, Place::Detached) => joining(tokio::spawn(work)),
            (None, Place::Runtime | Place::InOrder) => {
                joining(AbortOnDropHandle::new(tokio::spawn(work)))
            }
        };
        Ok(())
    }

    /// Whether the result is ready. If not, `notifier` will give `key` when it may be.
    fn poll(&mut self, notifier: &Notifier, key: u64) -> PyResult<bool> {
        let state = self.state()?;
        if let State::Running(work) = state {
            let _entered = runtime::handle()?.enter();
            match work.poll_unpin(&mut Context::from_waker(&notifier.waker(key))) {
                Poll::Ready(result) => *state = State::Finished(result),
                Poll::Pending => return Ok(false),
            }
        }
        Ok(true)
    }

    /// Blocks, without the GIL, until the result is ready or a signal handler raises.
    fn wait(&mut self, py: Python<'_>) -> PyResult<()> {
        let runtime = runtime::handle()?;
        let _entered = runtime.enter();
        let state = self.state()?;
        while let State::Running(work) = state {
            let briefly = tokio::time::timeout(SIGNAL_INTERVAL, work);
            match py.detach(|| runtime.block_on(briefly)) {
                Ok(result) => *state = State::Finished(result),
                Err(_) => py.check_signals()?,
            }
        }
        Ok(())
    }

    fn result(&mut self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let state = self.state()?;
        let State::Finished(result) = mem::replace(state, State::Over) else {
            return Err(out_of_order());
        };
        let Value { guard, into_python } = result?;
        let object = into_python(py)?;
        if let Some(stopper) = guard.and_then(StopOnDrop::disarm) {
            *state = State::Delivered(stopper);
        }
        Ok(object)
    }

    /// Drops the work, and stops what it started if its result is a handle, taken or not.
    ///
    /// This cannot be left to the call's own drop, as a traceback may keep it alive for long.
    fn cancel(&mut self) -> PyResult<()> {
        let before = mem::replace(&mut self.0, ProcessLocal::new(Mutex::new(State::Over)));
        // A forked child has nothing to cancel.
        match before.get().map(Mutex::lock).as_deref() {
            Ok(State::Delivered(stopper)) => stopper.stop(),
            _ => Ok(()),
        }
    }
}

fn joining(
    task: impl Future<Output = Result<PyResult<Value>, JoinError>> + Send + 'static,
) -> State {
    let panicked = |error| Err(InfrastructureError::new_err(format!("cohab's own {error}")));
    State::Running(task.map(move |end| end.unwrap_or_else(panicked)).boxed())
}

fn out_of_order() -> PyErr {
    PyRuntimeError::new_err("a call was used out of order")
}
