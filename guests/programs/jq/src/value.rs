//! JSON values with jq's order and arithmetic.

use std::cmp::Ordering;
use std::ops::{Add, Div, Mul, Neg, Rem, Sub};
use std::rc::Rc;

use indexmap::IndexMap;

pub type Error = jaq_core::Error<Value>;
pub type Result<T = Value> = std::result::Result<T, Error>;
pub type Object = IndexMap<Rc<str>, Value, foldhash::fast::RandomState>;

/// A double holds every integer up to this one.
const MOST_EXACT: u128 = 1 << 53;
/// The most elements or bytes that one assignment or repetition may make.
pub const MOST_LENGTH: f64 = (1 << 26) as f64;

#[derive(Clone, Default)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Number(f64),
    /// An identifier or a nanosecond time keeps its digits until it is calculated with.
    LargeInteger(Rc<i128>),
    String(Rc<str>),
    Array(Rc<Vec<Value>>),
    Object(Rc<Object>),
}

pub fn fail<T>(message: impl ToString) -> Result<T> {
    Err(Error::str(message))
}

impl Value {
    pub fn integer(integer: i128) -> Self {
        if integer.unsigned_abs() > MOST_EXACT {
            Self::LargeInteger(integer.into())
        } else {
            Self::Number(integer as f64)
        }
    }

    pub fn object<'a>(entries: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::Object(Rc::new(
            entries
                .into_iter()
                .map(|(key, value)| (key.into(), value))
                .collect(),
        ))
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "boolean",
            Self::Number(_) | Self::LargeInteger(_) => "number",
            Self::String(_) => "string",
            Self::Array(_) => "array",
            Self::Object(_) => "object",
        }
    }

    /// For messages: `string ("a long tex...)`.
    pub fn summary(&self) -> String {
        let json = self.to_string();
        let shown = if json.len() < 15 {
            json
        } else {
            format!("{}...", &json[..json.floor_char_boundary(11)])
        };
        format!("{} ({shown})", self.type_name())
    }

    pub fn number(&self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::LargeInteger(integer) => Some(**integer as f64),
            _ => None,
        }
    }

    /// `wanted` completes the message for any other value.
    pub fn string(&self, wanted: &str) -> Result<&str> {
        match self {
            Self::String(text) => Ok(text),
            _ => fail(format!("{} {wanted}", self.summary())),
        }
    }

    fn rank(&self) -> u8 {
        match self {
            Self::Null => 0,
            Self::Bool(truth) => 1 + u8::from(*truth),
            Self::Number(_) | Self::LargeInteger(_) => 3,
            Self::String(_) => 4,
            Self::Array(_) => 5,
            Self::Object(_) => 6,
        }
    }

    fn calculate(
        &self,
        other: &Self,
        verb: &str,
        operation: fn(f64, f64) -> Option<f64>,
    ) -> Result {
        let reason = match self
            .number()
            .zip(other.number())
            .map(|(left, right)| operation(left, right))
        {
            Some(Some(result)) => return Ok(Self::Number(result)),
            Some(None) => " because the divisor is zero",
            None => "",
        };
        fail(format!(
            "{} and {} cannot be {verb}{reason}",
            self.summary(),
            other.summary()
        ))
    }
}

pub fn sorted_entries(object: &Object) -> Vec<(&Rc<str>, &Value)> {
    let mut entries: Vec<_> = object.iter().collect();
    entries.sort_unstable_by_key(|&(key, _)| key);
    entries
}

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::LargeInteger(left), Self::LargeInteger(right)) => left.cmp(right),
            (Self::String(left), Self::String(right)) => left.cmp(right),
            (Self::Array(left), Self::Array(right)) => left.cmp(right),
            (Self::Object(left), Self::Object(right)) => {
                let (left, right) = (sorted_entries(left), sorted_entries(right));
                let by_keys = left
                    .iter()
                    .map(|entry| entry.0)
                    .cmp(right.iter().map(|entry| entry.0));
                by_keys.then_with(|| left.cmp(&right))
            }
            _ => match self.number().zip(other.number()) {
                Some((left, right)) => left
                    .partial_cmp(&right)
                    .unwrap_or(right.is_nan().cmp(&left.is_nan())),
                None => self.rank().cmp(&other.rank()),
            },
        }
    }
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq() && !self.number().is_some_and(f64::is_nan)
    }
}

