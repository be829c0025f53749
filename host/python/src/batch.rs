//! The two halves of a batch, so that they can run on different machines. Rollouts are JSON text.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;

use cohab_cli::batch::{self, Keep, Rollout, Team};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::call::{Call, Place};
use crate::errors::{ClosedError, CohabError, InvalidError};
use crate::runtime::Owned;
use crate::sandbox::Host;

/// A batch's output directory, which is locked until `close`.
#[pyclass(frozen, module = "cohab._cohab")]
pub struct Ledger {
    ledger: Mutex<Option<batch::Ledger>>,
    #[pyo3(get)]
    team_digest: String,
}

impl Ledger {
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut batch::Ledger) -> PyResult<T> + Send,
    ) -> PyResult<T> {
        py.detach(|| match &mut *self.ledger.lock() {
            Some(ledger) => work(ledger),
            None => Err(ClosedError::new_err("the batch has ended")),
        })
    }
}

#[pymethods]
impl Ledger {
    #[new]
    fn new(
        py: Python<'_>,
        team: PathBuf,
        tasks: Option<PathBuf>,
        out: PathBuf,
        repeat: u32,
    ) -> PyResult<Self> {
        py.detach(|| {
            let team = Team::load(&team).map_err(invalid)?;
            let team_digest = team.digest().map_err(invalid)?;
            let ledger = batch::Ledger::open(&team, tasks.as_deref(), &out, repeat);
            let ledger = Mutex::new(Some(ledger.map_err(invalid)?));
            Ok(Self {
                ledger,
                team_digest,
            })
        })
    }

    fn next_rollout(&self, py: Python<'_>) -> PyResult<Option<String>> {
        self.with(py, |ledger| {
            let rollout = ledger.next_rollout().map_err(failed)?;
            let text = rollout.as_ref().map(serde_json::to_string);
            text.transpose().map_err(failed)
        })
    }

    /// Appends a result line, unless its rollout is recorded already.
    fn record(&self, py: Python<'_>, result: &str) -> PyResult<bool> {
        self.with(py, |ledger| ledger.record(result).map_err(failed))
    }

    /// The result line of a rollout that could not be run.
    #[staticmethod]
    fn failure(rollout: &str, error: &str) -> PyResult<String> {
        Ok(parse(rollout)?.failure(error))
    }

    /// The summary as JSON, and as text.
    fn summary(&self, py: Python<'_>) -> PyResult<(String, String)> {
        self.with(py, |ledger| {
            let summary = ledger.summary();
            let json = serde_json::to_string(summary).map_err(failed)?;
            Ok((json, summary.to_string()))
        })
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| *self.ledger.lock() = None);
    }
}

#[pyclass(frozen, module = "cohab._cohab")]
pub struct Runner {
    runner: Owned<Arc<batch::Runner>>,
    keep: Keep,
    #[pyo3(get)]
    team_digest: String,
}

#[pymethods]
impl Runner {
    #[staticmethod]
    fn load(host: &Host, team: PathBuf, out: PathBuf, keep: &str) -> PyResult<Call> {
        let host = host.0.get()?.clone();
        let keep = keep.parse().map_err(invalid)?;
        Ok(Call::new(Place::Runtime, async move {
            let team = Team::load(&team).map_err(invalid)?;
            let team_digest = team.digest().map_err(invalid)?;
            let runner = batch::Runner::new(&host, team, &out)
                .await
                .map_err(invalid)?;
            Ok(Self {
                runner: Owned::new(Arc::new(runner)),
                keep,
                team_digest,
            })
        }))
    }

    /// Runs `rollout`, puts its files below `out`, and gives its result line.
    fn run(&self, rollout: &str, out: PathBuf) -> PyResult<Call> {
        let (runner, keep, rollout) = (self.runner.get()?.clone(), self.keep, parse(rollout)?);
        Ok(Call::new(Place::Runtime, async move {
            runner.run(&rollout, &out, keep).await.map_err(failed)
        }))
    }
}

fn parse(rollout: &str) -> PyResult<Rollout> {
    serde_json::from_str(rollout).map_err(invalid)
}

fn invalid(error: impl Display) -> PyErr {
    InvalidError::new_err(format!("{error:#}"))
}

fn failed(error: impl Display) -> PyErr {
    CohabError::new_err(format!("{error:#}"))
}
