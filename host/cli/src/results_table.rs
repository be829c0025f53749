//! The table of results that is printed after one run of a team.

use std::fmt::Write;

use cohab_teams::text::{excerpt, printable};
use cohab_teams::{EntryResult, Scoring, TeamResult};

/// A longer name sticks out of its column, so that it does not widen every line.
const WIDEST_NAME: usize = 40;

/// The width of a column of entries' names.
pub fn name_width<'a>(names: impl Iterator<Item = &'a str>) -> usize {
    let widths = names.map(|name| name.chars().count());
    widths.max().unwrap_or(0).min(WIDEST_NAME)
}

pub fn table(result: &TeamResult) -> String {
    let width = name_width(result.agents.keys().map(String::as_str).chain(["AGENT"]));
    let mut table = format!("{:width$}  {:9}  RESULT", "AGENT", "STATUS");
    for (name, entry) in &result.agents {
        let row = format!("{name:width$}  {:9}  {}", entry.status, detail(entry));
        let _ = write!(table, "\n{}", row.trim_end());
    }
    if let Some(Scoring {
        score, score_error, ..
    }) = &result.scoring
    {
        let _ = match (score, score_error) {
            (Some(score), _) => write!(table, "\n\nscore: {score}"),
            (None, Some(why)) => write!(table, "\n\nno score: {why}"),
            (None, None) => Ok(()),
        };
    }
    printable(&table)
}

fn detail(entry: &EntryResult) -> String {
    match (&entry.error, &entry.reply, entry.exit_code) {
        (Some(error), ..) => excerpt(error, 300),
        (_, Some(reply), _) => excerpt(reply, 60),
        (.., Some(code)) => format!("exit code {code}"),
        _ => String::new(),
    }
}
