//! The limits that a specification sets, kept apart from the defaults that fill in the rest.

use std::fmt;

use indexmap::IndexMap;
use serde::de::{self, DeserializeSeed, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::error::Result;
use crate::limit_name::Limit;
use crate::limits::Limits;

/// The limits that an owner has set. It is serialised as a map, such as `{"memory": "256MiB"}`.
///
/// ```
/// let mut limits = cohab::LimitsSpec::default();
/// limits.set(cohab::Limit::Memory, "256MiB")?;
/// assert!(limits.set(cohab::Limit::Guests, "many").is_err());
/// assert_eq!(serde_json::to_string(&limits)?, r#"{"memory":"256MiB"}"#);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LimitsSpec {
    /// If set, replaces all the default limits.
    all: Option<Limits>,
    /// Text that [`Limits::set`] has accepted.
    given: IndexMap<Limit, String>,
}

impl LimitsSpec {
    /// Sets one limit from text, such as `30s`, `256MiB` or `64`.
    ///
    /// # Errors
    /// As [`Limits::set`].
    pub fn set(&mut self, limit: Limit, text: &str) -> Result<()> {
        Limits::default().set(limit, text)?;
        self.given.insert(limit, text.to_owned());
        Ok(())
    }

    pub(crate) fn over(&self, defaults: Limits) -> Limits {
        let mut limits = self.all.clone().unwrap_or(defaults);
        for (limit, text) in &self.given {
            let set = limits.set(*limit, text);
            set.expect("the same text was accepted when it was given");
        }
        limits
    }
}

impl From<Limits> for LimitsSpec {
    /// Sets every limit.
    fn from(limits: Limits) -> Self {
        Self {
            all: Some(limits),
            given: IndexMap::new(),
        }
    }
}

impl Serialize for LimitsSpec {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match &self.all {
            Some(all) => self.over(all.clone()).serialize(to),
            None => to.collect_map(self.given.iter().map(|(limit, text)| (limit.name(), text))),
        }
    }
}

impl<'de> Deserialize<'de> for LimitsSpec {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Table)
    }
}

struct Table;

impl<'de> Visitor<'de> for Table {
    type Value = LimitsSpec;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table such as { timeout = \"5m\" }")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<LimitsSpec, A::Error> {
        let mut limits = LimitsSpec::default();
        while let Some(name) = map.next_key::<String>()? {
            map.next_value_seed(Value(&mut limits, &name))?;
        }
        Ok(limits)
    }
}

/// Sets the named limit while its value is being read, so that the format can say where an error is.
struct Value<'a>(&'a mut LimitsSpec, &'a str);

impl<'de> DeserializeSeed<'de> for Value<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        #[derive(Deserialize)]
        #[serde(
            untagged,
            expecting = "expected a whole number, or text such as \"512MiB\" or \"5m\""
        )]
        enum Quantity {
            Number(u64),
            Text(String),
        }
        let Self(limits, name) = self;
        let limit = name.parse().map_err(de::Error::custom)?;
        let text = match Quantity::deserialize(input)? {
            Quantity::Number(number) => number.to_string(),
            Quantity::Text(text) => text,
        };
        limits.set(limit, &text).map_err(de::Error::custom)
    }
}
