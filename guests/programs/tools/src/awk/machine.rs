//! The state of a running program: variables, and what the special ones control.

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;

use super::ast::{Program, SPECIALS, Special, Variable};
use super::fields::{Record, Splitter};
use super::format::write_value;
use super::records::{Raw, Separator};
use super::redirect::Redirections;
use super::value::{Array, Table, Text, Value, key, text};
use crate::common::args;
use crate::common::files::Replacement;
use crate::common::input::Input;
use crate::common::regex::{self, Dialect, Regex, Syntax};

const MOST_CACHED_REGEXES: usize = 1024;
pub const MOST_FIELDS: f64 = 1e7;

pub struct Machine<'p> {
    pub program: &'p Program,
    globals: Vec<Value>,
    /// The parameters of all running functions. Those of the innermost start at `frame`.
    pub locals: Vec<Value>,
    pub frame: usize,
    pub record: Record,
    pub raw: Raw,
    pub separator: Separator,
    pub splitter: Splitter,
    pub ignores_case: bool,
    /// `CONVFMT`.
    pub number_format: Text,
    pub literal_regexes: Vec<Rc<Regex>>,
    computed_regexes: HashMap<Text, Rc<Regex>, foldhash::fast::RandomState>,
    pub redirections: Redirections,
    pub files: Files,
    pub print_buffer: Vec<u8>,
    pub seed: f64,
    pub random: fastrand::Rng,
    pub exit_code: u8,
}

/// Progress through the files in `ARGV`.
#[derive(Default)]
pub struct Files {
    pub current: Option<Input>,
    pub argument: usize,
    pub has_opened_any: bool,
    pub is_in_place: bool,
    pub draft: Option<Replacement>,
}

fn array(entries: impl Iterator<Item = (Text, String)>) -> Value {
    Value::Array(Rc::new(
        entries
            .map(|(key, value)| (key, Value::input(value)))
            .collect::<Table>()
            .into(),
    ))
}

impl<'p> Machine<'p> {
    pub fn new(program: &'p Program, operands: Vec<String>, is_in_place: bool) -> Result<Self> {
        let mut machine = Self {
            program,
            globals: vec![Value::Unset; program.globals.len()],
            locals: Vec::new(),
            frame: 0,
            record: Record::default(),
            raw: Raw::default(),
            separator: Separator::Byte(b'\n'),
            splitter: Splitter::Blanks,
            ignores_case: false,
            number_format: text("%.6g"),
            literal_regexes: Vec::new(),
            computed_regexes: HashMap::default(),
            redirections: Redirections::default(),
            files: Files {
                is_in_place,
                ..Files::default()
            },
            print_buffer: Vec::new(),
            seed: 0.0,
            random: fastrand::Rng::with_seed(0),
            exit_code: 0,
        };
        use Special::*;
        let texts = [
            (FS, " "),
            (OFS, " "),
            (RS, "\n"),
            (ORS, "\n"),
            (SUBSEP, "\x1c"),
            (CONVFMT, "%.6g"),
            (OFMT, "%.6g"),
            (FPAT, "[^[:space:]]+"),
        ];
        for (variable, value) in texts {
            *machine.special(variable) = Value::text(value);
        }
        for (variable, value) in [
            (NR, 0),
            (FNR, 0),
            (RSTART, 0),
            (RLENGTH, 0),
            (IGNORECASE, 0),
            (ARGC, operands.len() + 1),
        ] {
            *machine.special(variable) = value.into();
        }
        *machine.special(ARGV) = array(
            (0..)
                .map(key)
                .zip(["awk".into()].into_iter().chain(operands)),
        );
        *machine.special(ENVIRON) =
            array(std::env::vars().map(|(name, value)| (text(name), value)));
        machine.compile_literals()?;
        Ok(machine)
    }

    #[inline]
    pub fn special(&mut self, variable: Special) -> &mut Value {
        &mut self.globals[variable as usize]
    }

    pub fn special_text(&self, variable: Special) -> Result<Text> {
        self.to_text(self.globals[variable as usize].clone())
    }

    #[inline]
    pub fn slot(&mut self, variable: Variable) -> &mut Value {
        match variable {
            Variable::Global(index) => &mut self.globals[index],
            Variable::Local(index) => &mut self.locals[self.frame + index],
        }
    }

    #[inline]
    pub fn variable(&mut self, variable: Variable) -> Value {
        if variable == Variable::Global(Special::NF as usize) {
            self.record.count().into()
        } else {
            self.slot(variable).clone()
        }
    }

    #[inline]
    pub fn set_variable(&mut self, variable: Variable, value: Value) -> Result<()> {
        ensure!(
            !matches!(self.slot(variable), Value::Array(_)),
            "attempt to use an array in a scalar context"
        );
        match variable {
            Variable::Global(index) if index < SPECIALS.len() => {
                self.set_special(SPECIALS[index].0, value)?
            }
            _ => *self.slot(variable) = value,
        }
        Ok(())
    }

