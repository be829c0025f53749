//! `$name` and `${…}`.

use super::pattern::{self, Pattern};
use super::piece::Piece;
use crate::state::options::Switch;
use crate::state::variables::Value;
use crate::state::{Exec, Shell, Unwind};
use crate::syntax::word::{Operation, Parameter, Place, Subscript, Word, parse_parameter};
use crate::text::{Escapes, is_name, join, single_quote, unescape};

enum Found {
    Unset,
    One(String),
    /// A list, with the `@` or `*` that selected it.
    List(char, Vec<String>),
}

impl Found {
    fn map(self, change: impl Fn(&str) -> String) -> Self {
        match self {
            Self::Unset => Self::Unset,
            Self::One(text) => Self::One(change(&text)),
            Self::List(kind, items) => {
                Self::List(kind, items.iter().map(|item| change(item)).collect())
            }
        }
    }
}

impl Shell {
    pub(super) async fn expand_parameter(
        &mut self,
        parameter: &Parameter,
        quoted: bool,
        out: &mut Vec<Piece>,
    ) -> Exec<()> {
        let operation = &parameter.operation;
        let referenced = self.dereference(&parameter.name);
        let target = match parameter.indirect {
            true if referenced != parameter.name => {
                out.push(Piece::expansion(referenced.into(), quoted));
                return Ok(());
            }
            true => Some(Box::pin(self.indirect_target(parameter)).await?),
            false if referenced.ends_with(']') => parse_parameter(referenced, false).ok(),
            false => None,
        };
        let parameter = target.as_ref().unwrap_or(parameter);
        let found = match (operation, &parameter.subscript) {
            (Operation::Length, Some(Subscript::All(_))) => Found::One(
                self.variable(&parameter.name)
                    .map_or(0, |v| v.value.count())
                    .to_string(),
            ),
            (Operation::Keys, &Some(Subscript::All(kind))) => {
                let variable = self.variable(&parameter.name).unwrap_or_default();
                Found::List(
                    kind,
                    variable
                        .value
                        .entries()
                        .into_iter()
                        .map(|(key, _)| key)
                        .collect(),
                )
            }
            (&Operation::Names(kind), _) => {
                let names = self.variables.visible().into_keys();
                Found::List(
                    kind,
                    names
                        .filter(|name| name.starts_with(&parameter.name))
                        .map(String::from)
                        .collect(),
                )
            }
            (
                &Operation::Fallback {
                    operator,
                    colon,
                    ref word,
                },
                _,
            ) => {
                let found = self.look_up(parameter).await?;
                let is_missing = match &found {
                    Found::Unset => true,
                    Found::One(text) => colon && text.is_empty(),
                    Found::List(_, items) => items.is_empty() || (colon && items[..] == [""]),
                };
                if is_missing != (operator == '+') {
                    return Box::pin(self.fall_back(parameter, operator, word, quoted, out)).await;
                }
                found
            }
            _ => match self.look_up(parameter).await? {
                Found::Unset if self.has(Switch::NoUnset) => {
                    let sigil = if is_name(&parameter.name) { "" } else { "$" };
                    return Err(Unwind::Fatal(format!(
                        "{sigil}{}: unbound variable",
                        parameter.name
                    )));
                }
                found if matches!(operation, Operation::Value) => found,
                found => Box::pin(self.operate(parameter, operation, found)).await?,
            },
        };
        self.emit(found, quoted, out);
        Ok(())
    }

    fn emit(&self, found: Found, quoted: bool, out: &mut Vec<Piece>) {
        let separator = self.ifs().chars().next();
        match found {
            Found::Unset => out.push(Piece::expansion(String::new(), quoted)),
            Found::One(text) => out.push(Piece::expansion(text, quoted)),
            Found::List('*', items) if quoted => {
                out.push(Piece::Quoted(items.join(&String::from_iter(separator))))
            }
            Found::List(kind, items) => {
                for (index, item) in items.into_iter().enumerate() {
                    if index > 0 {
                        let gap = if quoted { Piece::Gap } else { Piece::LooseGap };
                        out.push(gap(if kind == '*' { separator } else { Some(' ') }));
                    }
                    out.push(Piece::expansion(item, quoted));
                }
            }
        }
    }

    async fn indirect_target(&mut self, parameter: &Parameter) -> Exec<Parameter> {
        let name = &parameter.name;
        let Found::One(target) = self.look_up(parameter).await? else {
            return Err(Unwind::Error(format!("{name}: invalid indirect expansion")));
        };
        let parsed = parse_parameter(&target, false).ok();
        parsed
            .filter(|parsed| matches!(parsed.operation, Operation::Value) && !parsed.indirect)
            .ok_or_else(|| Unwind::Error(format!("{target}: invalid variable name")))
    }

