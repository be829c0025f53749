//! Evaluates expressions.

use std::cmp::Ordering;
use std::rc::Rc;

use anyhow::anyhow;
use bstr::ByteSlice;

use super::ast::{Expr, Operator, Place, Source, Special, Variable};
use super::flow::{Flow, Run};
use super::format::write_value;
use super::machine::{MOST_FIELDS, Machine, as_array};
use super::value::{Array, Text, Value};
use crate::common::regex::Regex;
use crate::common::text::lowercase;

/// A place whose subscripts have been evaluated.
pub enum Location {
    Variable(Variable),
    Field(usize),
    Element(Array, Text),
}

fn calculate(left: f64, operator: Operator, right: f64) -> Run<f64> {
    Ok(match operator {
        Operator::Divide | Operator::Remainder if right == 0.0 => {
            Err(anyhow!("division by zero attempted"))?
        }
        Operator::Add => left + right,
        Operator::Subtract => left - right,
        Operator::Multiply => left * right,
        Operator::Divide => left / right,
        Operator::Remainder => left % right,
        Operator::Power => left.powf(right),
    })
}

impl Machine<'_> {
    #[inline]
    pub fn evaluate(&mut self, expr: &Expr) -> Run<Value> {
        match self.evaluate_any(expr)? {
            Value::Array(_) => Err(anyhow!("attempt to use an array in a scalar context").into()),
            scalar => Ok(scalar),
        }
    }

    #[inline]
    pub fn number(&mut self, expr: &Expr) -> Run<f64> {
        Ok(self.evaluate(expr)?.number())
    }

    #[inline]
    pub fn test(&mut self, expr: &Expr) -> Run<bool> {
        Ok(self.evaluate(expr)?.is_true())
    }

    pub fn text(&mut self, expr: &Expr) -> Run<Text> {
        let value = self.evaluate(expr)?;
        Ok(self.to_text(value)?)
    }

    /// The name of a file, or a command.
    pub fn name(&mut self, expr: &Expr) -> Run<String> {
        let name = self.text(expr)?;
        Ok(name
            .to_str()
            .map_err(|_| {
                anyhow!(
                    "file names and commands must be UTF-8: {:?}",
                    name.as_bstr()
                )
            })?
            .to_owned())
    }

    pub fn pattern(&mut self, expr: &Expr) -> Run<Rc<Regex>> {
        if let Expr::Regex(index) = expr {
            return Ok(self.literal_regexes[*index].clone());
        }
        let pattern = self.text(expr)?;
        Ok(self.regex(pattern)?)
    }

    /// Unlike [`evaluate`](Self::evaluate), this may give an array.
    pub fn evaluate_any(&mut self, expr: &Expr) -> Run<Value> {
        Ok(match expr {
            Expr::Constant(value) => value.clone(),
            Expr::Place(Place::Variable(variable)) => self.variable(*variable),
            Expr::Place(place) => {
                let location = self.locate(place)?;
                self.load(&location)?
            }
            Expr::Regex(index) => {
                let line = self.line()?;
                self.literal_regexes[*index].is_match(&line).into()
            }
            Expr::Assign(place, value) => {
                let value = self.evaluate(value)?;
                let location = self.locate(place)?;
                self.store(location, value.clone())?;
                value
            }
            Expr::Update(place, operator, operand) => {
                let operand = self.number(operand)?;
                Value::Number(self.update(place, *operator, operand)?.1)
            }
            Expr::PostIncrement(place, step) => {
                Value::Number(self.update(place, Operator::Add, *step)?.0)
            }
            Expr::Append(variable, parts) => self.append(*variable, parts)?,
            Expr::Arithmetic(left, operator, right) => Value::Number(calculate(
                self.number(left)?,
                *operator,
                self.number(right)?,
            )?),
            Expr::Compare(left, [less, equal, greater], right) => {
                let (left, right) = (self.evaluate(left)?, self.evaluate(right)?);
                Value::from(match self.compare(left, right)? {
                    Some(Ordering::Less) => *less,
                    Some(Ordering::Equal) => *equal,
                    Some(Ordering::Greater) => *greater,
                    None => *less && *greater,
                })
            }
            Expr::Matches(subject, pattern) => {
                let subject = self.text(subject)?;
                self.pattern(pattern)?.is_match(&subject).into()
            }
            Expr::Concatenate(parts) => Value::text(self.join(parts, &[])?),
            Expr::In(subscripts, array) => {
                let key = self.subscript(subscripts)?;
                self.array(array)?.borrow().contains_key(&key).into()
            }
            Expr::Not(operand) => (!self.test(operand)?).into(),
            Expr::And(left, right) => (self.test(left)? && self.test(right)?).into(),
            Expr::Or(left, right) => (self.test(left)? || self.test(right)?).into(),
            Expr::Conditional(parts) => {
                let branch = if self.test(&parts[0])? { 1 } else { 2 };
                self.evaluate(&parts[branch])?
            }
            Expr::Call(function, arguments) => self.call(*function, arguments)?,
            Expr::Builtin(builtin, arguments) => self.builtin(*builtin, arguments)?,
            Expr::Getline(source, target) => Value::Number(self.getline(source, target.as_ref())?),
            Expr::List(_) => Err(anyhow!("a list in parentheses needs `in' after it"))?,
        })
    }

    pub fn compare(&self, left: Value, right: Value) -> Run<Option<Ordering>> {
        if let Some(left) = left.as_number()
            && let Some(right) = right.as_number()
        {
            return Ok(left.partial_cmp(&right));
        }
        let (left, right) = (self.to_text(left)?, self.to_text(right)?);
        Ok(Some(if self.ignores_case {
            lowercase(&left).cmp(&lowercase(&right))
        } else {
            left.cmp(&right)
        }))
    }

    fn join(&mut self, parts: &[Expr], separator: &[u8]) -> Run<Vec<u8>> {
        let mut joined = Vec::new();
        for (index, part) in parts.iter().enumerate() {
            if index > 0 {
                joined.extend_from_slice(separator);
            }
            write_value(&self.evaluate(part)?, &self.number_format, &mut joined)?;
        }
        Ok(joined)
    }

    fn append(&mut self, variable: Variable, parts: &[Expr]) -> Run<Value> {
        let start = self.text(&Expr::Place(Place::Variable(variable)))?;
        let tail = self.join(parts, &[])?;
        // With the variable's own reference gone, the text is usually unshared.
        *self.slot(variable) = Value::Unset;
        let mut text = start;
        Rc::make_mut(&mut text).extend(tail);
        *self.slot(variable) = Value::Text(text.clone());
        Ok(Value::Text(text))
    }

    pub fn subscript(&mut self, subscripts: &[Expr]) -> Run<Text> {
        match subscripts {
            [only] => self.text(only),
            _ => Ok(Rc::new(
                self.join(subscripts, &self.special_text(Special::SUBSEP)?)?,
            )),
        }
    }

    pub fn array(&mut self, place: &Place) -> Run<Array> {
        Ok(match self.locate(place)? {
            Location::Variable(variable) => as_array(self.slot(variable)),
            Location::Element(outer, key) => as_array(outer.borrow_mut().entry(key).or_default()),
            Location::Field(_) => Err(anyhow!("attempt to use a field as an array")),
        }?)
    }

    pub fn locate(&mut self, place: &Place) -> Run<Location> {
        Ok(match place {
            Place::Variable(variable) => Location::Variable(*variable),
            Place::Field(index) => match self.number(index)? {
                index if index > -1.0 => Location::Field(index as usize),
                index => Err(anyhow!("attempt to access field {index}"))?,
            },
            Place::Element(array, subscripts) => {
                let key = self.subscript(subscripts)?;
                Location::Element(self.array(array)?, key)
            }
        })
    }

    pub fn load(&mut self, location: &Location) -> Run<Value> {
        Ok(match location {
            Location::Variable(variable) => self.variable(*variable),
            Location::Field(0) => Value::Input(self.line()?),
            Location::Field(number) => self.record.field(number - 1),
            Location::Element(array, key) => {
                array.borrow_mut().entry(key.clone()).or_default().clone()
            }
        })
    }

    pub fn store(&mut self, location: Location, value: Value) -> Run<()> {
        match location {
            Location::Variable(variable) => self.set_variable(variable, value)?,
            Location::Field(0) => self.record.set(&self.to_text(value)?, &self.splitter),
            Location::Field(number) if number as f64 > MOST_FIELDS => {
                Err(anyhow!("attempt to set field {number}"))?
            }
            Location::Field(number) => self.record.set_field(number - 1, value),
            Location::Element(array, key) => drop(array.borrow_mut().insert(key, value)),
        }
        Ok(())
    }

    /// Returns the old and the new value.
    fn update(&mut self, place: &Place, operator: Operator, operand: f64) -> Run<(f64, f64)> {
        let location = self.locate(place)?;
        let old = self.load(&location)?.number();
        let new = calculate(old, operator, operand)?;
        self.store(location, Value::Number(new))?;
        Ok((old, new))
    }

    fn call(&mut self, function: usize, arguments: &[Expr]) -> Run<Value> {
        let function = self.program.function(function)?;
        let frame = self.locals.len();
        // Unset arguments may become arrays, which the caller must then see.
        let mut unset = Vec::new();
        for (index, argument) in arguments.iter().enumerate() {
            let value = match argument {
                Expr::Place(place) => {
                    let location = self.locate(place)?;
                    let value = self.load(&location)?;
                    if matches!(value, Value::Unset) {
                        unset.push((index, location));
                    }
                    value
                }
                _ => self.evaluate(argument)?,
            };
            self.locals.push(value);
        }
        self.locals
            .resize(frame + function.parameters, Value::Unset);
        let caller = std::mem::replace(&mut self.frame, frame);
        let flow = self.execute(&function.body);
        self.frame = caller;
        for (index, location) in unset {
            if let array @ Value::Array(_) = std::mem::take(&mut self.locals[frame + index]) {
                self.store(location, array)?;
            }
        }
        self.locals.truncate(frame);
        Ok(if let Flow::Return(value) = flow? {
            value
        } else {
            Value::Unset
        })
    }

    #[inline(never)]
    fn getline(&mut self, source: &Source, target: Option<&Place>) -> Run<f64> {
        let has_read = match source {
            Source::Main => self.read_main_input()?,
            Source::Command(script) => {
                let script = self.name(script)?;
                self.separator
                    .read(self.redirections.command(&script)?, &mut self.raw)?
            }
            Source::File(path) => {
                let path = self.name(path)?;
                match self.redirections.file(&path) {
                    Ok(input) => self.separator.read(input, &mut self.raw)?,
                    Err(error) => {
                        *self.special(Special::ERRNO) =
                            Value::text(crate::common::stderr::plain(error));
                        return Ok(-1.0);
                    }
                }
            }
        };
        if has_read {
            self.note_terminator();
            let record = Value::input(&self.raw.text[..]);
            let location = target.map_or(Ok(Location::Field(0)), |place| self.locate(place))?;
            self.store(location, record)?;
        }
        Ok(u8::from(has_read).into())
    }
}
