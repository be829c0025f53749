//! Turns the keys of a line into bytes that compare as the keys do.

use std::hash::{BuildHasher, RandomState};

use uucore::error::{UResult, USimpleError};

const MONTHS: [&[u8; 3]; 12] = [
    b"JAN", b"FEB", b"MAR", b"APR", b"MAY", b"JUN", b"JUL", b"AUG", b"SEP", b"OCT", b"NOV", b"DEC",
];

/// Both count from 0.
#[derive(Clone, Copy, Default)]
struct Position {
    field: usize,
    offset: usize,
    skips_blanks: bool,
}

pub struct Key {
    start: Position,
    /// Here an offset of 0 is the end of the field.
    end: Option<Position>,
    separator: Option<u8>,
    /// The letter of the option that chose the order.
    order: Option<char>,
    letters: String,
    random: RandomState,
}

fn is_blank(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n')
}

fn skip(text: &[u8], at: usize, test: impl Fn(&u8) -> bool) -> usize {
    at + text[at..].iter().take_while(|byte| test(byte)).count()
}

impl Key {
    /// `global` has the letters of the options that apply to a key with none of its own.
    pub fn parse(source: &str, global: &str, separator: Option<u8>) -> UResult<Self> {
        let invalid = || USimpleError::new(2, format!("invalid key '{source}'"));
        let own: String = source.chars().filter(char::is_ascii_alphabetic).collect();
        let position = |text: &str, first_offset| {
            let numbers = text.trim_end_matches(|c| "bdfghiMnRrV".contains(c));
            let (field, offset) = numbers
                .split_once('.')
                .map_or((numbers, None), |(field, offset)| (field, Some(offset)));
            Some(Position {
                field: field.parse::<usize>().ok()?.checked_sub(1)?,
                offset: offset.map_or(Some(0), |offset| {
                    offset.parse::<usize>().ok()?.checked_sub(first_offset)
                })?,
                skips_blanks: if own.is_empty() { global } else { text }.contains('b'),
            })
        };
        let (start, end) = source
            .split_once(',')
            .map_or((source, None), |(start, end)| (start, Some(end)));
        let start = position(start, 1).ok_or_else(invalid)?;
        let end = end
            .map(|end| position(end, 0).ok_or_else(invalid))
            .transpose()?;
        let letters = if own.is_empty() { global.into() } else { own };
        let orders: String = "ghMnRV"
            .chars()
            .filter(|&order| letters.contains(order))
            .collect();
        if orders.len() > 1 {
            return Err(USimpleError::new(
                2,
                format!("options '-{orders}' are incompatible"),
            ));
        }
        let order = orders.chars().next();
        Ok(Self {
            start,
            end,
            separator,
            order,
            letters,
            random: RandomState::new(),
        })
    }

    fn has(&self, letter: u8) -> bool {
        self.letters.bytes().any(|own| own == letter)
    }

    fn field_end(&self, line: &[u8], at: usize) -> usize {
        match self.separator {
            Some(separator) => skip(line, at, |&byte| byte != separator),
            None => skip(line, skip(line, at, is_blank), |byte| !is_blank(byte)),
        }
    }

    fn locate(&self, line: &[u8], position: Position, is_end: bool) -> usize {
        let mut at = 0;
        for _ in 0..position.field.min(line.len()) {
            at = (self.field_end(line, at) + usize::from(self.separator.is_some())).min(line.len());
        }
        if is_end && position.offset == 0 {
            return self.field_end(line, at);
        }
        if position.skips_blanks {
            at = skip(line, at, is_blank);
        }
        at.saturating_add(position.offset).min(line.len())
    }

