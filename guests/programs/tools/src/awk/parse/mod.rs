//! Parses rules, functions and statements.

mod expression;

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};

use super::ast::{
    Expr, Function, Place, Program, Redirection, Rule, SPECIALS, Statement, Variable,
};
use super::lex::Token::{self, Symbol};
use super::lex::{position, tokens};

/// Keeps the parser, and what runs its result, within the stack.
const MOST_NESTING: usize = 150;
/// Each operator in a chain such as `a + b + c` makes the tree deeper too.
const MOST_CHAINED: usize = 5000;

pub fn parse(source: &[u8]) -> Result<Program> {
    let globals = SPECIALS.iter().map(|&(_, name)| name.to_owned()).collect();
    let mut parser = Parser {
        tokens: tokens(source)?,
        at: 0,
        program: Program {
            globals,
            ..Program::default()
        },
        parameters: None,
        in_print: false,
        loops: 0,
        nesting: 0,
        chained: 0,
        globals: (SPECIALS.iter().map(|&(_, name)| name).zip(0..)).collect(),
        functions: HashMap::new(),
    };
    parser
        .items()
        .with_context(|| position(source, parser.tokens[parser.at].1))?;
    Ok(parser.program)
}

struct Parser<'a> {
    tokens: Vec<(Token<'a>, usize)>,
    at: usize,
    program: Program,
    /// Those of the function being parsed.
    parameters: Option<Vec<&'a str>>,
    /// Whether `>` and `|` would redirect.
    in_print: bool,
    loops: usize,
    nesting: usize,
    /// The operators in chains, since the statement or pattern began.
    chained: usize,
    globals: HashMap<&'a str, usize>,
    functions: HashMap<&'a str, usize>,
}

