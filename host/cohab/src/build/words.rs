//! Quotes, escapes and variables in an instruction's arguments, by Docker's rules.

use std::iter::Peekable;
use std::str::Chars;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::env::Env;
use crate::error::{Error, Result, excerpt};

/// The most bytes that a build may expand. Without a limit, each `ENV A=$A$A` would double its
/// memory.
const MOST_EXPANDED: usize = 4 << 20;
const DEEPEST_NESTING: usize = 32;
const LARGEST_PATTERN: usize = 256;

/// Splits at the spaces outside quotes. The words keep their quotes and escapes.
pub(super) fn split(text: &str, escape: char) -> Vec<&str> {
    let (mut quote, mut is_escaped) = (None, false);
    let separates = |c: char| {
        if std::mem::take(&mut is_escaped) {
            return false;
        }
        match quote {
            _ if c == escape && quote != Some('\'') => is_escaped = true,
            Some(open) if c == open => quote = None,
            None if c == '\'' || c == '"' => quote = Some(c),
            _ => {}
        }
        quote.is_none() && c.is_whitespace()
    };
    let words = text.split(separates);
    words.filter(|word| !word.is_empty()).collect()
}

/// The variables that one instruction sees.
pub(super) struct Scope {
    pub variables: Env,
    pub escape: char,
    /// The bytes that all the scopes of one build have expanded.
    spent: Arc<AtomicUsize>,
}

impl Scope {
    pub fn new(escape: char) -> Self {
        Self {
            variables: Env::new(),
            escape,
            spent: Arc::default(),
        }
    }

    /// Another scope of the same build.
    pub fn with(&self, variables: Env) -> Self {
        Self {
            variables,
            escape: self.escape,
            spent: self.spent.clone(),
        }
    }

    /// Counts text that is not in the Dockerfile itself.
    pub fn spend(&self, bytes: usize) -> Result<()> {
        if self.spent.fetch_add(bytes, Relaxed).saturating_add(bytes) <= MOST_EXPANDED {
            return Ok(());
        }
        let limit = MOST_EXPANDED >> 20;
        Err(Error::Invalid(format!(
            "the Dockerfile expands to more than the limit of {limit} MiB"
        )))
    }

    /// Replaces variables, and removes quotes and escapes.
    pub fn word(&self, text: &str) -> Result<String> {
        self.expander(text).until(&[], Quoting::Bare)
    }

    pub fn words(&self, texts: &[String]) -> Result<Vec<String>> {
        texts.iter().map(|text| self.word(text)).collect()
    }

    /// Replaces the variables in a here-document, where quotes are ordinary characters.
    pub fn document(&self, text: &str) -> Result<String> {
        self.expander(text).until(&[], Quoting::Document)
    }

    /// Reads `NAME=VALUE…`, or the older `NAME VALUE`.
    pub fn pairs(&self, text: &str) -> Result<Vec<(String, String)>> {
        let words = split(text, self.escape);
        let older = text.split_once(char::is_whitespace);
        let pairs = match older.filter(|_| words.first().is_some_and(|it| !it.contains('='))) {
            Some((name, value)) => vec![Ok((name, value.trim_start()))],
            None => (words.into_iter())
                .map(|word| word.split_once('=').ok_or(word))
                .collect(),
        };
        let expand = |pair: Result<(&str, &str), &str>| {
            let (name, value) = pair.map_err(|word| {
                Error::Invalid(format!(
                    "expected NAME=VALUE, and found {:?}",
                    excerpt(word)
                ))
            })?;
            match self.word(name)? {
                name if name.is_empty() => Err(Error::Invalid("a name is empty".into())),
                name => Ok((name, self.word(value)?)),
            }
        };
        pairs.into_iter().map(expand).collect()
    }

