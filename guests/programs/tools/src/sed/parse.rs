use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;

use super::script::{Action, Address, Command, Condition, Pattern, Script};
use super::substitute::{Replacement, Substitution};
use crate::common::regex::{self, Dialect, Regex, Syntax};
use crate::common::{args, text};

pub fn parse(source: &[u8], syntax: Syntax) -> Result<Script> {
    let mut parser = Parser {
        rest: source,
        syntax,
        script: Script {
            commands: Vec::new(),
            outputs: Vec::new(),
            inputs: Vec::new(),
        },
        open_blocks: Vec::new(),
        labels: HashMap::new(),
        jumps: Vec::new(),
    };
    parser
        .commands()
        .with_context(|| format!("script, char {}", source.len() - parser.rest.len()))?;
    let Parser {
        mut script,
        labels,
        jumps,
        ..
    } = parser;
    for (index, label) in jumps {
        let target = match labels.get(label) {
            Some(&target) => target,
            None if label.is_empty() => script.commands.len(),
            None => bail!("can't find label for jump to `{}'", label.as_bstr()),
        };
        if let Action::Jump { to, .. } = &mut script.commands[index].action {
            *to = target;
        }
    }
    Ok(script)
}

struct Parser<'a> {
    rest: &'a [u8],
    syntax: Syntax,
    script: Script,
    open_blocks: Vec<usize>,
    labels: HashMap<&'a [u8], usize>,
    jumps: Vec<(usize, &'a [u8])>,
}

impl<'a> Parser<'a> {
    fn next(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    fn eat(&mut self, byte: u8) -> bool {
        self.rest.first() == Some(&byte) && self.next().is_some()
    }

    fn take_while(&mut self, keep: impl Fn(u8) -> bool) -> &'a [u8] {
        let (taken, rest) = self
            .rest
            .split_at(self.rest.iter().take_while(|&&byte| keep(byte)).count());
        self.rest = rest;
        taken
    }

    fn skip_blanks(&mut self) {
        self.take_while(|byte| text::is_space(byte) && byte != b'\n');
    }

    fn number<T: std::str::FromStr>(&mut self) -> Result<Option<T>> {
        self.skip_blanks();
        let digits = self.take_while(|byte| byte.is_ascii_digit()).to_str()?;
        (!digits.is_empty())
            .then(|| args::number(digits))
            .transpose()
    }

    fn rest_of_line(&mut self) -> Result<String> {
        self.skip_blanks();
        Ok(self.take_while(|byte| byte != b'\n').to_str()?.to_owned())
    }

    fn file_name(&mut self) -> Result<String> {
        Some(self.rest_of_line()?)
            .filter(|name| !name.is_empty())
            .context("missing filename in r/R/w/W commands")
    }

    fn output(&mut self) -> Result<usize> {
        let name = self.file_name()?;
        Ok(intern(&mut self.script.outputs, name))
    }

