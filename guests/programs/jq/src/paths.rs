//! Indexing and updating. Unlike jaq's own values, these grow from `null` and keep their keys' order.

use std::collections::BTreeMap;
use std::iter::once;
use std::mem::take;
use std::rc::Rc;

use jaq_core::box_iter::BoxIter;
use jaq_core::path::Opt;
use jaq_core::val::Range;
use jaq_core::{ValT, ValX};

use crate::value::{Error, MOST_LENGTH, Object, Result, Value, fail};

fn cannot_index(value: &Value, index: &Value) -> Error {
    let key = if let Value::String(_) = index {
        format!(" {index}")
    } else {
        String::new()
    };
    Error::str(format!(
        "Cannot index {} with {}{key}",
        value.type_name(),
        index.type_name()
    ))
}

fn cannot_iterate(value: &Value) -> Error {
    Error::str(format!("Cannot iterate over {}", value.summary()))
}

/// A negative index counts from the end.
fn position(index: f64, length: usize) -> Option<usize> {
    let index = if index < 0.0 {
        index.floor() + length as f64
    } else {
        index
    };
    (index >= 0.0).then_some(index as usize)
}

fn bounds(range: &Range<&Value>, length: usize) -> Result<std::ops::Range<usize>> {
    let bound = |given: Option<&Value>, default, round: fn(f64) -> f64| match given {
        None | Some(Value::Null) => Ok(default),
        Some(Value::Number(index)) => Ok(position(round(*index), length).unwrap_or(0).min(length)),
        _ => fail("Start and end indices of an array slice must be numbers"),
    };
    let start = bound(range.start, 0, f64::floor)?;
    Ok(start..bound(range.end, length, f64::ceil)?.max(start))
}

fn as_range(slice: &Object) -> Range<&Value> {
    slice.get("start")..slice.get("end")
}

impl ValT for Value {
    fn from_num(digits: &str) -> Result {
        digits
            .parse()
            .map(Self::integer)
            .or_else(|_| digits.parse().map(Self::Number))
            .map_err(Error::str)
    }

    fn from_map<I: IntoIterator<Item = (Self, Self)>>(entries: I) -> Result {
        let entries = entries.into_iter().map(|entry| match entry {
            (Self::String(key), value) => Ok((key, value)),
            (key, _) => fail(format!("Cannot use {} as object key", key.summary())),
        });
        Ok(Self::Object(Rc::new(entries.collect::<Result<_>>()?)))
    }

