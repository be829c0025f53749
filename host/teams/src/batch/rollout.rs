//! One run of a team on one task, and the line that records it.

use std::sync::Arc;
use std::time::Duration;

use cohab_telemetry::Trace;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::directory::FORMAT_VERSION;
use crate::error::{Error, ErrorKind};
use crate::harbor::{HarborTask, Verdict};
use crate::team::{Status, Task, TeamResult};

/// One run of a team on one task. It can be sent elsewhere as JSON text.
///
/// ```
/// let json = r#"{"index": 1, "repeat": 0, "task": {"id": "add"}}"#;
/// let rollout: cohab_teams::Rollout = serde_json::from_str(json)?;
/// let error = cohab_teams::Error::new(cohab_teams::ErrorKind::Other, "its worker died");
/// assert!(rollout.failure(error).contains(r#""status":"error""#));
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rollout {
    /// The task's position among the tasks, from 1.
    pub(super) index: u64,
    /// Which of the task's rollouts this is, from 0.
    pub(super) repeat: u32,
    pub(super) task: Task,
    /// The digest of its image.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) image: Option<String>,
    /// The set-up's snapshot that the task's earlier results started from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) setup: Option<String>,
    /// The Harbor task, if any. It is not serialised, so only the process that read it has it.
    #[serde(skip)]
    pub(super) harbor: Option<Arc<HarborTask>>,
}

/// What there is to say about a rollout that has ended.
#[derive(Default)]
pub(super) struct RolloutResult {
    pub team: TeamResult,
    pub verdict: Option<Verdict>,
    /// Why cohab could not run it.
    pub error: Option<Error>,
    /// The digests of its image, and of what the set-up made of that.
    pub image: Option<String>,
    pub setup: Option<String>,
    pub duration: Duration,
    pub events: Option<String>,
    pub diff: Option<String>,
    pub artifacts: Option<String>,
    pub workspace: Option<String>,
    /// Why the kept workspace is incomplete.
    pub keep_error: Option<String>,
}

impl RolloutResult {
    pub fn status(&self) -> Status {
        let of_tests = self.verdict.as_ref().and_then(|verdict| verdict.failure);
        match (self.error.as_ref().map(Error::kind), self.team.status()) {
            (Some(ErrorKind::Infrastructure), _) => Status::Infrastructure,
            (Some(_), _) => Status::Error,
            (None, Status::Ok) => of_tests.unwrap_or(Status::Ok),
            (None, status) => status,
        }
    }
}

#[derive(Serialize)]
struct ResultLine<'a> {
    version: u32,
    id: Option<&'a RawValue>,
    repeat: u32,
    index: u64,
    status: Status,
    #[serde(flatten)]
    team: TeamResult,
    #[serde(flatten)]
    verdict: Option<Verdict>,
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    image: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    setup: Option<String>,
    duration_ms: f64,
    events: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    artifacts: Option<String>,
    workspace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    workspace_error: Option<String>,
}

/// The fields of a result line that the ledger needs.
#[derive(Deserialize)]
pub(super) struct Recorded {
    pub version: u32,
    pub index: u64,
    pub repeat: u32,
    pub status: Status,
    pub score: Option<f64>,
    pub image: Option<String>,
    pub setup: Option<String>,
    pub error: Option<String>,
}

impl Rollout {
    /// The result line of a rollout that could not be run.
    pub fn failure(&self, error: Error) -> String {
        self.line(RolloutResult {
            error: Some(error),
            ..RolloutResult::default()
        })
    }

    /// Adds the attributes that identify this rollout to its span.
    pub(super) fn describe_in(&self, trace: &Trace) {
        if let Some(id) = self.task.id().filter(|_| trace.is_recording()) {
            let id = serde_json::from_str(id.get()).unwrap_or_else(|_| id.get().to_owned());
            trace.set("cohab.task.id", id);
        }
        trace.set("cohab.task.index", self.index.cast_signed());
        trace.set("cohab.repeat", i64::from(self.repeat));
    }

    /// The stem of this rollout's file names. The task's id is not used, since it could be any
    /// text.
    pub(super) fn file_stem(&self) -> String {
        format!("{}-{}", self.index, self.repeat)
    }

    pub(super) fn line(&self, mut result: RolloutResult) -> String {
        let status = result.status();
        result.team.ok = status == Status::Ok;
        let line = ResultLine {
            version: FORMAT_VERSION,
            id: self.task.id(),
            repeat: self.repeat,
            index: self.index,
            status,
            team: result.team,
            verdict: result.verdict,
            error: result.error.map(|error| error.to_string()),
            image: result.image.or_else(|| self.image.clone()),
            setup: result.setup,
            duration_ms: result.duration.as_micros() as f64 / 1000.0,
            events: result.events,
            diff: result.diff,
            artifacts: result.artifacts,
            workspace: result.workspace,
            workspace_error: result.keep_error,
        };
        serde_json::to_string(&line).expect("a result's keys are all strings")
    }
}
