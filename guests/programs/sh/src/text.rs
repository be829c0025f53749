//! Shell strings, which hold any bytes.
//!
//! The parser needs `str`, so a byte that is not UTF-8 is kept as one of the last 128 code points.

use std::borrow::Cow;
use std::fmt::Write;

const RAW_BASE: u32 = 0x10_FF00;
/// The first UTF-8 byte of every code point that stands for a raw byte.
const RAW_LEAD: u8 = 0xF4;

pub fn char_for_byte(byte: u8) -> char {
    match char::from_u32(RAW_BASE + u32::from(byte)) {
        Some(stand_in) if !byte.is_ascii() => stand_in,
        _ => byte.into(),
    }
}

fn raw_byte(c: char) -> Option<u8> {
    let byte = u8::try_from(u32::from(c).checked_sub(RAW_BASE)?).ok()?;
    (!byte.is_ascii()).then_some(byte)
}

pub fn decode(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        if chunk.valid().as_bytes().contains(&RAW_LEAD) {
            for c in chunk.valid().chars() {
                match raw_byte(c) {
                    Some(_) => text.extend(c.to_string().bytes().map(char_for_byte)),
                    None => text.push(c),
                }
            }
        } else {
            text.push_str(chunk.valid());
        }
        text.extend(chunk.invalid().iter().copied().map(char_for_byte));
    }
    text
}

pub fn encode(text: &str) -> Cow<'_, [u8]> {
    if !text.as_bytes().contains(&RAW_LEAD) {
        return text.as_bytes().into();
    }
    let mut bytes = Vec::with_capacity(text.len());
    for c in text.chars() {
        match raw_byte(c) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(c.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    bytes.into()
}

/// Rejoins the bytes of a character that was built piece by piece.
pub fn normalize(text: String) -> String {
    match encode(&text) {
        Cow::Owned(bytes) => decode(&bytes),
        Cow::Borrowed(_) => text,
    }
}

/// The text as WASI takes it, which is only as UTF-8.
pub fn to_utf8(text: &str) -> Result<String, String> {
    String::from_utf8(encode(text).into_owned())
        .map_err(|_| format!("{} is not UTF-8, which WASI requires", quote(text)))
}

/// What counts as one character.
#[derive(Clone, Copy, PartialEq)]
pub enum Charset {
    Bytes,
    Utf8,
}

impl Charset {
    pub fn split(self, text: &str) -> Vec<char> {
        match self {
            Self::Bytes => encode(text).iter().copied().map(char_for_byte).collect(),
            Self::Utf8 => text.chars().collect(),
        }
    }
}

pub fn join(chars: &[char]) -> String {
    normalize(chars.iter().collect())
}

pub fn name_length(text: &str) -> usize {
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        return 0;
    }
    let in_name = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    text.bytes().take_while(in_name).count()
}

pub fn is_name(text: &str) -> bool {
    !text.is_empty() && name_length(text) == text.len()
}

/// Splits `name[subscript]`.
pub fn split_subscript(text: &str) -> (&str, Option<&str>) {
    match text.strip_suffix(']').and_then(|text| text.split_once('[')) {
        Some((name, subscript)) => (name, Some(subscript)),
        None => (text, None),
    }
}

/// Which dialect of backslash escapes to read.
#[derive(Clone, Copy, PartialEq)]
pub enum Escapes {
    AnsiC,
    Echo,
    Format,
    PercentB,
}