    fn key_values(self) -> BoxIter<'static, Result<(Self, Self)>> {
        match self {
            Self::Array(items) => Box::new(
                (0..items.len()).map(move |index| Ok((index.into(), items[index].clone()))),
            ),
            Self::Object(object) => Box::new(
                Rc::unwrap_or_clone(object)
                    .into_iter()
                    .map(|(key, value)| Ok((Self::String(key), value))),
            ),
            _ => Box::new(once(Err(cannot_iterate(&self)))),
        }
    }

    fn values(self) -> Box<dyn Iterator<Item = Result>> {
        Box::new(self.key_values().map(|entry| Ok(entry?.1)))
    }

    fn index(self, index: &Self) -> Result {
        Ok(match (&self, index) {
            (Self::Null, Self::String(_) | Self::Number(_) | Self::Object(_)) => Self::Null,
            (Self::Object(object), Self::String(key)) => {
                object.get(key).cloned().unwrap_or_default()
            }
            (Self::Array(items), Self::Number(index)) => position(*index, items.len())
                .and_then(|at| items.get(at))
                .cloned()
                .unwrap_or_default(),
            (Self::Array(_), Self::Array(part)) if part.is_empty() => Self::Null,
            (Self::Array(items), Self::Array(part)) => items
                .windows(part.len())
                .enumerate()
                .filter(|(_, window)| *window == **part)
                .map(|(at, _)| at.into())
                .collect(),
            (Self::Array(_) | Self::String(_), Self::Object(slice)) => {
                self.range(as_range(slice))?
            }
            _ => return Err(cannot_index(&self, index)),
        })
    }

    fn range(self, range: Range<&Self>) -> Result {
        match &self {
            Self::Null => Ok(self),
            Self::Array(items) => Ok(items[bounds(&range, items.len())?]
                .iter()
                .cloned()
                .collect()),
            Self::String(text) => {
                let bounds = bounds(&range, text.chars().count())?;
                Ok(text
                    .chars()
                    .take(bounds.end)
                    .skip(bounds.start)
                    .collect::<String>()
                    .into())
            }
            _ => Err(cannot_index(&self, &Self::object([]))),
        }
    }

    fn map_values<'a, I: Iterator<Item = ValX<'a, Self>>>(
        self,
        opt: Opt,
        update: impl Fn(Self) -> I,
    ) -> ValX<'a, Self> {
        match self {
            Self::Array(items) => Rc::unwrap_or_clone(items)
                .into_iter()
                .filter_map(|item| update(item).next())
                .collect(),
            Self::Object(object) => {
                let entries = Rc::unwrap_or_clone(object)
                    .into_iter()
                    .filter_map(|(key, old)| Some(update(old).next()?.map(|new| (key, new))));
                Ok(Self::Object(Rc::new(entries.collect::<ValX<_, _>>()?)))
            }
            other => opt.fail(other, |other| cannot_iterate(&other).into()),
        }
    }

    fn map_index<'a, I: Iterator<Item = ValX<'a, Self>>>(
        self,
        index: &Self,
        opt: Opt,
        update: impl Fn(Self) -> I,
    ) -> ValX<'a, Self> {
        match (self, index) {
            (Self::Null, Self::String(_)) => Self::object([]).map_index(index, opt, update),
            (Self::Null, Self::Number(_)) => Self::from_iter([]).map_index(index, opt, update),
            (Self::Object(mut shared), Self::String(key)) => {
                let object = Rc::make_mut(&mut shared);
                match update(object.get_mut(key).map(take).unwrap_or_default())
                    .next()
                    .transpose()?
                {
                    Some(new) => object.insert(key.clone(), new),
                    None => object.shift_remove(key),
                };
                Ok(Self::Object(shared))
            }
            (Self::Array(mut shared), Self::Number(index)) => {
                let items = Rc::make_mut(&mut shared);
                let at = position(*index, items.len())
                    .ok_or_else(|| Error::str("Out of bounds negative array index"))?;
                match update(items.get_mut(at).map(take).unwrap_or_default())
                    .next()
                    .transpose()?
                {
                    Some(_) if *index > MOST_LENGTH => fail("Array index too large")?,
                    Some(new) => {
                        items.resize(items.len().max(at + 1), Self::Null);
                        items[at] = new;
                    }
                    None if at < items.len() => drop(items.remove(at)),
                    None => {}
                }
                Ok(Self::Array(shared))
            }
            (whole @ (Self::Null | Self::Array(_)), Self::Object(slice)) => {
                whole.map_range(as_range(slice), opt, update)
            }
            (other, _) => opt.fail(other, |other| cannot_index(&other, index).into()),
        }
    }

    fn map_range<'a, I: Iterator<Item = ValX<'a, Self>>>(
        self,
        range: Range<&Self>,
        opt: Opt,
        update: impl Fn(Self) -> I,
    ) -> ValX<'a, Self> {
        let mut shared = match self {
            Self::Null => Rc::default(),
            Self::Array(items) => items,
            other => {
                return opt.fail(other, |other| {
                    Error::str(format!("Cannot update a slice of {}", other.summary())).into()
                });
            }
        };
        let bounds = bounds(&range, shared.len())?;
        let new = match update(shared[bounds.clone()].iter().cloned().collect())
            .next()
            .transpose()?
        {
            None => Vec::new(),
            Some(Self::Array(new)) => Rc::unwrap_or_clone(new),
            Some(_) => fail("A slice of an array can only be assigned another array")?,
        };
        Rc::make_mut(&mut shared).splice(bounds, new);
        Ok(Self::Array(shared))
    }

    fn as_bool(&self) -> bool {
        !matches!(self, Self::Null | Self::Bool(false))
    }

    fn into_string(self) -> Self {
        if let Self::String(_) = self {
            self
        } else {
            self.to_string().into()
        }
    }
}

