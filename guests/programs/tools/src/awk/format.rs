//! `printf`. Floating-point conversions are C's own.

use std::ffi::{CString, c_int};

use anyhow::{Context, Result, ensure};

use super::value::Value;
use crate::common::text;

const MOST_WIDTH: f64 = (1 << 28) as f64;
const DEFAULT_FORMAT: &[u8] = b"%.6g";

/// Integers are written in full, and other numbers by `format`: `CONVFMT` or `OFMT`.
pub fn write_number(number: f64, format: &[u8], out: &mut Vec<u8>) -> Result<()> {
    if number.abs() < 1e18 && number as i64 as f64 == number {
        out.extend_from_slice(itoa::Buffer::new().format(number as i64).as_bytes());
    } else if number.fract() == 0.0 {
        out.extend(format!("{number:.0}").bytes());
    } else {
        printf(format, &[Value::Number(number)], DEFAULT_FORMAT, out)?;
    }
    Ok(())
}

pub fn write_value(value: &Value, number_format: &[u8], out: &mut Vec<u8>) -> Result<()> {
    match value {
        Value::Number(number) => write_number(*number, number_format, out)?,
        Value::Text(text) | Value::Input(text) => out.extend_from_slice(text),
        Value::Unset => {}
        Value::Array(_) => anyhow::bail!("attempt to use an array in a scalar context"),
    }
    Ok(())
}

struct Specification {
    flags: String,
    width: usize,
    precision: Option<usize>,
}

pub fn printf(
    format: &[u8],
    values: &[Value],
    number_format: &[u8],
    out: &mut Vec<u8>,
) -> Result<()> {
    let mut values = values.iter();
    let mut next_value = || {
        values
            .next()
            .context("not enough arguments to satisfy format string")
    };
    let mut rest = format;
    while let Some(start) = memchr::memchr(b'%', rest) {
        out.extend_from_slice(&rest[..start]);
        let whole = &rest[start..];
        rest = &whole[1..];
        let mut flags: String = take(&mut rest, b"-+ #0'")
            .iter()
            .filter(|&&flag| flag != b'\'')
            .map(|&flag| char::from(flag))
            .collect();
        let mut count = |rest: &mut &[u8]| -> Result<f64> {
            let count = match take(rest, b"*") {
                [] => take(rest, b"0123456789")
                    .iter()
                    .fold(0.0, |count, digit| count * 10.0 + f64::from(digit - b'0')),
                _ => next_value()?.number(),
            };
            ensure!(
                count.abs() < MOST_WIDTH,
                "a width or precision of {count} is too large"
            );
            ensure!(
                !rest.starts_with(b"$"),
                "positional specifiers such as `%1$s' are not supported"
            );
            Ok(count)
        };
        let width = count(&mut rest)?;
        if width < 0.0 {
            flags.push('-');
        }
        let precision = if take(&mut rest, b".").is_empty() {
            -1.0
        } else {
            count(&mut rest)?
        };
        let specification = Specification {
            flags,
            width: width.abs() as usize,
            precision: (precision >= 0.0).then_some(precision as usize),
        };
        take(&mut rest, b"lLh");
        match rest.split_off_first() {
            Some(b'%') => out.push(b'%'),
            Some(b'c') => specification.pad(&character(next_value()?), out),
            Some(b's') => {
                let mut string = Vec::new();
                write_value(next_value()?, number_format, &mut string)?;
                let end = specification
                    .precision
                    .map_or(string.len(), |count| text::char_offset(&string, count));
                specification.pad(&string[..end], out);
            }
            Some(&conversion) if b"diouxXeEfFgGaA".contains(&conversion) => {
                specification.number(conversion.into(), next_value()?.number(), out)?
            }
            _ => out.extend_from_slice(&whole[..whole.len() - rest.len()]),
        }
    }
    out.extend_from_slice(rest);
    Ok(())
}

fn take<'a>(rest: &mut &'a [u8], set: &[u8]) -> &'a [u8] {
    let taken;
    (taken, *rest) = rest.split_at(rest.iter().take_while(|byte| set.contains(byte)).count());
    taken
}

fn character(value: &Value) -> Vec<u8> {
    match (value.as_number(), value) {
        (None, Value::Text(string) | Value::Input(string)) => {
            text::chars(string).next().unwrap_or(&[0]).to_vec()
        }
        (code, _) => {
            let code = code.unwrap_or(0.0) as i64;
            match char::from_u32(code as u32) {
                Some(wide) if text::is_utf8() => wide.to_string().into_bytes(),
                _ => vec![code as u8],
            }
        }
    }
}

impl Specification {
    fn pad(&self, content: &[u8], out: &mut Vec<u8>) {
        let padding =
            std::iter::repeat_n(b' ', self.width.saturating_sub(text::char_count(content)));
        if self.flags.contains('-') {
            out.extend(content.iter().copied().chain(padding));
        } else {
            out.extend(padding.chain(content.iter().copied()));
        }
    }

    fn number(&self, conversion: char, number: f64, out: &mut Vec<u8>) -> Result<()> {
        if !number.is_finite() {
            let sign = if number.is_sign_negative() { "-" } else { "+" };
            self.pad(
                format!("{sign}{}", if number.is_nan() { "nan" } else { "inf" }).as_bytes(),
                out,
            );
            return Ok(());
        }
        let precision = self.precision.map_or(-1, |precision| precision as c_int);
        let (integer, conversion, precision, number) = match conversion {
            'd' | 'i' | 'u' if number.abs() >= i64::MAX as f64 => (None, 'f', 0, number),
            'o' | 'x' | 'X' if number > 0.0 => {
                (Some(number as u64 as i64), conversion, precision, number)
            }
            'd' | 'i' | 'o' | 'u' | 'x' | 'X' => {
                (Some(number as i64), conversion, precision, number)
            }
            _ => (None, conversion, precision, number),
        };
        let size = if integer.is_some() { "ll" } else { "" };
        let format = CString::new(format!("%{}*.*{size}{conversion}", self.flags))?;
        let (start, width) = (out.len(), self.width as c_int);
        // The largest double has 309 digits before the point.
        let room = self.width + self.precision.unwrap_or(0) + 330;
        out.resize(start + room, 0);
        let buffer = out[start..].as_mut_ptr().cast();
        // SAFETY: the buffer has `room` bytes. The format has only known flags and one conversion,
        // which takes two ints and then a long long or a double, as passed.
        let length = unsafe {
            match integer {
                Some(integer) => {
                    libc::snprintf(buffer, room, format.as_ptr(), width, precision, integer)
                }
                None => libc::snprintf(buffer, room, format.as_ptr(), width, precision, number),
            }
        };
        out.truncate(start + usize::try_from(length)?);
        Ok(())
    }
}
