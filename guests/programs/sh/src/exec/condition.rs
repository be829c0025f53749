//! `[[ … ]]` and `test`.

use std::fs;

use brush_parser::ast::{
    BinaryPredicate as Binary, ExtendedTestExpr, TestExpr, UnaryPredicate as Unary,
};
use cohab_guest::modes;

use super::launch::program_at;
use super::regex;
use crate::io::descriptor_at;
use crate::runtime::Boxed;
use crate::state::options::{self, Switch};
use crate::state::{Exec, Shell, Unwind};
use crate::syntax::word::Context;
use crate::text::{encode, split_subscript};

impl Shell {
    pub(super) async fn test_extended(&mut self, expression: &ExtendedTestExpr) -> Exec {
        match self.holds_extended(expression).await {
            Err(Unwind::Error(message)) => Err(Unwind::failed(message)),
            result => Ok((!result?).into()),
        }
    }

    fn holds_extended<'a>(&'a mut self, expression: &'a ExtendedTestExpr) -> Boxed<'a, Exec<bool>> {
        Box::pin(async move {
            let (predicate, left, right) = match expression {
                ExtendedTestExpr::And(a, b) => {
                    return Ok(self.holds_extended(a).await? && self.holds_extended(b).await?);
                }
                ExtendedTestExpr::Or(a, b) => {
                    return Ok(self.holds_extended(a).await? || self.holds_extended(b).await?);
                }
                ExtendedTestExpr::Not(inner) => return Ok(!self.holds_extended(inner).await?),
                ExtendedTestExpr::Parenthesized(inner) => return self.holds_extended(inner).await,
                ExtendedTestExpr::UnaryTest(predicate, word) => {
                    let operand = self.expand_text(&word.value, Context::Plain).await?;
                    return self.holds_unary(predicate, &operand);
                }
                ExtendedTestExpr::BinaryTest(predicate, left, right) => {
                    (predicate, &left.value, &right.value)
                }
            };
            let left = self.expand_text(left, Context::Plain).await?;
            match predicate {
                Binary::StringExactlyMatchesPattern => self.matches(&left, right).await,
                Binary::StringDoesNotExactlyMatchPattern => Ok(!self.matches(&left, right).await?),
                Binary::StringMatchesRegex | Binary::StringContainsSubstring => {
                    let source = unescape_in_brackets(
                        &self.expand_escaped(right, "\\.[()*+?{|^$").await?,
                        right,
                    );
                    let groups = regex::captures(
                        &source,
                        &left,
                        self.charset(),
                        self.has(Switch::NoCaseMatch),
                    )
                    .ok_or_else(|| {
                        Unwind::usage(format!("{source}: invalid regular expression"))
                    })?;
                    let is_match = !groups.is_empty();
                    self.assign_list("BASH_REMATCH", groups).map(|()| is_match)
                }
                _ => {
                    let right = self.expand_text(right, Context::Plain).await?;
                    self.holds_binary(predicate, &left, &right, Self::evaluate)
                }
            }
        })
    }

    pub fn test(&mut self, words: &[String]) -> Exec<bool> {
        // The parser gives `-o` the precedence of `-a`, so alternatives are split here.
        for (index, _) in words
            .iter()
            .enumerate()
            .filter(|(_, word)| words.len() > 4 && *word == "-o")
        {
            if let (1.., Ok(left)) = (index, brush_parser::test_command::parse(&words[..index])) {
                return Ok(self.holds(&left)? | self.test(&words[index + 1..])?);
            }
        }
        match brush_parser::test_command::parse(words) {
            Ok(expression) => self.holds(&expression),
            Err(_) if words.len() == 2 => Err(Unwind::usage(format!(
                "{}: unary operator expected",
                words[0]
            ))),
            Err(_) if words.len() == 3 => Err(Unwind::usage(format!(
                "{}: binary operator expected",
                words[1]
            ))),
            Err(_) => Err(Unwind::usage("too many arguments")),
        }
    }