    async fn look_up(&mut self, parameter: &Parameter) -> Exec<Found> {
        let name = parameter.name.as_str();
        let text = match (name, &parameter.subscript) {
            ("@", _) => return Ok(Found::List('@', self.arguments.to_vec())),
            ("*", _) => return Ok(Found::List('*', self.arguments.to_vec())),
            ("#", _) => Some(self.arguments.len().to_string()),
            ("?", _) => Some(self.status.to_string()),
            ("-", _) => Some(self.options.letters() + &self.mode.replace('i', "s")),
            ("$", _) => Some(self.pid.to_string()),
            ("!", _) => self.last_job.map(|pid| pid.to_string()),
            _ if let Ok(position) = name.parse::<usize>() => match position.checked_sub(1) {
                Some(index) => self.arguments.get(index).cloned(),
                None => Some(self.name.clone()),
            },
            (_, None) => self
                .variable(name)
                .and_then(|variable| variable.value.first().map(String::from)),
            (_, &Some(Subscript::All(kind))) => {
                let variable = self.variable(name).unwrap_or_default();
                let items = variable
                    .value
                    .entries()
                    .into_iter()
                    .map(|(_, text)| text.into());
                return Ok(Found::List(kind, items.collect()));
            }
            (_, Some(Subscript::One(word))) => {
                let subscript = self.text_of(word).await?;
                self.element(name, &subscript)?
            }
        };
        Ok(text.map_or(Found::Unset, Found::One))
    }

    async fn fall_back(
        &mut self,
        parameter: &Parameter,
        operator: char,
        word: &Word,
        quoted: bool,
        out: &mut Vec<Piece>,
    ) -> Exec<()> {
        let name = &parameter.name;
        match operator {
            '?' if word.is_empty() => {
                return Err(Unwind::Fatal(format!("{name}: parameter null or not set")));
            }
            '?' => {
                return Err(Unwind::Fatal(format!(
                    "{name}: {}",
                    self.text_of(word).await?
                )));
            }
            '=' if !is_name(name) => {
                return Err(Unwind::Error(format!("${name}: cannot assign in this way")));
            }
            '=' => {
                let text = self.text_of(word).await?;
                let subscript = match &parameter.subscript {
                    Some(Subscript::One(subscript)) => Some(self.text_of(subscript).await?),
                    _ => None,
                };
                self.assign(name, subscript.as_deref(), &text, false)?;
                out.push(Piece::expansion(text, quoted));
            }
            _ => {
                let mut pieces = Vec::new();
                self.expand_parts(word, quoted, &mut pieces).await?;
                out.extend(pieces.into_iter().map(|piece| match piece {
                    Piece::Literal(text) => Piece::Loose(text),
                    other => other,
                }));
            }
        }
        Ok(())
    }

    async fn pattern_of(&mut self, word: &Word, ignores_case: bool) -> Exec<Pattern> {
        let source = self.escaped_text_of(word, pattern::SPECIAL).await?;
        Ok(Pattern::new(&source, self.charset(), ignores_case))
    }

    async fn operate(
        &mut self,
        parameter: &Parameter,
        operation: &Operation,
        found: Found,
    ) -> Exec<Found> {
        let charset = self.charset();
        Ok(match *operation {
            Operation::Length => Found::One(
                match found {
                    Found::Unset => 0,
                    Found::One(text) => charset.split(&text).len(),
                    Found::List(_, items) => items.len(),
                }
                .to_string(),
            ),
            Operation::Trim {
                suffix,
                longest,
                ref pattern,
            } => {
                let pattern = self.pattern_of(pattern, false).await?;
                found.map(|text| {
                    let chars = charset.split(text);
                    let lengths = if suffix {
                        pattern.suffix_lengths(&chars)
                    } else {
                        pattern.prefix_lengths(&chars)
                    };
                    let length = *if longest {
                        lengths.last()
                    } else {
                        lengths.first()
                    }
                    .unwrap_or(&0);
                    join(if suffix {
                        &chars[..chars.len() - length]
                    } else {
                        &chars[length..]
                    })
                })
            }
            Operation::Replace {
                place,
                ref pattern,
                ref replacement,
            } => {
                let pattern = self
                    .pattern_of(pattern, self.has(Switch::NoCaseMatch))
                    .await?;
                let replacement = self.escaped_text_of(replacement, "\\&").await?;
                found.map(|text| replace(&charset.split(text), place, &pattern, &replacement))
            }
            Operation::Case {
                operator,
                all,
                ref pattern,
            } => {
                let only = if pattern.is_empty() {
                    None
                } else {
                    Some(self.pattern_of(pattern, false).await?)
                };
                found.map(|text| change_case(&charset.split(text), operator, all, only.as_ref()))
            }
            Operation::Slice {
                ref offset,
                ref length,
            } => {
                let offset = self.number_of(offset).await?;
                let length = match length {
                    Some(length) => Some(self.number_of(length).await?),
                    None => None,
                };
                self.slice(parameter, found, offset, length)?
            }
            Operation::Transform('Q') => found.map(single_quote),
            Operation::Transform('E') => found.map(|text| unescape(text, Escapes::AnsiC).0),
            Operation::Transform('a') => {
                Found::One(self.variable(&parameter.name).unwrap_or_default().letters())
            }
            Operation::Transform('A') => match (self.variable(&parameter.name), found) {
                (Some(variable), Found::List(..)) => {
                    Found::One(variable.declaration(&parameter.name))
                }
                (_, found) => {
                    found.map(|text| format!("{}={}", parameter.name, single_quote(text)))
                }
            },
            Operation::Transform(letter) => {
                let operator = if letter == 'L' { ',' } else { '^' };
                found.map(|text| change_case(&charset.split(text), operator, letter != 'u', None))
            }
            Operation::Value
            | Operation::Keys
            | Operation::Names(_)
            | Operation::Fallback { .. } => found,
        })
    }

