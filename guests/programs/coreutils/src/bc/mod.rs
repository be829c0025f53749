//! `bc` as a calculator: expressions and variables, without control flow.

mod number;

use std::collections::BTreeMap;
use std::io::BufRead;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, Num, ToPrimitive, Zero};
use uucore::error::UResult;

use crate::cli::{Arguments, fail, open};

/// With how tightly each binds. Longer ones come before their prefixes.
const OPERATORS: [(&str, u8); 14] = [
    ("||", 1),
    ("&&", 2),
    ("<=", 3),
    (">=", 3),
    ("==", 3),
    ("!=", 3),
    ("<", 3),
    (">", 3),
    ("+", 4),
    ("-", 4),
    ("*", 5),
    ("/", 5),
    ("%", 5),
    ("^", 6),
];
const UNSUPPORTED: [&str; 7] = ["define", "for", "halt", "if", "last", "print", "while"];
const MAX_NESTING: usize = 200;
const DEFAULT_LINE_LENGTH: usize = 70;

struct Statement<'a> {
    rest: &'a str,
    variables: &'a mut BTreeMap<String, BigDecimal>,
    depth: usize,
}

impl<'a> Statement<'a> {
    fn setting(&self, name: &str, range: std::ops::RangeInclusive<i64>) -> Result<i64, String> {
        let value = self.variables[name]
            .to_i64()
            .filter(|value| range.contains(value));
        value.ok_or_else(|| format!("{name} must be from {} to {}", range.start(), range.end()))
    }

    fn scale(&self) -> Result<i64, String> {
        self.setting("scale", 0..=number::MAX_DIGITS)
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest
            .trim_start()
            .strip_prefix(token)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    fn take(&mut self, test: fn(char) -> bool) -> &'a str {
        let text = self.rest.trim_start();
        self.rest = text.trim_start_matches(test);
        &text[..text.len() - self.rest.len()]
    }

    fn name(&mut self) -> &'a str {
        self.take(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_')
    }

    fn syntax_error<T>(&self) -> Result<T, String> {
        Err(format!(
            "syntax error or unsupported statement at '{}'",
            self.rest.trim()
        ))
    }

    /// What it prints, if it is no assignment.
    fn run(&mut self) -> Result<Option<String>, String> {
        let (whole, name) = (self.rest, self.name());
        let operator = ["+", "-", "*", "/", "%", "^"]
            .into_iter()
            .find(|operator| self.eat(operator));
        let assigns =
            name.starts_with(|c: char| c.is_ascii_lowercase()) && !self.eat("==") && self.eat("=");
        if !assigns {
            self.rest = whole;
        }
        let mut value = self.expression(0)?;
        if !self.rest.trim().is_empty() {
            return self.syntax_error();
        }
        if !assigns {
            return number::format(&value, self.setting("obase", 2..=16)? as u32).map(Some);
        }
        if let Some(operator) = operator {
            let old = self.variables.get(name).cloned().unwrap_or_default();
            value = number::apply(operator, &old, &value, self.scale()?)?;
        }
        self.variables.insert(name.into(), value);
        Ok(None)
    }

    fn expression(&mut self, above: u8) -> Result<BigDecimal, String> {
        self.depth += 1;
        if self.depth > MAX_NESTING {
            return Err("the expression is nested too deeply".into());
        }
        let mut left = self.operand()?;
        while let Some(&(operator, binding)) = OPERATORS
            .iter()
            .find(|(operator, binding)| *binding > above && self.eat(operator))
        {
            let right = self.expression(binding - u8::from(operator == "^"))?;
            left = number::apply(operator, &left, &right, self.scale()?)?;
        }
        self.depth -= 1;
        Ok(left)
    }

    fn group(&mut self) -> Result<BigDecimal, String> {
        let value = self.expression(0)?;
        if self.eat(")") {
            Ok(value)
        } else {
            self.syntax_error()
        }
    }

    fn operand(&mut self) -> Result<BigDecimal, String> {
        if self.eat("--") {
            return self.syntax_error();
        }
        if self.eat("-") {
            return Ok(-self.expression(u8::MAX)?);
        }
        if self.eat("!") {
            return Ok(u8::from(self.expression(2)?.is_zero()).into());
        }
        if self.eat("(") {
            return self.group();
        }
        let digits = self.take(|c| matches!(c, '0'..='9' | 'A'..='F' | '.'));
        if !digits.is_empty() {
            // A single digit means the same in every base, so that `ibase=A` always works.
            let base = if digits.len() == 1 {
                16
            } else {
                self.setting("ibase", 2..=16)?
            };
            let (whole, fraction) = digits
                .split_once('.')
                .filter(|_| base == 10)
                .unwrap_or((digits, ""));
            let value = BigInt::from_str_radix(&[whole, fraction].concat(), base as u32);
            return value
                .map(|value| BigDecimal::new(value, fraction.len() as i64))
                .map_err(|_| format!("{digits}: not a number in base {base}"));
        }
        match self.name() {
            "" => self.syntax_error(),
            name if UNSUPPORTED.contains(&name) => {
                Err(format!("{name}: not supported: use awk or python3"))
            }
            name if self.eat("(") => number::call(name, &self.group()?, self.scale()?),
            name => Ok(self.variables.get(name).cloned().unwrap_or_default()),
        }
    }
}

pub fn run() -> UResult<()> {
    let arguments = Arguments::parse(&["l,mathlib", "q,quiet"], 1);
    let scale = if arguments.has("mathlib") { 20 } else { 0 };
    let mut variables = BTreeMap::from(
        [("scale", scale), ("ibase", 10), ("obase", 10)]
            .map(|(name, value)| (name.into(), value.into())),
    );
    // The length counts a backslash and a newline, and 0 means no limit.
    let length = std::env::var("BC_LINE_LENGTH")
        .ok()
        .and_then(|text| text.parse().ok());
    let width = length
        .unwrap_or(DEFAULT_LINE_LENGTH)
        .checked_sub(2)
        .filter(|&width| width > 0);
    for path in arguments.operands().into_iter().chain(["-"]) {
        for line in open(path)?.lines() {
            for rest in line?
                .split('#')
                .take(1)
                .flat_map(|code| code.split(';'))
                .filter(|rest| !rest.trim().is_empty())
            {
                if rest.trim() == "quit" {
                    return Ok(());
                }
                if let Some(text) = (Statement {
                    rest,
                    variables: &mut variables,
                    depth: 0,
                })
                .run()
                .or_else(fail)?
                {
                    let rows: Vec<_> = text
                        .as_bytes()
                        .chunks(width.unwrap_or(usize::MAX))
                        .map(String::from_utf8_lossy)
                        .collect();
                    println!("{}", rows.join("\\\n"));
                }
            }
        }
    }
    Ok(())
}