    fn label(&mut self) -> &'a [u8] {
        self.skip_blanks();
        self.take_while(|byte| !text::is_space(byte) && !matches!(byte, b';' | b'}'))
    }

    fn commands(&mut self) -> Result<()> {
        loop {
            self.take_while(|byte| text::is_space(byte) || byte == b';');
            if self.rest.is_empty() {
                ensure!(self.open_blocks.is_empty(), "unmatched `{{'");
                return Ok(());
            }
            let here = self.script.commands.len();
            if self.eat(b'#') {
                self.take_while(|byte| byte != b'\n');
            } else if self.eat(b':') {
                let label = self.label();
                ensure!(!label.is_empty(), "\":\" lacks a label");
                self.labels.insert(label, here);
            } else if self.eat(b'}') {
                let start = self.open_blocks.pop().context("unexpected `}'")?;
                self.script.commands[start].action = Action::Block { end: here };
                self.end_of_command()?;
            } else {
                let command = self.command()?;
                self.script.commands.push(command);
            }
        }
    }

    fn command(&mut self) -> Result<Command> {
        let first = self.address()?;
        self.skip_blanks();
        let last = if first.is_some() && self.eat(b',') {
            Some(self.last_address()?)
        } else {
            None
        };
        self.skip_blanks();
        let is_negated = self.eat(b'!');
        self.skip_blanks();
        let action = self.action()?;
        if matches!(first, Some(Address::Line(0))) && !matches!(last, Some(Address::Matching(_))) {
            bail!("invalid usage of line address 0");
        }
        if last.is_some() && matches!(action, Action::Quit(_) | Action::QuitSilently(_)) {
            bail!("command only uses one address");
        }
        Ok(Command {
            first,
            last,
            is_negated,
            action,
        })
    }

    fn address(&mut self) -> Result<Option<Address>> {
        if let Some(first) = self.number()? {
            self.skip_blanks();
            let step = if self.eat(b'~') {
                self.number()?.unwrap_or(0)
            } else {
                0
            };
            return Ok(Some(if step == 0 {
                Address::Line(first)
            } else {
                Address::Step { first, step }
            }));
        }
        if self.eat(b'$') {
            return Ok(Some(Address::LastLine));
        }
        if !self.eat(b'\\') && !self.rest.starts_with(b"/") {
            return Ok(None);
        }
        let source = self
            .next()
            .and_then(|delimiter| self.delimited(delimiter, true))
            .context("unterminated address regex")?;
        self.skip_blanks();
        let flags = self.take_while(|byte| matches!(byte, b'I' | b'M'));
        Ok(Some(Address::Matching(self.pattern(
            &source,
            flags.contains(&b'I'),
            flags.contains(&b'M'),
        )?)))
    }

    fn last_address(&mut self) -> Result<Address> {
        self.skip_blanks();
        let address = if self.eat(b'+') {
            self.number()?.map(Address::Following)
        } else if self.eat(b'~') {
            self.number()?.map(Address::Multiple)
        } else {
            self.address()?
        };
        address.context("unexpected `,'")
    }

    fn pattern(&self, source: &[u8], ignore_case: bool, by_line: bool) -> Result<Pattern> {
        if source.is_empty() {
            ensure!(
                !ignore_case && !by_line,
                "cannot specify modifiers on empty regexp"
            );
            return Ok(None);
        }
        let options = regex::Options {
            syntax: self.syntax,
            dialect: Dialect::Sed,
            ignore_case,
            by_line,
            ..Default::default()
        };
        Regex::new(source, options).map(Some)
    }

    /// Reads up to `delimiter`. One that is escaped loses its backslash.
    fn delimited(&mut self, delimiter: u8, is_regex: bool) -> Option<Vec<u8>> {
        let mut content = Vec::new();
        loop {
            match self.next()? {
                b'\n' => return None,
                byte if byte == delimiter => return Some(content),
                b'\\' => match self.next()? {
                    b'&' if !is_regex => content.extend(b"\\&"),
                    byte if byte == delimiter || byte == b'\n' => content.push(byte),
                    byte => content.extend([b'\\', byte]),
                },
                b'[' if is_regex => {
                    let class = &self.rest[..bracket_length(self.rest)?];
                    self.rest = &self.rest[class.len()..];
                    content.push(b'[');
                    content.extend(class);
                }
                byte => content.push(byte),
            }
        }
    }

    fn end_of_command(&mut self) -> Result<()> {
        self.skip_blanks();
        ensure!(
            matches!(self.rest, [] | [b'\n' | b';' | b'}' | b'#', ..]),
            "extra characters after command"
        );
        Ok(())
    }

    fn action(&mut self) -> Result<Action> {
        let here = self.script.commands.len();
        let action = match self.next().context("missing command")? {
            b'{' => {
                self.open_blocks.push(here);
                return Ok(Action::Block { end: here });
            }
            b'a' => return self.text().map(Action::Append),
            b'c' => return self.text().map(Action::Change),
            b'i' => return self.text().map(Action::Insert),
            b'b' => return Ok(self.jump(Condition::Always)),
            b't' => return Ok(self.jump(Condition::Substituted)),
            b'T' => return Ok(self.jump(Condition::NotSubstituted)),
            b'=' => Action::PrintLineNumber,
            b'd' => Action::Delete,
            b'D' => Action::DeleteFirstLine,
            b'e' => Action::Execute(Some(self.rest_of_line()?).filter(|script| !script.is_empty())),
            b'F' => Action::PrintFileName,
            b'g' => Action::Get,
            b'G' => Action::GetAppend,
            b'h' => Action::Hold,
            b'H' => Action::HoldAppend,
            b'l' => Action::PrintEscaped(self.number()?),
            b'n' => Action::Next,
            b'N' => Action::NextAppend,
            b'p' => Action::Print,
            b'P' => Action::PrintFirstLine,
            b'q' => Action::Quit(self.number::<u64>()?.unwrap_or(0) as u8),
            b'Q' => Action::QuitSilently(self.number::<u64>()?.unwrap_or(0) as u8),
            b'r' => Action::AppendFile(self.file_name()?),
            b'R' => {
                let name = self.file_name()?;
                Action::AppendLineOf(intern(&mut self.script.inputs, name))
            }
            b's' => Action::Substitute(Box::new(self.substitution()?)),
            b'w' => Action::Write(self.output()?),
            b'W' => Action::WriteFirstLine(self.output()?),
            b'x' => Action::Exchange,
            b'y' => self.transliteration()?,
            b'z' => Action::Clear,
            b'\n' | b';' => bail!("missing command"),
            other => bail!("unknown command: `{}'", other.escape_ascii()),
        };
        self.end_of_command()?;
        Ok(action)
    }

    fn jump(&mut self, when: Condition) -> Action {
        let label = self.label();
        self.jumps.push((self.script.commands.len(), label));
        Action::Jump { to: 0, when }
    }

    /// The text of `a`, `c` or `i`, with its newline. `$a\` has none, and only ends the last line.
    fn text(&mut self) -> Result<Vec<u8>> {
        self.skip_blanks();
        ensure!(!self.rest.is_empty(), "expected \\ after `a', `c' or `i'");
        if self.eat(b'\\') {
            self.eat(b'\n');
            if self.rest.is_empty() {
                return Ok(Vec::new());
            }
        }
        let mut content = Vec::new();
        while let Some(byte) = self.next().filter(|&byte| byte != b'\n') {
            if byte != b'\\' {
                content.push(byte);
            } else if let Some((byte, length)) = text::sed_escape(self.rest) {
                self.rest = &self.rest[length..];
                content.push(byte);
            } else {
                content.extend(self.next());
            }
        }
        content.push(b'\n');
        Ok(content)
    }

    fn two_parts(&mut self, is_regex: bool) -> Option<(Vec<u8>, Vec<u8>)> {
        let delimiter = self.next()?;
        Some((
            self.delimited(delimiter, is_regex)?,
            self.delimited(delimiter, false)?,
        ))
    }

    fn substitution(&mut self) -> Result<Substitution> {
        let (source, replacement) = self.two_parts(true).context("unterminated `s' command")?;
        let mut substitution = Substitution {
            pattern: None,
            replacement: Replacement::parse(&replacement),
            occurrence: 1,
            is_global: false,
            prints: false,
            executes: false,
            output: None,
        };
        let (mut ignore_case, mut by_line) = (false, false);
        loop {
            if let Some(occurrence) = self.number()? {
                ensure!(
                    occurrence > 0,
                    "number option to `s' command may not be zero"
                );
                substitution.occurrence = occurrence;
            }
            if self.end_of_command().is_ok() {
                break;
            }
            match self.next() {
                Some(b'g') => substitution.is_global = true,
                Some(b'p') => substitution.prints = true,
                Some(b'e') => substitution.executes = true,
                Some(b'i' | b'I') => ignore_case = true,
                Some(b'm' | b'M') => by_line = true,
                Some(b'w') => substitution.output = Some(self.output()?),
                _ => bail!("unknown option to `s'"),
            }
        }
        substitution.pattern = self.pattern(&source, ignore_case, by_line)?;
        let group = substitution.replacement.highest_group;
        let has_group = substitution
            .pattern
            .as_ref()
            .is_none_or(|regex| group <= regex.group_count());
        ensure!(
            has_group,
            "invalid reference \\{group} on `s' command's RHS"
        );
        Ok(substitution)
    }

    fn transliteration(&mut self) -> Result<Action> {
        let (from, to) = self.two_parts(false).context("unterminated `y' command")?;
        let characters = |source: &[u8]| -> Vec<_> {
            text::chars(&text::unescape(source))
                .map(<[u8]>::to_vec)
                .collect()
        };
        let (from, to) = (characters(&from), characters(&to));
        ensure!(
            from.len() == to.len(),
            "strings for `y' command are different lengths"
        );
        Ok(Action::Transliterate(from.into_iter().zip(to).collect()))
    }
}

/// How much of `text`, which follows a `[`, belongs to the bracket expression.
fn bracket_length(text: &[u8]) -> Option<usize> {
    let mut at = usize::from(text.starts_with(b"^"));
    at += usize::from(text[at..].starts_with(b"]"));
    loop {
        match &text[at..] {
            [] | [b'\n', ..] => return None,
            [b']', ..] => return Some(at + 1),
            [b'[', kind @ (b':' | b'.' | b'='), rest @ ..] => at += rest.find([*kind, b']'])? + 4,
            _ => at += 1,
        }
    }
}

fn intern(names: &mut Vec<String>, name: String) -> usize {
    names
        .iter()
        .position(|known| *known == name)
        .unwrap_or_else(|| {
            names.push(name);
            names.len() - 1
        })
}
