//! The `http` event, which says how a request ended.

use std::time::Instant;

use http::{Method, StatusCode};

use crate::events::{Record, Recorder};
use crate::network::activity::Activity;
use crate::network::failure::Failure;
use crate::network::target::Origin;

/// The methods that events name. Any other is text that a guest chose, so it is logged as `_OTHER`.
const METHODS: [&str; 8] = [
    "GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS", "TRACE", "PATCH",
];

/// Logs the event when it is dropped. It holds nothing if the log has no subscriber.
#[derive(Default)]
pub(in crate::network) struct RequestLog(Option<Box<Entry>>);

struct Entry {
    recorder: Recorder,
    activity: Activity,
    method: &'static str,
    destination: String,
    started: Instant,
    status: Option<StatusCode>,
    error: Option<String>,
}

impl RequestLog {
    pub fn new(recorder: &Recorder, activity: &Activity, method: &Method, origin: &Origin) -> Self {
        Self(recorder.is_watched().then(|| {
            let known = METHODS.into_iter().find(|known| method == known);
            Box::new(Entry {
                recorder: recorder.clone(),
                activity: activity.clone(),
                method: known.unwrap_or("_OTHER"),
                destination: origin.to_string(),
                started: Instant::now(),
                status: None,
                error: None,
            })
        }))
    }

    pub fn answered(&mut self, status: StatusCode) {
        if let Some(entry) = &mut self.0 {
            entry.status = Some(status);
        }
    }

    pub fn fail(mut self, failure: &Failure) {
        if let Some(entry) = &mut self.0 {
            entry.error = Some(failure.to_string());
        }
    }
}

impl Drop for RequestLog {
    fn drop(&mut self) {
        let Some(entry) = self.0.take() else { return };
        let entry = *entry;
        // Nothing is logged for a guest that has ended, or outside its turn.
        let Ok(_step) = entry.activity.step() else {
            return;
        };
        let cancelled = || "its sender gave up before the response".to_owned();
        entry.recorder.emit(|| Record::Http {
            method: entry.method,
            destination: entry.destination,
            status: entry.status.map(|status| status.as_u16()),
            error: entry.error.or(entry.status.is_none().then(cancelled)),
            duration_us: entry.started.elapsed().as_micros() as u64,
        });
    }
}