/// Expands backslash escapes. The flag says that `\c` asked for all output to stop.
pub fn unescape(text: &str, dialect: Escapes) -> (String, bool) {
    let source = encode(text);
    let mut rest = &*source;
    let mut out = Vec::with_capacity(rest.len());
    let echoes = matches!(dialect, Escapes::Echo | Escapes::PercentB);
    while let Some((&byte, tail)) = rest.split_first() {
        rest = tail;
        let (b'\\', Some((&code, tail))) = (byte, rest.split_first()) else {
            out.push(byte);
            continue;
        };
        let with_code = std::mem::replace(&mut rest, tail);
        match code {
            b'a' => out.push(7),
            b'b' => out.push(8),
            b'e' | b'E' => out.push(27),
            b'f' => out.push(12),
            b'n' => out.push(b'\n'),
            b'r' => out.push(b'\r'),
            b't' => out.push(b'\t'),
            b'v' => out.push(11),
            b'\\' => out.push(code),
            b'\'' | b'"' | b'?' if !echoes => out.push(code),
            b'c' if echoes => return (decode(&out), true),
            b'c' if dialect == Escapes::AnsiC && !rest.is_empty() => {
                out.push(rest[0] & 0x1f);
                rest = &rest[1..];
            }
            b'0' if echoes => out.push(take_number(&mut rest, 8, 3).unwrap_or(0) as u8),
            b'0'..=b'7' if dialect != Escapes::Echo => {
                rest = with_code;
                out.push(take_number(&mut rest, 8, 3).unwrap_or(0) as u8);
            }
            b'x' => match take_number(&mut rest, 16, 2) {
                Some(value) => out.push(value as u8),
                None => out.extend(b"\\x"),
            },
            b'u' | b'U' => {
                let digits = if code == b'u' { 4 } else { 8 };
                match take_number(&mut rest, 16, digits).and_then(char::from_u32) {
                    Some(c) => out.extend(c.to_string().bytes()),
                    None => out.extend([b'\\', code]),
                }
            }
            _ => out.extend([b'\\', code]),
        }
    }
    (decode(&out), false)
}

fn take_number(rest: &mut &[u8], radix: u32, most: usize) -> Option<u32> {
    let digits = rest.iter().map_while(|&b| char::from(b).to_digit(radix));
    let (count, value) = digits.take(most).fold((0, 0), |(count, value), digit| {
        (count + 1, value * radix + digit)
    });
    *rest = &rest[count..];
    (count > 0).then_some(value)
}

/// `$'…'`, if the text has something that cannot be shown.
fn quote_unprintable(text: &str) -> Option<String> {
    if !text.contains(|c: char| c.is_ascii_control() || raw_byte(c).is_some()) {
        return None;
    }
    let mut out = String::from("$'");
    for c in text.chars() {
        match "\x07\x08\x1b\x0c\n\r\t\x0b\\'".find(c) {
            Some(index) => out.extend(['\\', b"abEfnrtv\\'"[index].into()]),
            None => match raw_byte(c).or(c.is_ascii_control().then_some(c as u8)) {
                Some(byte) => _ = write!(out, "\\{byte:03o}"),
                None => out.push(c),
            },
        }
    }
    Some(out + "'")
}

fn is_special(c: char) -> bool {
    " !\"$&'()*,;<>?[\\]^`{|}".contains(c)
}

/// As `${name@Q}`.
pub fn single_quote(text: &str) -> String {
    quote_unprintable(text).unwrap_or_else(|| format!("'{}'", text.replace('\'', r"'\''")))
}

/// As `set -x`: quoted only if it has to be.
pub fn quote(text: &str) -> String {
    if text.is_empty() || text.contains(|c| c != ',' && is_special(c)) {
        return single_quote(text);
    }
    quote_unprintable(text).unwrap_or_else(|| text.into())
}

/// As `declare -p`.
pub fn double_quote(text: &str) -> String {
    quote_unprintable(text)
        .unwrap_or_else(|| format!("\"{}\"", escape(text, |c| "\"$\\`".contains(c))))
}

/// As `printf %q`.
pub fn backslash_quote(text: &str) -> String {
    if text.is_empty() {
        return "''".into();
    }
    let lead = if text.starts_with(['#', '~']) {
        "\\"
    } else {
        ""
    };
    quote_unprintable(text).unwrap_or_else(|| format!("{lead}{}", escape(text, is_special)))
}

pub fn escape(text: &str, needs_backslash: impl Fn(char) -> bool) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if needs_backslash(c) {
            out.push('\\');
        }
        out.push(c);
    }
    out
}
