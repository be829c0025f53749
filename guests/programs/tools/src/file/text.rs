//! Text: its encoding, its line ends, and the language that it seems to be in.

use std::borrow::Cow;
use std::sync::OnceLock;

use bstr::ByteSlice;
use regex_automata::{meta::Regex, util::syntax};
use serde::de::IgnoredAny;

use super::verdict::Verdict;
use crate::common::files;

const LONG_LINE: usize = 300;
/// How much of the text is searched for signs of a language.
const SEARCHED: usize = 8192;

/// A sign of a language, its description with `{}` for the encoding, and its media type.
const LANGUAGES: [(&str, &str, &str); 7] = [
    (
        r"(?is)\A<\?xml.*<svg|\A<svg",
        "SVG Scalable Vector Graphics image",
        "image/svg+xml",
    ),
    (
        r#"\A<\?xml version=["']1\.0"#,
        "XML 1.0 document, {}",
        "text/xml",
    ),
    (r"\Adiff ", "diff output, {}", "text/x-diff"),
    (
        r"\A--- .*\n\+\+\+ .*\n@@",
        "unified diff output, {}",
        "text/x-diff",
    ),
    (
        r#"\A"""|(?mR)^(from [\w.]+ import |[ \t]*def \w+ ?\(.*\):$|class \w+(\(.*\))?:$|if __name__ ==)"#,
        "Python script, {} executable",
        "text/x-script.python",
    ),
    (
        r#"(?m)^#include ?[<"]\S+\.h[>"]"#,
        "C source, {}",
        "text/x-c",
    ),
    (
        r"(?i)<!doctype html|<(html|head|title)[ >]",
        "HTML document, {}",
        "text/html",
    ),
];

struct Decoded<'a> {
    text: Cow<'a, str>,
    name: &'static str,
    charset: &'static str,
}

fn decode(bytes: &[u8], is_whole: bool) -> Option<Decoded<'_>> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = rest.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16(&units).ok().map(Cow::from)
    };
    let utf8 = match str::from_utf8(bytes) {
        Err(error) if !is_whole && error.error_len().is_none() => {
            str::from_utf8(&bytes[..error.valid_up_to()])
        }
        other => other,
    };
    let latin = || bytes.iter().copied().map(char::from).collect();
    let (text, name, charset) = match (utf8, bytes) {
        (Ok(text), _) if text.is_ascii() => (text.into(), "ASCII text", "us-ascii"),
        (Ok(text), [0xef, 0xbb, 0xbf, ..]) => (
            text[3..].into(),
            "Unicode text, UTF-8 (with BOM) text",
            "utf-8",
        ),
        (Ok(text), _) => (text.into(), "Unicode text, UTF-8 text", "utf-8"),
        (_, [0xff, 0xfe, rest @ ..]) => (
            utf16(rest, u16::from_le_bytes)?,
            "Unicode text, UTF-16, little-endian text",
            "utf-16le",
        ),
        (_, [0xfe, 0xff, rest @ ..]) => (
            utf16(rest, u16::from_be_bytes)?,
            "Unicode text, UTF-16, big-endian text",
            "utf-16be",
        ),
        _ if bytes.iter().any(|byte| (0x80..0xa0).contains(byte)) => {
            (latin(), "Non-ISO extended-ASCII text", "unknown-8bit")
        }
        _ => (latin(), "ISO-8859 text", "iso-8859-1"),
    };
    let is_binary = |byte| matches!(byte, 0..=6 | 14..=25 | 28..=31 | 127);
    (!text.bytes().any(is_binary)).then_some(Decoded {
        text,
        name,
        charset,
    })
}

pub fn examine(bytes: &[u8], is_whole: bool) -> Option<Verdict> {
    let Decoded {
        text,
        name,
        charset,
    } = decode(bytes, is_whole)?;
    let (template, mime) = json(bytes)
        .or_else(|| is_csv(bytes).then_some(("CSV text", "text/csv")))
        .map(|(description, mime)| (description.to_owned(), mime))
        .or_else(|| script(&text))
        .or_else(|| language(&text))
        .unwrap_or(("{}".into(), "text/plain"));
    let description = match template.rsplit_once("{}") {
        Some((before, after)) => format!("{before}{name}{after}{}", remarks(&text)),
        None => template,
    };
    Some(Verdict {
        description,
        mime,
        charset,
    })
}

