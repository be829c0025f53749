//! Source text to syntax trees.
//!
//! The grammar is brush-parser's. Its tokenizer and word parser are replaced, because they misread
//! everyday scripts: a here-document or `case` inside `$(…)`, `for ((;;))`, `( (a) )`, and runs of
//! blanks inside `${…}`.

pub mod arithmetic;
pub mod braces;
mod lexer;
mod scan;
pub mod word;

use std::collections::BTreeMap;
use std::rc::Rc;

use brush_parser::{ParseError, ParserOptions, ast, parse_tokens};

use lexer::Lexer;

/// Stands for `{name}` in a redirection, whose target is then the name, a blank and the word.
pub const NAMED_DESCRIPTOR: i32 = 100_000;

pub type Aliases = Rc<BTreeMap<String, String>>;

#[derive(Clone)]
pub struct SyntaxError {
    pub message: String,
    /// Set if more input could fix the error.
    pub wants: Option<Wants>,
}

#[derive(Clone)]
pub enum Wants {
    AnyLine,
    /// The line that ends a here-document.
    Line(String),
}

impl SyntaxError {
    fn new(message: impl Into<String>) -> Self {
        let message = message.into();
        Self {
            message,
            wants: None,
        }
    }

    fn incomplete(message: impl Into<String>) -> Self {
        Self {
            wants: Some(Wants::AnyLine),
            ..Self::new(message)
        }
    }

    fn unclosed(closer: char) -> Self {
        Self::incomplete(format!(
            "unexpected EOF while looking for matching `{closer}'"
        ))
    }
}

/// Yields one complete command at a time, since each runs before the next is read.
pub struct Parser<'a>(Lexer<'a>);

impl<'a> Parser<'a> {
    /// `whole` says that no more text will follow `source`.
    pub fn new(source: &'a str, first_line: usize, whole: bool) -> Self {
        Self(Lexer::new(source, first_line, whole))
    }

    pub fn use_aliases(&mut self, aliases: Option<Aliases>) {
        self.0.aliases = aliases;
    }

    pub fn line(&mut self) -> usize {
        self.0.line()
    }

    pub fn next_command(&mut self) -> Result<Option<ast::Program>, SyntaxError> {
        self.0.tokens.clear();
        loop {
            let more = self.0.read_line()?;
            let tokens = &self.0.tokens;
            if tokens.is_empty() && !more {
                return Ok(None);
            }
            match parse_tokens(tokens, &ParserOptions::default()) {
                Ok(program) => return Ok(Some(program)),
                Err(ParseError::ParsingNear(position)) => {
                    let token = tokens
                        .iter()
                        .find(|t| t.location().start.index == position.index);
                    let text = token
                        .map_or("", |token| token.to_str())
                        .replace('\n', "newline");
                    self.0.blame_line(position.line);
                    let message = format!("syntax error near unexpected token `{text}'");
                    return Err(SyntaxError::new(message));
                }
                Err(_) if more => {}
                Err(_) => {
                    return Err(SyntaxError::incomplete(
                        "syntax error: unexpected end of file",
                    ));
                }
            }
        }
    }
}
