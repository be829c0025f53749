//! Runs a script over the input, one cycle for each line.

use std::io::{BufRead, Write};
use std::mem;

use anyhow::{Context, Result};
use bstr::ByteSlice;

use super::script::{Action, Address, Command, Condition, Pattern, Script};
use super::streams::{Line, Settings, Sink, Streams};
use super::substitute::Substitution;
use crate::common::input::Input;
use crate::common::regex::{Groups, Regex};
use crate::common::{launch, text};

pub fn run(script: &Script, settings: &Settings, paths: Vec<String>) -> Result<u8> {
    let mut editor = Editor {
        script,
        settings,
        streams: Streams::new(paths, settings),
        outputs: script
            .outputs
            .iter()
            .map(|path| Sink::create(path, settings))
            .collect::<Result<_>>()?,
        inputs: Vec::new(),
        ranges: Vec::new(),
        pattern: Line::default(),
        hold: Line::default(),
        scratch: Vec::new(),
        groups: Groups::default(),
        appended: Vec::new(),
        last_regex: None,
        has_substituted: false,
    };
    let code = editor.run()?;
    editor.streams.give_back_rest();
    editor.streams.finish_file()?;
    Ok(match editor.streams.exit_code {
        0 => code,
        failure => failure,
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Range {
    Unopened,
    /// With the line at which it opened.
    Open(u64),
    Closed,
}

enum Appended<'a> {
    Text(&'a [u8]),
    File(&'a str),
    Line(Vec<u8>),
}

enum Ending {
    Print,
    Delete,
    /// Start again without reading a line.
    Restart,
    Quit(u8),
    QuitSilently(u8),
}

struct Editor<'a> {
    script: &'a Script,
    settings: &'a Settings,
    streams: Streams<'a>,
    outputs: Vec<Sink>,
    inputs: Vec<Option<Input>>,
    /// One for each command.
    ranges: Vec<Range>,
    pattern: Line,
    hold: Line,
    scratch: Vec<u8>,
    groups: Groups,
    appended: Vec<Appended<'a>>,
    last_regex: Option<&'a Regex>,
    has_substituted: bool,
}

impl<'a> Editor<'a> {
    fn run(&mut self) -> Result<u8> {
        loop {
            self.pattern.text.clear();
            if !self.streams.read(&mut self.pattern)? {
                return Ok(0);
            }
            if self.streams.line_number == 1 {
                self.start_file();
            }
            self.has_substituted = false;
            loop {
                let ending = self.cycle()?;
                match ending {
                    Ending::QuitSilently(code) => return Ok(code),
                    // What was appended waits until a line is read.
                    Ending::Restart => continue,
                    Ending::Print | Ending::Quit(_) if !self.settings.is_quiet => self.print()?,
                    _ => {}
                }
                self.write_appended()?;
                match ending {
                    Ending::Quit(code) => {
                        // Like GNU sed, add the newline that the last line lacked.
                        self.streams.out.write(b"")?;
                        return Ok(code);
                    }
                    _ => break,
                }
            }
        }
    }

    fn start_file(&mut self) {
        let initial = |command: &Command| match command.first {
            Some(Address::Line(0)) => Range::Open(0),
            _ => Range::Unopened,
        };
        self.ranges = self.script.commands.iter().map(initial).collect();
        self.inputs = self
            .script
            .inputs
            .iter()
            .map(|path| Input::open(path).ok())
            .collect();
        self.hold = Line::default();
    }

    fn regex(&mut self, pattern: &'a Pattern) -> Result<&'a Regex> {
        self.last_regex = pattern.as_ref().or(self.last_regex);
        self.last_regex.context("no previous regular expression")
    }

    fn is_at(&mut self, address: &'a Address) -> Result<bool> {
        let line = self.streams.line_number;
        Ok(match *address {
            Address::Line(number) => line == number,
            Address::LastLine => self.streams.is_at_last_line()?,
            Address::Step { first, step } => line >= first && (line - first).is_multiple_of(step),
            Address::Matching(ref pattern) => self.regex(pattern)?.is_match(&self.pattern.text),
            Address::Following(_) | Address::Multiple(_) => false,
        })
    }

    fn selects(&mut self, index: usize, command: &'a Command) -> Result<bool> {
        let (first, last) = match (&command.first, &command.last) {
            (None, _) => return Ok(true),
            (Some(only), None) => return self.is_at(only),
            (Some(first), Some(last)) => (first, last),
        };
        let line = self.streams.line_number;
        let start = match (self.ranges[index], first) {
            (Range::Open(start), _) => start,
            // A range opens even if the script never got here on its first line.
            (Range::Unopened, &Address::Line(number)) if line >= number => line,
            _ if self.is_at(first)? => line,
            _ => return Ok(false),
        };
        let end = match *last {
            Address::Line(number) => number,
            Address::Following(count) => start.saturating_add(count),
            Address::Multiple(0) => start,
            Address::Multiple(step) => start.saturating_add(step - start % step),
            Address::Matching(_) if line == start => u64::MAX,
            _ if self.is_at(last)? => line,
            _ => u64::MAX,
        };
        self.ranges[index] = if line >= end {
            Range::Closed
        } else {
            Range::Open(start)
        };
        // A relative end selects the line that closes the range, even one past it.
        Ok(line <= end
            || matches!(last, Address::Following(_) | Address::Multiple(_))
            || line == start && !matches!(*first, Address::Line(number) if number != line))
    }

    fn cycle(&mut self) -> Result<Ending> {
        let terminator = self.settings.terminator;
        let mut next = 0;
        while let Some(command) = self.script.commands.get(next) {
            let index = next;
            next += 1;
            if self.selects(index, command)? == command.is_negated {
                if let Action::Block { end } = command.action {
                    next = end;
                }
                continue;
            }
            match &command.action {
                Action::Block { .. } => {}
                Action::Jump { to, when } => {
                    let jumps = match when {
                        Condition::Always => true,
                        Condition::Substituted => mem::take(&mut self.has_substituted),
                        Condition::NotSubstituted => !mem::take(&mut self.has_substituted),
                    };
                    if jumps {
                        next = *to;
                    }
                }
                Action::Append(text) => self.appended.push(Appended::Text(text)),
                Action::AppendFile(path) => self.appended.push(Appended::File(path)),
                Action::AppendLineOf(file) => {
                    if let Some(input) = &mut self.inputs[*file] {
                        let mut line = Vec::new();
                        if input.read_until(terminator, &mut line)? > 0 {
                            self.appended.push(Appended::Line(line));
                        }
                    }
                }
                Action::Insert(text) => self.streams.out.write(text)?,
                Action::Change(text) => {
                    if !matches!(self.ranges[index], Range::Open(_)) {
                        self.streams.out.write(text)?;
                    }
                    return Ok(Ending::Delete);
                }
                Action::Delete => return Ok(Ending::Delete),
                Action::DeleteFirstLine => {
                    let Some(end) = self.pattern.text.find_byte(terminator) else {
                        return Ok(Ending::Delete);
                    };
                    self.pattern.text.drain(..=end);
                    return Ok(Ending::Restart);
                }
                Action::Clear => self.pattern.text.clear(),
                Action::Execute(Some(script)) => self.streams.out.write(&output_of(script)?)?,
                Action::Execute(None) => self.execute_pattern()?,
                Action::Get => self.pattern.clone_from(&self.hold),
                Action::Hold => self.hold.clone_from(&self.pattern),
                Action::GetAppend => append(&mut self.pattern, terminator, &self.hold),
                Action::HoldAppend => append(&mut self.hold, terminator, &self.pattern),
                Action::Exchange => mem::swap(&mut self.pattern, &mut self.hold),
                Action::Next | Action::NextAppend => {
                    if self.streams.is_at_last_line()? {
                        return Ok(Ending::Print);
                    }
                    if matches!(command.action, Action::Next) {
                        if !self.settings.is_quiet {
                            self.print()?;
                        }
                        self.pattern.text.clear();
                    } else {
                        self.pattern.text.push(terminator);
                    }
                    self.write_appended()?;
                    self.streams.read(&mut self.pattern)?;
                    self.has_substituted = false;
                }
                Action::Print => self.print()?,
                Action::PrintFirstLine => {
                    write_first_line(&mut self.streams.out, &self.pattern, terminator)?
                }
                Action::PrintFileName => self
                    .streams
                    .out
                    .write_line(self.streams.name.as_bytes(), false)?,
                Action::PrintLineNumber => self
                    .streams
                    .out
                    .write_line(self.streams.line_number.to_string().as_bytes(), false)?,
                Action::PrintEscaped(width) => {
                    let width = width.unwrap_or(self.settings.line_width);
                    self.streams
                        .out
                        .write(&escaped(&self.pattern.text, width)?)?;
                }
                Action::Quit(code) => return Ok(Ending::Quit(*code)),
                Action::QuitSilently(code) => return Ok(Ending::QuitSilently(*code)),
                Action::Substitute(substitution) => self.substitute(substitution)?,
                Action::Transliterate(pairs) => {
                    self.scratch.clear();
                    for character in text::chars(&self.pattern.text) {
                        let pair = pairs.iter().find(|(from, _)| from == character);
                        self.scratch
                            .extend_from_slice(pair.map_or(character, |(_, to)| to));
                    }
                    mem::swap(&mut self.pattern.text, &mut self.scratch);
                }
                Action::Write(file) => self.write_to(*file)?,
                Action::WriteFirstLine(file) => {
                    write_first_line(&mut self.outputs[*file], &self.pattern, terminator)?
                }
            }
        }
        Ok(Ending::Print)
    }

    fn print(&mut self) -> Result<()> {
        Ok(self
            .streams
            .out
            .write_line(&self.pattern.text, self.pattern.lacks_terminator)?)
    }

    fn write_to(&mut self, file: usize) -> Result<()> {
        Ok(self.outputs[file].write_line(&self.pattern.text, self.pattern.lacks_terminator)?)
    }

    fn write_appended(&mut self) -> Result<()> {
        let out = &mut self.streams.out;
        for appended in self.appended.drain(..) {
            match appended {
                Appended::Text(text) => out.write(text)?,
                Appended::Line(line) => out.write(&line)?,
                Appended::File(path) => {
                    // POSIX: a file that cannot be read counts as empty.
                    let Ok(mut input) = Input::open(path) else {
                        continue;
                    };
                    while !input.is_at_end()? {
                        out.write(input.pending())?;
                        input.consume(input.pending().len());
                    }
                }
            }
        }
        Ok(())
    }

    fn substitute(&mut self, substitution: &'a Substitution) -> Result<()> {
        let regex = self.regex(&substitution.pattern)?;
        if !substitution.apply(
            regex,
            &self.pattern.text,
            &mut self.groups,
            &mut self.scratch,
        ) {
            return Ok(());
        }
        mem::swap(&mut self.pattern.text, &mut self.scratch);
        self.has_substituted = true;
        if substitution.executes {
            self.execute_pattern()?;
        }
        if substitution.prints {
            self.print()?;
        }
        substitution
            .output
            .map_or(Ok(()), |file| self.write_to(file))
    }

    fn execute_pattern(&mut self) -> Result<()> {
        self.pattern.text = output_of(
            self.pattern
                .text
                .to_str()
                .context("a command must be UTF-8")?,
        )?;
        self.pattern
            .text
            .pop_if(|last| *last == self.settings.terminator);
        Ok(())
    }
}

fn output_of(script: &str) -> Result<Vec<u8>> {
    let output = launch::shell(script).output()?;
    std::io::stderr().write_all(&output.stderr)?;
    Ok(output.stdout)
}

fn append(to: &mut Line, terminator: u8, from: &Line) {
    to.text.push(terminator);
    to.text.extend_from_slice(&from.text);
    to.lacks_terminator = from.lacks_terminator;
}

fn write_first_line(sink: &mut Sink, line: &Line, terminator: u8) -> Result<()> {
    Ok(match line.text.find_byte(terminator) {
        Some(end) => sink.write_line(&line.text[..end], false),
        None => sink.write_line(&line.text, line.lacks_terminator),
    }?)
}

/// The output of `l`.
fn escaped(line: &[u8], width: usize) -> Result<Vec<u8>> {
    let (mut out, mut column) = (Vec::new(), 0);
    for &byte in line {
        let spelling = match byte {
            b'\\' => r"\\".to_owned(),
            0x07..=0x0d => format!(r"\{}", char::from(b"abtnvfr"[usize::from(byte - 0x07)])),
            b' '..=b'~' => char::from(byte).into(),
            _ => format!(r"\{byte:03o}"),
        };
        if width > 1 && column + spelling.len() >= width {
            writeln!(out, r"\")?;
            column = 0;
        }
        column += spelling.len();
        out.extend(spelling.bytes());
    }
    writeln!(out, "$")?;
    Ok(out)
}
