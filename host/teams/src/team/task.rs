//! The fields that fill a team's placeholders.

use anyhow::{Result, anyhow};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::error::{self, Error, ErrorKind};
use crate::text;

/// A JSON object. Values stay as they were written, so no number is rounded.
///
/// ```
/// use cohab_teams::{Task, Team};
/// let team = Team::parse("agents.a = { program = 'sh', message = '{{question}}' }", "t".as_ref())?;
/// assert!(team.check_task(&Task::parse(r#"{"id": 1, "question": "2 + 3?"}"#)?).is_ok());
/// assert!(team.check_task(&Task::parse(r#"{"id": 2}"#)?).is_err());
/// # Ok::<(), cohab_teams::Error>(())
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Task(IndexMap<String, Box<RawValue>>);

impl Task {
    /// What a team gets when it runs without a task file.
    pub fn none() -> Self {
        Self(IndexMap::new())
    }

    /// Reads one line of a task file.
    ///
    /// # Errors
    /// If it is not one whole JSON object.
    pub fn parse(line: &str) -> error::Result<Self> {
        let advice = "each line must be one whole JSON object";
        let refuse = |message| Error::new(ErrorKind::Other, message);
        if !line.trim_start().starts_with('{') {
            let start = text::excerpt(line, 40);
            return Err(refuse(format!("{advice}, but this one is: {start}")));
        }
        serde_json::from_str(line).map_err(|error| {
            let cause = text::json_error_in_line(&error);
            let at = line.floor_char_boundary(error.column().saturating_sub(1));
            let there = text::excerpt(&line[at..], 20);
            refuse(format!("{cause}, at `{there}`; {advice}"))
        })
    }

    pub(crate) fn id(&self) -> Option<&RawValue> {
        self.0.get("id").map(Box::as_ref)
    }

    pub(crate) fn set_default_id(&mut self, number: u64) -> serde_json::Result<()> {
        if self.id().is_none() {
            let id = serde_json::value::to_raw_value(&number)?;
            self.0.shift_insert(0, "id".to_owned(), id);
        }
        Ok(())
    }

    pub(crate) fn set(&mut self, name: &str, value: impl Serialize) -> serde_json::Result<()> {
        let value = serde_json::value::to_raw_value(&value)?;
        self.0.insert(name.to_owned(), value);
        Ok(())
    }

    pub(crate) fn field_names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// A string's text, or any other value's JSON. Dots in `name` reach into nested objects.
    ///
    /// Null is an error: it usually stands for a value that is missing, and "null" would hide that.
    pub(crate) fn field(&self, name: &str) -> Option<Result<String>> {
        let value = match self.0.get(name) {
            Some(value) => &**value,
            None => {
                let (outer, inner) = name.split_once('.')?;
                nested(self.0.get(outer)?, inner)?
            }
        };
        Some(match value.get() {
            "null" => Err(anyhow!("it is null; give it a value, such as \"\"")),
            string if string.starts_with('"') => {
                serde_json::from_str(string).map_err(|_| anyhow!("it has half of a surrogate pair"))
            }
            json => Ok(json.to_owned()),
        })
    }
}

/// The value at a dotted path. It borrows and does not recurse, as the input chooses the depth.
fn nested<'a>(mut value: &'a RawValue, mut name: &str) -> Option<&'a RawValue> {
    loop {
        let fields: IndexMap<String, &RawValue> = serde_json::from_str(value.get()).ok()?;
        if let Some(found) = fields.get(name) {
            return Some(found);
        }
        let (outer, inner) = name.split_once('.')?;
        (value, name) = (fields.get(outer)?, inner);
    }
}
