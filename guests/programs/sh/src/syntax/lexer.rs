//! Splits source text into the tokens that brush-parser's grammar expects.

mod alias;

use std::ops::Range;
use std::sync::Arc;

use brush_parser::{SourcePosition, SourceSpan, Token};

use super::{Aliases, NAMED_DESCRIPTOR, SyntaxError, Wants, scan};
use crate::text::{is_name, name_length};

/// Longest first.
const OPERATORS: [&str; 24] = [
    "<<<", "<<-", "&>>", ";;&", "&&", "||", ";;", ";&", "|&", "&>", "<<", ">>", "<&", ">&", "<>",
    ">|", "&", "|", ";", "<", ">", "(", ")", "\n",
];

/// The grammar reads the last branch of a `case` twice if it lacks `;;` or has a mistake, so each
/// level can double the time.
const MAX_CASE_NESTING: usize = 16;
/// Each `&&` or `||` in `[[ ]]` takes stack, and a `!` takes as much as four.
const MAX_TEST_OPERATORS: usize = 4000;

/// A construct that has begun and not yet ended.
#[derive(Clone, Copy, PartialEq)]
enum Open {
    Parenthesis,
    /// Ends with `}`, `fi` or `done`.
    Block,
    CaseSubject,
    CasePattern,
    CaseBody,
    Test,
    Array,
}

/// A here-document whose body starts on the next line.
struct Pending {
    token: usize,
    delimiter: String,
    strips_tabs: bool,
}

