//! Embeds a batch: a row for every rollout, and the details of as many as a page can hold.

use std::collections::HashSet;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cohab_teams::{FORMAT_VERSION, INFRASTRUCTURE_ERRORS, Manifest, RESULTS, Status, TASKS};

use super::html::Page;
use super::log::{self, Survey};
use super::records::{self, Record};
use super::shown::Recorded;
use super::tasks;
use crate::terminal;

/// How many damaged logs are named on stderr.
const MOST_NOTES: usize = 10;

struct Rollout {
    status: Status,
    score: Option<f64>,
    has_marks: bool,
    /// The file that has its line, and where.
    result: (&'static str, Range<u64>),
    /// Its line among the tasks.
    task: Option<Range<u64>>,
    /// Its event log, if that has any events.
    log: Option<PathBuf>,
    diff: Option<PathBuf>,
    /// The bytes of its details, without the guests' own events.
    size: u64,
}

/// The batch's directory, and how the ids of its blocks begin.
#[derive(Clone, Copy)]
struct Batch<'a> {
    dir: &'a Path,
    prefix: &'a str,
}

/// Embeds up to `room` bytes of details, and returns the ids of the tasks that have rows.
pub fn embed(dir: &Path, prefix: &str, mut room: u64, page: &mut Page) -> Result<HashSet<String>> {
    ensure!(
        dir.join(RESULTS).exists(),
        "{} is not a batch's: it has no {RESULTS}",
        dir.display()
    );
    let batch = Batch { dir, prefix };
    let manifest = Manifest::read(dir)?;
    let total = manifest.as_ref().map(|manifest| {
        let tasks = manifest.tasks.saturating_sub(manifest.skipped.len() as u64);
        tasks.saturating_mul(manifest.repeat.into())
    });
    let skipped = Vec::from_iter(manifest.iter().flat_map(|manifest| &manifest.skipped));
    page.value(&format!("{prefix}total"), &total)?;
    page.value(&format!("{prefix}skipped"), &skipped)?;
    let (rollouts, ids) = embed_rows(batch, page)?;

    // Failures first, then low scores and marks, since those are what the reader came for.
    let mut detailed: Vec<_> = rollouts.iter().enumerate().collect();
    detailed.sort_by(|(_, a), (_, b)| {
        let [a_score, b_score] = [a, b].map(|rollout| rollout.score.unwrap_or(f64::MIN));
        let by_status = (a.status == Status::Ok).cmp(&(b.status == Status::Ok));
        by_status
            .then(a_score.total_cmp(&b_score))
            .then(b.has_marks.cmp(&a.has_marks))
    });
    // The guests' own events get only the room that the host's leave, in every rollout.
    detailed.retain(|(_, rollout)| {
        let rest = room.checked_sub(rollout.size);
        room = rest.unwrap_or(room);
        rest.is_some()
    });
    for (row, rollout) in &detailed {
        embed_details(batch, *row, rollout, &mut room, page)?;
    }
    let left_out = rollouts.len() - detailed.len();
    if left_out > 0 {
        terminal::note(format_args!(
            "the page has no room for the details of {left_out} rollouts; report on one with its \
             own event log"
        ));
    }
    Ok(ids)
}

