//! One event, and its JSON form.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::Value;

const FORMAT_VERSION: u32 = 1;

/// An event's own fields. A list is much cheaper to build than a JSON object.
pub(crate) type Fields = Vec<(&'static str, Value)>;

/// Makes [`Fields`] from what looks like a JSON object.
macro_rules! fields {
    ({ $($name:literal: $value:expr),* $(,)? }) => {
        vec![$(($name, serde_json::json!($value))),*]
    };
}
pub(crate) use fields;

/// Something that happened in a sandbox. It serialises to one line of an event log.
///
/// The manual lists the kinds and their fields. More of each may be added.
#[derive(Clone, Debug)]
pub struct Event {
    pub(super) seq: u64,
    pub(super) time: SystemTime,
    pub(super) sandbox: Arc<str>,
    pub(super) guest: Option<Arc<str>>,
    pub(super) kind: Cow<'static, str>,
    pub(super) fields: Fields,
}

impl Event {
    /// Its place in the sandbox's order, from 1. A `lost` event has that of the first one lost.
    pub fn seq(&self) -> u64 {
        self.seq
    }

    /// When it happened.
    pub fn time(&self) -> SystemTime {
        self.time
    }

    /// The guest that did it, or none for the sandbox's owner.
    pub fn guest(&self) -> Option<&str> {
        self.guest.as_deref()
    }

    /// What happened, such as `launch` or `file.create`.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// One of the fields that this kind has, or null.
    pub fn field(&self, name: &str) -> &Value {
        let found = self.fields.iter().find(|(known, _)| *known == name);
        found.map_or(&Value::Null, |(_, value)| value)
    }

    /// Roughly the bytes that keeping this event takes.
    pub(super) fn weight(&self) -> usize {
        let fields: usize = self.fields.iter().map(|(_, value)| weigh(value)).sum();
        size_of::<Self>() + self.kind.len() + fields
    }
}

fn weigh(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(weigh).sum(),
            Value::Object(fields) => fields.iter().map(|(key, v)| key.len() + weigh(v)).sum(),
            _ => 0,
        }
}

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let since_epoch = self.time.duration_since(UNIX_EPOCH).unwrap_or_default();
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("version", &FORMAT_VERSION)?;
        map.serialize_entry("sandbox", &*self.sandbox)?;
        map.serialize_entry("seq", &self.seq)?;
        map.serialize_entry("time_us", &(since_epoch.as_micros() as u64))?;
        map.serialize_entry("guest", &self.guest())?;
        map.serialize_entry("kind", &self.kind)?;
        for (name, value) in self.fields.iter() {
            map.serialize_entry(name, value)?;
        }
        map.end()
    }
}
