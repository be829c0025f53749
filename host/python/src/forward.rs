//! A port on the host's loopback that leads to one in a sandbox.

use std::sync::Arc;

use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::runtime::ProcessLocal;
use crate::stopper::{Handle, Stopper, Target};

#[pyclass(frozen, module = "cohab._cohab")]
pub struct Forward {
    /// Empty once it is closed.
    forward: ProcessLocal<Arc<Mutex<Option<cohab::Forward>>>>,
    #[pyo3(get)]
    address: (String, u16),
}

impl Forward {
    pub fn new(forward: cohab::Forward) -> Self {
        let address = forward.address();
        Self {
            forward: ProcessLocal::new(Arc::new(Mutex::new(Some(forward)))),
            address: (address.ip().to_string(), address.port()),
        }
    }
}

impl Handle for Forward {
    fn target(&self) -> PyResult<Target> {
        Ok(Target::Forward(Arc::downgrade(self.forward.get()?)))
    }
}

#[pymethods]
impl Forward {
    fn close(&self) -> PyResult<()> {
        Stopper(self.target()?).stop()
    }
}
