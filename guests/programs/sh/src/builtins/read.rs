//! `read` and `mapfile`.

use std::time::Duration;

use super::flags::Flags;
use crate::io::Input;
use crate::runtime;
use crate::state::{Exec, Shell, Unwind};
use crate::text::{Charset, char_for_byte, decode, encode, join};

/// The status of a `read` that ran out of time: 128 and SIGALRM.
const TIMED_OUT: u8 = 142;

/// A character, and whether a backslash protects it from splitting.
type Marked = (char, bool);

fn delimiter(flags: &Flags) -> u8 {
    flags
        .value('d')
        .map_or(b'\n', |text| encode(text).first().copied().unwrap_or(0))
}

pub async fn read(shell: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    let flags = Flags::parse(arguments, "a:d:en:N:p:rst:u:")?;
    let number = flags.number('u')?.unwrap_or(0);
    let input = shell.fds.input(number)?;
    // As in bash, these two change only how a terminal is read.
    if let Some(letter) = flags.last_of("es")
        && shell.fds.is_terminal(number)
    {
        return Err(Unwind::usage(format!(
            "-{letter}: not supported on a terminal, whose settings WASI cannot change"
        )));
    }
    let limit = flags
        .number('t')?
        .map(Duration::try_from_secs_f64)
        .transpose();
    let limit = limit.map_err(|_| Unwind::failed("invalid timeout specification"))?;
    if limit == Some(Duration::ZERO) {
        return Ok((!input.is_ready()).into());
    }
    if let Some(prompt) = flags.value('p').filter(|_| shell.fds.is_terminal(number)) {
        shell.print_error(prompt).await;
    }
    let mut line = Vec::new();
    let status = runtime::timeout(limit, read_line(&input, &flags, shell.charset(), &mut line))
        .await
        .unwrap_or(Ok(TIMED_OUT))?;

    let ifs = shell
        .charset()
        .split(if flags.has('N') { "" } else { shell.ifs() });
    let mut splitter = Splitter {
        rest: &line,
        ifs: &ifs,
    };
    if flags.operands.is_empty() && !flags.has('a') {
        shell.store("REPLY", &text_of(&line))?;
    }
    splitter.skip_blanks();
    if let Some(name) = flags.value('a') {
        shell.assign_list(
            name,
            std::iter::from_fn(|| (!splitter.rest.is_empty()).then(|| splitter.field())),
        )?;
    }
    for (index, name) in flags.operands.iter().enumerate() {
        let text = if index + 1 == flags.operands.len() {
            splitter.remainder()
        } else {
            splitter.field()
        };
        shell.store(name, &text)?;
    }
    Ok(status)
}

async fn read_line(
    input: &Input,
    flags: &Flags<'_>,
    charset: Charset,
    line: &mut Vec<Marked>,
) -> Exec {
    let most = flags
        .number('N')?
        .or(flags.number('n')?)
        .unwrap_or(usize::MAX);
    let end = Some(delimiter(flags)).filter(|_| !flags.has('N'));
    let (has_escapes, mut is_escaped) = (!flags.has('r'), false);
    // The bytes read so far of a multi-byte character.
    let mut partial = Vec::new();
    let flush = |partial: &mut Vec<u8>, line: &mut Vec<Marked>| {
        line.extend(decode(&std::mem::take(partial)).chars().map(|c| (c, false)));
    };
    while line.len() < most {
        let byte = input.read_byte().await?;
        if !partial.is_empty() && byte.is_none_or(|byte| byte.is_ascii()) {
            flush(&mut partial, line);
        }
        let was_escaped = std::mem::take(&mut is_escaped);
        match byte {
            None => return Ok(1),
            Some(b'\n') if was_escaped => {}
            _ if byte == end && !was_escaped => break,
            Some(b'\\') if has_escapes && !was_escaped => is_escaped = true,
            Some(0) => {}
            Some(byte) if byte.is_ascii() || charset == Charset::Bytes => {
                line.push((char_for_byte(byte), was_escaped))
            }
            Some(byte) => {
                partial.push(byte);
                if !str::from_utf8(&partial).is_err_and(|error| error.error_len().is_none()) {
                    flush(&mut partial, line);
                }
            }
        }
    }
    Ok(0)
}

fn text_of(marked: &[Marked]) -> String {
    join(&marked.iter().map(|&(c, _)| c).collect::<Vec<_>>())
}

struct Splitter<'a> {
    rest: &'a [Marked],
    ifs: &'a [char],
}

impl Splitter<'_> {
    fn is_separator(&self, &(c, is_escaped): &Marked) -> bool {
        !is_escaped && self.ifs.contains(&c)
    }

    fn is_blank(&self, marked: &Marked) -> bool {
        matches!(marked.0, ' ' | '\t' | '\n') && self.is_separator(marked)
    }

    fn skip_blanks(&mut self) {
        self.rest = &self.rest[self.rest.iter().take_while(|c| self.is_blank(c)).count()..];
    }

    fn field(&mut self) -> String {
        let (field, rest) = self.rest.split_at(
            self.rest
                .iter()
                .take_while(|c| !self.is_separator(c))
                .count(),
        );
        self.rest = rest;
        self.skip_blanks();
        if self.rest.first().is_some_and(|c| self.is_separator(c)) {
            self.rest = &self.rest[1..];
            self.skip_blanks();
        }
        text_of(field)
    }

    /// The rest of the line, for the last variable. A trailing separator is dropped only if the
    /// rest is a single field.
    fn remainder(&mut self) -> String {
        let all = self.rest;
        let field = self.field();
        if self.rest.is_empty() {
            return field;
        }
        text_of(&all[..all.len() - all.iter().rev().take_while(|c| self.is_blank(c)).count()])
    }
}

pub async fn mapfile(shell: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    let flags = Flags::parse(arguments, "d:n:O:s:tu:")?;
    let input = shell.fds.input(flags.number('u')?.unwrap_or(0))?;
    let name = flags.operands.first().map_or("MAPFILE", String::as_str);
    let (end, skipped) = (delimiter(&flags), flags.number('s')?.unwrap_or(0_usize));
    let mut bytes = Vec::new();
    match flags.number::<usize>('n')? {
        None | Some(0) => bytes = input.read_to_end().await?,
        Some(count) => {
            for _ in 0..count.saturating_add(skipped) {
                match input.read_line(end).await? {
                    line if line.is_empty() => break,
                    line => bytes.extend(line),
                }
            }
        }
    }
    let origin = flags.number::<u32>('O')?;
    if origin.is_none() {
        shell.assign_list(name, [])?;
    }
    let lines = bytes.split_inclusive(|&byte| byte == end).skip(skipped);
    for (index, line) in (u64::from(origin.unwrap_or(0))..).zip(lines) {
        let line = line
            .strip_suffix(&[end])
            .filter(|_| flags.has('t'))
            .unwrap_or(line);
        let text = decode(line.split(|&byte| byte == 0).next().unwrap_or_default());
        shell.assign(name, Some(&index.to_string()), &text, false)?;
    }
    Ok(0)
}
