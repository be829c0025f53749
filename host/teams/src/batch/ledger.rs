//! Which rollouts are left, and the results of the others.
//!
//! A rollout is recorded if `results.jsonl` has a whole line for it. Nothing else keeps count, so
//! nothing can disagree with that file after a crash. An infrastructure error never goes there.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader, Lines, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use cohab::Host;

use super::directory::{
    Directory, FORMAT_VERSION, INFRASTRUCTURE_ERRORS, Manifest, RESULTS, TASKS,
};
use super::images::{Digests, Images};
use super::rollout::{Recorded, Rollout};
use super::summary::Summary;
use super::tasks;
use crate::error::{self, Error, ErrorKind, lost_write};
use crate::harbor::HarborTask;
use crate::team::{Status, Team};

const MOST_ROLLOUTS: u64 = 100_000_000;
/// After this many infrastructure errors with no result between them, a task that had one is not
/// repeated. After errors in this many tasks, the host is not recovering.
const MOST_FAULTS_IN_A_ROW: usize = 16;

/// Owns a batch's output directory, until it is dropped.
///
/// ```
/// # use cohab_teams::{Error, ErrorKind, Ledger, Team};
/// # let out = tempfile::tempdir()?;
/// let team = Team::parse("agents.a.program = 'sh'", "team.toml".as_ref())?;
/// let mut ledger = Ledger::open(&team, None, out.path(), 1)?;
/// let rollout = ledger.next_rollout()?.unwrap();
/// ledger.record(&rollout.failure(Error::new(ErrorKind::Infrastructure, "the disk is full")))?;
/// assert!(ledger.check_host().is_err());
/// drop(ledger);
///
/// let mut resumed = Ledger::open(&team, None, out.path(), 1)?;
/// assert!(resumed.next_rollout()?.is_some());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Ledger {
    directory: Directory,
    manifest: Manifest,
    images: Images,
    /// Each Harbor task, or none if it is skipped.
    harbor: Vec<Option<Arc<HarborTask>>>,
    /// A Harbor task's image is made when it first runs. After that it is the one in its results.
    harbor_images: HashMap<usize, String>,
    /// The set-up's snapshot in each repeated task's results, which its other rollouts share.
    setups: HashMap<usize, String>,
    warnings: Vec<String>,
    /// For each task in turn, each of its rollouts.
    is_recorded: Vec<bool>,
    /// The bytes of whole lines in the results.
    length: u64,
    summary: Summary,
    tasks: Lines<BufReader<File>>,
    /// The next place in `is_recorded` to hand out, and the line of the task last read.
    cursor: (usize, String),
    /// The message of this run's first infrastructure error.
    first_fault: Option<String>,
    faults_in_a_row: usize,
    /// The tasks that had those faults.
    faulty_tasks: HashSet<usize>,
    /// The tasks that had a fault in the last run. They do not end this one early, or tasks whose
    /// set-up always fails would keep every resume from reaching the others.
    known_faulty: HashSet<usize>,
    /// How many of `faulty_tasks` are not in `known_faulty`.
    newly_faulty: usize,
}

impl Ledger {
    /// Checks every task, locks `out`, and picks up whatever it has recorded.
    ///
    /// Without `tasks` there is one task, with the id 1. The path `-` means stdin.
    ///
    /// # Errors
    /// If a task is wrong, another run holds `out`, or its results are of another team or other tasks.
    pub fn open(team: &Team, tasks: Option<&Path>, out: &Path, repeat: u32) -> error::Result<Self> {
        Ok(Self::claim(team, tasks, out, repeat)?)
    }

