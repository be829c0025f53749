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

use crate::bell::Bell;
use crate::function::Caller;
use crate::runtime::{self, Owned};

/// How soon a blocking call notices Ctrl-C.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

/// A result that becomes a Python object once a Python thread asks for it.
type Outcome = PyResult<Box<dyn FnOnce(Python<'_>) -> PyResult<Py<PyAny>> + Send>>;
type Work = BoxFuture<'static, Outcome>;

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
    ToTheEnd,
}

enum State {
    Made(Work, Place),
    Running(Work),
    Finished(Outcome),
    Over,
}

/// Python calls `start`, then `poll` or `wait`, then `result`; and `cancel` in any case.
#[pyclass(generic, module = "cohab._cohab")]
pub struct Call(Owned<Mutex<State>>);

impl Call {
    pub fn new<T>(place: Place, work: impl Future<Output = PyResult<T>> + Send + 'static) -> Self
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
    {
        let work = work.map(|result| -> Outcome {
            let value = result?;
            Ok(Box::new(move |py| value.into_py_any(py)))
        });
        Self(Owned::new(Mutex::new(State::Made(work.boxed(), place))))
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
            (Some(outcome), _) => State::Finished(outcome),
            (None, Place::Here) => State::Running(work),
            (None, Place::ToTheEnd) => joining(tokio::spawn(work)),
            (None, Place::Runtime | Place::InOrder) => {
                joining(AbortOnDropHandle::new(tokio::spawn(work)))
            }
        };
        Ok(())
    }

    /// Whether the result is ready. If not, `bell` will be rung with `key`.
    fn poll(&mut self, bell: &Bell, key: u64) -> PyResult<bool> {
        let state = self.state()?;
        if let State::Running(work) = state {
            let _entered = runtime::handle()?.enter();
            match work.poll_unpin(&mut Context::from_waker(&bell.waker(key))) {
                Poll::Ready(outcome) => *state = State::Finished(outcome),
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
                Ok(outcome) => *state = State::Finished(outcome),
                Err(_) => py.check_signals()?,
            }
        }
        Ok(())
    }

    fn result(&mut self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        match mem::replace(self.state()?, State::Over) {
            State::Finished(outcome) => outcome?(py),
            _ => Err(out_of_order()),
        }
    }

    /// Drops the work now. A traceback may keep the call itself alive for long.
    fn cancel(&mut self) {
        self.0 = Owned::new(Mutex::new(State::Over));
    }
}

fn joining(task: impl Future<Output = Result<Outcome, JoinError>> + Send + 'static) -> State {
    let panicked = |error: JoinError| Err(PyRuntimeError::new_err(error.to_string()));
    State::Running(task.map(move |end| end.unwrap_or_else(panicked)).boxed())
}

fn out_of_order() -> PyErr {
    PyRuntimeError::new_err("a call was used out of order")
}
