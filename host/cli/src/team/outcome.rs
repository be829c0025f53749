//! How a team's run went. This is what `--json` prints.

use std::fmt::{self, Display, Write};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::{exit, terminal};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Ok,
    Failed,
    Trapped,
    TimedOut,
    /// Of a rollout only: cohab could not run it.
    Error,
}

impl Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ok => "ok",
            Self::Failed => "failed",
            Self::Trapped => "trapped",
            Self::TimedOut => "timed-out",
            Self::Error => "error",
        })
    }
}

/// How one entry went.
#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub status: Status,
    pub exit_code: Option<u8>,
    pub reply: Option<String>,
    pub stdout: String,
    pub stderr: String,
    pub error: Option<String>,
}

pub type Reports = IndexMap<String, Report>;

impl Report {
    pub fn ok() -> Self {
        Self {
            status: Status::Ok,
            exit_code: None,
            reply: None,
            stdout: String::new(),
            stderr: String::new(),
            error: None,
        }
    }

    pub fn replied(reply: String) -> Self {
        Self {
            reply: Some(reply),
            ..Self::ok()
        }
    }

    pub fn exited(code: u8) -> Self {
        Self {
            status: if code == 0 {
                Status::Ok
            } else {
                Status::Failed
            },
            exit_code: Some(code),
            ..Self::ok()
        }
    }

    pub fn failed(error: impl Into<anyhow::Error>) -> Self {
        let error = error.into();
        let status = match error.downcast_ref() {
            Some(cohab::Error::TimedOut { .. }) => Status::TimedOut,
            Some(error) if exit::is_trap(error) => Status::Trapped,
            _ => Status::Failed,
        };
        Self {
            status,
            error: Some(format!("{error:#}")),
            ..Self::ok()
        }
    }

    /// The number on the last line. An entry that was cut short has none, whatever it printed.
    fn score(&self) -> Result<f64, String> {
        if self.error.is_some() {
            return Err(format!("has no result: its status is {}", self.status));
        }
        let text = self.reply.as_ref().unwrap_or(&self.stdout);
        let line = text.trim_end().lines().last().unwrap_or_default().trim();
        let number = line.parse().ok().filter(|number: &f64| number.is_finite());
        number.ok_or_else(|| {
            format!(
                "ended with \"{}\", not a number",
                terminal::excerpt(line, 60)
            )
        })
    }

    fn detail(&self) -> String {
        match (&self.error, &self.reply, self.exit_code) {
            (Some(error), ..) => terminal::excerpt(error, 300),
            (_, Some(reply), _) => terminal::excerpt(reply, 60),
            (.., Some(code)) => format!("exit code {code}"),
            _ => String::new(),
        }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    pub ok: bool,
    pub agents: Reports,
    /// Present if the team names an entry in `score`.
    #[serde(flatten)]
    pub scoring: Option<Scoring>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Scoring {
    /// May be null but not absent, which is how a team without `score` is told apart.
    #[serde(deserialize_with = "Option::deserialize")]
    pub score: Option<f64>,
    pub score_error: Option<String>,
}

impl Outcome {
    /// `agents` are in the order of the team file, and `judge` is the index of the one that scores.
    pub fn new(agents: Reports, judge: Option<usize>) -> Self {
        let scoring = judge
            .and_then(|index| agents.get_index(index))
            .map(|(name, report)| {
                let score = report.score();
                Scoring {
                    score: score.as_ref().ok().copied(),
                    score_error: score.err().map(|why| format!("{name} {why}")),
                }
            });
        Self {
            ok: agents.values().all(|report| report.status == Status::Ok),
            agents,
            scoring,
        }
    }

    /// The status of the first entry that is not `ok`.
    pub fn status(&self) -> Status {
        let mut statuses = self.agents.values().map(|report| report.status);
        statuses
            .find(|status| *status != Status::Ok)
            .unwrap_or(Status::Ok)
    }

    pub fn table(&self) -> String {
        let names = self.agents.keys().map(|name| name.chars().count());
        let width = names.fold("AGENT".len(), usize::max);
        let mut table = format!("{:width$}  {:9}  RESULT", "AGENT", "STATUS");
        for (name, report) in &self.agents {
            let row = format!("{name:width$}  {:9}  {}", report.status, report.detail());
            let _ = write!(table, "\n{}", row.trim_end());
        }
        if let Some(Scoring { score, score_error }) = &self.scoring {
            let _ = match (score, score_error) {
                (Some(score), _) => write!(table, "\n\nscore: {score}"),
                (None, Some(why)) => write!(table, "\n\nno score: {why}"),
                (None, None) => Ok(()),
            };
        }
        terminal::printable(&table)
    }
}