/// Writes a row for each result, and for each infrastructure error of a rollout that has none.
fn embed_rows(
    Batch { dir, prefix }: Batch,
    page: &mut Page,
) -> Result<(Vec<Rollout>, HashSet<String>)> {
    let tasks = tasks::embed(&dir.join(TASKS), &format!("{prefix}tasks"), page)?;
    let (mut rollouts, mut seen, mut ids) = (Vec::new(), HashSet::new(), HashSet::new());
    let mut damaged = 0;
    let files = [RESULTS, INFRASTRUCTURE_ERRORS].into_iter();
    page.block(&format!("{prefix}rollouts"), |block| {
        for file in files.filter(|file| dir.join(file).exists()) {
            records::for_each(&dir.join(file), "a result", |record: Record<Recorded>| {
                let result = record.fields;
                records::check_version(result.version, FORMAT_VERSION)?;
                if !seen.insert((result.index, result.repeat)) && file != RESULTS {
                    return Ok(());
                }
                let (log, survey) = survey(dir, result.events.as_deref());
                let row = result.row(&survey);
                block.value(&row)?;
                let task = result
                    .index
                    .checked_sub(1)
                    .and_then(|index| tasks.get(index));
                let diff = result.diff.as_deref().and_then(|name| inside(dir, name));
                let diff_size = diff
                    .as_ref()
                    .and_then(|path| Some(path.metadata().ok()?.len()));
                let lines = task.into_iter().chain([&record.span]);
                let lines: u64 = lines.map(|span| span.end - span.start).sum();
                rollouts.push(Rollout {
                    status: result.status,
                    score: result.score,
                    has_marks: !row.marks.is_empty(),
                    result: (file, record.span),
                    task: task.cloned(),
                    log: log.filter(|_| survey.host_bytes + survey.guest_bytes > 0),
                    diff: diff.filter(|_| diff_size.is_some()),
                    size: (lines + survey.host_bytes).saturating_add(diff_size.unwrap_or(0)),
                });
                // One damaged log must not hide the rest of a batch.
                if let (Some(name), Some(damage)) = (&result.events, &survey.damage)
                    && row.marks.contains(&"damaged")
                {
                    damaged += 1;
                    if damaged <= MOST_NOTES {
                        terminal::note(format_args!("{} {damage}", dir.join(name).display()));
                    }
                }
                ids.insert(row.id);
                Ok(())
            })?;
        }
        Ok(())
    })?;
    if damaged > MOST_NOTES {
        let more = damaged - MOST_NOTES;
        terminal::note(format_args!(
            "{more} more logs are damaged; the page marks them all"
        ));
    }
    Ok((rollouts, ids))
}

/// The log that a result names, and what it holds.
fn survey(dir: &Path, name: Option<&Path>) -> (Option<PathBuf>, Survey) {
    match name.and_then(|name| inside(dir, name)) {
        Some(path) => {
            let survey = Survey::of(&path);
            (Some(path), survey)
        }
        None => {
            let damage =
                name.map(|_| "is outside the batch's directory, so it was not read".into());
            (
                None,
                Survey {
                    damage,
                    ..Survey::default()
                },
            )
        }
    }
}

fn embed_details(
    Batch { dir, prefix }: Batch,
    row: usize,
    rollout: &Rollout,
    room: &mut u64,
    page: &mut Page,
) -> Result<()> {
    let (file, span) = &rollout.result;
    let result = read_line(&dir.join(file), span)?;
    page.block(&format!("{prefix}result-{row}"), |block| {
        block.line(&result)
    })?;
    if let Some(task) = &rollout.task {
        let path = dir.join(TASKS);
        let fields = tasks::fields(&read_line(&path, task)?);
        let fields = fields.with_context(|| records::cannot_read(&path))?;
        page.value(&format!("{prefix}task-{row}"), &fields)?;
    }
    if let Some(path) = &rollout.diff {
        let diff = std::fs::read(path).with_context(|| records::cannot_read(path))?;
        page.value(
            &format!("{prefix}diff-{row}"),
            &String::from_utf8_lossy(&diff),
        )?;
    }
    if let Some(path) = &rollout.log {
        // Its row already tells of any damage.
        log::embed(path, &format!("{prefix}log-{row}"), room, page)?;
    }
    Ok(())
}

/// Results may be someone else's, and must not draw other files into a page that is passed on.
fn inside(dir: &Path, name: &Path) -> Option<PathBuf> {
    let mut parts = name.components();
    parts
        .all(|part| matches!(part, Component::Normal(_)))
        .then(|| dir.join(name))
}

fn read_line(path: &Path, span: &Range<u64>) -> Result<String> {
    let mut line = vec![0; (span.end - span.start) as usize];
    let read = File::open(path).and_then(|file| file.read_exact_at(&mut line, span.start));
    read.with_context(|| records::cannot_read(path))?;
    Ok(records::json_of(&String::from_utf8_lossy(&line)).to_owned())
}