    fn holds(&mut self, expression: &TestExpr) -> Exec<bool> {
        Ok(match expression {
            TestExpr::False => false,
            TestExpr::Literal(text) => !text.is_empty(),
            TestExpr::And(a, b) => self.holds(a)? & self.holds(b)?,
            TestExpr::Or(a, b) => self.holds(a)? | self.holds(b)?,
            TestExpr::Not(inner) => !self.holds(inner)?,
            TestExpr::Parenthesized(inner) => self.holds(inner)?,
            TestExpr::UnaryTest(predicate, operand) => self.holds_unary(predicate, operand)?,
            TestExpr::BinaryTest(predicate, left, right) => {
                self.holds_binary(predicate, left, right, |_, text| {
                    let number = text.trim_matches([' ', '\t', '\n']).parse();
                    number
                        .map_err(|_| Unwind::usage(format!("{text}: integer expression expected")))
                })?
            }
        })
    }

    fn holds_unary(&mut self, predicate: &Unary, operand: &str) -> Exec<bool> {
        let is = |test: fn(fs::Metadata) -> bool| self.metadata(operand).is_ok_and(test);
        let has_bits = |bits| modes::get(self.path(operand)).is_ok_and(|mode| mode & bits != 0);
        let is_device = operand.starts_with("/dev/") && descriptor_at(operand).is_none();
        Ok(match predicate {
            Unary::StringHasZeroLength => operand.is_empty(),
            Unary::StringHasNonZeroLength => !operand.is_empty(),
            Unary::FileExists
            | Unary::FileExistsAndIsReadable
            | Unary::FileExistsAndOwnedByEffectiveGroupId
            | Unary::FileExistsAndOwnedByEffectiveUserId => {
                is(|_| true) || program_at(operand).is_some()
            }
            Unary::FileExistsAndIsDir => is(|metadata| metadata.is_dir()),
            Unary::FileExistsAndIsRegularFile => {
                is(|metadata| metadata.is_file()) || program_at(operand).is_some()
            }
            Unary::FileExistsAndIsNotZeroLength => {
                is(|metadata| metadata.len() > 0 || metadata.is_dir())
            }
            // A guest is root: only a read-only mount stops a write, and any directory can be
            // entered.
            Unary::FileExistsAndIsWritable => {
                is(|_| true) && modes::is_writable(self.path(operand)).unwrap_or(false)
            }
            Unary::FileExistsAndIsExecutable => {
                has_bits(0o111) || is(|metadata| metadata.is_dir()) || program_at(operand).is_some()
            }
            Unary::FileExistsAndIsSetuid => has_bits(0o4000),
            Unary::FileExistsAndIsSetgid => has_bits(0o2000),
            Unary::FileExistsAndHasStickyBit => has_bits(0o1000),
            Unary::FileExistsAndIsSymlink => {
                fs::symlink_metadata(self.path(operand)).is_ok_and(|m| m.is_symlink())
            }
            Unary::FileExistsAndIsCharSpecialFile => is_device && is(|metadata| !metadata.is_dir()),
            Unary::FileExistsAndModifiedSinceLastRead => {
                is(|m| m.modified().ok() > m.accessed().ok())
            }
            Unary::FileExistsAndIsFifo => descriptor_at(operand).is_some_and(|number| {
                self.fds.input(number).is_ok_and(|input| input.is_stream())
                    && !self.fds.is_terminal(number)
            }),
            Unary::FileExistsAndIsBlockSpecialFile | Unary::FileExistsAndIsSocket => false,
            Unary::FdIsOpenTerminal => operand
                .parse()
                .is_ok_and(|number| self.fds.is_terminal(number)),
            Unary::ShellOptionEnabled => {
                options::find(&options::SET, operand).is_ok_and(|switch| self.has(switch))
            }
            Unary::ShellVariableIsSetAndNameRef => self
                .variables
                .get(operand)
                .is_some_and(|variable| variable.has('n')),
            Unary::ShellVariableIsSetAndAssigned => match split_subscript(operand) {
                _ if let Ok(position) = operand.parse::<usize>() => {
                    position <= self.arguments.len()
                }
                (name, Some("@" | "*")) => self
                    .variable(name)
                    .is_some_and(|variable| variable.value.count() > 0),
                (name, subscript) => {
                    let subscript = self.late_subscript(subscript.unwrap_or("0"));
                    self.element(name, &subscript)?.is_some()
                }
            },
        })
    }

