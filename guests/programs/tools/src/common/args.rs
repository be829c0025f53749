//! Command lines, read as GNU's `getopt_long` reads them.

use std::str::FromStr;

use anyhow::{Result, anyhow};
use lexopt::{Arg, Parser, ValueExt};

pub fn parser(args: Vec<String>) -> Parser {
    let mut parser = Parser::from_args(args);
    // `-F=` has the value "=".
    parser.set_short_equals(false);
    parser
}

pub fn unsupported(arg: Arg<'_>) -> anyhow::Error {
    match arg {
        Arg::Short(letter) => anyhow!("unsupported option '-{letter}'"),
        Arg::Long(name) => anyhow!("unsupported option '--{name}'"),
        Arg::Value(value) => anyhow!("extra operand '{}'", value.display()),
    }
}

pub fn number<T: FromStr>(text: &str) -> Result<T> {
    text.parse().map_err(|_| anyhow!("invalid number '{text}'"))
}

pub trait Values {
    fn text(&mut self) -> Result<String>;
    fn attached_text(&mut self) -> Result<Option<String>>;

    fn number<T: FromStr>(&mut self) -> Result<T> {
        number(&self.text()?)
    }

    /// Whether `--color[=WHEN]` asks for colour. A guest's stdout is never a terminal.
    fn wants_color(&mut self) -> Result<bool> {
        match self.attached_text()?.as_deref() {
            None | Some("auto" | "tty" | "if-tty" | "never" | "no" | "none") => Ok(false),
            Some("always" | "yes" | "force") => Ok(true),
            Some(other) => Err(anyhow!("invalid argument '{other}' for '--color'")),
        }
    }
}

impl Values for Parser {
    fn text(&mut self) -> Result<String> {
        Ok(self.value()?.string()?)
    }

    fn attached_text(&mut self) -> Result<Option<String>> {
        Ok(self.optional_value().map(ValueExt::string).transpose()?)
    }
}
