//! One event, and its JSON form.

use std::sync::{Arc, OnceLock};
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Serialize, Serializer};
use serde_json::Value;

use super::record::Record;

const FORMAT_VERSION: u32 = 1;

/// Something that happened in a sandbox. It serialises to one line of an event log.
///
/// The manual lists the kinds and their fields. More of each may be added.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let sandbox = cohab::Host::new()?.sandbox().create().await?;
/// let mut events = sandbox.events();
/// sandbox.view().write("/notes.txt", "hello").await?;
/// let event = events.next().await.expect("the sandbox is open");
/// assert_eq!((event.kind(), event.guest()), ("file.create", None));
/// assert_eq!(event.field("path"), "/notes.txt");
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Event {
    pub(super) seq: u64,
    pub(super) time: SystemTime,
    pub(super) sandbox: Arc<str>,
    pub(super) guest: Option<Arc<str>>,
    pub(super) record: Record,
    /// The record as JSON, made on the first call of [`Self::field`].
    pub(super) fields: OnceLock<Box<Value>>,
}

impl Event {
    /// Its place in the sandbox's order, from 1. A `lost` event has the number of the first event
    /// lost.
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
        self.record.kind()
    }

    /// One of the fields that this kind has, or null.
    pub fn field(&self, name: &str) -> &Value {
        let to_json = || Box::new(serde_json::to_value(&self.record).unwrap_or_default());
        &self.fields.get_or_init(to_json)[name]
    }
}

#[derive(Serialize)]
struct Line<'a> {
    version: u32,
    sandbox: &'a str,
    seq: u64,
    time_us: u64,
    guest: Option<&'a str>,
    kind: &'a str,
    #[serde(flatten)]
    record: &'a Record,
}

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let since_epoch = self.time.duration_since(UNIX_EPOCH).unwrap_or_default();
        let line = Line {
            version: FORMAT_VERSION,
            sandbox: &self.sandbox,
            seq: self.seq,
            time_us: since_epoch.as_micros() as u64,
            guest: self.guest(),
            kind: self.kind(),
            record: &self.record,
        };
        line.serialize(serializer)
    }
}
