//! Embeds a batch: a row for every rollout, and the details of as many as a page can hold.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::IgnoredAny;

use super::html::Page;
use super::records::{self, MAX_LOG_MIB, Record};
use super::shown::{self, Recorded};
use crate::batch::{FORMAT_VERSION, Manifest, RESULTS, TASKS};
use crate::team::Status;
use crate::terminal;

struct Rollout {
    status: Status,
    task: usize,
    result: Range<u64>,
    events: Option<PathBuf>,
}

pub fn embed(dir: &Path, page: &mut Page) -> Result<()> {
    let (results, tasks) = (dir.join(RESULTS), dir.join(TASKS));
    ensure!(
        results.exists(),
        "{} is not a batch's: it has no {RESULTS}",
        dir.display()
    );
    let mut rollouts = Vec::new();
    page.block("rollouts", |block| {
        records::for_each(&results, "a result", |record: Record<Recorded>| {
            records::check_version(record.fields.version, FORMAT_VERSION)?;
            block.line(&serde_json::to_string(&record.fields.row())?)?;
            rollouts.push(Rollout {
                result: record.span,
                status: record.fields.status,
                task: record.fields.index,
                events: record.fields.events.filter(|path| stays_inside(path)),
            });
            Ok(())
        })
    })?;
    if let Some(manifest) = Manifest::read(dir)? {
        let total = manifest.tasks.saturating_mul(manifest.repeat.into());
        page.value("total", &total)?;
    }
    let mut task_spans = Vec::new();
    if tasks.exists() {
        records::for_each(&tasks, "a task", |task: Record<IgnoredAny>| {
            task_spans.push(task.span);
            Ok(())
        })?;
    }

    // Failures first, since those are what the reader came for.
    let mut by_interest: Vec<_> = rollouts.iter().enumerate().collect();
    by_interest.sort_by_key(|(_, rollout)| rollout.status == Status::Ok);
    let (mut room, mut left_out) = ((MAX_LOG_MIB << 20) / 2, 0);
    for (row, rollout) in by_interest {
        let task = rollout
            .task
            .checked_sub(1)
            .and_then(|index| task_spans.get(index));
        let log = rollout.events.as_ref().map(|path| dir.join(path));
        let log = log.and_then(|path| Some((path.metadata().ok()?.len(), path)));
        let spans = task.into_iter().chain([&rollout.result]);
        let size = spans
            .map(|span| span.end - span.start)
            .chain(log.as_ref().map(|log| log.0));
        let Some(rest) = room.checked_sub(size.sum()) else {
            left_out += 1;
            continue;
        };
        room = rest;
        let result = read_line(&results, &rollout.result)?;
        page.block(&format!("result-{row}"), |block| block.line(&result))?;
        if let Some(task) = task {
            let fields = shown::task_fields(&read_line(&tasks, task)?);
            let fields = fields.with_context(|| records::cannot_read(&tasks))?;
            page.value(&format!("task-{row}"), &fields)?;
        }
        if let Some((_, log)) = log {
            embed_up_to_damage(&log, &format!("log-{row}"), page)?;
        }
    }
    if left_out > 0 {
        terminal::note(format_args!(
            "the page has no room for the details of {left_out} rollouts; report on one with its \
             own event log"
        ));
    }
    Ok(())
}

/// One damaged log must not hide the rest of a batch.
fn embed_up_to_damage(log: &Path, id: &str, page: &mut Page) -> Result<()> {
    match records::embed_log(log, id, page) {
        Err(damage) if !damage.is::<std::io::Error>() => {
            terminal::note(format_args!("{damage:#}; the page shows what comes before"));
            records::mark_torn(id, page)
        }
        embedded => embedded,
    }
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
