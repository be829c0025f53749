//! `iconv`, between the encodings that `std` can handle.

use std::io::Write;

use uucore::error::UResult;

use crate::cli::{Arguments, fail, read_into, with_stdout};

#[derive(Clone, Copy)]
enum Encoding {
    Utf8,
    /// ASCII or Latin-1: the code points up to this one, a byte each.
    Bytes(u8),
    Utf16 {
        is_big_endian: bool,
        has_mark: bool,
    },
}

impl Encoding {
    fn named(name: Option<&str>) -> UResult<Self> {
        let name = name.unwrap_or("UTF-8");
        Ok(match &*name.to_ascii_uppercase().replace(['-', '_'], "") {
            "UTF8" => Self::Utf8,
            "ASCII" | "USASCII" => Self::Bytes(0x7f),
            "LATIN1" | "ISO88591" => Self::Bytes(0xff),
            key @ ("UTF16" | "UTF16LE" | "UTF16BE") => Self::Utf16 {
                is_big_endian: key.ends_with("BE"),
                has_mark: key == "UTF16",
            },
            _ => {
                return fail(format!(
                    "{name}: unknown or unsupported encoding: use python3"
                ));
            }
        })
    }

    /// `None` stands for a sequence that is not valid.
    fn decode(self, bytes: &[u8]) -> Box<dyn Iterator<Item = Option<char>> + '_> {
        match self {
            Self::Utf8 => Box::new(bytes.utf8_chunks().flat_map(|chunk| {
                chunk
                    .valid()
                    .chars()
                    .map(Some)
                    .chain(chunk.invalid().first().map(|_| None))
            })),
            Self::Bytes(last) => Box::new(
                bytes
                    .iter()
                    .map(move |&byte| (byte <= last).then_some(byte.into())),
            ),
            Self::Utf16 {
                is_big_endian,
                has_mark,
            } => {
                let (pairs, odd) = bytes.as_chunks();
                let (is_big_endian, pairs) = match pairs {
                    [mark @ ([0xfe, 0xff] | [0xff, 0xfe]), rest @ ..] if has_mark => {
                        (mark[0] == 0xfe, rest)
                    }
                    _ => (is_big_endian, pairs),
                };
                let units = pairs.iter().copied().map(if is_big_endian {
                    u16::from_be_bytes
                } else {
                    u16::from_le_bytes
                });
                Box::new(
                    char::decode_utf16(units)
                        .map(Result::ok)
                        .chain(odd.first().map(|_| None)),
                )
            }
        }
    }

    fn encode(self, c: char, out: &mut Vec<u8>) -> Option<()> {
        match self {
            Self::Utf8 => out.extend(c.encode_utf8(&mut [0; 4]).as_bytes()),
            Self::Bytes(last) => out.push(u8::try_from(c).ok().filter(|&byte| byte <= last)?),
            Self::Utf16 {
                is_big_endian,
                has_mark,
            } => {
                let mark = (has_mark && out.is_empty()).then_some(0xfeff);
                let to_bytes = if is_big_endian {
                    u16::to_be_bytes
                } else {
                    u16::to_le_bytes
                };
                out.extend(
                    mark.iter()
                        .chain(&*c.encode_utf16(&mut [0; 2]))
                        .copied()
                        .flat_map(to_bytes),
                );
            }
        }
        Some(())
    }
}

pub fn run() -> UResult<()> {
    let arguments = Arguments::parse(
        &["f,from-code=", "t,to-code=", "c,omit-invalid", "o,output="],
        1,
    );
    let (from, to) = (
        Encoding::named(arguments.value("from-code"))?,
        Encoding::named(arguments.value("to-code"))?,
    );
    let mut converted = Vec::new();
    let result = arguments.operands_or("-").into_iter().try_for_each(|path| {
        let mut bytes = Vec::new();
        read_into(&mut bytes, path)?;
        let is_bad = |c: Option<char>| {
            c.and_then(|c| to.encode(c, &mut converted)).is_none() && !arguments.has("omit-invalid")
        };
        let bad = from.decode(&bytes).position(is_bad);
        bad.map_or(Ok(()), |index| {
            fail(format!(
                "{path}: illegal input sequence at character {index}"
            ))
        })
    });
    match arguments.value("output") {
        Some(path) => result.and_then(|()| Ok(std::fs::write(path, converted)?)),
        None => with_stdout(|out| Ok(out.write_all(&converted)?)).and(result),
    }
}
