//! Embeds an event log. If it is too large, the guests' own events are left out first.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::html::Page;
use super::records::{self, Record};

/// Browsers cannot hold a string of much more than twice this.
pub const MAX_LOG_MIB: u64 = 256;
const NEWEST_EVENTS: u32 = 1;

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

/// Whether a guest emitted it, and so chose its size and how many there are.
fn is_guests_own(event: &Record<Event>) -> bool {
    event.fields.kind.starts_with("guest.")
}

fn size(event: &Record<Event>) -> u64 {
    event.span.end - event.span.start
}

/// The bytes of the host's events, up to any damage.
pub fn host_bytes(path: &Path) -> u64 {
    let mut total = 0;
    // Embedding reports the damage.
    let _ = records::for_each(path, "an event", |event| {
        if !is_guests_own(&event) {
            total += size(&event);
        }
        Ok(())
    });
    total
}

/// Embeds the log of a page that shows nothing else.
pub fn embed_alone(path: &Path, page: &mut Page) -> Result<()> {
    let metadata = path.metadata();
    let mut room = MAX_LOG_MIB << 20;
    if metadata.with_context(|| records::cannot_read(path))?.len() > room {
        let needed = host_bytes(path);
        ensure!(
            needed <= room,
            "{} is over the {MAX_LOG_MIB} MiB that a page can show; pick some events with head or grep",
            path.display()
        );
        room -= needed;
    }
    embed(path, "log", &mut room, page)
}

/// Embeds the host's events as the block `id`, with as many of the guests' own as fit in `room`.
///
/// `id-omitted` counts the others, and `id-torn` says that the log was cut off.
pub fn embed(path: &Path, id: &str, room: &mut u64, page: &mut Page) -> Result<()> {
    let mut omitted = 0_u64;
    let is_torn = page.block(id, |block| {
        records::for_each(path, "an event", |event: Record<Event>| {
            records::check_version(event.fields.version, NEWEST_EVENTS)?;
            if is_guests_own(&event) {
                let Some(rest) = room.checked_sub(size(&event)) else {
                    omitted += 1;
                    return Ok(());
                };
                *room = rest;
            }
            block.line(event.json)
        })
    });
    if omitted > 0 {
        page.value(&format!("{id}-omitted"), &omitted)?;
    }
    if is_torn? {
        mark_torn(id, page)?;
    }
    Ok(())
}

pub fn mark_torn(id: &str, page: &mut Page) -> Result<()> {
    page.value(&format!("{id}-torn"), &true)
}