    fn cut<'a>(&self, line: &'a [u8]) -> &'a [u8] {
        let end = self
            .end
            .map_or(line.len(), |end| self.locate(line, end, true));
        line.get(self.locate(line, self.start, false)..end)
            .unwrap_or_default()
    }

    fn filter(&self, text: &[u8]) -> impl Iterator<Item = u8> {
        let (words_only, printable_only, folds) = (self.has(b'd'), self.has(b'i'), self.has(b'f'));
        text.iter()
            .filter(move |byte| !words_only || byte.is_ascii_alphanumeric() || is_blank(byte))
            .filter(move |byte| !printable_only || (b' '..=b'~').contains(byte))
            .map(move |byte| {
                if folds {
                    byte.to_ascii_uppercase()
                } else {
                    *byte
                }
            })
    }

    /// No encoding is the start of another, so keys can follow each other and be inverted.
    pub fn encode(&self, line: &[u8], out: &mut Vec<u8>) {
        let (text, start) = (self.cut(line), out.len());
        let trimmed = &text[skip(text, 0, is_blank)..];
        match self.order {
            Some('n') => encode_decimal(trimmed, false, out),
            Some('h') => encode_decimal(trimmed, true, out),
            Some('g') => out.extend(float_rank(trimmed).to_be_bytes()),
            Some('M') => {
                let is_named = |month: &&[u8; 3]| {
                    trimmed
                        .get(..3)
                        .is_some_and(|name| name.eq_ignore_ascii_case(*month))
                };
                out.push(
                    MONTHS
                        .iter()
                        .position(is_named)
                        .map_or(0, |index| index as u8 + 1),
                );
            }
            Some('R') => out.extend(
                self.random
                    .hash_one(self.filter(text).collect::<Vec<_>>())
                    .to_be_bytes(),
            ),
            Some(_) => encode_version(&self.filter(text).collect::<Vec<_>>(), out),
            None => {
                for byte in self.filter(text) {
                    // 0 ends the key, so it and its escape are escaped.
                    if byte <= 1 {
                        out.extend([1, byte + 1])
                    } else {
                        out.push(byte)
                    }
                }
                out.push(0);
            }
        }
        if self.has(b'r') {
            invert(&mut out[start..]);
        }
    }
}

fn invert(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}

fn encode_length(length: usize, out: &mut Vec<u8>) {
    out.push(length.try_into().unwrap_or(u8::MAX));
    if length >= u8::MAX.into() {
        out.extend(length.to_be_bytes());
    }
}

/// Hidden names come first. The rest compare without their extensions, and then with them.
fn encode_version(text: &[u8], out: &mut Vec<u8>) {
    const END: [u8; 2] = [0, 1];
    out.push(match text {
        b"" | b"." | b".." => text.len() as u8,
        [b'.', ..] => 3,
        _ => 4,
    });
    let mut stem = text;
    while let Some(dot) = stem
        .iter()
        .rposition(|&byte| !byte.is_ascii_alphanumeric() && byte != b'~')
        && matches!(stem[dot..], [b'.', b'A'..=b'Z' | b'a'..=b'z' | b'~', ..])
    {
        stem = &stem[..dot];
    }
    for mut rest in [stem, text] {
        // Text and numbers alternate. `~` sorts before the end of a text, and letters before symbols.
        loop {
            let digits = skip(rest, 0, |byte| !byte.is_ascii_digit());
            let first = skip(rest, digits, |&byte| byte == b'0');
            let end = skip(rest, first, u8::is_ascii_digit);
            out.extend(rest[..digits].iter().flat_map(|&byte| match byte {
                b'~' => [0, 0],
                _ => [(!byte.is_ascii_alphabetic()).into(), byte],
            }));
            out.extend(END);
            encode_length(end - first, out);
            out.extend(&rest[first..end]);
            rest = &rest[end..];
            if rest.is_empty() {
                break;
            }
        }
        out.extend(END);
    }
}

/// Exact for any number of digits.
fn encode_decimal(text: &[u8], has_unit: bool, out: &mut Vec<u8>) {
    let is_negative = text.first() == Some(&b'-');
    let first = skip(text, is_negative.into(), |&byte| byte == b'0');
    let point = skip(text, first, u8::is_ascii_digit);
    let end = if text.get(point) == Some(&b'.') {
        skip(text, point + 1, u8::is_ascii_digit)
    } else {
        point
    };
    let (whole, mut fraction) = (
        &text[first..point],
        text.get(point + 1..end).unwrap_or_default(),
    );
    while let [rest @ .., b'0'] = fraction {
        fraction = rest;
    }
    if whole.is_empty() && fraction.is_empty() {
        return out.push(0x80);
    }
    let unit = text
        .get(end)
        .filter(|_| has_unit)
        .map(|&unit| if unit == b'k' { b'K' } else { unit });
    let start = out.len();
    out.push(
        0x81 + b"KMGTPEZY"
            .iter()
            .position(|&known| Some(known) == unit)
            .map_or(0, |index| index as u8 + 1),
    );
    encode_length(whole.len(), out);
    out.extend(whole.iter().chain(fraction).chain(&[0]));
    if is_negative {
        invert(&mut out[start..]);
    }
}

/// What is no number comes first, then NaN, then the numbers.
fn float_rank(text: &[u8]) -> u64 {
    let text = [text, &[0]].concat();
    let mut end = std::ptr::null_mut();
    // SAFETY: `text` ends with NUL.
    let value = unsafe { libc::strtod(text.as_ptr().cast(), &mut end) } + 0.0;
    match value {
        _ if end.addr() == text.as_ptr().addr() => 0,
        _ if value.is_nan() => 1,
        ..0.0 => !value.to_bits(),
        _ => value.to_bits() | 1 << 63,
    }
}
