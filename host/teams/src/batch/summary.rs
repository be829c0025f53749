//! The totals of a batch.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use indexmap::IndexMap;
use serde::Serialize;

use super::pass_at_k::PassAtK;
use crate::team::Status;
use crate::text;

/// Counts by status, the share of rollouts that are `ok`, the mean score and pass@k.
///
/// ```
/// # use cohab_teams::{Ledger, Team};
/// # let out = tempfile::tempdir()?;
/// let team = Team::parse("agents.a.program = 'sh'", "team.toml".as_ref())?;
/// let ledger = Ledger::open(&team, None, out.path(), 4)?;
/// assert!(ledger.summary().to_string().starts_with("rollouts    0 of 4"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    /// Whether every recorded rollout is `ok`, and none met an infrastructure error.
    ok: bool,
    /// The rollouts in the batch.
    pub total: u64,
    /// Those that have a result.
    pub recorded: u64,
    /// Those of this run that met an infrastructure error. They count in nothing else.
    pub infrastructure: u64,
    /// The Harbor tasks that cannot run here. Their rollouts are not in `total`.
    skipped: u64,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    skip_reasons: IndexMap<String, String>,
    statuses: BTreeMap<Status, u64>,
    ok_share: Option<f64>,
    /// The rollouts that gave a score.
    scored: u64,
    mean_score: Option<f64>,
    /// Present if tasks are repeated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pass_at_k: Option<PassAtK>,
    #[serde(skip)]
    score_sum: f64,
    #[serde(skip)]
    expects_scores: bool,
}

impl Summary {
    pub(super) fn new(total: u64, repeat: u32, expects_scores: bool) -> Self {
        use Status::{Error, Failed, Ok, TimedOut, Trapped};
        Self {
            ok: true,
            total,
            recorded: 0,
            infrastructure: 0,
            skipped: 0,
            skip_reasons: IndexMap::new(),
            statuses: [Ok, Failed, Trapped, TimedOut, Error]
                .map(|status| (status, 0))
                .into(),
            ok_share: None,
            scored: 0,
            mean_score: None,
            pass_at_k: (repeat > 1).then(PassAtK::default),
            score_sum: 0.0,
            expects_scores,
        }
    }

    /// Records the skipped tasks in `reasons`, and subtracts their `rollouts` from the total.
    pub(super) fn skip(&mut self, reasons: &IndexMap<String, String>, rollouts: u64) {
        self.skipped = reasons.len() as u64;
        self.skip_reasons.clone_from(reasons);
        self.total -= rollouts;
        self.ok &= self.total > 0;
    }

    /// Whether anything ran, and all that did is `ok`.
    pub fn is_ok(&self) -> bool {
        self.ok
    }

    fn write_skipped(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut by_reason = IndexMap::<&str, Vec<&str>>::new();
        for (id, reason) in &self.skip_reasons {
            by_reason.entry(reason).or_default().push(id);
        }
        for (reason, ids) in by_reason {
            let (count, ids) = (ids.len(), text::list(ids.into_iter(), ", "));
            write!(f, "\nskipped     {count}, as {reason}: {ids}")?;
        }
        Ok(())
    }

    pub(super) fn add(&mut self, task: u64, status: Status, score: Option<f64>) {
        self.ok &= status == Status::Ok;
        if status == Status::Infrastructure {
            self.infrastructure += 1;
            return;
        }
        self.recorded += 1;
        *self.statuses.entry(status).or_default() += 1;
        self.ok_share = Some(self.statuses[&Status::Ok] as f64 / self.recorded as f64);
        if let Some(score) = score {
            self.scored += 1;
            self.score_sum += score;
            self.mean_score = Some(self.score_sum / self.scored as f64);
        }
        let unscored = (!self.expects_scores).then(|| f64::from(status == Status::Ok));
        if let Some(pass_at_k) = &mut self.pass_at_k {
            pass_at_k.add(task, score.or(unscored));
        }
    }

    /// The recorded rollouts that are not `ok`.
    pub fn failures(&self) -> u64 {
        self.recorded - self.statuses[&Status::Ok]
    }
}

impl Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rollouts    {}", self.recorded)?;
        if self.recorded < self.total {
            write!(f, " of {}", self.total)?;
        }
        for (status, &count) in &self.statuses {
            if count > 0 || *status == Status::Ok {
                let percent = 100.0 * count as f64 / self.recorded.max(1) as f64;
                write!(f, "\n{status:10}  {count} ({percent:.1}%)")?;
            }
        }
        self.write_skipped(f)?;
        let unscored = self.recorded - self.scored;
        match self.mean_score {
            Some(mean) if unscored == 0 => write!(f, "\nmean score  {mean:.4}"),
            Some(mean) => write!(
                f,
                "\nmean score  {mean:.4} (leaving out {unscored} with no score)"
            ),
            None if self.expects_scores && self.total > 0 => {
                write!(f, "\nmean score  none: see `score_error`")
            }
            None => Ok(()),
        }?;
        let left_out = self.pass_at_k.as_ref().map_or(0, PassAtK::tasks_left_out);
        for (k, estimate) in self.pass_at_k.iter().flat_map(PassAtK::estimates) {
            write!(f, "\npass@{k:<5}  {estimate:.4}")?;
            if left_out > 0 {
                write!(f, " (leaving out {left_out} of the tasks, with no score)")?;
            }
        }
        Ok(())
    }
}