    fn slice(
        &self,
        parameter: &Parameter,
        found: Found,
        offset: i64,
        length: Option<i64>,
    ) -> Exec<Found> {
        let negative =
            || Unwind::Error(format!("{}: substring expression < 0", length.unwrap_or(0)));
        // An offset before the start selects nothing, like one past the end.
        let start_in = |end: i64| match if offset < 0 {
            end.saturating_add(offset)
        } else {
            offset
        } {
            start if start < 0 => end,
            start => start.min(end),
        };
        match found {
            Found::Unset => Ok(Found::Unset),
            Found::One(text) => {
                let chars = self.charset().split(&text);
                let (size, start) = (chars.len() as i64, start_in(chars.len() as i64));
                let end = match length {
                    Some(length) if length >= 0 => start.saturating_add(length).min(size),
                    Some(length) if offset.unsigned_abs() <= size as u64 => {
                        size.saturating_add(length)
                    }
                    _ => size,
                };
                if end < start {
                    return Err(negative());
                }
                Ok(Found::One(join(&chars[start as usize..end as usize])))
            }
            Found::List(kind, mut items) => {
                if length.is_some_and(|length| length < 0) {
                    return Err(negative());
                }
                if parameter.subscript.is_none() {
                    items.insert(0, self.name.clone());
                }
                let value = &self.variable(&parameter.name).unwrap_or_default().value;
                let skipped = match value {
                    Value::Indexed(sparse) => sparse.range(..start_in(value.end())).count(),
                    _ => start_in(items.len() as i64) as usize,
                };
                let count = length
                    .and_then(|length| length.try_into().ok())
                    .unwrap_or(usize::MAX);
                Ok(Found::List(
                    kind,
                    items.into_iter().skip(skipped).take(count).collect(),
                ))
            }
        }
    }
}

fn replace(text: &[char], place: Place, pattern: &Pattern, replacement: &str) -> String {
    let mut out = Vec::with_capacity(text.len());
    let substitute = |out: &mut Vec<char>, matched: &[char]| {
        let mut chars = replacement.chars().peekable();
        while let Some(c) = chars.next() {
            match c {
                '&' => out.extend(matched),
                '\\' => out.push(
                    chars
                        .next_if(|&next| next == '&' || next == '\\')
                        .unwrap_or(c),
                ),
                _ => out.push(c),
            }
        }
    };
    let mut rest = text;
    match place {
        Place::Start => {
            if let Some(&length) = pattern.prefix_lengths(text).last() {
                substitute(&mut out, &text[..length]);
                rest = &text[length..];
            }
        }
        Place::End => {
            if let Some(&length) = pattern.suffix_lengths(text).last() {
                let (kept, matched) = text.split_at(text.len() - length);
                out.extend(kept);
                substitute(&mut out, matched);
                rest = &[];
            }
        }
        Place::First | Place::Every if text.is_empty() => {
            if pattern.starts_with_star() && pattern.matches(text) {
                substitute(&mut out, text);
            }
        }
        Place::First | Place::Every => {
            while !rest.is_empty() {
                match pattern.prefix_lengths(rest).last() {
                    Some(&length) if length > 0 => {
                        substitute(&mut out, &rest[..length]);
                        rest = &rest[length..];
                        if place == Place::First {
                            break;
                        }
                    }
                    None if pattern.starts_with_star() => break,
                    _ => out.extend(rest.split_off_first()),
                }
            }
        }
    }
    out.extend(rest);
    join(&out)
}

fn change_case(text: &[char], operator: char, all: bool, only: Option<&Pattern>) -> String {
    let change = |(index, &c): (usize, &char)| {
        if (index > 0 && !all) || only.is_some_and(|pattern| !pattern.matches(&[c])) {
            return c;
        }
        let raises = operator == '^' || (operator == '~' && c.is_lowercase());
        let changed: Vec<_> = if raises {
            c.to_uppercase().collect()
        } else {
            c.to_lowercase().collect()
        };
        if let [single] = changed[..] {
            single
        } else {
            c
        }
    };
    join(&text.iter().enumerate().map(change).collect::<Vec<_>>())
}
