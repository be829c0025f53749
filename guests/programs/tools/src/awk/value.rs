//! Values, and the rules by which text is a number.

use std::cell::RefCell;
use std::rc::Rc;

use indexmap::IndexMap;

use crate::common::text::is_space;

/// A `Vec`, so that `s = s t` can grow it in place.
pub type Text = Rc<Vec<u8>>;
pub type Table = IndexMap<Text, Value, foldhash::fast::RandomState>;
pub type Array = Rc<RefCell<Table>>;

#[derive(Clone, Default)]
pub enum Value {
    #[default]
    Unset,
    Number(f64),
    Text(Text),
    /// Text from outside the program. It compares as a number if it looks like one.
    Input(Text),
    Array(Array),
}

pub fn text(bytes: impl Into<Vec<u8>>) -> Text {
    Rc::new(bytes.into())
}

pub fn key(index: usize) -> Text {
    text(itoa::Buffer::new().format(index))
}

impl Value {
    pub fn text(bytes: impl Into<Vec<u8>>) -> Self {
        Self::Text(text(bytes))
    }

    pub fn input(bytes: impl Into<Vec<u8>>) -> Self {
        Self::Input(text(bytes))
    }

    #[inline]
    pub fn number(&self) -> f64 {
        match self {
            Self::Number(number) => *number,
            Self::Text(text) | Self::Input(text) => leading_number(text).0,
            Self::Unset | Self::Array(_) => 0.0,
        }
    }

    /// The number that this compares as, unless it compares as text.
    #[inline]
    pub fn as_number(&self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Unset => Some(0.0),
            Self::Input(text) => {
                let (number, length) = leading_number(text);
                (length > 0 && text[length..].iter().all(|&byte| is_space(byte))).then_some(number)
            }
            Self::Text(_) | Self::Array(_) => None,
        }
    }

    #[inline]
    pub fn is_true(&self) -> bool {
        match (self.as_number(), self) {
            (Some(number), _) => number != 0.0,
            (None, Self::Text(text) | Self::Input(text)) => !text.is_empty(),
            _ => false,
        }
    }
}

impl From<bool> for Value {
    fn from(truth: bool) -> Self {
        Self::Number(u8::from(truth).into())
    }
}

impl From<usize> for Value {
    fn from(count: usize) -> Self {
        Self::Number(count as f64)
    }
}

/// The decimal number at the start of `text`, and where it ends. `(0.0, 0)` if there is none.
pub fn leading_number(text: &[u8]) -> (f64, usize) {
    let skip = |from: usize, keep: fn(u8) -> bool| {
        from + text[from..].iter().take_while(|&&byte| keep(byte)).count()
    };
    let digits = |from| skip(from, |byte| byte.is_ascii_digit());
    let sign = |from: usize| from + usize::from(matches!(text.get(from), Some(b'+' | b'-')));
    let start = skip(0, is_space);
    let mut end = digits(sign(start));
    if text.get(end) == Some(&b'.') {
        end = digits(end + 1);
    }
    if matches!(text.get(end), Some(b'e' | b'E')) && digits(sign(end + 1)) > sign(end + 1) {
        end = digits(sign(end + 1));
    }
    let number = str::from_utf8(&text[start..end])
        .ok()
        .and_then(|number| number.parse().ok());
    number.map_or((0.0, 0), |number| (number, end))
}

/// Like [`leading_number`], but `0x1f` is hexadecimal and `017` octal, as in a program.
pub fn leading_literal(text: &[u8]) -> (f64, usize) {
    let (decimal, length) = leading_number(text);
    let (skip, radix) = match text {
        [b'0', b'x' | b'X', digit, ..] if digit.is_ascii_hexdigit() => (2, 16),
        [b'0', ..]
            if text[..length]
                .iter()
                .all(|byte| (b'0'..=b'7').contains(byte)) =>
        {
            (0, 8)
        }
        _ => return (decimal, length),
    };
    let digits = text[skip..]
        .iter()
        .map_while(|&byte| char::from(byte).to_digit(radix));
    digits.fold((0.0, skip), |(number, end), digit| {
        (number * f64::from(radix) + f64::from(digit), end + 1)
    })
}