    fn expander<'a>(&'a self, text: &'a str) -> Expander<'a> {
        Expander {
            scope: self,
            input: text.chars().peekable(),
            depth: 0,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Quoting {
    Bare,
    Double,
    Document,
    /// Like `Bare`, but an escaped character stays escaped, for [`to_regex`].
    Pattern,
}

struct Expander<'a> {
    scope: &'a Scope,
    input: Peekable<Chars<'a>>,
    depth: usize,
}

impl Expander<'_> {
    /// Expands up to one of `ends`, which is left in the input, or else to the end.
    fn until(&mut self, ends: &[char], quoting: Quoting) -> Result<String> {
        let escape = self.scope.escape;
        let has_quotes = matches!(quoting, Quoting::Bare | Quoting::Pattern);
        let mut output = String::new();
        while let Some(c) = self.input.next_if(|c| !ends.contains(c)) {
            match c {
                '$' => output += &self.variable()?,
                '\'' if has_quotes => {
                    output += &self.take_while(|c| c != '\'');
                    self.close('\'')?;
                }
                '"' if has_quotes => {
                    output += &self.until(&['"'], Quoting::Double)?;
                    self.close('"')?;
                }
                _ if c != escape => output.push(c),
                _ => match (quoting, self.input.next()) {
                    (Quoting::Bare, next) => output.extend(next),
                    (Quoting::Pattern, next) => output.extend(['\\'].into_iter().chain(next)),
                    (Quoting::Document, Some('\n')) => {}
                    (Quoting::Double, Some('"')) => output.push('"'),
                    (_, Some(next)) if next == '$' || next == escape => output.push(next),
                    (_, next) => output.extend([c].into_iter().chain(next)),
                },
            }
        }
        Ok(output)
    }

    /// Expands what follows a `$`.
    fn variable(&mut self) -> Result<String> {
        if self.input.next_if_eq(&'{').is_none() {
            let name = self.name();
            let value = self.scope.variables.get(&name).cloned();
            self.scope.spend(value.as_ref().map_or(0, String::len))?;
            let is_literal = name.is_empty().then(|| "$".to_owned());
            return Ok(is_literal.or(value).unwrap_or_default());
        }
        self.depth += 1;
        if self.depth > DEEPEST_NESTING {
            return Err(Error::Invalid(format!(
                "`${{` is nested past the limit of {DEEPEST_NESTING} levels"
            )));
        }
        let value = self.braced()?;
        self.depth -= 1;
        self.close('}').map(|()| value)
    }

    fn braced(&mut self) -> Result<String> {
        let name = self.name();
        if name.is_empty() {
            return Err(Error::Invalid("`${` needs a variable's name".into()));
        }
        let value = self.scope.variables.get(&name).map(String::as_str);
        let text = value.unwrap_or_default();
        self.scope.spend(text.len())?;
        let has_colon = self.input.next_if_eq(&':').is_some();
        let value = value.filter(|value| !has_colon || !value.is_empty());
        match self.input.next_if(|c| *c != '}') {
            None if !has_colon => Ok(text.to_owned()),
            Some(operator @ ('-' | '+' | '?')) => {
                let word = self.until(&['}'], Quoting::Bare)?;
                match (operator, value) {
                    ('-', None) | ('+', Some(_)) => Ok(word),
                    ('?', None) => Err(Error::Invalid(
                        format!("{} has no value. {}", excerpt(&name), excerpt(&word))
                            .trim_end_matches(['.', ' '])
                            .to_owned(),
                    )),
                    _ => Ok(text.to_owned()),
                }
            }
            Some(operator @ ('#' | '%' | '/')) if !has_colon => self.edit(text, operator),
            _ => Err(Error::Invalid(format!(
                "after `${{{}`, expected `}}` or one of :- :+ :? - + ? # % /",
                excerpt(&name)
            ))),
        }
    }

    /// Removes a prefix or a suffix that matches a pattern, or replaces a match.
    fn edit(&mut self, text: &str, operator: char) -> Result<String> {
        let is_doubled = self.input.next_if_eq(&operator).is_some();
        let ends = if operator == '/' {
            &['/', '}'][..]
        } else {
            &['}']
        };
        let pattern = self.until(ends, Quoting::Pattern)?;
        let pattern = to_regex(&pattern, is_doubled || operator == '/')?;
        let (pattern, replacement) = match operator {
            '#' => (format!("^{pattern}"), String::new()),
            '%' if is_doubled => (format!("^(.*?){pattern}$"), "$1".into()),
            '%' => (format!("^(.*){pattern}$"), "$1".into()),
            _ => {
                self.input.next_if_eq(&'/');
                let replacement = self.until(&['}'], Quoting::Bare)?;
                (pattern, replacement.replace('$', "$$"))
            }
        };
        let regex = regex::Regex::new(&format!("(?s){pattern}"));
        let regex = regex.map_err(|cause| Error::Invalid(cause.to_string()))?;
        let most = if operator == '/' && is_doubled {
            usize::MAX
        } else {
            1
        };
        let count = regex.find_iter(text).take(most).count();
        self.scope.spend(count.saturating_mul(replacement.len()))?;
        Ok(regex.replacen(text, most, replacement).into_owned())
    }

    fn name(&mut self) -> String {
        if let Some(special) = self.input.next_if(|c| "@*#?-$!".contains(*c)) {
            special.into()
        } else if self.input.peek().is_some_and(char::is_ascii_digit) {
            self.take_while(|c| c.is_ascii_digit())
        } else {
            self.take_while(|c| c.is_alphanumeric() || c == '_')
        }
    }

    fn take_while(&mut self, is_wanted: impl Fn(char) -> bool) -> String {
        std::iter::from_fn(|| self.input.next_if(|c| is_wanted(*c))).collect()
    }

    fn close(&mut self, end: char) -> Result<()> {
        let missing = || Error::Invalid(format!("a closing {end} is missing"));
        self.input.next_if_eq(&end).map(drop).ok_or_else(missing)
    }
}

/// In these patterns only `*` and `?` are special.
fn to_regex(pattern: &str, is_greedy: bool) -> Result<String> {
    if pattern.len() > LARGEST_PATTERN {
        return Err(Error::Invalid(format!(
            "a pattern is longer than the limit of {LARGEST_PATTERN} bytes"
        )));
    }
    let (mut regex, mut chars) = (String::new(), pattern.chars());
    while let Some(c) = chars.next() {
        match c {
            '*' if is_greedy => regex += ".*",
            '*' => regex += ".*?",
            '?' => regex += ".",
            '\\' => regex += &regex::escape(&chars.next().unwrap_or(c).to_string()),
            _ => regex += &regex::escape(&c.to_string()),
        }
    }
    Ok(regex)
}
