//! The guest that a published Python function is working for.

use pyo3::prelude::*;

use crate::runtime::ProcessLocal;

/// The turn on which a Python function was called. What the function asks for runs on it too.
#[pyclass(frozen, module = "cohab._cohab")]
pub struct Caller(pub ProcessLocal<cohab::Caller>);