fn json(bytes: &[u8]) -> Option<(&'static str, &'static str)> {
    if !matches!(bytes.trim_ascii_start(), [b'{' | b'[', ..]) {
        return None;
    }
    let mut values = serde_json::Deserializer::from_slice(bytes).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    Some(match values.next().transpose().ok()? {
        None => ("JSON text data", "application/json"),
        Some(_) => ("New Line Delimited JSON text data", "application/x-ndjson"),
    })
}

/// Three records or more, of which the first ten have the same number of commas.
fn is_csv(bytes: &[u8]) -> bool {
    let (mut counts, mut commas, mut is_quoted) = (Vec::new(), 0, false);
    for byte in bytes {
        match byte {
            b'"' => is_quoted = !is_quoted,
            b',' if !is_quoted => commas += 1,
            b'\n' if !is_quoted => counts.push(std::mem::take(&mut commas)),
            _ => {}
        }
        if counts.len() == 10 {
            break;
        }
    }
    counts.len() > 2 && counts.iter().all(|&count| count > 0 && count == counts[0])
}

fn script(text: &str) -> Option<(String, &'static str)> {
    let line = text.lines().next()?.strip_prefix("#!")?.trim();
    let through_env = line.strip_prefix("/usr/bin/env ");
    let command = through_env.unwrap_or(line);
    let (name, mime) = match files::base_name(command.split_whitespace().next()?) {
        "sh" if through_env.is_none() => ("POSIX shell script", "text/x-shellscript"),
        "bash" => ("Bourne-Again shell script", "text/x-shellscript"),
        "node" => {
            return Some((
                "Node.js script executable, {}".into(),
                "application/javascript",
            ));
        }
        name if name.starts_with("python") => ("Python script", "text/x-script.python"),
        _ => {
            let command = command.escape_debug();
            return Some((format!("a {command} script, {{}} executable"), "text/plain"));
        }
    };
    Some((format!("{name}, {{}} executable"), mime))
}

fn language(text: &str) -> Option<(String, &'static str)> {
    static SIGNS: [OnceLock<Regex>; LANGUAGES.len()] = [const { OnceLock::new() }; _];
    let start = &text.as_bytes()[..text.len().min(SEARCHED)];
    let on_bytes = syntax::Config::new().unicode(false).utf8(false);
    let compile = |sign| {
        let sign = Regex::builder().syntax(on_bytes).build(sign);
        sign.expect("the patterns are valid")
    };
    let ((_, description, mime), _) = LANGUAGES
        .into_iter()
        .zip(&SIGNS)
        .find(|((sign, ..), compiled)| compiled.get_or_init(|| compile(sign)).is_match(start))?;
    Some((description.into(), mime))
}

fn remarks(text: &str) -> String {
    let mut remarks = String::new();
    let lengths = text.split(['\r', '\n']).map(|line| line.chars().count());
    if let Some(longest) = lengths.max().filter(|&longest| longest > LONG_LINE) {
        remarks += &format!(", with very long lines ({longest})");
    }
    let count = |end: &str| text.as_bytes().find_iter(end).count();
    let pairs = count("\r\n");
    let ends = [
        ("CRLF", pairs),
        ("CR", count("\r") - pairs),
        ("LF", count("\n") - pairs),
    ];
    let ends: Vec<_> = ends
        .iter()
        .filter(|end| end.1 > 0)
        .map(|end| end.0)
        .collect();
    match ends[..] {
        ["LF"] => {}
        [] => remarks += ", with no line terminators",
        _ => remarks += &format!(", with {} line terminators", ends.join(", ")),
    }
    if text.contains('\x1b') {
        remarks += ", with escape sequences";
    }
    if text.contains('\x08') {
        remarks += ", with overstriking";
    }
    remarks
}
