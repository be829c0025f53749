//! Embeds a batch: a row for every rollout, and the details of as many as a page can hold.

use std::collections::HashSet;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cohab_teams::{FORMAT_VERSION, INFRASTRUCTURE_ERRORS, Manifest, RESULTS, Status, TASKS};
use serde::de::IgnoredAny;

use super::html::Page;
use super::log::{self, MAX_LOG_MIB};
use super::records::{self, Record};
use super::shown::{self, Recorded};
use crate::terminal;

const ROOM_FOR_DETAILS: u64 = (MAX_LOG_MIB << 20) / 2;

struct Rollout {
    status: Status,
    /// The file that has its line, and where.
    result: (&'static str, Range<u64>),
    /// Its line among the tasks.
    task: Option<Range<u64>>,
    /// Its event log, and the size of that.
    log: Option<(PathBuf, u64)>,
    diff: Option<(PathBuf, u64)>,
}

impl Rollout {
    fn size_without_log(&self) -> u64 {
        let spans = self.task.iter().chain([&self.result.1]);
        let diff = self.diff.as_ref().map_or(0, |(_, size)| *size);
        spans.map(|span| span.end - span.start).sum::<u64>() + diff
    }

    fn size(&self) -> u64 {
        self.size_without_log() + self.log.as_ref().map_or(0, |(_, size)| *size)
    }
}

pub fn embed(dir: &Path, page: &mut Page) -> Result<()> {
    ensure!(
        dir.join(RESULTS).exists(),
        "{} is not a batch's: it has no {RESULTS}",
        dir.display()
    );
    let rollouts = embed_rows(dir, page)?;
    if let Some(manifest) = Manifest::read(dir)? {
        let tasks = manifest.tasks.saturating_sub(manifest.skipped.len() as u64);
        page.value("total", &tasks.saturating_mul(manifest.repeat.into()))?;
        page.value("skipped", &Vec::from_iter(&manifest.skipped))?;
    }

    // Failures first, since those are what the reader came for.
    let mut detailed: Vec<_> = rollouts.iter().enumerate().collect();
    detailed.sort_by_key(|(_, rollout)| rollout.status == Status::Ok);
    let mut room = ROOM_FOR_DETAILS;
    if rollouts.iter().map(Rollout::size).sum::<u64>() > room {
        // The guests' own events get only the room that the host's leave, in every rollout.
        detailed.retain(|(_, rollout)| {
            let Some(for_log) = room.checked_sub(rollout.size_without_log()) else {
                return false;
            };
            let needed = rollout.log.as_ref().map(|(path, _)| log::host_bytes(path));
            let rest = for_log.checked_sub(needed.unwrap_or(0));
            room = rest.unwrap_or(room);
            rest.is_some()
        });
    }
    for (row, rollout) in &detailed {
        embed_details(dir, *row, rollout, &mut room, page)?;
    }
    let left_out = rollouts.len() - detailed.len();
    if left_out > 0 {
        terminal::note(format_args!(
            "the page has no room for the details of {left_out} rollouts; report on one with its \
             own event log"
        ));
    }
    Ok(())
}

/// Writes a row for each result, and for each infrastructure error of a rollout that has none.
fn embed_rows(dir: &Path, page: &mut Page) -> Result<Vec<Rollout>> {
    let mut tasks = Vec::new();
    if dir.join(TASKS).exists() {
        records::for_each(&dir.join(TASKS), "a task", |task: Record<IgnoredAny>| {
            tasks.push(task.span);
            Ok(())
        })?;
    }
    let (mut rollouts, mut seen) = (Vec::new(), HashSet::new());
    let files = [RESULTS, INFRASTRUCTURE_ERRORS].into_iter();
    page.block("rollouts", |block| {
        for file in files.filter(|file| dir.join(file).exists()) {
            records::for_each(&dir.join(file), "a result", |record: Record<Recorded>| {
                let result = record.fields;
                records::check_version(result.version, FORMAT_VERSION)?;
                if !seen.insert((result.index, result.repeat)) && file != RESULTS {
                    return Ok(());
                }
                block.line(&serde_json::to_string(&result.row())?)?;
                let task = result.index.checked_sub(1);
                rollouts.push(Rollout {
                    status: result.status,
                    result: (file, record.span),
                    task: task.and_then(|index| tasks.get(index)).cloned(),
                    log: find(dir, result.events),
                    diff: find(dir, result.diff),
                });
                Ok(())
            })?;
        }
        Ok(())
    })?;
    Ok(rollouts)
}

fn embed_details(
    dir: &Path,
    row: usize,
    rollout: &Rollout,
    room: &mut u64,
    page: &mut Page,
) -> Result<()> {
    let (file, span) = &rollout.result;
    let result = read_line(&dir.join(file), span)?;
    page.block(&format!("result-{row}"), |block| block.line(&result))?;
    if let Some(task) = &rollout.task {
        let tasks = dir.join(TASKS);
        let fields = shown::task_fields(&read_line(&tasks, task)?);
        let fields = fields.with_context(|| records::cannot_read(&tasks))?;
        page.value(&format!("task-{row}"), &fields)?;
    }
    if let Some((path, _)) = &rollout.diff {
        let diff = std::fs::read(path).with_context(|| records::cannot_read(path))?;
        page.value(&format!("diff-{row}"), &String::from_utf8_lossy(&diff))?;
    }
    let Some((path, _)) = &rollout.log else {
        return Ok(());
    };
    let id = format!("log-{row}");
    match log::embed(path, &id, room, page) {
        // One damaged log must not hide the rest of a batch.
        Err(damage) if !damage.is::<std::io::Error>() => {
            let damage = cohab_teams::Error::from(damage);
            terminal::note(format_args!("{damage}; the page shows what comes before"));
            log::mark_torn(&id, page)
        }
        embedded => embedded,
    }
}

/// A file that a result names, and its size.
fn find(dir: &Path, name: Option<PathBuf>) -> Option<(PathBuf, u64)> {
    let path = dir.join(name.filter(|name| stays_inside(name))?);
    let size = path.metadata().ok()?.len();
    Some((path, size))
}

/// Results may be someone else's, and must not draw other files into a page that is passed on.
fn stays_inside(path: &Path) -> bool {
    path.components()
        .all(|part| matches!(part, Component::Normal(_)))
}

fn read_line(path: &Path, span: &Range<u64>) -> Result<String> {
    let mut line = vec![0; (span.end - span.start) as usize];
    let read = File::open(path).and_then(|file| file.read_exact_at(&mut line, span.start));
    read.with_context(|| records::cannot_read(path))?;
    Ok(records::json_of(&String::from_utf8_lossy(&line)).to_owned())
}
