//! Parses arithmetic.

use brush_parser::ast::{ArithmeticExpr as Expr, ArithmeticTarget as Target};

/// Bounds parentheses, and variables that name variables.
pub const MAX_DEPTH: usize = 64;

/// Each operator makes the tree deeper.
const MAX_OPERATORS: usize = 15_000;
/// Right-associative operators, such as `=`, `?`, `**` and `!`, also make the parser recurse.
const MAX_RIGHT_OPERATORS: usize = 3000;

/// Refuses what could overflow the stack.
fn check_size(text: &str) -> Result<(), String> {
    let (mut operators, mut right_operators) = (0, 0);
    for between_operands in text.split(|c: char| c.is_alphanumeric() || "_()[]".contains(c)) {
        let symbols = between_operands
            .split_whitespace()
            .map(str::len)
            .sum::<usize>();
        let binary = between_operands.trim_start();
        let compares = ["==", "!=", "<=", ">="]
            .iter()
            .any(|test| binary.starts_with(test));
        let groups_right = binary.starts_with("**") || !compares && binary.contains(['=', '?']);
        // The first two symbols may be one binary operator, or an operator and a sign.
        let prefixes = symbols.saturating_sub(2);
        operators += symbols.min(1) + prefixes;
        right_operators += usize::from(groups_right) + prefixes;
    }
    if operators > MAX_OPERATORS || right_operators > MAX_RIGHT_OPERATORS {
        return Err("arithmetic has too many operators".into());
    }
    Ok(())
}

pub struct Parsed {
    pub expression: Expr,
    /// The text of each subscript. It may be an associative array's key and not an expression, so
    /// the tree holds only an index into this list.
    subscripts: Vec<String>,
    pub source: String,
}

impl Parsed {
    pub fn new(source: &str) -> Result<Self, String> {
        let (mut text, mut subscripts) = (String::new(), Vec::<String>::new());
        let (mut brackets, mut parentheses) = (0, 0_usize);
        for c in source.chars() {
            brackets -= i32::from(c == ']');
            match (subscripts.last_mut(), c) {
                (Some(subscript), _) if brackets > 0 => subscript.push(c),
                (_, '[') => {
                    text += &format!("[{}", subscripts.len());
                    subscripts.push(String::new());
                }
                // `-$x` gives `--1`, which is two signs.
                (_, '0'..='9') if text.ends_with("--") => {
                    text.replace_range(text.len() - 1.., &format!(" -{c}"))
                }
                _ => text.push(c),
            }
            brackets += i32::from(c == '[');
            parentheses =
                (parentheses + usize::from(c == '(')).saturating_sub(usize::from(c == ')'));
            if parentheses > MAX_DEPTH {
                return Err("arithmetic is nested too deeply".into());
            }
        }
        check_size(&text)?;
        let expression = brush_parser::arithmetic::parse(&text).map_err(|_| {
            let is_bad_octal =
                text.starts_with('0') && text.bytes().all(|byte| byte.is_ascii_digit());
            let cause = if is_bad_octal {
                "value too great for base"
            } else {
                "syntax error in expression"
            };
            format!("{source}: {cause}")
        })?;
        Ok(Self {
            expression,
            subscripts,
            source: source.into(),
        })
    }

    pub fn place<'a>(&'a self, target: &'a Target) -> (&'a str, Option<&'a str>) {
        match target {
            Target::Variable(name) => (name, None),
            Target::ArrayElement(name, index) => {
                let subscript = match **index {
                    Expr::Literal(index) => self.subscripts.get(index as usize),
                    _ => None,
                };
                let unquoted = |text: &'a String| {
                    text.strip_prefix('\'')
                        .and_then(|t| t.strip_suffix('\''))
                        .unwrap_or(text)
                };
                (name, subscript.map(unquoted))
            }
        }
    }
}