pub struct Lexer<'a> {
    pub tokens: Vec<Token>,
    pub aliases: Option<Aliases>,
    expansion: alias::Expansion,
    source: &'a str,
    whole: bool,
    at: usize,
    /// The number of the line at `counted`.
    line: usize,
    counted: usize,
    open: Vec<Open>,
    pending: Vec<Pending>,
    expects_command: bool,
    /// How many operators the open `[[` has so far.
    test_operators: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(source: &'a str, line: usize, whole: bool) -> Self {
        Self {
            tokens: Vec::new(),
            aliases: None,
            expansion: alias::Expansion::default(),
            source,
            whole,
            at: 0,
            line,
            counted: 0,
            open: Vec::new(),
            pending: Vec::new(),
            expects_command: true,
            test_operators: 0,
        }
    }

    pub fn line(&mut self) -> usize {
        let passed = &self.source.as_bytes()[self.counted..self.at];
        self.line += passed.iter().filter(|&&byte| byte == b'\n').count();
        self.counted = self.at;
        self.line
    }

    pub fn blame_line(&mut self, line: usize) {
        (self.line, self.counted) = (line, self.at);
    }

    /// Reads up to a newline that is outside every construct. False at the end of the source.
    pub fn read_line(&mut self) -> Result<bool, SyntaxError> {
        while self.skip_blanks() {
            if self.read_token()? == "\n" && self.open.is_empty() {
                return Ok(true);
            }
        }
        if !self.whole && self.source.ends_with("\\\n") && !self.tokens.is_empty() {
            return Err(SyntaxError::incomplete(
                "syntax error: unexpected end of file",
            ));
        }
        Ok(false)
    }

    /// Reads past the `)` that ends a substitution, and returns that position.
    pub fn skip_substitution(mut self) -> Result<usize, SyntaxError> {
        while self.skip_blanks() {
            let closes_inner = self.open.contains(&Open::Parenthesis)
                || self.is_in(&[Open::CasePattern, Open::Array]);
            if self.rest().starts_with(')') && !closes_inner {
                return Ok(self.at + 1);
            }
            self.read_token()?;
        }
        Err(SyntaxError::unclosed(')'))
    }

    fn rest(&self) -> &'a str {
        &self.source[self.at..]
    }

    fn is_in(&self, constructs: &[Open]) -> bool {
        self.open
            .last()
            .is_some_and(|open| constructs.contains(open))
    }

    fn switch_to(&mut self, construct: Open) {
        self.open.pop();
        self.open.push(construct);
    }

    /// The text of the token `back` places before the next one.
    fn previous(&self, back: usize) -> &str {
        self.tokens
            .iter()
            .nth_back(back - 1)
            .map_or("", Token::to_str)
    }

    fn skip_blanks(&mut self) -> bool {
        loop {
            self.at += match self.rest().as_bytes() {
                [] => return false,
                [b' ' | b'\t', ..] => 1,
                [b'\\', b'\n', ..] => 2,
                [b'#', ..] => self.comment_length(),
                _ => return true,
            };
        }
    }

    fn comment_length(&mut self) -> usize {
        let length = self.rest().find('\n');
        self.expansion.ends_in_comment = length.is_none();
        length.unwrap_or(self.rest().len())
    }

    fn push(&mut self, kind: fn(String, SourceSpan) -> Token, text: &str, range: Range<usize>) {
        let line = self.line();
        let position = |index| {
            Arc::new(SourcePosition {
                index: self.expansion.place(index),
                line,
                column: 0,
            })
        };
        let span = SourceSpan {
            start: position(range.start),
            end: position(range.end),
        };
        self.tokens.push(kind(text.into(), span));
    }

    /// Adds a token that stands for no text.
    fn insert(&mut self, kind: fn(String, SourceSpan) -> Token, text: &str) {
        self.push(kind, text, self.at..self.at);
    }

    fn take(&mut self, kind: fn(String, SourceSpan) -> Token, end: usize) -> &'a str {
        let text = &self.source[self.at..end];
        self.push(kind, text, self.at..end);
        self.at = end;
        text
    }

    fn read_token(&mut self) -> Result<&'a str, SyntaxError> {
        if self.open.len() > scan::MAX_NESTING {
            return Err(SyntaxError::new("commands are nested too deeply"));
        }
        let rest = self.rest();
        let in_test = self.open.contains(&Open::Test);
        if !in_test {
            self.test_operators = 0;
        } else if matches!(self.previous(1), "!" | "&&" | "||") && !rest.starts_with('\n') {
            self.test_operators += if self.previous(1) == "!" { 4 } else { 1 };
            if self.test_operators > MAX_TEST_OPERATORS {
                return Err(SyntaxError::new("[[: too many operators"));
            }
        }
        if in_test && self.previous(1) == "=~" {
            let end = self.regex_end()?;
            if end > self.at {
                return Ok(self.take(Token::Word, end));
            }
        }
        if !in_test
            && (self.expects_command || self.previous(1) == "for")
            && let Some(end) = scan::arithmetic_end(self.source, self.at)
        {
            self.read_arithmetic(end);
            return Ok("))");
        }
        match OPERATORS
            .iter()
            .find(|&operator| rest.starts_with(operator))
        {
            Some(&"\n") if in_test => self.at += 1,
            Some(operator) if !starts_process_substitution(rest) => {
                self.read_operator(operator, in_test)?;
                return Ok(operator);
            }
            _ => self.read_word(in_test)?,
        }
        Ok("")
    }

    fn read_arithmetic(&mut self, end: usize) {
        let clauses = if self.previous(1) == "for" { 3 } else { 1 };
        self.insert(Token::Operator, "(");
        self.insert(Token::Operator, "(");
        for (index, clause) in self.source[self.at + 2..end - 2]
            .splitn(clauses, ';')
            .enumerate()
        {
            if index > 0 {
                self.insert(Token::Operator, ";");
            }
            self.insert(Token::Word, clause);
        }
        self.at = end;
        self.insert(Token::Operator, ")");
        self.insert(Token::Operator, ")");
        self.expects_command = true;
    }

    fn read_operator(&mut self, operator: &str, in_test: bool) -> Result<(), SyntaxError> {
        if operator == "(" && self.previous(1) == "(" && !in_test {
            // The grammar would take two adjacent parentheses for arithmetic.
            self.insert(Token::Operator, "\n");
        }
        if matches!(operator, ";" | "\n") && self.previous(1) == "in" && self.previous(3) == "for" {
            // The grammar would take an empty list for `"$@"`.
            self.insert(Token::Word, "");
        }
        self.expansion.forget_command();
        let follows_equals = self.source[..self.at].ends_with('=');
        self.take(Token::Operator, self.at + operator.len());
        match operator {
            "(" if self.is_in(&[Open::CasePattern]) => {}
            "(" if follows_equals && !in_test => self.open.push(Open::Array),
            "(" => self.open.push(Open::Parenthesis),
            ")" if self.is_in(&[Open::CasePattern]) => self.switch_to(Open::CaseBody),
            ")" => _ = self.open.pop(),
            ";;" | ";&" | ";;&" if self.is_in(&[Open::CaseBody]) => {
                self.switch_to(Open::CasePattern)
            }
            "<<" | "<<-" => self.read_delimiter(operator == "<<-")?,
            "\n" => self.read_documents()?,
            _ => {}
        }
        self.expects_command = !operator.contains(['<', '>'])
            && !in_test
            && !self.is_in(&[Open::Array, Open::CasePattern, Open::CaseSubject]);
        Ok(())
    }

    fn read_word(&mut self, in_test: bool) -> Result<(), SyntaxError> {
        let end = self.word_end()?;
        if self.expand_alias(end)? {
            return Ok(());
        }
        let word = self.take(Token::Word, end);
        if self.rest().starts_with(['<', '>']) {
            self.read_descriptor(word)?;
        }
        let is_command = std::mem::take(&mut self.expects_command);
        let starts_pattern =
            self.is_in(&[Open::CasePattern]) && !matches!(self.previous(2), "|" | "(");
        match word {
            "]]" if in_test => self.close(),
            "in" if self.is_in(&[Open::CaseSubject]) && self.previous(2) != "case" => {
                self.switch_to(Open::CasePattern);
            }
            "esac" if is_command || starts_pattern => self.close(),
            "do" if self.previous(3) == "for" => self.expects_command = true,
            _ if !is_command => self.expects_command = self.previous(2) == "function",
            "}" | "fi" | "done" => self.close(),
            "{" | "if" | "while" | "until" => {
                self.open.push(Open::Block);
                self.expects_command = true;
            }
            "then" | "else" | "elif" | "do" | "!" | "time" => self.expects_command = true,
            "-p" => self.expects_command = self.previous(2) == "time",
            "for" => self.open.push(Open::Block),
            "case" => {
                let cases = self.open.iter().filter(|&&open| open == Open::CaseBody);
                if cases.count() == MAX_CASE_NESTING {
                    return Err(SyntaxError::new("case commands are nested too deeply"));
                }
                self.open.push(Open::CaseSubject);
            }
            "[[" => self.open.push(Open::Test),
            "select" | "coproc" => return Err(SyntaxError::new(format!("{word}: not supported"))),
            _ => {}
        }
        Ok(())
    }

    /// Checks the word before a redirection. The grammar has no `{name}>file`, so that becomes a
    /// redirection of `NAMED_DESCRIPTOR`, which no script can write, with the name before the
    /// target.
    fn read_descriptor(&mut self, word: &str) -> Result<(), SyntaxError> {
        if word.len() > 4 && word.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(SyntaxError::new(format!("{word}: Bad file descriptor")));
        }
        let name = word
            .strip_prefix('{')
            .and_then(|word| word.strip_suffix('}'));
        let Some(name) = name.filter(|name| is_name(name)) else {
            return Ok(());
        };
        if self.rest().starts_with("<<") {
            return Err(SyntaxError::new(format!("{word}<<: not supported")));
        }
        self.tokens.pop();
        self.insert(Token::Word, &NAMED_DESCRIPTOR.to_string());
        self.read_token()?;
        self.skip_blanks();
        let end = self.word_end()?;
        self.insert(
            Token::Word,
            &format!("{name} {}", &self.source[self.at..end]),
        );
        self.at = end;
        Ok(())
    }

    fn close(&mut self) {
        self.open.pop();
        self.expects_command = true;
    }

    fn word_end(&self) -> Result<usize, SyntaxError> {
        let bytes = self.source.as_bytes();
        let mut at = self.subscript_end().unwrap_or(self.at);
        if self.expects_command && self.rest().starts_with("!(") {
            return Ok(at + 1);
        }
        loop {
            at = match &bytes[at..] {
                [b'<' | b'>', b'(', ..] => scan::commands_end(self.source, at + 2)?,
                [b'@' | b'!' | b'?' | b'+' | b'*', b'(', ..] => {
                    scan::skip_balanced(self.source, at + 1, b')')?
                }
                []
                | [
                    b' ' | b'\t' | b'\n' | b';' | b'&' | b'|' | b'<' | b'>' | b'(' | b')',
                    ..,
                ] => {
                    return Ok(at);
                }
                _ => scan::skip(self.source, at)?,
            };
        }
    }

    /// The end of the subscript in `name[a b]=value`, which may hold blanks.
    fn subscript_end(&self) -> Option<usize> {
        let name = name_length(self.rest());
        let assigns = if name == 0 {
            self.is_in(&[Open::Array])
        } else {
            self.expects_command
        };
        if !assigns || !self.rest()[name..].starts_with('[') {
            return None;
        }
        let end = scan::skip_balanced(self.source, self.at + name, b']').ok()?;
        (self.source[end..].starts_with('=') || self.source[end..].starts_with("+=")).then_some(end)
    }

    fn regex_end(&self) -> Result<usize, SyntaxError> {
        let mut at = self.at;
        loop {
            at = match self.source.as_bytes().get(at) {
                None | Some(b' ' | b'\t' | b'\n' | b')' | b'&' | b';') => return Ok(at),
                Some(b'(') => scan::skip_balanced(self.source, at, b')')?,
                Some(_) => scan::skip(self.source, at)?,
            };
        }
    }

    fn read_delimiter(&mut self, strips_tabs: bool) -> Result<(), SyntaxError> {
        self.skip_blanks();
        let end = self.word_end()?;
        if end == self.at {
            return Err(SyntaxError::new(
                "syntax error: a here-document needs a delimiter",
            ));
        }
        let delimiter = self.take(Token::Word, end).replace(['\'', '"', '\\'], "");
        let token = self.tokens.len();
        self.insert(Token::Word, "");
        self.insert(Token::Word, &delimiter);
        self.pending.push(Pending {
            token,
            delimiter,
            strips_tabs,
        });
        Ok(())
    }

    fn read_documents(&mut self) -> Result<(), SyntaxError> {
        for Pending {
            token,
            delimiter,
            strips_tabs,
        } in std::mem::take(&mut self.pending)
        {
            let mut body = String::new();
            loop {
                let Some(mut line) = self.rest().split_inclusive('\n').next() else {
                    if self.whole {
                        break;
                    }
                    let message = format!("a here-document lacks its closing line `{delimiter}'");
                    return Err(SyntaxError {
                        message,
                        wants: Some(Wants::Line(delimiter)),
                    });
                };
                self.at += line.len();
                if strips_tabs {
                    line = line.trim_start_matches('\t');
                }
                match line.strip_prefix(&delimiter) {
                    Some("" | "\n") => break,
                    // `EOF)` ends both the document and the substitution around it.
                    Some(tail) if tail.starts_with(')') && !self.whole => {
                        self.at -= tail.len();
                        break;
                    }
                    _ => body.extend([line.strip_suffix('\n').unwrap_or(line), "\n"]),
                }
            }
            if let Token::Word(text, _) = &mut self.tokens[token] {
                *text = body;
            }
        }
        Ok(())
    }
}

fn starts_process_substitution(text: &str) -> bool {
    text.starts_with("<(") || text.starts_with(">(")
}