    fn holds_binary(
        &mut self,
        predicate: &Binary,
        left: &str,
        right: &str,
        number: fn(&mut Self, &str) -> Exec<i64>,
    ) -> Exec<bool> {
        let modified = |path| {
            self.metadata(path)
                .and_then(|metadata| metadata.modified())
                .ok()
        };
        let wanted = match predicate {
            Binary::StringExactlyMatchesString | Binary::StringExactlyMatchesPattern => {
                return Ok(left == right);
            }
            Binary::StringDoesNotExactlyMatchString | Binary::StringDoesNotExactlyMatchPattern => {
                return Ok(left != right);
            }
            Binary::StringMatchesRegex | Binary::StringContainsSubstring => {
                return Err(Unwind::usage("=~: binary operator expected"));
            }
            Binary::LeftSortsBeforeRight => return Ok(encode(left) < encode(right)),
            Binary::LeftSortsAfterRight => return Ok(encode(left) > encode(right)),
            Binary::LeftFileIsNewerOrExistsWhenRightDoesNot => {
                return Ok(modified(left) > modified(right));
            }
            Binary::LeftFileIsOlderOrDoesNotExistWhenRightDoes => {
                return Ok(modified(left) < modified(right));
            }
            Binary::FilesReferToSameDeviceAndInodeNumbers => {
                let identity = |path| crate::io::identity(&self.path(path));
                return Ok(identity(left).is_some() && identity(left) == identity(right));
            }
            Binary::ArithmeticEqualTo => i64::eq,
            Binary::ArithmeticNotEqualTo => i64::ne,
            Binary::ArithmeticLessThan => i64::lt,
            Binary::ArithmeticLessThanOrEqualTo => i64::le,
            Binary::ArithmeticGreaterThan => i64::gt,
            Binary::ArithmeticGreaterThanOrEqualTo => i64::ge,
        };
        Ok(wanted(&number(self, left)?, &number(self, right)?))
    }

    /// The subscript in a quoted operand such as `'table[$key]'`, which the command expands itself.
    pub fn late_subscript(&self, subscript: &str) -> String {
        let inside = |text: &'_ str, open, close| {
            text.strip_prefix(open)?
                .strip_suffix(close)
                .map(String::from)
        };
        let text = inside(subscript, "\"", "\"").unwrap_or_else(|| subscript.into());
        let name = inside(&text, "${", "}").or_else(|| inside(&text, "$", ""));
        match name.and_then(|name| self.variable(&name)) {
            Some(variable) => variable.value.first().unwrap_or_default().into(),
            None => text,
        }
    }
}

/// Removes the backslashes that quoting added inside bracket expressions, where they would be
/// literal characters.
fn unescape_in_brackets(regex: &str, source: &str) -> String {
    if !source.contains('[') || !source.contains(['\\', '"', '\'']) {
        return regex.into();
    }
    let (mut out, mut depth) = (String::new(), 0);
    let mut chars = regex.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\\' => {
                out.extend((depth == 0).then_some(c));
                out.extend(chars.next());
                continue;
            }
            '[' if depth == 0 || chars.peek() == Some(&':') => depth += 1,
            ']' if depth > 0 && !out.ends_with('[') && !out.ends_with("[^") => depth -= 1,
            _ => {}
        }
        out.push(c);
    }
    out
}