impl Eq for Value {}

impl Add for Value {
    type Output = Result;

    fn add(self, other: Self) -> Result {
        Ok(match (self, other) {
            (Self::Null, only) | (only, Self::Null) => only,
            (Self::String(left), Self::String(right)) => [left, right].concat().into(),
            (Self::Array(mut left), Self::Array(right)) => {
                Rc::make_mut(&mut left).extend_from_slice(&right);
                Self::Array(left)
            }
            (Self::Object(mut left), Self::Object(right)) => {
                Rc::make_mut(&mut left).extend(Rc::unwrap_or_clone(right));
                Self::Object(left)
            }
            (left, right) => left.calculate(&right, "added", |left, right| Some(left + right))?,
        })
    }
}

impl Sub for Value {
    type Output = Result;

    fn sub(self, other: Self) -> Result {
        match (&self, &other) {
            (Self::Array(left), Self::Array(right)) => Ok(left
                .iter()
                .filter(|item| !right.contains(item))
                .cloned()
                .collect()),
            _ => self.calculate(&other, "subtracted", |left, right| Some(left - right)),
        }
    }
}

impl Mul for Value {
    type Output = Result;

    fn mul(self, other: Self) -> Result {
        match (self, other) {
            (Self::String(text), Self::Number(count))
            | (Self::Number(count), Self::String(text)) => match count {
                _ if count * text.len() as f64 > MOST_LENGTH => {
                    fail("Repeat string result too long")
                }
                _ if count > 0.0 => Ok(text.repeat(count.max(1.0) as usize).into()),
                _ => Ok(Self::Null),
            },
            (Self::Object(mut left), Self::Object(right)) => {
                for (key, new) in Rc::unwrap_or_clone(right) {
                    let slot = Rc::make_mut(&mut left).entry(key).or_default();
                    *slot = match (std::mem::take(slot), new) {
                        (old @ Self::Object(_), new @ Self::Object(_)) => (old * new)?,
                        (_, new) => new,
                    };
                }
                Ok(Self::Object(left))
            }
            (left, right) => left.calculate(&right, "multiplied", |left, right| Some(left * right)),
        }
    }
}

impl Div for Value {
    type Output = Result;

    fn div(self, other: Self) -> Result {
        match (&self, &other) {
            (Self::String(text), Self::String(by)) => {
                let keeps = |part: &&str| !part.is_empty() || !by.is_empty() && !text.is_empty();
                Ok(text.split(&**by).filter(keeps).map(Self::from).collect())
            }
            _ => self.calculate(&other, "divided", |left, right| {
                (right != 0.0).then_some(left / right)
            }),
        }
    }
}

impl Rem for Value {
    type Output = Result;

    fn rem(self, other: Self) -> Result {
        self.calculate(&other, "divided (remainder)", |left, right| {
            (left as i64)
                .checked_rem(right as i64)
                .map(|rest| rest as f64)
        })
    }
}

impl Neg for Value {
    type Output = Result;

    fn neg(self) -> Result {
        match self {
            Self::Number(number) => Ok(Self::Number(-number)),
            Self::LargeInteger(integer) => Ok(Self::integer(integer.saturating_neg())),
            _ => fail(format!("{} cannot be negated", self.summary())),
        }
    }
}

macro_rules! conversions {
    ($($source:ty: $name:ident => $value:expr;)*) => {
        $(impl From<$source> for Value {
            fn from($name: $source) -> Self {
                $value
            }
        })*
    };
}

conversions! {
    bool: truth => Self::Bool(truth);
    f64: number => Self::Number(number);
    isize: integer => Self::Number(integer as f64);
    usize: count => Self::Number(count as f64);
    &str: text => Self::String(text.into());
    String: text => Self::String(text.into());
    jaq_core::val::Range<Self>: range => Self::object([("start", range.start.unwrap_or_default()), ("end", range.end.unwrap_or_default())]);
}

impl FromIterator<Self> for Value {
    fn from_iter<I: IntoIterator<Item = Self>>(items: I) -> Self {
        Self::Array(Rc::new(items.into_iter().collect()))
    }
}
