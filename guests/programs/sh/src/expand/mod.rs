//! Turns words into strings.

mod arithmetic;
mod fields;
mod glob;
mod parameter;
pub mod pattern;
mod piece;
mod substitution;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use crate::runtime::Boxed;
use crate::state::options::Switch;
use crate::state::{Exec, Shell, Unwind};
use crate::syntax::braces;
use crate::syntax::word::{self, Context, Part, Word};
use crate::text::{escape, normalize};
use pattern::Pattern;
use piece::Piece;

/// Remembers what short texts parse to, for loops.
struct Cache<K, V>(RefCell<BTreeMap<String, (K, Rc<V>)>>);

impl<K: PartialEq, V> Cache<K, V> {
    const MAX_ENTRIES: usize = 256;
    const MAX_TEXT: usize = 256;

    const fn new() -> Self {
        Self(RefCell::new(BTreeMap::new()))
    }

    fn get(&self, text: &str, key: K, parse: impl FnOnce() -> Exec<V>) -> Exec<Rc<V>> {
        let mut entries = self.0.borrow_mut();
        if let Some((_, parsed)) = entries.get(text).filter(|entry| entry.0 == key) {
            return Ok(parsed.clone());
        }
        let parsed = Rc::new(parse()?);
        if entries.len() == Self::MAX_ENTRIES {
            entries.clear();
        }
        if text.len() <= Self::MAX_TEXT {
            entries.insert(text.into(), (key, parsed.clone()));
        }
        Ok(parsed)
    }
}

pub fn parse_word(source: &str, context: Context) -> Exec<Rc<Word>> {
    thread_local!(static WORDS: Cache<Context, Word> = const { Cache::new() });
    let parse = || word::parse(source, context).map_err(|error| Unwind::Error(error.message));
    WORDS.with(|words| words.get(source, context, parse))
}

fn is_plain(source: &str) -> bool {
    source == "[" || !source.bytes().any(|byte| b"$`'\"\\~{*?[(".contains(&byte))
}

impl Shell {
    /// Every expansion, as for a command's arguments.
    pub async fn expand_fields(&mut self, source: &str, out: &mut Vec<String>) -> Exec<()> {
        if is_plain(source) {
            out.extend((!source.is_empty()).then(|| source.into()));
            return Ok(());
        }
        let may_have_braces =
            source.contains('{') && (source.contains(',') || source.contains(".."));
        if !may_have_braces || !self.has(Switch::BraceExpand) {
            return self.split_and_glob(source, out).await;
        }
        for source in braces::expand(source).map_err(Unwind::Error)? {
            match is_plain(&source) {
                true => out.extend((!source.is_empty()).then_some(source)),
                false => self.split_and_glob(&source, out).await?,
            }
        }
        Ok(())
    }

    async fn split_and_glob(&mut self, source: &str, out: &mut Vec<String>) -> Exec<()> {
        let pieces = self.pieces(&*parse_word(source, Context::Plain)?).await?;
        for field in fields::split(pieces, self.ifs()) {
            let pattern = field.pattern().filter(|_| !self.has(Switch::NoGlob));
            match pattern.and_then(|pattern| self.glob(&pattern)) {
                Some(paths) if paths.is_empty() && self.has(Switch::FailGlob) => {
                    return Err(Unwind::Error(format!("no match: {}", field.text)));
                }
                Some(paths) if !paths.is_empty() || self.has(Switch::NullGlob) => out.extend(paths),
                _ => out.push(normalize(field.text)),
            }
        }
        Ok(())
    }

    /// One string, with no splitting or globbing.
    pub async fn expand_text(&mut self, source: &str, context: Context) -> Exec<String> {
        if is_plain(source) {
            return Ok(source.into());
        }
        self.text_of(&*parse_word(source, context)?).await
    }

    /// One string, with a backslash before each of `special` that was quoted.
    pub async fn expand_escaped(&mut self, source: &str, special: &str) -> Exec<String> {
        self.escaped_text_of(&*parse_word(source, Context::Plain)?, special)
            .await
    }

    pub async fn matches(&mut self, text: &str, pattern_source: &str) -> Exec<bool> {
        let pattern = self
            .expand_escaped(pattern_source, pattern::SPECIAL)
            .await?;
        let pattern = Pattern::new(&pattern, self.charset(), self.has(Switch::NoCaseMatch));
        Ok(pattern.matches(&self.charset().split(text)))
    }

    pub async fn expand_arithmetic(&mut self, source: &str) -> Exec<i64> {
        if !source.contains(['$', '`', '"', '\\']) {
            return self.evaluate(source);
        }
        let expression = self.expand_text(source, Context::Nested).await?;
        self.evaluate(&expression)
    }

    async fn number_of(&mut self, word: &Word) -> Exec<i64> {
        let expression = self.text_of(word).await?;
        self.evaluate(&expression)
    }

    async fn text_of(&mut self, word: &Word) -> Exec<String> {
        self.escaped_text_of(word, "").await
    }

    async fn escaped_text_of(&mut self, word: &Word, special: &str) -> Exec<String> {
        let mut out = String::new();
        for piece in self.pieces(word).await? {
            match piece {
                Piece::Quoted(text) if !special.is_empty() => {
                    out += &escape(&text, |c| special.contains(c))
                }
                Piece::Literal(text) | Piece::Quoted(text) | Piece::Loose(text) => out += &text,
                Piece::Gap(filler) | Piece::LooseGap(filler) => out.extend(filler),
            }
        }
        Ok(normalize(out))
    }

    async fn pieces(&mut self, word: &Word) -> Exec<Vec<Piece>> {
        let mut pieces = Vec::new();
        self.expand_parts(word, false, &mut pieces).await?;
        Ok(pieces)
    }

    fn expand_parts<'a>(
        &'a mut self,
        word: &'a Word,
        quoted: bool,
        out: &'a mut Vec<Piece>,
    ) -> Boxed<'a, Exec<()>> {
        Box::pin(async move {
            if word.is_empty() && quoted {
                out.push(Piece::Quoted(String::new()));
            }
            for part in word {
                let piece = match part {
                    Part::Literal(text) if !quoted => Piece::Literal(text.clone()),
                    Part::Literal(text) | Part::Quoted(text) => Piece::Quoted(text.clone()),
                    Part::DoubleQuoted(inner) => {
                        self.expand_parts(inner, true, out).await?;
                        continue;
                    }
                    Part::Parameter(parameter) => {
                        self.expand_parameter(parameter, quoted, out).await?;
                        continue;
                    }
                    Part::Tilde(name) => {
                        Piece::Quoted(self.variables.text(name).unwrap_or("~").into())
                    }
                    Part::Arithmetic(inner) => {
                        Piece::expansion(self.number_of(inner).await?.to_string(), quoted)
                    }
                    Part::Command(source) => {
                        Piece::expansion(Box::pin(self.capture(source)).await?, quoted)
                    }
                    Part::OutputOf(source) => {
                        Piece::Quoted(Box::pin(self.path_to_output(source)).await?)
                    }
                    Part::InputTo(source) => Piece::Quoted(self.path_to_input(source)?),
                };
                out.push(piece);
            }
            Ok(())
        })
    }
}
