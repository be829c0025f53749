//! What the page shows of a batch's results.

use std::path::{Path, PathBuf};

use cohab_teams::Status;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::log::Survey;
use super::tasks::text_of;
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
    pub score: Option<f64>,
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

/// A rollout's row in the table.
#[derive(Serialize)]
pub struct Row<'a> {
    pub id: String,
    repeat: u32,
    index: usize,
    status: Status,
    score: Option<f64>,
    duration_ms: Option<f64>,
    events: Option<&'a Path>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    damage: Option<&'a str>,
    pub marks: Vec<&'static str>,
}

impl Recorded {
    pub fn row<'a>(&'a self, log: &'a Survey) -> Row<'a> {
        // A rollout that could not start its guests has nothing to log.
        let is_rightly_blank = log.is_blank && self.status != Status::Ok;
        let marks = [
            ("denied", log.has_denial),
            ("overlap", log.has_overlap),
            ("damaged", log.damage.is_some() && !is_rightly_blank),
        ];
        Row {
            id: text_of(&self.id),
            repeat: self.repeat,
            index: self.index,
            status: self.status,
            score: self.score,
            duration_ms: self.duration_ms,
            events: self.events.as_deref(),
            cause: self
                .cause()
                .map(|cause| terminal::excerpt(&cause, LONGEST_CAUSE)),
            damage: log.damage.as_deref(),
            marks: marks
                .into_iter()
                .filter_map(|(mark, is_on)| is_on.then_some(mark))
                .collect(),
        }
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
