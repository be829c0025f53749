//! Parses expressions, from the loosest operator to the tightest.

use anyhow::{Result, bail, ensure};

use super::Parser;
use crate::awk::ast::{Builtin, Expr, Operator, Place, SPECIALS, Source, Variable};
use crate::awk::lex::Token::{self, Symbol};
use crate::awk::lex::string_value;
use crate::awk::value::Value;

fn constant(number: f64) -> Box<Expr> {
    Box::new(Expr::Constant(Value::Number(number)))
}

fn operator(symbol: &str) -> Operator {
    match symbol.as_bytes()[0] {
        b'+' => Operator::Add,
        b'-' => Operator::Subtract,
        b'*' => Operator::Multiply,
        b'/' => Operator::Divide,
        b'%' => Operator::Remainder,
        _ => Operator::Power,
    }
}

fn assignment(place: Place, value: Expr) -> Expr {
    match (place, value) {
        (Place::Variable(variable), Expr::Concatenate(mut parts))
            if matches!(parts[0], Expr::Place(Place::Variable(first)) if first == variable)
                && !matches!(variable, Variable::Global(index) if index < SPECIALS.len()) =>
        {
            Expr::Append(variable, parts.split_off(1))
        }
        (place, value) => Expr::Assign(place, Box::new(value)),
    }
}

impl<'a> Parser<'a> {
    pub(super) fn list(&mut self) -> Result<Vec<Expr>> {
        let mut list = vec![self.expression()?];
        while self.eat(",") {
            list.push(self.expression()?);
        }
        Ok(list)
    }

    /// A list up to `close`, inside which `>` compares again.
    fn enclosed(&mut self, close: &'static str) -> Result<Vec<Expr>> {
        let in_print = std::mem::take(&mut self.in_print);
        let list = self.list()?;
        self.in_print = in_print;
        self.expect(close)?;
        Ok(list)
    }

    pub(super) fn expression(&mut self) -> Result<Expr> {
        let condition = self.or()?;
        if !self.eat("?") {
            return Ok(condition);
        }
        let then = self.nested(Self::expression)?;
        self.expect(":")?;
        Ok(Expr::Conditional(Box::new([
            condition,
            then,
            self.nested(Self::expression)?,
        ])))
    }

    fn or(&mut self) -> Result<Expr> {
        let mut left = self.and()?;
        while self.eat("||") {
            self.chain()?;
            left = Expr::Or(Box::new(left), Box::new(self.and()?));
        }
        Ok(left)
    }

    fn and(&mut self) -> Result<Expr> {
        let mut left = self.comparison()?;
        while self.eat("&&") {
            self.chain()?;
            left = Expr::And(Box::new(left), Box::new(self.comparison()?));
        }
        Ok(left)
    }

    /// Parses comparisons, and also `in` and `~`, which bind more loosely.
    fn comparison(&mut self) -> Result<Expr> {
        let mut left = self.piped()?;
        while let Symbol(symbol) = self.peek() {
            let orders = match symbol {
                "<" => Some([true, false, false]),
                "<=" => Some([true, true, false]),
                "==" => Some([false, true, false]),
                "!=" => Some([true, false, true]),
                ">=" => Some([false, true, true]),
                ">" if !self.in_print => Some([false, false, true]),
                "~" | "!~" | "in" => None,
                _ => break,
            };
            self.chain()?;
            self.at += 1;
            left = match (orders, symbol, left) {
                (Some(orders), _, left) => {
                    Expr::Compare(Box::new(left), orders, Box::new(self.piped()?))
                }
                (_, "in", Expr::List(subscripts)) => Expr::In(subscripts, self.named_place()?),
                (_, "in", subscript) => Expr::In(vec![subscript], self.named_place()?),
                (_, _, left) => {
                    let matches = Expr::Matches(Box::new(left), Box::new(self.piped()?));
                    if symbol == "~" {
                        matches
                    } else {
                        Expr::Not(Box::new(matches))
                    }
                }
            };
        }
        Ok(left)
    }

    fn piped(&mut self) -> Result<Expr> {
        let mut left = self.concatenation()?;
        while self.peek() == Symbol("|") && self.ahead(1) == Symbol("getline") {
            self.chain()?;
            self.at += 2;
            left = Expr::Getline(Source::Command(Box::new(left)), self.getline_target()?);
        }
        Ok(left)
    }

    pub(super) fn concatenation(&mut self) -> Result<Expr> {
        let mut parts = vec![self.sum()?];
        while !matches!(self.peek(), Symbol(_) | Token::End)
            || matches!(self.peek(), Symbol("$" | "(" | "!" | "++" | "--"))
        {
            parts.push(self.sum()?);
        }
        Ok(if parts.len() == 1 {
            parts.remove(0)
        } else {
            Expr::Concatenate(parts)
        })
    }

    fn sum(&mut self) -> Result<Expr> {
        let mut left = self.product()?;
        while let Symbol(symbol @ ("+" | "-")) = self.peek() {
            self.chain()?;
            self.at += 1;
            left = Expr::Arithmetic(Box::new(left), operator(symbol), Box::new(self.product()?));
        }
        Ok(left)
    }

