//! The parts of a word: quotes, parameters and substitutions.

use super::{SyntaxError, scan};
use crate::text::{Escapes, name_length, unescape};

pub type Word = Vec<Part>;

pub enum Part {
    Literal(String),
    Quoted(String),
    DoubleQuoted(Word),
    /// `~`, `~+` or `~-`, as the name of the variable that it stands for.
    Tilde(&'static str),
    Parameter(Box<Parameter>),
    Command(String),
    Arithmetic(Word),
    /// `<(…)`
    OutputOf(String),
    /// `>(…)`
    InputTo(String),
}

pub struct Parameter {
    pub name: String,
    pub subscript: Option<Subscript>,
    pub indirect: bool,
    pub operation: Operation,
}

pub enum Subscript {
    /// `@` or `*`
    All(char),
    One(Word),
}

pub enum Operation {
    Value,
    Length,
    Keys,
    /// `${!prefix@}` or `${!prefix*}`
    Names(char),
    /// One of `-=?+`. With a colon, an empty value counts as unset.
    Fallback {
        operator: char,
        colon: bool,
        word: Word,
    },
    Trim {
        suffix: bool,
        longest: bool,
        pattern: Word,
    },
    Replace {
        place: Place,
        pattern: Word,
        replacement: Word,
    },
    Slice {
        offset: Word,
        length: Option<Word>,
    },
    /// One of `^,~`.
    Case {
        operator: char,
        all: bool,
        pattern: Word,
    },
    Transform(char),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    First,
    Every,
    Start,
    End,
}

/// Where a word stands, which decides what is special in it.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub enum Context {
    Plain,
    /// A tilde also expands after a colon.
    Assignment,
    DoubleQuotes,
    /// Arithmetic, or the word in `"${name:-word}"`: as in double quotes, but these may nest.
    Nested,
    HereDocument,
}

pub fn parse(source: &str, context: Context) -> Result<Word, SyntaxError> {
    let unquoted = matches!(context, Context::Plain | Context::Assignment);
    let mut word = Word::new();
    let mut at = 0;
    while at < source.len() {
        let rest = &source[at..];
        let may_be_tilde =
            at == 0 || (context == Context::Assignment && source[..at].ends_with([':', '=']));
        if unquoted
            && may_be_tilde
            && let Some((variable, length)) = tilde(rest)
        {
            word.push(Part::Tilde(variable));
            at += length;
            continue;
        }
        let nests = unquoted
            || (context == Context::Nested && (rest.starts_with('"') || rest.starts_with("$'")));
        let mut end = match rest.as_bytes() {
            [b'<' | b'>', b'(', ..] if unquoted => scan::commands_end(source, at + 2)?,
            _ if nests => scan::skip(source, at)?,
            _ => scan::skip_in_quotes(source, at)?,
        };
        let text = &source[at..end];
        let inside = |opener: usize| &text[opener..text.len() - 1];
        let part = match text.as_bytes() {
            b"\\\n" => None,
            [b'\\', escaped, ..] if is_escape(*escaped, context) => {
                Some(Part::Quoted(text[1..].into()))
            }
            [b'\'', _, ..] => Some(Part::Quoted(inside(1).into())),
            [b'"', _, ..] => Some(Part::DoubleQuoted(parse(inside(1), Context::DoubleQuotes)?)),
            [b'`', ..] => Some(Part::Command(unescape_backquoted(inside(1), context))),
            [b'<', b'(', ..] => Some(Part::OutputOf(inside(2).into())),
            [b'>', b'(', ..] => Some(Part::InputTo(inside(2).into())),
            [b'$', b'\'', ..] => {
                let (text, _) = unescape(inside(2), Escapes::AnsiC);
                Some(Part::Quoted(text.split('\0').take(1).collect()))
            }
            [b'$', b'(', ..] if scan::arithmetic_end(text, 1).is_some() => Some(Part::Arithmetic(
                parse(&text[3..text.len() - 2], Context::Nested)?,
            )),
            [b'$', b'(', ..] => Some(Part::Command(inside(2).into())),
            [b'$', b'[', ..] => Some(Part::Arithmetic(parse(inside(2), Context::Nested)?)),
            [b'$', b'{', ..] => Some(Part::Parameter(Box::new(parse_parameter(
                inside(2),
                !unquoted,
            )?))),
            [b'$'] if unquoted && rest.starts_with("$\"") => None,
            [b'$', ..] if parameter_length(&rest[1..]) > 0 => {
                end = at + 1 + name_length(&rest[1..]).max(1);
                Some(Part::Parameter(Box::new(Parameter {
                    name: source[at + 1..end].into(),
                    subscript: None,
                    indirect: false,
                    operation: Operation::Value,
                })))
            }
            _ => match word.last_mut() {
                Some(Part::Literal(literal)) => {
                    literal.push_str(text);
                    None
                }
                _ => Some(Part::Literal(text.into())),
            },
        };
        word.extend(part);
        at = end;
    }
    Ok(word)
}

fn is_escape(escaped: u8, context: Context) -> bool {
    match context {
        Context::Plain | Context::Assignment => true,
        Context::DoubleQuotes => b"$`\\\"".contains(&escaped),
        Context::Nested => b"$`\\\"}".contains(&escaped),
        Context::HereDocument => b"$`\\".contains(&escaped),
    }
}

fn tilde(text: &str) -> Option<(&'static str, usize)> {
    let prefix = text.strip_prefix('~')?.split(['/', ':']).next()?;
    let variable = match prefix {
        "" => "HOME",
        "+" => "PWD",
        "-" => "OLDPWD",
        _ => return None,
    };
    Some((variable, prefix.len() + 1))
}

