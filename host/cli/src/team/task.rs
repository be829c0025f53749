//! The fields that fill a team's placeholders.

use anyhow::{Result, anyhow};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// A JSON object. Values stay as they were written, so no number is rounded.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Task(IndexMap<String, Box<RawValue>>);

impl Task {
    /// What a team gets when it runs without a task file.
    pub fn none() -> Self {
        Self(IndexMap::new())
    }

    pub fn id(&self) -> Option<&RawValue> {
        self.0.get("id").map(Box::as_ref)
    }

    pub fn set_default_id(&mut self, number: u64) -> serde_json::Result<()> {
        if self.id().is_none() {
            let id = serde_json::value::to_raw_value(&number)?;
            self.0.shift_insert(0, "id".to_owned(), id);
        }
        Ok(())
    }

    pub fn field_names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// A string's text, or any other value's JSON. Dots in `name` reach into nested objects.
    ///
    /// Null is an error: it usually stands for a value that is missing, and "null" would hide that.
    pub fn field(&self, name: &str) -> Option<Result<String>> {
        let Some(value) = self.0.get(name) else {
            let (outer, inner) = name.split_once('.')?;
            let nested: Self = serde_json::from_str(self.0.get(outer)?.get()).ok()?;
            return nested.field(inner);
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
