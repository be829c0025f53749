//! Evaluates arithmetic, which wraps at 64 bits.

use brush_parser::ast::{
    ArithmeticExpr as Expr, BinaryOperator as Binary, UnaryAssignmentOperator as Step,
    UnaryOperator as Unary,
};

use super::Cache;
use crate::state::options::Switch;
use crate::state::{Exec, Shell, Unwind};
use crate::syntax::arithmetic::{MAX_DEPTH, Parsed};

impl Parsed {
    fn apply(&self, operator: Binary, left: i64, right: i64) -> Exec<i64> {
        let error = |cause| Err(Unwind::Error(format!("{}: {cause}", self.source)));
        Ok(match operator {
            Binary::Divide | Binary::Modulo if right == 0 => return error("division by 0"),
            Binary::Power if right < 0 => return error("exponent less than 0"),
            Binary::Power => left.wrapping_pow(right.try_into().unwrap_or(u32::MAX)),
            Binary::Multiply => left.wrapping_mul(right),
            Binary::Divide => left.wrapping_div(right),
            Binary::Modulo => left.wrapping_rem(right),
            Binary::Add => left.wrapping_add(right),
            Binary::Subtract => left.wrapping_sub(right),
            Binary::ShiftLeft => left.wrapping_shl(right as u32),
            Binary::ShiftRight => left.wrapping_shr(right as u32),
            Binary::BitwiseAnd => left & right,
            Binary::BitwiseXor => left ^ right,
            Binary::BitwiseOr => left | right,
            Binary::LessThan => (left < right).into(),
            Binary::LessThanOrEqualTo => (left <= right).into(),
            Binary::GreaterThan => (left > right).into(),
            Binary::GreaterThanOrEqualTo => (left >= right).into(),
            Binary::Equals => (left == right).into(),
            Binary::NotEquals => (left != right).into(),
            Binary::LogicalAnd | Binary::LogicalOr => (right != 0).into(),
            Binary::Comma => right,
        })
    }
}

impl Shell {
    pub fn evaluate(&mut self, source: &str) -> Exec<i64> {
        thread_local!(static EXPRESSIONS: Cache<(), Parsed> = const { Cache::new() });
        let source = source.trim_matches([' ', '\t', '\n']);
        if source.is_empty() || source == "0" {
            return Ok(0);
        }
        if !source.trim_start_matches(['-', '+']).starts_with('0')
            && let Ok(number) = source.parse()
        {
            return Ok(number);
        }
        if self.arithmetic_depth == MAX_DEPTH {
            return Err(Unwind::Error(format!(
                "{source}: expression recursion level exceeded"
            )));
        }
        let parsed = EXPRESSIONS
            .with(|cache| cache.get(source, (), || Parsed::new(source).map_err(Unwind::Error)))?;
        self.arithmetic_depth += 1;
        let value = self.compute(&parsed, &parsed.expression);
        self.arithmetic_depth -= 1;
        value
    }

    fn compute(&mut self, parsed: &Parsed, expression: &Expr) -> Exec<i64> {
        match expression {
            Expr::Literal(number) => Ok(*number),
            Expr::Reference(target) => self.load(parsed.place(target)),
            Expr::UnaryOp(operator, operand) => {
                self.compute(parsed, operand).map(|value| match operator {
                    Unary::UnaryPlus => value,
                    Unary::UnaryMinus => value.wrapping_neg(),
                    Unary::BitwiseNot => !value,
                    Unary::LogicalNot => (value == 0).into(),
                })
            }
            Expr::BinaryOp(operator, left, right) => {
                match (operator, self.compute(parsed, left)?) {
                    (Binary::LogicalAnd, 0) => Ok(0),
                    (Binary::LogicalOr, left) if left != 0 => Ok(1),
                    (_, left) => parsed.apply(*operator, left, self.compute(parsed, right)?),
                }
            }
            Expr::Conditional(condition, then, otherwise) => {
                match self.compute(parsed, condition)? {
                    0 => self.compute(parsed, otherwise),
                    _ => self.compute(parsed, then),
                }
            }
            Expr::Assignment(target, value) => {
                let value = self.compute(parsed, value)?;
                let (name, subscript) = parsed.place(target);
                self.assign(name, subscript, &value.to_string(), false)
                    .map(|()| value)
            }
            Expr::BinaryAssignment(operator, target, value) => {
                let right = self.compute(parsed, value)?;
                Ok(self
                    .update(parsed.place(target), &|old| {
                        parsed.apply(*operator, old, right)
                    })?
                    .1)
            }
            Expr::UnaryAssignment(step, target) => {
                let by = if matches!(step, Step::PrefixIncrement | Step::PostfixIncrement) {
                    1
                } else {
                    -1
                };
                let (old, new) =
                    self.update(parsed.place(target), &|old| Ok(old.wrapping_add(by)))?;
                Ok(
                    if matches!(step, Step::PostfixIncrement | Step::PostfixDecrement) {
                        old
                    } else {
                        new
                    },
                )
            }
        }
    }

    fn load(&mut self, (name, subscript): (&str, Option<&str>)) -> Exec<i64> {
        match self.element(name, subscript.unwrap_or("0"))? {
            Some(text) => self.evaluate(&text),
            None if self.has(Switch::NoUnset) && subscript.is_none() => {
                Err(Unwind::Fatal(format!("{name}: unbound variable")))
            }
            None => Ok(0),
        }
    }

    /// Returns the old value and the new. A subscript such as `i++` is evaluated once.
    fn update(
        &mut self,
        (name, subscript): (&str, Option<&str>),
        change: &dyn Fn(i64) -> Exec<i64>,
    ) -> Exec<(i64, i64)> {
        let key = subscript
            .map(|subscript| self.key(name, subscript))
            .transpose()?
            .map(|key| key.to_string());
        let old = self.load((name, key.as_deref()))?;
        let new = change(old)?;
        self.assign(name, key.as_deref(), &new.to_string(), false)?;
        Ok((old, new))
    }
}
