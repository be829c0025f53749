//! Shows the library's log on stderr, in the form of the command's own notes.

use std::{env, fmt, io};

use anyhow::{Context, Result};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

use crate::terminal;

pub fn start() -> Result<()> {
    let level = match env::var("COHAB_LOG") {
        Ok(level) if !level.is_empty() => level
            .parse()
            .with_context(|| format!("COHAB_LOG is {level:?}"))?,
        _ => LevelFilter::WARN,
    };
    // This fails only if the process has a subscriber already, which then gets the log.
    let _ = tracing_subscriber::fmt()
        .with_max_level(level)
        .with_writer(io::stderr)
        .log_internal_errors(false)
        .event_format(Note)
        .try_init();
    Ok(())
}

struct Note;

impl<S, F> FormatEvent<S, F> for Note
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    F: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<S, F>,
        mut line: Writer,
        event: &Event,
    ) -> fmt::Result {
        let mut text = String::new();
        context.format_fields(Writer::new(&mut text), event)?;
        writeln!(line, "cohab: {}", terminal::printable(&text))
    }
}
