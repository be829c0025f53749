use anyhow::{Context, Result, bail};
use bstr::ByteSlice;

use super::value::leading_literal;
use crate::common::text;

const KEYWORDS: &[&str] = &[
    "BEGIN",
    "BEGINFILE",
    "END",
    "ENDFILE",
    "break",
    "case",
    "continue",
    "default",
    "delete",
    "do",
    "else",
    "exit",
    "for",
    "func",
    "function",
    "getline",
    "if",
    "in",
    "next",
    "nextfile",
    "print",
    "printf",
    "return",
    "switch",
    "while",
];
/// Longer ones come before their prefixes.
const SYMBOLS: &[&str] = &[
    "**=", "**", "++", "--", "+=", "-=", "*=", "/=", "%=", "^=", "==", "!=", "<=", ">=", "!~",
    "&&", "||", ">>", "|&", "+", "-", "*", "/", "%", "^", "=", "<", ">", "!", "~", "|", "?", ":",
    ",", ";", "$", "(", ")", "[", "]", "{", "}", "\n",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Token<'a> {
    Number(f64),
    /// Both as written, without their delimiters.
    String(&'a [u8]),
    Regex(&'a [u8]),
    Name(&'a str),
    /// A name with `(` right after it.
    Call(&'a str),
    /// A keyword, an operator or a newline.
    Symbol(&'static str),
    End,
}

/// Each token with its offset. The last is `End`.
pub fn tokens(source: &[u8]) -> Result<Vec<(Token<'_>, usize)>> {
    let mut tokens: Vec<(Token, usize)> = Vec::new();
    let mut at = 0;
    // For each open parenthesis, whether it holds the condition of a statement.
    let mut parentheses = Vec::new();
    let mut ends_operand = false;
    while at < source.len() {
        let rest = &source[at..];
        let previous = tokens.last().map(|&(token, _)| token);
        let joins_lines = matches!(
            previous,
            Some(Token::Symbol("," | "&&" | "||" | "?" | ":" | "{"))
        );
        at += match rest {
            [b' ' | b'\t' | b'\r', ..] => 1,
            [b'\n', ..] if joins_lines => 1,
            [b'\\', b'\n', ..] => 2,
            [b'\\', b'\r', b'\n', ..] | [0xef, 0xbb, 0xbf, ..] => 3,
            [b'#', ..] => rest.find_byte(b'\n').unwrap_or(rest.len()),
            _ => {
                let (token, length) =
                    token(rest, ends_operand).with_context(|| position(source, at))?;
                if token == Token::Symbol("(") {
                    parentheses.push(matches!(
                        previous,
                        Some(Token::Symbol("if" | "while" | "for"))
                    ));
                }
                ends_operand = match token {
                    Token::Symbol(")") => parentheses.pop() != Some(true),
                    Token::Symbol(symbol) => matches!(symbol, "]" | "++" | "--"),
                    _ => true,
                };
                tokens.push((token, at));
                length
            }
        };
    }
    tokens.push((Token::End, at));
    Ok(tokens)
}

pub fn position(source: &[u8], at: usize) -> String {
    let near = source[at..].lines().next().unwrap_or_default();
    let line = 1 + memchr::memchr_iter(b'\n', &source[..at]).count();
    match near {
        [] => format!("at the end of line {line}"),
        _ => format!("line {line}, at `{}'", near[..near.len().min(40)].as_bstr()),
    }
}

fn token(rest: &[u8], follows_operand: bool) -> Result<(Token<'_>, usize)> {
    Ok(match rest {
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
            let (number, length) = leading_literal(rest);
            (Token::Number(number), length)
        }
        [b'"', ..] => {
            let end = closing(rest).context("unterminated string")?;
            (Token::String(&rest[1..end]), end + 1)
        }
        [b'/', ..] if !follows_operand => {
            let end = closing(rest).context("unterminated regexp")?;
            (Token::Regex(&rest[1..end]), end + 1)
        }
        [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => {
            let length = rest
                .iter()
                .take_while(|&&byte| byte.is_ascii_alphanumeric() || byte == b'_')
                .count();
            let name = rest[..length].to_str()?;
            match KEYWORDS.iter().find(|&&keyword| keyword == name) {
                Some(keyword) => (Token::Symbol(keyword), length),
                None if rest.get(length) == Some(&b'(') => (Token::Call(name), length),
                None => (Token::Name(name), length),
            }
        }
        _ => match SYMBOLS
            .iter()
            .find(|symbol| rest.starts_with(symbol.as_bytes()))
        {
            Some(&"|&") => bail!("coprocesses (`|&') are not supported"),
            Some(&"**") => (Token::Symbol("^"), 2),
            Some(&"**=") => (Token::Symbol("^="), 3),
            Some(symbol) => (Token::Symbol(symbol), symbol.len()),
            None => bail!("invalid char '{}' in expression", rest[0].escape_ascii()),
        },
    })
}

/// Where the string or regex that starts `text` ends.
fn closing(text: &[u8]) -> Option<usize> {
    let (delimiter, mut at, mut in_class) = (text[0], 1, false);
    loop {
        at += match &text[at..] {
            [] | [b'\n', ..] => return None,
            [b'\\', _, ..] => 2,
            [byte, ..] if *byte == delimiter && !in_class => return Some(at),
            [b'[', b':', rest @ ..] if in_class => rest.find(":]").map_or(1, |end| end + 4),
            [b'[', rest @ ..] if delimiter == b'/' && !in_class => {
                in_class = true;
                let caret = usize::from(rest.starts_with(b"^"));
                1 + caret + usize::from(rest[caret..].starts_with(b"]"))
            }
            [byte, ..] => {
                in_class &= *byte != b']';
                1
            }
        };
    }
}

pub fn string_value(written: &[u8]) -> Vec<u8> {
    text::unescape(&written.replace("\\\n", ""))
}