    fn product(&mut self) -> Result<Expr> {
        let mut left = self.nested(Self::unary)?;
        while let Symbol(symbol @ ("*" | "/" | "%")) = self.peek() {
            self.chain()?;
            self.at += 1;
            left = Expr::Arithmetic(
                Box::new(left),
                operator(symbol),
                Box::new(self.nested(Self::unary)?),
            );
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Expr> {
        if let Symbol(symbol @ ("!" | "-" | "+")) = self.peek() {
            self.at += 1;
            let operand = Box::new(self.nested(Self::unary)?);
            return Ok(match symbol {
                "!" => Expr::Not(operand),
                "-" => Expr::Arithmetic(constant(-1.0), Operator::Multiply, operand),
                _ => Expr::Arithmetic(constant(1.0), Operator::Multiply, operand),
            });
        }
        let base = self.postfix()?;
        if !self.eat("^") {
            return Ok(base);
        }
        Ok(Expr::Arithmetic(
            Box::new(base),
            Operator::Power,
            Box::new(self.nested(Self::unary)?),
        ))
    }

    /// An assignment is taken here, so that `a && b = c` assigns to `b`.
    fn postfix(&mut self) -> Result<Expr> {
        let is_parenthesised = self.peek() == Symbol("(");
        match (self.primary()?, self.peek()) {
            (
                Expr::Place(place),
                Symbol(symbol @ ("++" | "--" | "=" | "+=" | "-=" | "*=" | "/=" | "%=" | "^=")),
            ) if !is_parenthesised => {
                self.at += 1;
                Ok(match symbol {
                    "++" => Expr::PostIncrement(place, 1.0),
                    "--" => Expr::PostIncrement(place, -1.0),
                    "=" => assignment(place, self.expression()?),
                    _ => Expr::Update(place, operator(symbol), Box::new(self.expression()?)),
                })
            }
            (primary, _) => Ok(primary),
        }
    }

    fn primary(&mut self) -> Result<Expr> {
        let token = self.peek();
        match token {
            Token::Name(name) | Token::Call(name) if Builtin::named(name).is_some() => {}
            Token::Name(_) => return self.named_place().map(Expr::Place),
            Symbol("(" | "$" | "++" | "--" | "getline") => {}
            Symbol(_) | Token::End => bail!("syntax error"),
            _ => {}
        }
        self.at += 1;
        Ok(match token {
            Token::Number(number) => *constant(number),
            Token::String(written) => Expr::Constant(Value::text(string_value(written))),
            Token::Regex(pattern) => {
                self.program.regexes.push(pattern.to_vec());
                Expr::Regex(self.program.regexes.len() - 1)
            }
            Token::Name(name) | Token::Call(name) => self.call(name)?,
            Symbol("(") => {
                let mut list = self.enclosed(")")?;
                if list.len() == 1 {
                    list.remove(0)
                } else {
                    Expr::List(list)
                }
            }
            Symbol("$") => {
                let is_signed = matches!(self.peek(), Symbol("-" | "+" | "!"));
                Expr::Place(Place::Field(Box::new(self.nested(if is_signed {
                    Self::unary
                } else {
                    Self::primary
                })?)))
            }
            Symbol(symbol @ ("++" | "--")) => {
                Expr::Update(self.place()?, operator(symbol), constant(1.0))
            }
            _ => {
                let target = self.getline_target()?;
                let source = if self.eat("<") {
                    Source::File(Box::new(self.nested(Self::primary)?))
                } else {
                    Source::Main
                };
                Expr::Getline(source, target)
            }
        })
    }

    fn place(&mut self) -> Result<Place> {
        match self.nested(Self::primary)? {
            Expr::Place(place) => Ok(place),
            _ => bail!("syntax error: expected a variable"),
        }
    }

    fn getline_target(&mut self) -> Result<Option<Place>> {
        matches!(self.peek(), Token::Name(_) | Symbol("$"))
            .then(|| self.place())
            .transpose()
    }

    pub(super) fn named_place(&mut self) -> Result<Place> {
        let name = self.name()?;
        ensure!(
            !matches!(name, "SYMTAB" | "FUNCTAB"),
            "`{name}' is not supported"
        );
        let mut place = Place::Variable(self.variable(name));
        while self.eat("[") {
            self.chain()?;
            place = Place::Element(Box::new(place), self.enclosed("]")?);
        }
        Ok(place)
    }

    fn call(&mut self, name: &'a str) -> Result<Expr> {
        let has_parentheses = self.eat("(");
        ensure!(
            has_parentheses || name == "length",
            "syntax error: `{name}' is a built-in function"
        );
        let arguments = if !has_parentheses || self.eat(")") {
            Vec::new()
        } else {
            self.enclosed(")")?
        };
        let count = arguments.len();
        if let Some((builtin, least, most)) = Builtin::named(name) {
            ensure!(
                (least..=most).contains(&count),
                "{count} is invalid as number of arguments for {name}"
            );
            return Ok(Expr::Builtin(builtin, arguments));
        }
        let index = self.function_index(name);
        self.program.calls.push((index, count));
        Ok(Expr::Call(index, arguments))
    }
}
