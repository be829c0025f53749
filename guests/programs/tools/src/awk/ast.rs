//! A parsed program. Variables are numbered, so that running it looks up no names.

use anyhow::{Context, Result, ensure};

use super::value::Value;

macro_rules! special_variables {
    ($($name:ident)*) => {
        /// The first globals.
        #[derive(Clone, Copy, PartialEq)]
        #[allow(clippy::upper_case_acronyms, reason = "these are their names in awk")]
        pub enum Special { $($name),* }
        pub const SPECIALS: &[(Special, &str)] = &[$((Special::$name, stringify!($name))),*];
    };
}

special_variables!(NF NR FNR FS OFS RS ORS RT SUBSEP CONVFMT OFMT FILENAME RSTART RLENGTH ARGC ARGV
    ARGIND ENVIRON PROCINFO IGNORECASE FPAT FIELDWIDTHS ERRNO);

#[derive(Default)]
pub struct Program {
    pub begin: Vec<Statement>,
    pub end: Vec<Statement>,
    pub begin_file: Vec<Statement>,
    pub end_file: Vec<Statement>,
    pub reads_input: bool,
    pub rules: Vec<Rule>,
    pub functions: Vec<(String, Option<Function>)>,
    pub globals: Vec<String>,
    pub regexes: Vec<Vec<u8>>,
    /// Each call's function and number of arguments.
    pub calls: Vec<(usize, usize)>,
}

impl Program {
    pub fn function(&self, index: usize) -> Result<&Function> {
        let (name, function) = &self.functions[index];
        function
            .as_ref()
            .with_context(|| format!("function `{name}' not defined"))
    }

    /// Finds bad calls before the program has had any effect.
    pub fn check_calls(&self) -> Result<()> {
        for &(index, count) in &self.calls {
            let name = &self.functions[index].0;
            ensure!(
                count <= self.function(index)?.parameters,
                "function `{name}' called with more arguments than declared"
            );
        }
        Ok(())
    }
}

pub struct Function {
    pub parameters: usize,
    pub body: Statement,
}

pub struct Rule {
    pub first: Option<Expr>,
    pub last: Option<Expr>,
    pub action: Statement,
}

pub enum Statement {
    Block(Vec<Statement>),
    Expr(Expr),
    Print {
        is_formatted: bool,
        values: Vec<Expr>,
        to: Option<(Redirection, Expr)>,
    },
    If(Expr, Box<Statement>, Option<Box<Statement>>),
    /// `while`, `do` and `for`.
    Loop {
        tests_first: bool,
        condition: Option<Expr>,
        step: Option<Expr>,
        body: Box<Statement>,
    },
    ForIn {
        key: Place,
        array: Place,
        body: Box<Statement>,
    },
    /// The default case has no label.
    Switch(Expr, Vec<(Option<Expr>, Statement)>),
    Delete(Place),
    Next,
    NextFile,
    Break,
    Continue,
    Exit(Option<Expr>),
    Return(Option<Expr>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Redirection {
    Truncate,
    Append,
    Pipe,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Variable {
    Global(usize),
    Local(usize),
}

pub enum Place {
    Variable(Variable),
    Field(Box<Expr>),
    Element(Box<Place>, Vec<Expr>),
}

pub enum Expr {
    Constant(Value),
    Regex(usize),
    Place(Place),
    /// `(a, b)`, which only `in` and `print` take.
    List(Vec<Expr>),
    Assign(Place, Box<Expr>),
    Update(Place, Operator, Box<Expr>),
    /// `v = v a b`, which need not copy `v`.
    Append(Variable, Vec<Expr>),
    PostIncrement(Place, f64),
    Arithmetic(Box<Expr>, Operator, Box<Expr>),
    /// True for any of the orders that are set: less, equal, greater.
    Compare(Box<Expr>, [bool; 3], Box<Expr>),
    Matches(Box<Expr>, Box<Expr>),
    Concatenate(Vec<Expr>),
    In(Vec<Expr>, Place),
    Not(Box<Expr>),
    And(Box<Expr>, Box<Expr>),
    Or(Box<Expr>, Box<Expr>),
    Conditional(Box<[Expr; 3]>),
    Call(usize, Vec<Expr>),
    Builtin(Builtin, Vec<Expr>),
    Getline(Source, Option<Place>),
}

pub enum Source {
    Main,
    File(Box<Expr>),
    Command(Box<Expr>),
}

#[derive(Clone, Copy)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Power,
}

#[derive(Clone, Copy)]
pub enum Builtin {
    Math(fn(f64) -> f64),
    Bitwise(fn(u64, u64) -> u64),
    Asort,
    Asorti,
    Atan2,
    Close,
    Fflush,
    Gensub,
    Gsub,
    Index,
    IsArray,
    Length,
    Match,
    Mktime,
    Patsplit,
    Rand,
    Split,
    Sprintf,
    Srand,
    Strftime,
    Strtonum,
    Sub,
    Substr,
    System,
    Systime,
    ToLower,
    ToUpper,
    TypeOf,
}

impl Builtin {
    /// With the least and the most arguments that it takes.
    pub fn named(name: &str) -> Option<(Self, usize, usize)> {
        Some(match name {
            "and" => (Self::Bitwise(|a, b| a & b), 2, usize::MAX),
            "asort" => (Self::Asort, 1, 3),
            "asorti" => (Self::Asorti, 1, 3),
            "atan2" => (Self::Atan2, 2, 2),
            "close" => (Self::Close, 1, 1),
            "compl" => (Self::Math(|a| (!(a as u64) & ((1 << 53) - 1)) as f64), 1, 1),
            "cos" => (Self::Math(f64::cos), 1, 1),
            "exp" => (Self::Math(f64::exp), 1, 1),
            "fflush" => (Self::Fflush, 0, 1),
            "gensub" => (Self::Gensub, 3, 4),
            "gsub" => (Self::Gsub, 2, 3),
            "index" => (Self::Index, 2, 2),
            "int" => (Self::Math(f64::trunc), 1, 1),
            "isarray" => (Self::IsArray, 1, 1),
            "length" => (Self::Length, 0, 1),
            "log" => (Self::Math(f64::ln), 1, 1),
            "lshift" => (Self::Bitwise(|a, b| a.unbounded_shl(b as u32)), 2, 2),
            "match" => (Self::Match, 2, 3),
            "mktime" => (Self::Mktime, 1, 2),
            "or" => (Self::Bitwise(|a, b| a | b), 2, usize::MAX),
            "patsplit" => (Self::Patsplit, 2, 3),
            "rand" => (Self::Rand, 0, 0),
            "rshift" => (Self::Bitwise(|a, b| a.unbounded_shr(b as u32)), 2, 2),
            "sin" => (Self::Math(f64::sin), 1, 1),
            "split" => (Self::Split, 2, 4),
            "sprintf" => (Self::Sprintf, 1, usize::MAX),
            "sqrt" => (Self::Math(f64::sqrt), 1, 1),
            "srand" => (Self::Srand, 0, 1),
            "strftime" => (Self::Strftime, 0, 3),
            "strtonum" => (Self::Strtonum, 1, 1),
            "sub" => (Self::Sub, 2, 3),
            "substr" => (Self::Substr, 2, 3),
            "system" => (Self::System, 1, 1),
            "systime" => (Self::Systime, 0, 0),
            "tolower" => (Self::ToLower, 1, 1),
            "toupper" => (Self::ToUpper, 1, 1),
            "typeof" => (Self::TypeOf, 1, 1),
            "xor" => (Self::Bitwise(|a, b| a ^ b), 2, usize::MAX),
            _ => return None,
        })
    }
}
