//! Rewrites the few spellings that mean one thing to PCRE and another to fancy-regex.

use bstr::ByteSlice;

use crate::common::text;

fn literal(character: &[u8]) -> String {
    match character {
        [byte] => format!(r"\x{byte:02X}"),
        _ => character.to_str_lossy().into_owned(),
    }
}

pub fn translate(mut rest: &[u8]) -> String {
    let (mut out, mut in_class) = (String::new(), false);
    while !rest.is_empty() {
        let verbatim = |length: usize| (rest[..length].to_str_lossy().into_owned(), length);
        let (piece, length) = match rest {
            [b'\\', b'Q', quoted @ ..] => {
                let end = quoted.find(r"\E").unwrap_or(quoted.len());
                (
                    text::chars(&quoted[..end]).map(literal).collect(),
                    rest.len().min(end + 4),
                )
            }
            [b'\\', b'h', ..] => (r"[\x20\t]".into(), 2),
            [b'\\', b'H', ..] => (r"[^\x20\t]".into(), 2),
            [b'\\', b'0', ..] => {
                let (byte, length) = text::c_escape(&rest[1..]).unwrap_or((0, 1));
                (literal(&[byte]), 1 + length)
            }
            [b'\\', letter, ..] if letter.is_ascii_alphanumeric() => verbatim(2),
            [b'\\', escaped @ ..] if !escaped.is_empty() => {
                let length = text::char_len(escaped);
                (literal(&escaped[..length]), 1 + length)
            }
            [b'[', b':', name @ ..] if in_class && let Some(end) = name.find(":]") => {
                verbatim(end + 4)
            }
            // `[\w-.]` has a hyphen, not a range.
            [b'-', ..]
                if in_class
                    && [r"\w", r"\d", r"\s"]
                        .iter()
                        .any(|class| out.ends_with(class)) =>
            {
                (literal(b"-"), 1)
            }
            [b'[' | b'&' | b'~', ..] if in_class => (literal(&rest[..1]), 1),
            [b'[', after @ ..] => {
                in_class = true;
                let caret = usize::from(after.starts_with(b"^"));
                verbatim(1 + caret + usize::from(after[caret..].starts_with(b"]")))
            }
            [0x80..=0xff, ..] => (literal(&rest[..text::char_len(rest)]), text::char_len(rest)),
            _ => {
                in_class &= rest[0] != b']';
                verbatim(1)
            }
        };
        out += &piece;
        rest = &rest[length..];
    }
    out
}
