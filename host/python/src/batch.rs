//! The two halves of a batch, so that they can run on different machines. Rollouts are JSON text.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use cohab_teams::text::printable;
use cohab_teams::{Error, ErrorKind, Keep, Rollout, RunOptions, Team};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::call::{Call, Place};
use crate::errors::{ClosedError, CohabError, InfrastructureError, InvalidError};
use crate::runtime::ProcessLocal;
use crate::sandbox::Host;

/// A batch's output directory, which is locked until `close`.
#[pyclass(frozen, module = "cohab._cohab")]
pub struct Ledger {
    ledger: Arc<Mutex<Option<cohab_teams::Ledger>>>,
    #[pyo3(get)]
    team_digest: String,
}

impl Ledger {
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut cohab_teams::Ledger) -> PyResult<T> + Send,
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
            let ledger = cohab_teams::Ledger::open(&team, tasks.as_deref(), &out, repeat);
            let ledger = ledger.map_err(invalid)?;
            ledger.warnings().iter().for_each(|warning| note(warning));
            let ledger = Arc::new(Mutex::new(Some(ledger)));
            Ok(Self {
                ledger,
                team_digest,
            })
        })
    }

    fn has_images(&self, py: Python<'_>) -> PyResult<bool> {
        self.with(py, |ledger| Ok(ledger.has_images()))
    }

    /// Fixes the digest of each image. If this fails or is cancelled, the ledger is closed.
    fn resolve_images(&self, host: &Host) -> PyResult<Call> {
        let (host, slot) = (host.0.get()?.clone(), self.ledger.clone());
        let taken = slot.lock().take();
        let mut ledger = taken.ok_or_else(|| ClosedError::new_err("the batch has ended"))?;
        Ok(Call::new(Place::Runtime, async move {
            ledger.resolve_images(&host).await.map_err(invalid)?;
            *slot.lock() = Some(ledger);
            Ok(())
        }))
    }

    fn next_rollout(&self, py: Python<'_>) -> PyResult<Option<String>> {
        self.with(py, |ledger| {
            let rollout = ledger.next_rollout().map_err(failed)?;
            let text = rollout.as_ref().map(serde_json::to_string);
            text.transpose().map_err(unwritable)
        })
    }

    /// Appends a result line, unless its rollout is recorded already.
    fn record(&self, py: Python<'_>, result: &str) -> PyResult<bool> {
        self.with(py, |ledger| ledger.record(result).map_err(failed))
    }

    /// The line of a rollout in which the host failed, which is left to the next run.
    #[staticmethod]
    fn infrastructure_error(rollout: &str, error: &str) -> PyResult<String> {
        Ok(parse(rollout)?.failure(Error::new(ErrorKind::Infrastructure, error)))
    }

    /// Raises if a fault of the host has left any rollout without a result.
    fn check_host(&self, py: Python<'_>) -> PyResult<()> {
        self.with(py, |ledger| ledger.check_host().map_err(failed))
    }

    /// The summary as JSON, and as text.
    fn summary(&self, py: Python<'_>) -> PyResult<(String, String)> {
        self.with(py, |ledger| {
            let summary = ledger.summary();
            let json = serde_json::to_string(summary).map_err(unwritable)?;
            Ok((json, summary.to_string()))
        })
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| *self.ledger.lock() = None);
    }
}

#[pyclass(frozen, module = "cohab._cohab")]
pub struct Runner {
    runner: ProcessLocal<Arc<cohab_teams::Runner>>,
    keep: Keep,
    options: RunOptions,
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
            let options = explaining_denials(&team);
            let runner = cohab_teams::Runner::new(&host, team, &out)
                .await
                .map_err(invalid)?;
            Ok(Self {
                runner: ProcessLocal::new(Arc::new(runner)),
                keep,
                options,
                team_digest,
            })
        }))
    }

    /// Runs `rollout`, puts its files below `out`, and gives its result line.
    fn run(&self, rollout: &str, out: PathBuf) -> PyResult<Call> {
        let (runner, keep, rollout) = (self.runner.get()?.clone(), self.keep, parse(rollout)?);
        let options = self.options.clone();
        Ok(Call::new(Place::Runtime, async move {
            runner
                .run(&rollout, &out, keep, &options)
                .await
                .map_err(failed)
        }))
    }
}

/// Ray forwards a worker's stderr to the driver.
fn explaining_denials(team: &Team) -> RunOptions {
    let (denials, mut options) = (team.denials(), RunOptions::default());
    options.on_event = Some(Arc::new(move |event| {
        if let Some(hint) = denials.hint(event) {
            note(&hint);
        }
    }));
    options
}

fn note(text: &str) {
    // There is nowhere left to report a failure of stderr.
    let _ = writeln!(io::stderr(), "cohab: {}", printable(text));
}

fn parse(rollout: &str) -> PyResult<Rollout> {
    serde_json::from_str(rollout).map_err(|error| InvalidError::new_err(error.to_string()))
}

fn unwritable(error: serde_json::Error) -> PyErr {
    CohabError::new_err(error.to_string())
}

fn invalid(error: Error) -> PyErr {
    match error.kind() {
        ErrorKind::Infrastructure => failed(error),
        _ => InvalidError::new_err(error.to_string()),
    }
}

fn failed(error: Error) -> PyErr {
    match error.kind() {
        ErrorKind::Infrastructure => InfrastructureError::new_err(error.to_string()),
        _ => CohabError::new_err(error.to_string()),
    }
}
