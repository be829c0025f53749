//! What the page shows of a batch's results and tasks.

use std::path::PathBuf;

use cohab_teams::Status;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::terminal;

const LONGEST_CAUSE: usize = 120;

/// A line of the results.
#[derive(Deserialize)]
pub struct Recorded {
    pub version: u32,
    id: Box<RawValue>,
    pub repeat: u32,
    pub index: usize,
    pub status: Status,
    score: Option<f64>,
    duration_ms: Option<f64>,
    pub events: Option<PathBuf>,
    pub diff: Option<PathBuf>,
    error: Option<String>,
    score_error: Option<String>,
    agents: IndexMap<String, Entry>,
}

#[derive(Deserialize)]
struct Entry {
    status: Status,
    exit_code: Option<u8>,
    stderr: String,
    error: Option<String>,
}

impl Recorded {
    /// Its row in the table.
    pub fn row(&self) -> impl Serialize {
        serde_json::json!({
            "id": text_of(&self.id),
            "repeat": self.repeat,
            "index": self.index,
            "status": self.status,
            "score": self.score,
            "duration_ms": self.duration_ms,
            "events": self.events,
            "cause": self.cause().map(|cause| terminal::excerpt(&cause, LONGEST_CAUSE)),
        })
    }

    /// Why it is not `ok`, or else why it has no score.
    fn cause(&self) -> Option<String> {
        let mut entries = self.agents.iter();
        match entries.find(|(_, entry)| entry.status != Status::Ok) {
            Some((name, entry)) => Some(entry.cause(name)),
            None => self.error.clone().or_else(|| self.score_error.clone()),
        }
    }
}

impl Entry {
    fn cause(&self, name: &str) -> String {
        let last_words = self.stderr.trim_end().lines().last();
        match (&self.error, self.exit_code, last_words) {
            (Some(error), ..) if error.starts_with(&format!("{name} ")) => error.clone(),
            (Some(error), ..) => format!("{name}: {error}"),
            (None, Some(code), Some(words)) => format!("{name}: exit code {code}: {words}"),
            (None, Some(code), None) => format!("{name}: exit code {code}"),
            (None, None, _) => format!("{name}: {}", self.status),
        }
    }
}

/// Each field of a task, with the text that a team gets for it.
pub fn task_fields(json: &str) -> serde_json::Result<Vec<(String, String)>> {
    let fields: IndexMap<String, &RawValue> = serde_json::from_str(json)?;
    let fields = fields.into_iter();
    Ok(fields.map(|(name, value)| (name, text_of(value))).collect())
}

/// A string's text, or any other value as it was written. A browser would round a long number.
fn text_of(value: &RawValue) -> String {
    serde_json::from_str(value.get()).unwrap_or_else(|_| value.to_string())
}
