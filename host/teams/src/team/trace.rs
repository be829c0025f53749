//! Records on a rollout's span how the rollout ended.

use cohab_telemetry::Trace;

use super::results::Status;
use crate::error::{Error, ErrorKind};

/// `ended` is its status and its score.
pub(crate) fn trace_end(trace: &Trace, ended: Result<(Status, Option<f64>), &Error>) {
    if !trace.is_recording() {
        return;
    }
    let (status, score) = match ended {
        Ok((status, score)) => (status.to_string(), score),
        Err(error) => match error.kind() {
            ErrorKind::Interrupted => ("interrupted".into(), None),
            ErrorKind::Infrastructure => (Status::Infrastructure.to_string(), None),
            _ => (Status::Error.to_string(), None),
        },
    };
    if status != "ok" {
        trace.fail(&status);
    }
    trace.set("cohab.status", status);
    if let Some(score) = score {
        trace.set("cohab.score", score);
    }
}
