//! Runs a program's rules over its input, and their statements.

use std::cmp::Ordering;
use std::io::{ErrorKind, Write};

use anyhow::{Context, Result, anyhow};
use bstr::ByteSlice;

use super::ast::{Expr, Place, Redirection, Special, Statement};
use super::flow::{Flow, Run, Stop};
use super::format::{printf, write_value};
use super::machine::{Machine, as_array};
use super::value::{Value, key, text};
use crate::common::files::Replacement;
use crate::common::input::Input;
use crate::common::stdout;
use crate::warn;

impl Machine<'_> {
    pub fn run(&mut self) -> Result<u8> {
        let check = |result: Run<()>| match result {
            Ok(()) | Err(Stop::Exit) => Ok(()),
            Err(Stop::Error(error)) => Err(error),
            Err(Stop::Next | Stop::NextFile) => {
                Err(anyhow!("`next' used in a BEGIN or END action"))
            }
        };
        let result = check(
            self.run_all(&self.program.begin)
                .and_then(|()| self.run_rules()),
        )
        .and_then(|()| self.commit_draft())
        .and_then(|()| check(self.run_all(&self.program.end)));
        let closed = self.redirections.close_all();
        result.and(closed).map(|()| self.exit_code)
    }

    fn run_all(&mut self, actions: &[Statement]) -> Run<()> {
        actions
            .iter()
            .try_for_each(|action| self.execute(action).map(drop))
    }

    fn run_rules(&mut self) -> Run<()> {
        let mut open_ranges = vec![false; self.program.rules.len()];
        while self.program.reads_input && self.read_main_input()? {
            self.record.set(&self.raw.text, &self.splitter);
            self.note_terminator();
            match self.apply_rules(&mut open_ranges) {
                Ok(()) | Err(Stop::Next) => {}
                Err(Stop::NextFile) => self.close_file()?,
                Err(Stop::Error(error)) => {
                    let (file, line) = (
                        self.special_text(Special::FILENAME)?,
                        self.special(Special::FNR).number(),
                    );
                    return Err(error
                        .context(format!("(FILENAME={} FNR={line})", file.as_bstr()))
                        .into());
                }
                Err(exit) => return Err(exit),
            }
        }
        Ok(())
    }

    fn apply_rules(&mut self, open_ranges: &mut [bool]) -> Run<()> {
        for (rule, is_open) in self.program.rules.iter().zip(open_ranges) {
            if *is_open
                || rule
                    .first
                    .as_ref()
                    .map_or(Ok(true), |first| self.test(first))?
            {
                if let Some(last) = &rule.last {
                    *is_open = !self.test(last)?;
                }
                self.execute(&rule.action)?;
            }
        }
        Ok(())
    }

    /// Sets `RT`, which rarely changes.
    pub fn note_terminator(&mut self) {
        let terminator = std::mem::take(&mut self.raw.terminator);
        if !matches!(self.special(Special::RT), Value::Text(old) if **old == terminator) {
            *self.special(Special::RT) = Value::text(&terminator[..]);
        }
        self.raw.terminator = terminator;
    }

    /// Reads the next record into `raw`, and counts it.
    pub fn read_main_input(&mut self) -> Run<bool> {
        loop {
            if let Some(input) = &mut self.files.current {
                if self.separator.read(input, &mut self.raw)? {
                    for counter in [Special::NR, Special::FNR] {
                        *self.special(counter) =
                            Value::Number(self.special(counter).number() + 1.0);
                    }
                    return Ok(true);
                }
                self.close_file()?;
            }
            let Some(path) = self.next_path()? else {
                return Ok(false);
            };
            self.open_file(&path)?;
        }
    }

    fn next_path(&mut self) -> Result<Option<String>> {
        while ((self.files.argument + 1) as f64) < self.special(Special::ARGC).number() {
            self.files.argument += 1;
            let argument = as_array(self.special(Special::ARGV))?
                .borrow()
                .get(&key(self.files.argument))
                .cloned();
            let argument = self
                .to_text(argument.unwrap_or_default())?
                .to_str()?
                .to_owned();
            if !argument.is_empty() && !self.assign_from_command_line(&argument)? {
                return Ok(Some(argument));
            }
        }
        Ok((!self.files.has_opened_any).then(|| "-".to_owned()))
    }

    fn open_file(&mut self, path: &str) -> Run<()> {
        self.files.has_opened_any = true;
        *self.special(Special::FILENAME) = Value::text(path);
        *self.special(Special::FNR) = 0.into();
        *self.special(Special::ARGIND) = self.files.argument.into();
        match self.run_all(&self.program.begin_file) {
            Err(Stop::NextFile) => return Ok(()),
            other => other?,
        }
        match Input::open(path) {
            Err(error) if error.kind() == ErrorKind::IsADirectory => {
                warn!("warning: command line argument `{path}' is a directory: skipped");
                return Ok(());
            }
            opened => {
                self.files.current =
                    Some(opened.with_context(|| format!("cannot open file `{path}' for reading"))?)
            }
        }
        if self.files.is_in_place && path != "-" {
            self.files.draft =
                Some(Replacement::new(path).with_context(|| format!("cannot edit `{path}'"))?);
        }
        Ok(())
    }

    fn close_file(&mut self) -> Run<()> {
        self.files.current = None;
        self.run_all(&self.program.end_file)?;
        Ok(self.commit_draft()?)
    }

    fn commit_draft(&mut self) -> Result<()> {
        Ok(self
            .files
            .draft
            .take()
            .map_or(Ok(()), Replacement::commit)?)
    }

    pub fn execute(&mut self, statement: &Statement) -> Run<Flow> {
        match statement {
            Statement::Block(statements) => {
                for statement in statements {
                    match self.execute(statement)? {
                        Flow::Normal => {}
                        jump => return Ok(jump),
                    }
                }
            }
            Statement::Expr(expr) => drop(self.evaluate_any(expr)?),
            Statement::Print {
                is_formatted,
                values,
                to,
            } => self.print(*is_formatted, values, to.as_ref())?,
            Statement::If(condition, then, otherwise) => {
                if let Some(branch) = if self.test(condition)? {
                    Some(then)
                } else {
                    otherwise.as_ref()
                } {
                    return self.execute(branch);
                }
            }
            Statement::Loop {
                tests_first,
                condition,
                step,
                body,
            } => {
                let mut skips_test = !tests_first;
                while std::mem::take(&mut skips_test)
                    || condition
                        .as_ref()
                        .map_or(Ok(true), |condition| self.test(condition))?
                {
                    match self.execute(body)? {
                        Flow::Normal | Flow::Continue => {}
                        Flow::Break => break,
                        result => return Ok(result),
                    }
                    if let Some(step) = step {
                        self.evaluate(step)?;
                    }
                }
            }
            Statement::ForIn { key, array, body } => return self.for_in(key, array, body),
            Statement::Switch(subject, cases) => return self.switch(subject, cases),
            Statement::Delete(Place::Element(array, subscripts)) => {
                let key = self.subscript(subscripts)?;
                self.array(array)?.borrow_mut().swap_remove(&key);
            }
            Statement::Delete(array) => drop(self.array(array)?.take()),
            Statement::Next => return Err(Stop::Next),
            Statement::NextFile => return Err(Stop::NextFile),
            Statement::Break => return Ok(Flow::Break),
            Statement::Continue => return Ok(Flow::Continue),
            Statement::Exit(code) => {
                if let Some(code) = code {
                    self.exit_code = self.number(code)? as i64 as u8;
                }
                return Err(Stop::Exit);
            }
            Statement::Return(value) => {
                return Ok(Flow::Return(
                    value
                        .as_ref()
                        .map_or(Ok(Value::Unset), |value| self.evaluate(value))?,
                ));
            }
        }
        Ok(Flow::Normal)
    }

    #[inline(never)]
    fn for_in(&mut self, variable: &Place, array: &Place, body: &Statement) -> Run<Flow> {
        let order = as_array(self.special(Special::PROCINFO))?
            .borrow()
            .get(&text("sorted_in"))
            .cloned();
        let array = self.array(array)?;
        for (key, _) in self.sorted(&array, &self.to_text(order.unwrap_or_default())?)? {
            let location = self.locate(variable)?;
            self.store(location, Value::Text(key))?;
            match self.execute(body)? {
                Flow::Normal | Flow::Continue => {}
                Flow::Break => break,
                result => return Ok(result),
            }
        }
        Ok(Flow::Normal)
    }

    #[inline(never)]
    fn switch(&mut self, subject: &Expr, cases: &[(Option<Expr>, Statement)]) -> Run<Flow> {
        let subject = self.evaluate(subject)?;
        let mut start = cases.iter().position(|(label, _)| label.is_none());
        for (index, (label, _)) in cases.iter().enumerate() {
            let is_match = match label {
                None => false,
                Some(regex @ Expr::Regex(_)) => self
                    .pattern(regex)?
                    .is_match(&self.to_text(subject.clone())?),
                Some(label) => {
                    let label = self.evaluate(label)?;
                    self.compare(subject.clone(), label)? == Some(Ordering::Equal)
                }
            };
            if is_match {
                start = Some(index);
                break;
            }
        }
        for (_, body) in &cases[start.unwrap_or(cases.len())..] {
            match self.execute(body)? {
                Flow::Normal => {}
                Flow::Break => break,
                jump => return Ok(jump),
            }
        }
        Ok(Flow::Normal)
    }

    pub fn format(&mut self, arguments: &[Expr], out: &mut Vec<u8>) -> Run<()> {
        let format = self.text(&arguments[0])?;
        let values: Vec<_> = arguments[1..]
            .iter()
            .map(|value| self.evaluate(value))
            .collect::<Run<_>>()?;
        Ok(printf(&format, &values, &self.number_format, out)?)
    }

    #[inline(never)]
    fn print(
        &mut self,
        is_formatted: bool,
        values: &[Expr],
        to: Option<&(Redirection, Expr)>,
    ) -> Run<()> {
        let mut out = std::mem::take(&mut self.print_buffer);
        out.clear();
        if is_formatted {
            self.format(values, &mut out)?;
        } else {
            if values.is_empty() {
                out.extend_from_slice(&self.line()?);
            }
            for (index, value) in values.iter().enumerate() {
                if index > 0 {
                    out.extend_from_slice(&self.special_text(Special::OFS)?);
                }
                write_value(
                    &self.evaluate(value)?,
                    &self.special_text(Special::OFMT)?,
                    &mut out,
                )?;
            }
            out.extend_from_slice(&self.special_text(Special::ORS)?);
        }
        match (to, &mut self.files.draft) {
            (Some((how, name)), _) => {
                let name = self.name(name)?;
                self.redirections.write(*how, &name, &out)?;
            }
            (None, Some(draft)) => draft.write_all(&out)?,
            (None, None) => stdout::write(&out),
        }
        self.print_buffer = out;
        Ok(())
    }
}