impl jaq_std::ValT for Value {
    fn into_seq<S: FromIterator<Self>>(self) -> std::result::Result<S, Self> {
        if let Self::Array(items) = self {
            Ok(Rc::unwrap_or_clone(items).into_iter().collect())
        } else {
            Err(self)
        }
    }

    fn is_int(&self) -> bool {
        self.number().is_some_and(|number| number.fract() == 0.0)
    }

    fn as_isize(&self) -> Option<isize> {
        self.number()
            .filter(|&number| number as isize as f64 == number)
            .map(|number| number as isize)
    }

    fn as_f64(&self) -> Option<f64> {
        self.number()
    }

    fn is_utf8_str(&self) -> bool {
        matches!(self, Self::String(_))
    }

    fn as_bytes(&self) -> Option<&[u8]> {
        if let Self::String(text) = self {
            Some(text.as_bytes())
        } else {
            None
        }
    }

    fn as_sub_str(&self, part: &[u8]) -> Self {
        (*String::from_utf8_lossy(part)).into()
    }

    fn from_utf8_bytes(bytes: impl AsRef<[u8]>) -> Self {
        (*String::from_utf8_lossy(bytes.as_ref())).into()
    }
}

pub fn set<'a>(value: Value, path: &[Value], new: &Value) -> ValX<'a, Value> {
    match path.split_first() {
        Some((key, rest)) => {
            value.map_index(key, Opt::Essential, |member| once(set(member, rest, new)))
        }
        None => Ok(new.clone()),
    }
}

/// Every path refers to `value` as it is now, however many elements before it go too.
pub fn delete(value: Value, paths: &[&[Value]]) -> Result {
    if matches!(value, Value::Null) || paths.iter().any(|path| path.is_empty()) {
        return Ok(Value::Null);
    }
    let mut below = BTreeMap::<Value, Vec<&[Value]>>::new();
    for (first, rest) in paths.iter().filter_map(|path| path.split_first()) {
        let keys: Vec<Value> = match (&value, first) {
            (Value::Object(_), Value::String(_)) => vec![first.clone()],
            (Value::Array(items), Value::Number(index)) => position(*index, items.len())
                .map(Value::from)
                .into_iter()
                .collect(),
            (Value::Array(items), Value::Object(slice)) => {
                let bounds = bounds(&as_range(slice), items.len())?;
                let Some((inner, rest)) = rest.split_first() else {
                    bounds.for_each(|at| below.entry(at.into()).or_default().push(&[]));
                    continue;
                };
                let at = inner
                    .number()
                    .and_then(|index| position(index, bounds.len()))
                    .ok_or_else(|| cannot_index(&value, inner))?;
                below
                    .entry((bounds.start + at).into())
                    .or_default()
                    .push(rest);
                continue;
            }
            _ => return Err(cannot_index(&value, first)),
        };
        keys.into_iter()
            .for_each(|key| below.entry(key).or_default().push(rest));
    }
    if below.is_empty() {
        return Ok(value);
    }
    let is_array = matches!(value, Value::Array(_));
    let mut kept = Vec::new();
    for entry in value.key_values() {
        let (key, child) = entry?;
        match below.get(&key) {
            None => kept.push((key, child)),
            Some(paths) if paths.iter().any(|path| path.is_empty()) => {}
            Some(paths) => kept.push((key, delete(child, paths)?)),
        }
    }
    if is_array {
        Ok(kept.into_iter().map(|(_, child)| child).collect())
    } else {
        Value::from_map(kept)
    }
}
