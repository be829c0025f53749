//! Characters are bytes, unless the locale is a UTF-8 one.

use std::sync::LazyLock;

use bstr::ByteSlice;

static IS_UTF8: LazyLock<bool> = LazyLock::new(|| {
    let mut settings = ["LC_ALL", "LC_CTYPE", "LANG"]
        .into_iter()
        .flat_map(std::env::var);
    let locale = settings.find(|value| !value.is_empty()).unwrap_or_default();
    locale
        .to_ascii_lowercase()
        .replace('-', "")
        .contains("utf8")
});

pub fn is_utf8() -> bool {
    *IS_UTF8
}

/// How many bytes the first character takes. An invalid byte is a character, as is the end.
pub fn char_len(text: &[u8]) -> usize {
    match text.first() {
        Some(0x80..) if is_utf8() => match bstr::decode_utf8(text) {
            (Some(_), length) => length,
            (None, _) => 1,
        },
        _ => 1,
    }
}

pub fn chars(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (first, rest) = text.split_at_checked(char_len(text))?;
        text = rest;
        Some(first)
    })
}

pub fn char_count(text: &[u8]) -> usize {
    if is_utf8() {
        chars(text).count()
    } else {
        text.len()
    }
}

/// Where the character of that number starts, or the end.
pub fn char_offset(text: &[u8], count: usize) -> usize {
    if is_utf8() {
        chars(text).take(count).map(<[u8]>::len).sum()
    } else {
        count.min(text.len())
    }
}

pub fn uppercase(text: &[u8]) -> Vec<u8> {
    if is_utf8() {
        text.to_uppercase()
    } else {
        text.to_ascii_uppercase()
    }
}

pub fn lowercase(text: &[u8]) -> Vec<u8> {
    if is_utf8() {
        text.to_lowercase()
    } else {
        text.to_ascii_lowercase()
    }
}

/// C's `isspace`, which unlike Rust's counts the vertical tab.
pub fn is_space(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == 0x0b
}

fn control(letter: u8) -> Option<u8> {
    Some(match letter {
        b'a' => 0x07,
        b'f' => 0x0c,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'v' => 0x0b,
        _ => return None,
    })
}

fn code(text: &[u8], skip: usize, radix: u32, most: usize) -> Option<(u8, usize)> {
    let digits = text
        .iter()
        .skip(skip)
        .take(most)
        .map_while(|&byte| char::from(byte).to_digit(radix));
    let (value, length) = digits.fold((0, 0), |(value, length), digit| {
        (value * radix + digit, length + 1)
    });
    (length > 0).then_some((value as u8, skip + length))
}

/// Decodes the C escape at the start of `text`, which follows a backslash, into its byte and
/// length.
pub fn c_escape(text: &[u8]) -> Option<(u8, usize)> {
    match *text.first()? {
        b'b' => Some((0x08, 1)),
        b'x' => code(text, 1, 16, 2),
        b'0'..=b'7' => code(text, 0, 8, 3),
        letter => Some((control(letter)?, 1)),
    }
}

/// Like [`c_escape`], for sed's spellings.
pub fn sed_escape(text: &[u8]) -> Option<(u8, usize)> {
    match *text.first()? {
        b'x' => code(text, 1, 16, 2),
        b'o' => code(text, 1, 8, 3),
        b'd' => code(text, 1, 10, 3),
        b'c' => Some((text.get(1)?.to_ascii_uppercase() ^ 0x40, 2)),
        letter => Some((control(letter)?, 1)),
    }
}

/// Replaces C's escapes. A backslash before anything else is dropped.
pub fn unescape(mut text: &[u8]) -> Vec<u8> {
    let mut plain = Vec::with_capacity(text.len());
    while let Some((&byte, rest)) = text.split_first() {
        let (byte, length) = match (byte, rest) {
            (b'\\', [next, ..]) => c_escape(rest).unwrap_or((*next, 1)),
            _ => (byte, 0),
        };
        plain.push(byte);
        text = &rest[length..];
    }
    plain
}
