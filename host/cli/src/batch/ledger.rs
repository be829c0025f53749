//! Which rollouts are left, and the results of the others.
//!
//! A rollout is recorded if `results.jsonl` has a whole line for it. Nothing else keeps count, so
//! nothing can disagree with that file after a crash.

use std::fs::File;
use std::io::{BufRead, BufReader, Lines, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::directory::{Directory, Manifest, RESULTS, TASKS, cannot_write};
use super::rollout::{Recorded, Rollout};
use super::summary::Summary;
use super::{FORMAT_VERSION, tasks};
use crate::team::Team;

const MOST_ROLLOUTS: u64 = 100_000_000;

/// Owns a batch's output directory, until it is dropped.
pub struct Ledger {
    directory: Directory,
    repeat: u32,
    /// For each task in turn, each of its rollouts.
    is_recorded: Vec<bool>,
    /// The bytes of whole lines in the results.
    length: u64,
    summary: Summary,
    tasks: Lines<BufReader<File>>,
    /// The next place in `is_recorded` to hand out, and the line of the task last read.
    cursor: (usize, String),
}

impl Ledger {
    /// Checks every task, locks `out`, and picks up whatever it has recorded.
    ///
    /// Without `tasks` there is one task, with the id 1.
    pub fn open(team: &Team, tasks: Option<&Path>, out: &Path, repeat: u32) -> Result<Self> {
        let mut checked = tasks::check(team, tasks, out)?;
        let total = checked.count.saturating_mul(repeat.into());
        ensure!(
            (1..=MOST_ROLLOUTS).contains(&total),
            "a batch has from 1 to {MOST_ROLLOUTS} rollouts, not {total}"
        );
        ensure!(
            total == 1 || !team.works_in_place(),
            "{} has `dir`, which every rollout would share; use `files` to give each a copy",
            team.path().display()
        );
        let manifest = Manifest {
            version: FORMAT_VERSION,
            team: team.path().to_string_lossy().into_owned(),
            team_digest: team.digest()?,
            tasks: checked.count,
            repeat,
        };
        let (directory, earlier) = Directory::claim(out)?;
        let mut ledger = Self {
            directory,
            repeat,
            is_recorded: vec![false; usize::try_from(total)?],
            length: 0,
            summary: Summary::new(total, team.has_score()),
            tasks: BufReader::new(checked.file.try_clone()?).lines(),
            cursor: (0, String::new()),
        };
        if let Some(earlier) = earlier {
            let same_team = earlier.team_digest == manifest.team_digest;
            ledger
                .resume(same_team, &checked.file)
                .with_context(|| format!("cannot resume the batch in {}", out.display()))?;
            checked.file.rewind()?;
        }
        ledger.directory.begin(&manifest, &checked.file)?;
        // `ledger.tasks` shares this file's position.
        checked.file.rewind()?;
        Ok(ledger)
    }

    fn resume(&mut self, same_team: bool, tasks: &File) -> Result<()> {
        let mut results = BufReader::new(self.directory.results.try_clone()?);
        let mut line = Vec::new();
        for number in 1.. {
            line.clear();
            results.read_until(b'\n', &mut line)?;
            if !line.ends_with(b"\n") {
                break;
            }
            ensure!(
                same_team,
                "the team has changed (its file, its programs or the limit flags); \
                 restore it, or give another --out"
            );
            // The manual invites people to delete lines, and their editors may add this mark.
            let json = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
            if !json.trim_ascii().is_empty() {
                let counted = self
                    .parse(json)
                    .map(|(slot, result)| self.count(slot, &result));
                let is_new = counted.with_context(|| format!("{RESULTS}, line {number}"))?;
                ensure!(
                    is_new,
                    "{RESULTS}, line {number}: this rollout is recorded twice"
                );
            }
            self.length += line.len() as u64;
        }
        if self.summary.recorded > 0 {
            self.refuse_changed_tasks(tasks)?;
        }
        self.drop_torn_line()
    }

    /// Tasks that have no result yet are free to change, and more may follow.
    fn refuse_changed_tasks(&self, tasks: &File) -> Result<()> {
        let earlier = File::open(self.directory.path().join(TASKS));
        let earlier = BufReader::new(earlier.with_context(|| format!("cannot read {TASKS}"))?);
        let pairs = earlier.lines().zip(BufReader::new(tasks).lines());
        let rollouts = self.is_recorded.chunks(self.repeat as usize);
        for (index, ((before, now), rollouts)) in (1..).zip(pairs.zip(rollouts)) {
            ensure!(
                before? == now? || !rollouts.contains(&true),
                "task number {index} has changed since it ran; restore it (see {TASKS}), \
                 or give another --out"
            );
        }
        Ok(())
    }

    /// The next rollout that is neither recorded nor handed out.
    pub fn next_rollout(&mut self) -> Result<Option<Rollout>> {
        let (next, line) = &mut self.cursor;
        let per_task = self.repeat as usize;
        while let Some(is_recorded) = self.is_recorded.get(*next) {
            let (task, repeat) = (*next / per_task, *next % per_task);
            *next += 1;
            if repeat == 0 {
                *line = self
                    .tasks
                    .next()
                    .context("the copy of the tasks is cut short")??;
            }
            if !is_recorded {
                return Ok(Some(Rollout {
                    index: task as u64 + 1,
                    repeat: repeat as u32,
                    task: serde_json::from_str(line)?,
                }));
            }
        }
        Ok(None)
    }

    /// Appends a result line, unless its rollout is recorded already. Returns whether it did.
    pub fn record(&mut self, result: &str) -> Result<bool> {
        ensure!(!result.contains('\n'), "a result must be one line");
        let (slot, parsed) = self.parse(result.as_bytes())?;
        if self.is_recorded[slot] {
            return Ok(false);
        }
        let line = format!("{result}\n");
        if let Err(error) = self.directory.results.write_all(line.as_bytes()) {
            self.drop_torn_line()?;
            return Err(error).with_context(|| cannot_write(&self.results_path()));
        }
        self.length += line.len() as u64;
        Ok(self.count(slot, &parsed))
    }

    /// Everything recorded so far, by earlier runs too.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    pub(crate) fn directory(&self) -> &Path {
        self.directory.path()
    }

    pub(crate) fn results_path(&self) -> PathBuf {
        self.directory().join(RESULTS)
    }

    pub(crate) fn first_result(&self) -> Result<String> {
        let text = std::fs::read_to_string(self.results_path())?;
        let line = text.trim_start().lines().next();
        Ok(line.context("nothing is recorded")?.to_owned())
    }

    /// A result, and its place in `is_recorded`.
    fn parse(&self, line: &[u8]) -> Result<(usize, Recorded)> {
        let Ok(result) = serde_json::from_slice::<Recorded>(line) else {
            bail!("this is not a result; delete the line to run its rollout again");
        };
        let Recorded {
            version,
            index,
            repeat,
            ..
        } = result;
        ensure!(
            version == FORMAT_VERSION,
            "format version {version} needs a newer cohab"
        );
        ensure!(
            repeat < self.repeat,
            "this result needs --repeat {} or more",
            u64::from(repeat) + 1
        );
        let tasks = self.summary.total / u64::from(self.repeat);
        ensure!(
            (1..=tasks).contains(&index),
            "this is a result of task number {index}, but the tasks have changed: there are {tasks}"
        );
        Ok((
            (index - 1) as usize * self.repeat as usize + repeat as usize,
            result,
        ))
    }

    fn count(&mut self, slot: usize, result: &Recorded) -> bool {
        let is_new = !std::mem::replace(&mut self.is_recorded[slot], true);
        if is_new {
            self.summary.add(result.status, result.score);
        }
        is_new
    }

    fn drop_torn_line(&self) -> Result<()> {
        let cut = self.directory.results.set_len(self.length);
        cut.with_context(|| cannot_write(&self.results_path()))
    }
}