    fn claim(team: &Team, tasks: Option<&Path>, out: &Path, repeat: u32) -> Result<Self> {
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
            images: Digests::new(),
            skipped: checked.harbor.skipped,
        };
        let (directory, earlier) = Directory::claim(out)?;
        let mut ledger = Self {
            directory,
            manifest,
            images: checked.images,
            harbor: checked.harbor.tasks,
            harbor_images: HashMap::new(),
            setups: HashMap::new(),
            warnings: checked.warnings,
            is_recorded: vec![false; usize::try_from(total)?],
            length: 0,
            summary: Summary::new(total, repeat, team.has_score()),
            tasks: BufReader::new(checked.file.try_clone()?).lines(),
            cursor: (0, String::new()),
            first_fault: None,
            faults_in_a_row: 0,
            faulty_tasks: HashSet::new(),
            known_faulty: HashSet::new(),
            newly_faulty: 0,
        };
        if let Some(earlier) = earlier {
            let same_team = earlier.team_digest == ledger.manifest.team_digest;
            ledger
                .resume(same_team, &checked.file)
                .with_context(|| format!("cannot resume the batch in {}", out.display()))?;
            checked.file.rewind()?;
            let faults = ledger.directory.infrastructure_errors();
            let slots = faults.filter_map(|line| ledger.parse(line.as_bytes()).ok());
            ledger.known_faulty = slots.map(|(slot, _)| slot / repeat as usize).collect();
            if ledger.summary.recorded > 0 {
                ledger.manifest.images = earlier.images;
            }
        }
        ledger.leave_out_skipped();
        ledger.directory.begin(&ledger.manifest, &checked.file)?;
        // `ledger.tasks` shares this file's position.
        checked.file.rewind()?;
        Ok(ledger)
    }

    /// A skipped task gets no result, so a later run can still take it up.
    fn leave_out_skipped(&mut self) {
        let rollouts = self.is_recorded.chunks(self.manifest.repeat as usize);
        let skipped = self
            .harbor
            .iter()
            .zip(rollouts)
            .filter(|(task, _)| task.is_none());
        let left_out = skipped
            .flat_map(|(_, rollouts)| rollouts)
            .filter(|is_recorded| !**is_recorded);
        self.summary
            .skip(&self.manifest.skipped, left_out.count() as u64);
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
                "the team has changed (its file, its programs, --oracle or the limit flags); \
                 restore it, or give another --out"
            );
            // Strip a byte-order mark: the manual tells people to delete lines, and editors may add
            // one.
            let json = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
            if !json.trim_ascii().is_empty() {
                let place = || format!("{RESULTS}, line {number}");
                let (slot, result) = self.parse(json).with_context(place)?;
                ensure!(
                    !self.is_recorded[slot],
                    "{}: this rollout is recorded twice",
                    place()
                );
                self.count(slot, result);
            }
            self.length += line.len() as u64;
        }
        if self.summary.recorded > 0 {
            self.refuse_changed_tasks(tasks)?;
        }
        Ok(self.drop_torn_line()?)
    }

    /// Refuses a change to a task that has a result. Other tasks may change, and more may be added.
    fn refuse_changed_tasks(&self, tasks: &File) -> Result<()> {
        let earlier = File::open(self.directory.path().join(TASKS));
        let earlier = BufReader::new(earlier.with_context(|| format!("cannot read {TASKS}"))?);
        let pairs = earlier.lines().zip(BufReader::new(tasks).lines());
        let rollouts = self.is_recorded.chunks(self.manifest.repeat as usize);
        for (index, ((before, now), rollouts)) in (1..).zip(pairs.zip(rollouts)) {
            ensure!(
                before? == now? || !rollouts.contains(&true),
                "task number {index} has changed since it ran; restore it (see {TASKS}), \
                 or give another --out"
            );
        }
        Ok(())
    }

    /// What the user should know about the tasks, though it stops nothing.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Whether [`resolve_images`](Self::resolve_images) has anything to do.
    pub fn has_images(&self) -> bool {
        !self.images.is_empty()
    }

    /// Pulls the images of the rollouts that are left, and records each one's digest. An image that
    /// an earlier run recorded keeps its digest. Call this before the first rollout.
    ///
    /// # Errors
    /// If an image cannot be had, or the one that an earlier run used is gone.
    pub async fn resolve_images(&mut self, host: &Host) -> error::Result<()> {
        if !self.has_images() {
            return Ok(());
        }
        let tasks = self.is_recorded.chunks(self.manifest.repeat as usize);
        let is_left = tasks.map(|rollouts| rollouts.contains(&false)).collect();
        let digests = &mut self.manifest.images;
        self.images.resolve(host, digests, is_left).await?;
        Ok(self.directory.write_manifest(&self.manifest)?)
    }

    /// The next rollout that is neither recorded nor handed out.
    ///
    /// After many infrastructure errors in a row there is none, until a result is recorded.
    ///
    /// # Errors
    /// If the copy of the tasks cannot be read, or the images have not been resolved.
    pub fn next_rollout(&mut self) -> error::Result<Option<Rollout>> {
        if self.newly_faulty >= MOST_FAULTS_IN_A_ROW {
            return Ok(None);
        }
        Ok(self.advance()?)
    }

    fn advance(&mut self) -> Result<Option<Rollout>> {
        let (next, line) = &mut self.cursor;
        let per_task = self.manifest.repeat as usize;
        while let Some(is_recorded) = self.is_recorded.get(*next) {
            let (task, repeat) = (*next / per_task, *next % per_task);
            *next += 1;
            if repeat == 0 {
                let read = self.tasks.next().transpose()?;
                *line = read.context("the copy of the tasks is cut short")?;
            }
            if self.faults_in_a_row >= MOST_FAULTS_IN_A_ROW && self.faulty_tasks.contains(&task) {
                continue;
            }
            let harbor = self.harbor.get(task);
            if !is_recorded && !matches!(harbor, Some(None)) {
                let image = self.images.digest(task, &self.manifest.images)?;
                return Ok(Some(Rollout {
                    index: task as u64 + 1,
                    repeat: repeat as u32,
                    task: serde_json::from_str(line)?,
                    image: image.or_else(|| self.harbor_images.get(&task).cloned()),
                    setup: self.setups.get(&task).cloned(),
                    harbor: harbor.cloned().flatten(),
                }));
            }
        }
        Ok(None)
    }

    /// Appends a result line, unless its rollout is recorded already. Returns whether it did.
    ///
    /// The line of an infrastructure error is kept apart, and leaves its rollout to the next run.
    ///
    /// # Errors
    /// If this is no result of this batch, or cannot be written.
    pub fn record(&mut self, result: &str) -> error::Result<bool> {
        if result.contains('\n') {
            return Err(Error::new(ErrorKind::Other, "a result must be one line"));
        }
        let (slot, parsed) = self.parse(result.as_bytes())?;
        if self.is_recorded[slot] {
            return Ok(false);
        }
        let line = format!("{result}\n");
        if parsed.status == Status::Infrastructure {
            self.count(slot, parsed);
            self.directory.append_infrastructure_error(&line)?;
            return Ok(true);
        }
        if let Err(cause) = self.directory.results.write_all(line.as_bytes()) {
            self.drop_torn_line()?;
            return Err(lost_write(&self.results_path(), "", cause));
        }
        self.length += line.len() as u64;
        self.count(slot, parsed);
        Ok(true)
    }

    /// Call this once nothing is under way, before trusting the [`summary`](Self::summary).
    ///
    /// # Errors
    /// [`ErrorKind::Infrastructure`] if a fault of the host has left any rollout without a result.
    pub fn check_host(&self) -> error::Result<()> {
        let Some(first) = &self.first_fault else {
            return Ok(());
        };
        let error = Error::new(ErrorKind::Infrastructure, first).followed_by(format_args!(
            "\n  the host failed in {} of the rollouts, which {} lists",
            self.summary.infrastructure,
            self.directory().join(INFRASTRUCTURE_ERRORS).display()
        ));
        Err(self.unfinished(error))
    }

    /// Adds how far the batch is to the error that ended it.
    pub(super) fn unfinished(&self, error: Error) -> Error {
        let Summary {
            recorded, total, ..
        } = self.summary;
        let separator = match error.kind() {
            ErrorKind::Interrupted => ": ",
            _ => "\n  ",
        };
        error.followed_by(format_args!(
            "{separator}{recorded} of {total} rollouts are recorded; the same command resumes"
        ))
    }

    /// Everything recorded so far, by earlier runs too.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    pub(super) fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// The file that holds the results.
    pub fn results_path(&self) -> PathBuf {
        self.directory().join(RESULTS)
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
            repeat < self.manifest.repeat,
            "this result needs --repeat {} or more",
            u64::from(repeat) + 1
        );
        let tasks = self.manifest.tasks;
        ensure!(
            (1..=tasks).contains(&index),
            "this is a result of task number {index}, but the tasks have changed: there are {tasks}"
        );
        Ok((
            (index - 1) as usize * self.manifest.repeat as usize + repeat as usize,
            result,
        ))
    }

    fn count(&mut self, slot: usize, result: Recorded) {
        self.summary.add(result.index, result.status, result.score);
        let task = slot / self.manifest.repeat as usize;
        if result.status == Status::Infrastructure {
            self.faults_in_a_row = self.faults_in_a_row.saturating_add(1);
            if self.faulty_tasks.insert(task) && !self.known_faulty.contains(&task) {
                self.newly_faulty += 1;
            }
            self.first_fault
                .get_or_insert(result.error.unwrap_or_default());
        } else {
            (self.faults_in_a_row, self.newly_faulty) = (0, 0);
            self.faulty_tasks.clear();
            self.is_recorded[slot] = true;
            if let Some(image) = result.image.filter(|_| !self.harbor.is_empty()) {
                self.harbor_images.entry(task).or_insert(image);
            }
            if let Some(setup) = result.setup.filter(|_| self.manifest.repeat > 1) {
                self.setups.entry(task).or_insert(setup);
            }
        }
    }

    fn drop_torn_line(&self) -> error::Result<()> {
        let cut = self.directory.results.set_len(self.length);
        cut.map_err(|cause| lost_write(&self.results_path(), "", cause))
    }
}