    fn set_special(&mut self, variable: Special, value: Value) -> Result<()> {
        // Fields that were changed earlier are joined with the earlier OFS.
        self.line()?;
        *self.special(variable) = value.clone();
        let setting = self.to_text(value.clone())?;
        match variable {
            Special::NF => {
                ensure!(
                    (0.0..MOST_FIELDS).contains(&value.number()),
                    "NF set to {}",
                    value.number()
                );
                self.record.set_count(value.number() as usize);
            }
            Special::CONVFMT => self.number_format = setting,
            Special::FPAT => self.splitter = Splitter::Content(self.regex(setting)?),
            Special::FIELDWIDTHS => {
                let width = |word| {
                    if word == "*" {
                        Ok(usize::MAX)
                    } else {
                        args::number(word)
                    }
                };
                let widths: Result<_> = setting.to_str()?.split_whitespace().map(width).collect();
                self.splitter = Splitter::Widths(widths.context("invalid FIELDWIDTHS")?);
            }
            Special::FS => self.update_separators(true)?,
            Special::RS => self.update_separators(false)?,
            Special::IGNORECASE => {
                self.ignores_case = value.is_true();
                self.computed_regexes.clear();
                self.compile_literals()?;
                self.update_separators(false)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn update_separators(&mut self, fs_was_set: bool) -> Result<()> {
        let (records, fields) = (
            self.special_text(Special::RS)?,
            self.special_text(Special::FS)?,
        );
        self.separator = match records[..] {
            [] => Separator::Paragraph(self.regex(text("\n\n+|\n$"))?),
            [byte] => Separator::Byte(byte),
            _ => Separator::Pattern(self.regex(records.clone())?),
        };
        if fs_was_set || !matches!(self.splitter, Splitter::Content(_) | Splitter::Widths(_)) {
            self.splitter = match self.splitter_for(fields)? {
                Splitter::Byte(byte) if records.is_empty() => {
                    Splitter::Separator(self.regex(text(format!("[\n\\{byte:03o}]")))?)
                }
                splitter => splitter,
            };
        }
        Ok(())
    }

    pub fn splitter_for(&mut self, separator: Text) -> Result<Splitter> {
        Ok(match separator[..] {
            [] => Splitter::Characters,
            [b' '] => Splitter::Blanks,
            [byte] => Splitter::Byte(byte),
            _ => Splitter::Separator(self.regex(separator)?),
        })
    }

    fn compile_literals(&mut self) -> Result<()> {
        let patterns = self.program.regexes.iter();
        self.literal_regexes = patterns
            .map(|pattern| self.regex(text(&pattern[..])))
            .collect::<Result<_>>()?;
        Ok(())
    }

    pub fn regex(&mut self, pattern: Text) -> Result<Rc<Regex>> {
        if let Some(regex) = self.computed_regexes.get(&pattern) {
            return Ok(regex.clone());
        }
        if self.computed_regexes.len() >= MOST_CACHED_REGEXES {
            self.computed_regexes.clear();
        }
        let options = regex::Options {
            syntax: Syntax::Extended,
            dialect: Dialect::Awk,
            ignore_case: self.ignores_case,
            ..Default::default()
        };
        let regex = Rc::new(
            Regex::new(&pattern, options)
                .with_context(|| format!("invalid regexp /{}/", pattern.as_bstr()))?,
        );
        self.computed_regexes.insert(pattern, regex.clone());
        Ok(regex)
    }

    #[inline]
    pub fn to_text(&self, value: Value) -> Result<Text> {
        match value {
            Value::Text(text) | Value::Input(text) => Ok(text),
            other => {
                let mut text = Vec::new();
                write_value(&other, &self.number_format, &mut text)?;
                Ok(Rc::new(text))
            }
        }
    }

    /// `$0`.
    pub fn line(&mut self) -> Result<Text> {
        if let Some(fields) = self.record.to_join() {
            let (mut line, separator) = (Vec::new(), self.special_text(Special::OFS)?);
            for (index, field) in fields.iter().enumerate() {
                if index > 0 {
                    line.extend_from_slice(&separator);
                }
                write_value(field, &self.number_format, &mut line)?;
            }
            self.record.set_joined(line);
        }
        Ok(self.record.line())
    }

    /// False if `assignment` is not of the form `NAME=VALUE`.
    pub fn assign_from_command_line(&mut self, assignment: &str) -> Result<bool> {
        let Some((name, value)) = assignment.split_once('=') else {
            return Ok(false);
        };
        let is_name = name.starts_with(|first: char| !first.is_ascii_digit())
            && name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if let Some(index) = self.program.globals.iter().position(|known| known == name) {
            self.set_variable(
                Variable::Global(index),
                Value::input(crate::common::text::unescape(value.as_bytes())),
            )?;
        }
        Ok(is_name)
    }
}

/// An unset value becomes an array when it is first used as one.
pub fn as_array(value: &mut Value) -> Result<Array> {
    if matches!(value, Value::Unset) {
        *value = Value::Array(Array::default());
    }
    match value {
        Value::Array(array) => Ok(array.clone()),
        _ => bail!("attempt to use a scalar as an array"),
    }
}
