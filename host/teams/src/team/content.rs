//! What a team file says, without its comments and layout.

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use toml::de::{DeTable, DeValue};

/// The document as compact JSON. Batches store a hash of this text, so it must never change.
pub fn to_json(document: &DeTable) -> serde_json::Result<Box<RawValue>> {
    serde_json::value::to_raw_value(&Table(document))
}

struct Table<'a>(&'a DeTable<'a>);
struct Value<'a>(&'a DeValue<'a>);

impl Serialize for Table<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let pairs = self.0.iter();
        to.collect_map(pairs.map(|(key, value)| (key.get_ref(), Value(value.get_ref()))))
    }
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            DeValue::String(text) => text.serialize(to),
            DeValue::Boolean(flag) => flag.serialize(to),
            DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix())
                .ok()
                .serialize(to),
            DeValue::Float(number) => number.as_str().parse::<f64>().ok().serialize(to),
            DeValue::Datetime(time) => to.collect_str(time),
            DeValue::Array(items) => to.collect_seq(items.iter().map(|item| Value(item.get_ref()))),
            DeValue::Table(table) => Table(table).serialize(to),
        }
    }
}
