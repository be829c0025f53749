//! Finds the optional placeholders that look like mistakes, once every task has been seen.

use anyhow::{Result, bail};
use indexmap::IndexMap;

use crate::team::{Task, Team};
use crate::text::excerpt;

/// For each optional placeholder of a team, which tasks fill it in.
pub struct Placeholders<'a>(IndexMap<&'a str, Usage>);

struct Usage {
    place: String,
    /// Whether any task has the field.
    is_meant: bool,
    /// The first task that lacks the field.
    lacking: Option<String>,
}

impl<'a> Placeholders<'a> {
    pub fn new(team: &'a Team) -> Self {
        let usages = team.optional_fields().map(|(name, place)| {
            let usage = Usage {
                place,
                is_meant: false,
                lacking: None,
            };
            (name, usage)
        });
        Self(usages.collect())
    }

    pub fn add(&mut self, task: &Task, describe: impl Fn() -> String) {
        for (name, usage) in &mut self.0 {
            if task.field(name).is_some() {
                usage.is_meant = true;
            } else {
                usage.lacking.get_or_insert_with(&describe);
                // If a field differs from the name only in case, the name was surely meant as a
                // placeholder.
                let mut fields = task.field_names();
                usage.is_meant |= fields.any(|field| field.eq_ignore_ascii_case(name));
            }
        }
    }

    /// Refuses a field that only some tasks have, and warns of words that name no field at all.
    pub fn finish(self) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for (name, usage) in self.0 {
            let (shown, place) = (excerpt(name, 80), usage.place);
            match usage.lacking {
                Some(task) if usage.is_meant => {
                    bail!("{task}: the task has no field `{shown}`, which {place} uses")
                }
                Some(_) if !looks_like_code(name) => warnings.push(format!(
                    "{place}: no task has a field `{shown}`, so {{{{{shown}}}}} stays as it is"
                )),
                _ => {}
            }
        }
        Ok(warnings)
    }
}

fn looks_like_code(text: &str) -> bool {
    !text.starts_with(char::is_alphabetic) || text.contains(['$', '"', '\'', ';', '=', '|'])
}
