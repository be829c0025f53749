//! How a team's run went. This is what `--json` prints.

use std::fmt::{self, Display};

use cohab::Launch;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::error::{self, Error, ErrorKind, is_infrastructure};
use crate::text;

/// How much of a failed command's output an error repeats, in characters.
const LONGEST_OUTPUT: usize = 8000;

/// How an entry or a rollout ended.
///
/// ```
/// assert_eq!(cohab_teams::Status::TimedOut.to_string(), "timed-out");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Status {
    /// It replied, or exited with 0.
    Ok,
    /// An agent's error, a nonzero exit or a failure to start.
    Failed,
    /// It crashed, or was ended for the memory or handles that it took.
    Trapped,
    /// It ran out of time.
    TimedOut,
    /// Of a rollout only: cohab could not run it.
    Error,
    /// Of a rollout only: the host was at fault. It is no result, and runs again on resume.
    Infrastructure,
}

impl Status {
    /// The status of a guest that ended with `error`.
    pub fn of(error: &cohab::Error) -> Self {
        use cohab::{Error, Limit};
        match error {
            _ if error.is_infrastructure() => Self::Infrastructure,
            Error::TimedOut { .. } => Self::TimedOut,
            Error::Trapped { .. }
            | Error::Limit {
                limit: Some(Limit::Memory | Limit::TotalMemory | Limit::Handles),
                ..
            } => Self::Trapped,
            _ => Self::Failed,
        }
    }
}

impl Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ok => "ok",
            Self::Failed => "failed",
            Self::Trapped => "trapped",
            Self::TimedOut => "timed-out",
            Self::Error => "error",
            Self::Infrastructure => "infrastructure",
        })
    }
}

/// How one entry went.
///
/// ```
/// let json = r#"{"status": "failed", "exit_code": 3, "stdout": "", "stderr": "no such file"}"#;
/// let entry: cohab_teams::EntryResult = serde_json::from_str(json)?;
/// assert_eq!((entry.exit_code, entry.reply), (Some(3), None));
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EntryResult {
    /// How it ended.
    pub status: Status,
    /// The exit code, if it is a process that exited.
    pub exit_code: Option<u8>,
    /// The reply, if it is an agent that gave one.
    pub reply: Option<String>,
    /// What it printed, up to the `output` limit.
    pub stdout: String,
    /// What it printed to stderr, up to the `output` limit.
    pub stderr: String,
    /// What cut it short, if anything did.
    pub error: Option<String>,
}

pub type EntryResults = IndexMap<String, EntryResult>;

impl EntryResult {
    pub(super) fn ok() -> Self {
        Self {
            status: Status::Ok,
            exit_code: None,
            reply: None,
            stdout: String::new(),
            stderr: String::new(),
            error: None,
        }
    }

    pub(super) fn replied(reply: String) -> Self {
        Self {
            reply: Some(reply),
            ..Self::ok()
        }
    }

    pub(super) fn exited(code: u8) -> Self {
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

    /// Runs a process to its end. Its stderr is in `stdout`, in the order that it was written.
    pub(crate) async fn run(launch: Launch) -> error::Result<Self> {
        let (ended, output) = match launch.merge_stderr().process().await {
            Ok(process) => (process.wait().await, process.stdio().stdout()),
            Err(error) => (Err(error), Vec::new()),
        };
        Self::ended(ended, &output)
    }

    pub(crate) fn ended(ended: cohab::Result<u8>, output: &[u8]) -> error::Result<Self> {
        let mut result = Self::ok();
        match ended {
            Ok(code) => result = Self::exited(code),
            Err(error) => result.fail(error.into())?,
        }
        result.stdout = String::from_utf8_lossy(output).into_owned();
        Ok(result)
    }

    /// The failure of `what`, which prepares a sandbox and is no agent's work, with its output.
    pub(crate) fn into_error(self, what: impl Display) -> Error {
        let why = match (self.error, self.exit_code) {
            (Some(error), _) => format!(": {error}"),
            (None, Some(code)) => format!(" with exit code {code}"),
            (None, None) => String::new(),
        };
        let error = Error::new(ErrorKind::Infrastructure, format!("{what} failed{why}"));
        match text::shorten(self.stdout.trim_end(), LONGEST_OUTPUT) {
            output if output.is_empty() => error,
            output => error.followed_by(format_args!("; it printed:\n{output}")),
        }
    }

    /// Marks it as cut short by `error`, unless the host is at fault, which is no result at all.
    pub(super) fn fail(&mut self, error: anyhow::Error) -> anyhow::Result<()> {
        if is_infrastructure(&error) {
            return Err(error);
        }
        self.status = error.downcast_ref().map_or(Status::Failed, Status::of);
        self.error = Some(match error.downcast_ref() {
            // An agent's own words are its result, so they are kept whole.
            Some(cohab::Error::Failed(words)) => words.clone(),
            _ => Error::from(error).to_string(),
        });
        Ok(())
    }

    /// The number on the last line. An entry that was cut short has none, whatever it printed.
    fn score(&self) -> Result<f64, String> {
        if self.error.is_some() {
            return Err(format!("has no result: its status is {}", self.status));
        }
        let text = self.reply.as_ref().unwrap_or(&self.stdout);
        let line = text.trim_end().lines().last().unwrap_or_default().trim();
        let number = line.parse().ok().filter(|number: &f64| number.is_finite());
        number.ok_or_else(|| format!("ended with \"{}\", not a number", text::excerpt(line, 60)))
    }
}

/// How one run of a team went.
///
/// ```
/// let result: cohab_teams::TeamResult = serde_json::from_str(r#"{"ok": true, "agents": {}}"#)?;
/// assert_eq!(result.status(), cohab_teams::Status::Ok);
/// assert!(result.scoring.is_none());
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TeamResult {
    /// Whether every entry is [`Status::Ok`].
    pub ok: bool,
    /// Each entry's result, in the file's order.
    pub agents: IndexMap<String, EntryResult>,
    /// Present if the team names an entry in `score`.
    #[serde(flatten)]
    pub scoring: Option<Scoring>,
}

/// A run's score, or why there is none.
///
/// ```
/// let scoring: cohab_teams::Scoring = serde_json::from_str(r#"{"score": 0.5}"#)?;
/// assert_eq!((scoring.score, scoring.score_error), (Some(0.5), None));
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Scoring {
    /// The number on the judge's last line.
    // May be null but not absent, which is how a team without `score` is told apart.
    #[serde(deserialize_with = "Option::deserialize")]
    pub score: Option<f64>,
    /// Why there is no score.
    pub score_error: Option<String>,
}

impl From<Result<f64, String>> for Scoring {
    fn from(score: Result<f64, String>) -> Self {
        Self {
            score: score.as_ref().ok().copied(),
            score_error: score.err(),
        }
    }
}

impl TeamResult {
    /// `agents` are in the order of the team file, and `judge` is the index of the one that scores.
    pub(crate) fn new(agents: EntryResults, judge: Option<usize>) -> Self {
        let scoring = judge
            .and_then(|index| agents.get_index(index))
            .map(|(name, result)| result.score().map_err(|why| format!("{name} {why}")).into());
        Self {
            ok: agents.values().all(|result| result.status == Status::Ok),
            agents,
            scoring,
        }
    }

    pub(crate) fn score(&self) -> Option<f64> {
        self.scoring.as_ref()?.score
    }

    /// The status of the first entry that is not `ok`.
    pub fn status(&self) -> Status {
        let mut statuses = self.agents.values().map(|result| result.status);
        statuses
            .find(|status| *status != Status::Ok)
            .unwrap_or(Status::Ok)
    }
}