fn unescape_backquoted(text: &str, context: Context) -> String {
    let mut out = String::new();
    let mut chars = text.chars().peekable();
    let is_escaped =
        |&c: &char| "$`\\".contains(c) || (c == '"' && context == Context::DoubleQuotes);
    while let Some(c) = chars.next() {
        out.push(
            chars
                .next_if(|next| c == '\\' && is_escaped(next))
                .unwrap_or(c),
        );
    }
    out
}

fn parameter_length(text: &str) -> usize {
    match text.as_bytes().first() {
        Some(b'0'..=b'9') => text.bytes().take_while(u8::is_ascii_digit).count(),
        Some(b'@' | b'*' | b'#' | b'?' | b'-' | b'$' | b'!') => 1,
        _ => name_length(text),
    }
}

/// Parses what stands between `${` and `}`.
pub fn parse_parameter(source: &str, quoted: bool) -> Result<Parameter, SyntaxError> {
    let bad = || SyntaxError::new(format!("${{{source}}}: bad substitution"));
    let prefixed = |prefix| {
        source
            .strip_prefix(prefix)
            .filter(|rest| parameter_length(rest) > 0)
    };
    let (counts, indirect) = (prefixed('#').is_some(), prefixed('!').is_some());
    let body = &source[usize::from(counts || indirect)..];
    let (name, mut rest) = body.split_at(parameter_length(body));
    if name.is_empty() {
        return Err(bad());
    }
    let mut subscript = None;
    if rest.starts_with('[') {
        let end = scan::skip_balanced(rest, 0, b']').map_err(|_| bad())?;
        subscript = Some(match &rest[1..end - 1] {
            "@" => Subscript::All('@'),
            "*" => Subscript::All('*'),
            text => Subscript::One(parse(text, Context::Plain)?),
        });
        rest = &rest[end..];
    }
    let operation = match rest {
        "" if counts => Operation::Length,
        _ if counts => return Err(bad()),
        "" if indirect && matches!(subscript, Some(Subscript::All(_))) => Operation::Keys,
        "@" if indirect => Operation::Names('@'),
        "*" if indirect => Operation::Names('*'),
        _ => parse_operation(rest, quoted)?.ok_or_else(bad)?,
    };
    let indirect = indirect && !matches!(operation, Operation::Keys | Operation::Names(_));
    Ok(Parameter {
        name: name.into(),
        subscript,
        indirect,
        operation,
    })
}

fn parse_operation(source: &str, quoted: bool) -> Result<Option<Operation>, SyntaxError> {
    let plain = |from: usize| parse(&source[from..], Context::Plain);
    let doubled = matches!(source.as_bytes(), [first, second, ..] if first == second);
    Ok(Some(match *source.as_bytes() {
        [] => Operation::Value,
        [b':', operator @ (b'-' | b'=' | b'?' | b'+'), ..]
        | [operator @ (b'-' | b'=' | b'?' | b'+'), ..] => {
            let colon = source.starts_with(':');
            let context = if quoted {
                Context::Nested
            } else {
                Context::Plain
            };
            let word = parse(&source[1 + usize::from(colon)..], context)?;
            Operation::Fallback {
                operator: operator.into(),
                colon,
                word,
            }
        }
        [b':', _, ..] => {
            let colon = slice_colon(source)?;
            let offset = parse(&source[1..colon.unwrap_or(source.len())], Context::Nested)?;
            let length = colon.map(|colon| parse(&source[colon + 1..], Context::Nested));
            Operation::Slice {
                offset,
                length: length.transpose()?,
            }
        }
        [operator @ (b'#' | b'%'), ..] => Operation::Trim {
            suffix: operator == b'%',
            longest: doubled,
            pattern: plain(1 + usize::from(doubled))?,
        },
        [b'/', ..] => {
            let (place, start) = match source.as_bytes().get(1) {
                Some(b'/') => (Place::Every, 2),
                Some(b'#') => (Place::Start, 2),
                Some(b'%') => (Place::End, 2),
                _ => (Place::First, 1),
            };
            // In `${name///}` the third slash is the pattern.
            let slash = scan::find(source, start + usize::from(source.starts_with("///")), b"/")?;
            Operation::Replace {
                place,
                pattern: parse(
                    &source[start..slash.unwrap_or(source.len())],
                    Context::Plain,
                )?,
                replacement: plain(slash.map_or(source.len(), |slash| slash + 1))?,
            }
        }
        [operator @ (b'^' | b',' | b'~'), ..] => Operation::Case {
            operator: operator.into(),
            all: doubled,
            pattern: plain(1 + usize::from(doubled))?,
        },
        [
            b'@',
            operator @ (b'Q' | b'E' | b'U' | b'u' | b'L' | b'a' | b'A'),
        ] => Operation::Transform(operator.into()),
        _ => return Ok(None),
    }))
}

/// Finds the colon before a slice's length, skipping that of any `?:` in the offset.
fn slice_colon(source: &str) -> Result<Option<usize>, SyntaxError> {
    let (mut at, mut conditionals) = (1, 0);
    while let Some(found) = scan::find(source, at, b"?:")? {
        conditionals += if source[found..].starts_with('?') {
            1
        } else {
            -1
        };
        if conditionals < 0 {
            return Ok(Some(found));
        }
        at = found + 1;
    }
    Ok(None)
}

/// Splits `[key]=value` in an array literal.
pub fn split_element(source: &str) -> Option<(&str, &str)> {
    source.starts_with('[').then_some(())?;
    let end = scan::skip_balanced(source, 0, b']').ok()?;
    Some((&source[1..end - 1], source[end..].strip_prefix('=')?))
}
