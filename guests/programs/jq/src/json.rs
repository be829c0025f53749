//! Reads and writes JSON.

use std::fmt::{self, Display, Write};
use std::rc::Rc;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::value::{Object, Value, sorted_entries};

const RESET: &str = "0";
const BRACKET_COLOR: &str = "1;39";
const KEY_COLOR: &str = "34;1";

/// A subnormal number that no real data holds.
const NAN_STAND_IN: f64 = -7.654321e-315;

/// jq takes the `NaN` and `Infinity` that Python writes. This respells them for serde_json.
pub fn standardise(line: String) -> String {
    if !line.contains("NaN") && !line.contains("Infinity") {
        return line;
    }
    let (mut standard, mut in_string) = (String::new(), false);
    for piece in line.split_inclusive('"') {
        if in_string {
            standard += piece;
        } else {
            standard += &piece
                .replace("NaN", &format!("{NAN_STAND_IN:e}"))
                .replace("Infinity", &format!("{:e}", f64::MAX));
        }
        let backslashes = piece
            .bytes()
            .rev()
            .skip(1)
            .take_while(|&byte| byte == b'\\')
            .count();
        in_string ^= backslashes % 2 == 0;
    }
    standard
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Builder)
    }
}

struct Builder;

impl<'de> Visitor<'de> for Builder {
    type Value = Value;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, truth: bool) -> Result<Value, E> {
        Ok(truth.into())
    }

    fn visit_i64<E>(self, integer: i64) -> Result<Value, E> {
        Ok(Value::integer(integer.into()))
    }

    fn visit_u64<E>(self, integer: u64) -> Result<Value, E> {
        Ok(Value::integer(integer.into()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(if number == NAN_STAND_IN {
            f64::NAN
        } else {
            number
        }
        .into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element::<Value>().transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut object = Object::default();
        while let Some((key, value)) = entries.next_entry::<String, Value>()? {
            object.insert(key.into(), value);
        }
        Ok(Value::Object(Rc::new(object)))
    }
}

#[derive(Default)]
pub struct Style {
    /// Empty for output on one line.
    pub indent: String,
    pub sorts_keys: bool,
    pub is_ascii: bool,
    pub is_colored: bool,
}

impl Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        Style::default().write(self, 0, out)
    }
}

impl Style {
    pub fn write(&self, value: &Value, depth: usize, out: &mut impl Write) -> fmt::Result {
        let color = match value {
            Value::Null => "1;30",
            Value::String(_) => "0;32",
            Value::Array(_) | Value::Object(_) => BRACKET_COLOR,
            _ => "0;39",
        };
        self.paint(&[color], out)?;
        self.write_unpainted(value, depth, out)?;
        self.paint(&[RESET], out)
    }

    fn paint(&self, colors: &[&str], out: &mut impl Write) -> fmt::Result {
        colors
            .iter()
            .filter(|_| self.is_colored)
            .try_for_each(|color| write!(out, "\x1b[{color}m"))
    }

    fn write_unpainted(&self, value: &Value, depth: usize, out: &mut impl Write) -> fmt::Result {
        match value {
            Value::Null => out.write_str("null"),
            Value::Bool(truth) => write!(out, "{truth}"),
            Value::Number(number) => write_number(*number, out),
            Value::LargeInteger(integer) => write!(out, "{integer}"),
            Value::String(text) => self.write_string(text, out),
            Value::Array(items) => self.write_members(
                ['[', ']'],
                items.iter().map(|item| (None, item)),
                depth,
                out,
            ),
            Value::Object(object) => {
                let entries = if self.sorts_keys {
                    sorted_entries(object)
                } else {
                    object.iter().collect()
                };
                self.write_members(
                    ['{', '}'],
                    entries
                        .into_iter()
                        .map(|(key, value)| (Some(&**key), value)),
                    depth,
                    out,
                )
            }
        }
    }

    fn write_members<'a>(
        &self,
        [open, close]: [char; 2],
        members: impl Iterator<Item = (Option<&'a str>, &'a Value)>,
        depth: usize,
        out: &mut impl Write,
    ) -> fmt::Result {
        out.write_char(open)?;
        let mut is_empty = true;
        for (key, value) in members {
            if !std::mem::take(&mut is_empty) {
                out.write_char(',')?;
            }
            self.start_line(depth + 1, out)?;
            if let Some(key) = key {
                self.paint(&[RESET, KEY_COLOR], out)?;
                self.write_string(key, out)?;
                self.paint(&[RESET, BRACKET_COLOR], out)?;
                out.write_str(if self.indent.is_empty() { ":" } else { ": " })?;
                self.paint(&[RESET], out)?;
            }
            self.write(value, depth + 1, out)?;
            self.paint(&[BRACKET_COLOR], out)?;
        }
        if !is_empty {
            self.start_line(depth, out)?;
            self.paint(&[BRACKET_COLOR], out)?;
        }
        out.write_char(close)
    }

    fn start_line(&self, depth: usize, out: &mut impl Write) -> fmt::Result {
        if !self.indent.is_empty() {
            out.write_char('\n')?;
            (0..depth).try_for_each(|_| out.write_str(&self.indent))?;
        }
        Ok(())
    }

    fn write_string(&self, text: &str, out: &mut impl Write) -> fmt::Result {
        out.write_char('"')?;
        for letter in text.chars() {
            match letter {
                '"' | '\\' | '\n' | '\r' | '\t' => write!(out, "{}", letter.escape_default()),
                '\x08' => out.write_str("\\b"),
                '\x0c' => out.write_str("\\f"),
                _ if letter.is_ascii_control() || self.is_ascii && !letter.is_ascii() => letter
                    .encode_utf16(&mut [0; 2])
                    .iter()
                    .try_for_each(|unit| write!(out, "\\u{unit:04x}")),
                _ => out.write_char(letter),
            }?;
        }
        out.write_char('"')
    }
}

/// The shortest digits that read back the same, with an exponent where jq has one.
fn write_number(number: f64, out: &mut impl Write) -> fmt::Result {
    if number.is_nan() {
        return out.write_str("null");
    }
    let number = number.clamp(f64::MIN, f64::MAX);
    if number == 0.0 || (1e-4..1e16).contains(&number.abs()) {
        return write!(out, "{number}");
    }
    let scientific = format!("{number:e}");
    let (mantissa, exponent) = scientific.split_once('e').ok_or(fmt::Error)?;
    let (digits, exponent) = (
        mantissa.matches(char::is_numeric).count(),
        exponent.parse::<isize>().map_err(|_| fmt::Error)?,
    );
    if (0..digits as isize + 15).contains(&exponent) {
        write!(out, "{number}")
    } else {
        write!(out, "{mantissa}e{exponent:+03}")
    }
}