impl<'a> Parser<'a> {
    fn ahead(&self, distance: usize) -> Token<'a> {
        self.tokens
            .get(self.at + distance)
            .map_or(Token::End, |&(token, _)| token)
    }

    fn peek(&self) -> Token<'a> {
        self.ahead(0)
    }

    fn eat(&mut self, symbol: &'static str) -> bool {
        let is_next = self.peek() == Symbol(symbol);
        self.at += usize::from(is_next);
        is_next
    }

    fn expect(&mut self, symbol: &'static str) -> Result<()> {
        ensure!(self.eat(symbol), "syntax error: expected `{symbol}'");
        Ok(())
    }

    fn name(&mut self) -> Result<&'a str> {
        let (Token::Name(name) | Token::Call(name)) = self.peek() else {
            bail!("syntax error: expected a name")
        };
        self.at += 1;
        Ok(name)
    }

    fn skip_newlines(&mut self) {
        while self.eat("\n") {}
    }

    fn skip_terminators(&mut self) {
        while self.eat("\n") || self.eat(";") {}
    }

    fn is_at_statement_end(&self) -> bool {
        matches!(self.peek(), Symbol(";" | "\n" | "}") | Token::End)
    }

    fn nested<T>(&mut self, parse: fn(&mut Self) -> Result<T>) -> Result<T> {
        ensure!(
            self.nesting < MOST_NESTING,
            "the program is nested too deeply"
        );
        self.nesting += 1;
        let parsed = parse(self);
        self.nesting -= 1;
        parsed
    }

    fn chain(&mut self) -> Result<()> {
        self.chained += 1;
        ensure!(
            self.chained <= MOST_CHAINED,
            "a statement has more than {MOST_CHAINED} operators"
        );
        Ok(())
    }

    fn variable(&mut self, name: &'a str) -> Variable {
        if let Some(index) = self
            .parameters
            .iter()
            .flatten()
            .position(|&known| known == name)
        {
            return Variable::Local(index);
        }
        let globals = &mut self.program.globals;
        Variable::Global(*self.globals.entry(name).or_insert_with(|| {
            globals.push(name.to_owned());
            globals.len() - 1
        }))
    }

    fn function_index(&mut self, name: &'a str) -> usize {
        let functions = &mut self.program.functions;
        *self.functions.entry(name).or_insert_with(|| {
            functions.push((name.to_owned(), None));
            functions.len() - 1
        })
    }

    fn items(&mut self) -> Result<()> {
        loop {
            self.skip_terminators();
            match self.peek() {
                Token::End => return Ok(()),
                Symbol("function" | "func") => self.function()?,
                Symbol(when @ ("BEGIN" | "END" | "BEGINFILE" | "ENDFILE")) => {
                    self.at += 1;
                    self.program.reads_input |= when != "BEGIN";
                    let action = self.block()?;
                    match when {
                        "BEGIN" => self.program.begin.push(action),
                        "END" => self.program.end.push(action),
                        "BEGINFILE" => self.program.begin_file.push(action),
                        _ => self.program.end_file.push(action),
                    }
                }
                _ => self.rule()?,
            }
        }
    }

    fn rule(&mut self) -> Result<()> {
        self.chained = 0;
        let first = (self.peek() != Symbol("{"))
            .then(|| self.expression())
            .transpose()?;
        let last = self.eat(",").then(|| self.expression()).transpose()?;
        let action = match self.peek() {
            Symbol("{") => self.block()?,
            Symbol(";" | "\n") | Token::End => Statement::Print {
                is_formatted: false,
                values: Vec::new(),
                to: None,
            },
            _ => bail!("syntax error"),
        };
        self.program.reads_input = true;
        self.program.rules.push(Rule {
            first,
            last,
            action,
        });
        Ok(())
    }

    fn function(&mut self) -> Result<()> {
        self.at += 1;
        let name = self.name()?;
        ensure!(
            super::ast::Builtin::named(name).is_none(),
            "`{name}' is a built-in function, it cannot be redefined"
        );
        self.expect("(")?;
        let mut parameters = Vec::new();
        while !self.eat(")") {
            if !parameters.is_empty() {
                self.expect(",")?;
            }
            parameters.push(self.name()?);
        }
        self.skip_newlines();
        let count = parameters.len();
        self.parameters = Some(parameters);
        let function = Function {
            parameters: count,
            body: self.block()?,
        };
        self.parameters = None;
        let index = self.function_index(name);
        ensure!(
            self.program.functions[index].1.replace(function).is_none(),
            "function name `{name}' previously defined"
        );
        Ok(())
    }

    fn block(&mut self) -> Result<Statement> {
        self.expect("{")?;
        let block = self.statements()?;
        self.expect("}")?;
        Ok(block)
    }

    fn statements(&mut self) -> Result<Statement> {
        let mut statements = Vec::new();
        loop {
            self.skip_terminators();
            if matches!(self.peek(), Symbol("}" | "case" | "default") | Token::End) {
                return Ok(Statement::Block(statements));
            }
            statements.push(self.nested(Self::statement)?);
        }
    }

    fn body(&mut self) -> Result<Box<Statement>> {
        self.skip_newlines();
        self.nested(Self::statement).map(Box::new)
    }

    fn loop_body(&mut self) -> Result<Box<Statement>> {
        self.loops += 1;
        let body = self.body();
        self.loops -= 1;
        body
    }

    fn condition(&mut self) -> Result<Expr> {
        self.expect("(")?;
        let condition = self.expression()?;
        self.expect(")")?;
        Ok(condition)
    }

    fn statement(&mut self) -> Result<Statement> {
        self.chained = 0;
        if self.peek() == Symbol("{") {
            self.block()
        } else if self.eat(";") {
            Ok(Statement::Block(Vec::new()))
        } else if self.eat("if") {
            let (condition, then) = (self.condition()?, self.body()?);
            self.skip_terminators();
            Ok(Statement::If(
                condition,
                then,
                self.eat("else").then(|| self.body()).transpose()?,
            ))
        } else if self.eat("while") {
            Ok(Statement::Loop {
                tests_first: true,
                condition: Some(self.condition()?),
                step: None,
                body: self.loop_body()?,
            })
        } else if self.eat("for") {
            self.for_loop()
        } else if self.eat("switch") {
            self.switch()
        } else {
            let statement = self.simple_statement()?;
            ensure!(self.is_at_statement_end(), "syntax error");
            Ok(statement)
        }
    }

    fn simple_statement(&mut self) -> Result<Statement> {
        let Symbol(
            keyword @ ("do" | "print" | "printf" | "delete" | "next" | "nextfile" | "break"
            | "continue" | "exit" | "return"),
        ) = self.peek()
        else {
            return self.expression().map(Statement::Expr);
        };
        self.at += 1;
        Ok(match keyword {
            "do" => {
                let body = self.loop_body()?;
                self.skip_terminators();
                self.expect("while")?;
                Statement::Loop {
                    tests_first: false,
                    condition: Some(self.condition()?),
                    step: None,
                    body,
                }
            }
            "print" | "printf" => self.print(keyword == "printf")?,
            "delete" => Statement::Delete(self.named_place()?),
            "next" => Statement::Next,
            "nextfile" => Statement::NextFile,
            "break" | "continue" if self.loops == 0 => {
                bail!("`{keyword}' is not allowed outside a loop")
            }
            "break" => Statement::Break,
            "continue" => Statement::Continue,
            "return" if self.parameters.is_none() => {
                bail!("`return' used outside function context")
            }
            _ => {
                let value = (!self.is_at_statement_end())
                    .then(|| self.expression())
                    .transpose()?;
                if keyword == "exit" {
                    Statement::Exit(value)
                } else {
                    Statement::Return(value)
                }
            }
        })
    }

    fn for_loop(&mut self) -> Result<Statement> {
        self.expect("(")?;
        if let (Token::Name(key), Symbol("in")) = (self.peek(), self.ahead(1)) {
            self.at += 2;
            let (key, array) = (Place::Variable(self.variable(key)), self.named_place()?);
            self.expect(")")?;
            return Ok(Statement::ForIn {
                key,
                array,
                body: self.loop_body()?,
            });
        }
        let mut clause = |end| -> Result<_> {
            self.skip_newlines();
            let expression = (self.peek() != Symbol(end))
                .then(|| self.expression())
                .transpose()?;
            self.expect(end)?;
            Ok(expression)
        };
        let (start, condition, step) = (clause(";")?, clause(";")?, clause(")")?);
        let repeat = Statement::Loop {
            tests_first: true,
            condition,
            step,
            body: self.loop_body()?,
        };
        Ok(Statement::Block(
            start
                .map(Statement::Expr)
                .into_iter()
                .chain([repeat])
                .collect(),
        ))
    }

    fn switch(&mut self) -> Result<Statement> {
        let subject = self.condition()?;
        self.skip_newlines();
        self.expect("{")?;
        self.loops += 1;
        let mut cases = Vec::new();
        while !self.eat("}") {
            let label = if self.eat("default") {
                None
            } else {
                Some(self.expect("case").and_then(|()| self.expression())?)
            };
            self.expect(":")?;
            cases.push((label, self.statements()?));
        }
        self.loops -= 1;
        Ok(Statement::Switch(subject, cases))
    }

    fn print(&mut self, is_formatted: bool) -> Result<Statement> {
        let is_bare = self.is_at_statement_end() || matches!(self.peek(), Symbol(">" | ">>" | "|"));
        self.in_print = true;
        let mut values = if is_bare { Vec::new() } else { self.list()? };
        if let [Expr::List(list)] = values.as_mut_slice() {
            values = std::mem::take(list);
        }
        let redirections = [
            (">", Redirection::Truncate),
            (">>", Redirection::Append),
            ("|", Redirection::Pipe),
        ];
        let to = match redirections
            .into_iter()
            .find(|(symbol, _)| self.eat(symbol))
        {
            Some((_, redirection)) => Some((redirection, self.concatenation()?)),
            None => None,
        };
        self.in_print = false;
        ensure!(!is_formatted || !values.is_empty(), "printf: no arguments");
        Ok(Statement::Print {
            is_formatted,
            values,
            to,
        })
    }
}
