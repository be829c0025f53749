//! Surveys and embeds an event log. If it is too large, the guests' own events are left out first.

use std::io;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::html::Page;
use super::records::{self, Place, Record};
use super::writes::{Writes, WrittenFile};
use crate::terminal;

/// Browsers cannot hold a string of much more than twice this.
pub const MAX_LOG_MIB: u64 = 256;
const NEWEST_EVENTS: u32 = 1;
const LONGEST_COMPLAINT: usize = 200;

/// What the page relies on in every event.
#[derive(Deserialize)]
#[expect(dead_code, reason = "parsing checks that the fields are there")]
struct Event {
    version: u32,
    sandbox: String,
    seq: u64,
    time_us: u64,
    guest: Option<String>,
    kind: String,
}

#[derive(Deserialize)]
struct Decision {
    allowed: bool,
}

/// What a log holds, up to any damage.
#[derive(Default)]
pub struct Survey {
    /// The size of the events that the host recorded.
    pub host_bytes: u64,
    /// The size of those that guests emitted, who chose how large and how many they are.
    pub guest_bytes: u64,
    pub has_denial: bool,
    pub has_overlap: bool,
    /// Whether it was read to its end, and had not even part of an event.
    pub is_blank: bool,
    /// What is wrong with the log. It completes "The event log …".
    pub damage: Option<String>,
    /// Why a line could not be read, or the file itself.
    pub error: Option<anyhow::Error>,
}

impl Survey {
    pub fn of(path: &Path) -> Self {
        read(path, |_| Ok(true)).0
    }
}

fn is_guests_own(event: &Record<Event>) -> bool {
    event.fields.kind.starts_with("guest.")
}

fn size(event: &Record<Event>) -> u64 {
    event.span.end - event.span.start
}

/// Offers each event to `keep`. The files' places count the events that it kept.
fn read(
    path: &Path,
    mut keep: impl FnMut(&Record<Event>) -> Result<bool>,
) -> (Survey, Vec<WrittenFile>) {
    let (mut survey, mut writes) = (Survey::default(), Writes::default());
    let (mut place, mut launches, mut exits) = (0, 0_u64, 0_u64);
    let mut has_gaps = false;
    let ending = records::for_each(path, "an event", |event: Record<Event>| {
        records::check_version(event.fields.version, NEWEST_EVENTS)?;
        match is_guests_own(&event) {
            true => survey.guest_bytes += size(&event),
            false => survey.host_bytes += size(&event),
        }
        match event.fields.kind.as_str() {
            "launch" => launches += 1,
            "exit" => exits += 1,
            "lost" => has_gaps = true,
            "network" => {
                let decision = serde_json::from_str(event.json);
                survey.has_denial |= matches!(decision, Ok(Decision { allowed: false }));
            }
            _ => {}
        }
        if keep(&event)? {
            writes.add(place, &event.fields.kind, event.json);
            place += 1;
        }
        Ok(())
    });
    let is_empty = survey.host_bytes + survey.guest_bytes == 0;
    survey.damage = match &ending {
        Err(error) => Some(describe(error)),
        Ok(Some(_)) if is_empty => {
            Some("was cut off in its first line, so it has no whole event".into())
        }
        Ok(Some(line)) => Some(format!(
            "was cut off in line {line}, so it may not show how the run ended"
        )),
        Ok(None) if is_empty => {
            Some("is empty: no guest started, or no events were written".into())
        }
        Ok(None) if exits < launches && !has_gaps => {
            Some("was cut off before all of its guests had ended".into())
        }
        Ok(None) => None,
    };
    survey.is_blank = is_empty && matches!(ending, Ok(None));
    survey.error = ending.err();
    let files = writes.into_files();
    survey.has_overlap = files.iter().any(WrittenFile::has_overlap);
    (survey, files)
}

/// Leaves out the log's path, which does not belong on a page that is passed on.
fn describe(error: &anyhow::Error) -> String {
    let cause = terminal::excerpt(&error.root_cause().to_string(), LONGEST_COMPLAINT);
    match (
        error.downcast_ref::<Place>(),
        error.downcast_ref::<io::Error>(),
    ) {
        (Some(Place { line, .. }), _) => format!("is unreadable from line {line} on: {cause}"),
        (_, Some(error)) if error.kind() == io::ErrorKind::NotFound => "is missing".into(),
        _ => format!("cannot be read: {cause}"),
    }
}

/// Embeds the log of a page that shows nothing else.
pub fn embed_alone(path: &Path, page: &mut Page) -> Result<()> {
    let metadata = path.metadata();
    let mut room = MAX_LOG_MIB << 20;
    if metadata.with_context(|| records::cannot_read(path))?.len() > room {
        let needed = Survey::of(path).host_bytes;
        ensure!(
            needed <= room,
            "{} is over the {MAX_LOG_MIB} MiB that a page can show; pick some events with head or grep",
            path.display()
        );
        room -= needed;
    }
    let survey = embed(path, "log", &mut room, page)?;
    if let Some(error) = survey.error {
        return Err(error);
    }
    if let Some(damage) = survey.damage {
        terminal::note(format_args!("{} {damage}", path.display()));
        page.value("damage", &damage)?;
    }
    Ok(())
}

/// Embeds the host's events as the block `id`, with as many of the guests' own as fit in `room`.
///
/// `id-omitted` counts the others, and `id-files` has the files that were written. Only a failure
/// to write the page is an error.
pub fn embed(path: &Path, id: &str, room: &mut u64, page: &mut Page) -> Result<Survey> {
    let mut omitted = 0_u64;
    let (survey, files) = page.block(id, |block| {
        let mut written = Ok(());
        let found = read(path, |event| {
            if is_guests_own(event) {
                let Some(rest) = room.checked_sub(size(event)) else {
                    omitted += 1;
                    return Ok(false);
                };
                *room = rest;
            }
            written = block.line(event.json);
            ensure!(written.is_ok(), "the page cannot be written");
            Ok(true)
        });
        written.map(|()| found)
    })?;
    if omitted > 0 {
        page.value(&format!("{id}-omitted"), &omitted)?;
    }
    if !files.is_empty() {
        page.block(&format!("{id}-files"), |block| {
            files.iter().try_for_each(|file| block.value(file))
        })?;
    }
    Ok(survey)
}
