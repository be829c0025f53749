//! `strings`, `envsubst` and the pagers, which are not among the coreutils.

use std::io::{self, BufRead, Read, Write};

use uucore::error::{FromIo, UResult};

use crate::cli::{Arguments, fail, open, report, with_stdout};

pub fn strings() -> UResult<()> {
    let arguments = Arguments::parse(&["a,all", "n,bytes="], 1);
    let shortest = arguments.size("bytes")?.unwrap_or(4);
    if shortest == 0 {
        return fail("invalid minimum string length 0");
    }
    with_stdout(|out| {
        let mut print = |path: &str| -> UResult<()> {
            let mut run = Vec::new();
            for byte in open(path)?.bytes().chain([Ok(0)]) {
                match byte.map_err_context(|| path.into())? {
                    byte @ (b'\t' | b' '..=b'~') => run.push(byte),
                    _ if run.len() as u64 >= shortest => {
                        run.push(b'\n');
                        out.write_all(&run)?;
                        run.clear();
                    }
                    _ => run.clear(),
                }
            }
            Ok(())
        };
        for path in arguments.operands_or("-") {
            report(print(path));
        }
        Ok(())
    })
}

/// The name in a leading `$NAME` or `${NAME}`, and what follows it.
fn reference(text: &[u8]) -> Option<(&str, &[u8])> {
    let text = text.strip_prefix(b"$")?;
    let braced = text.strip_prefix(b"{");
    let text = braced.unwrap_or(text);
    let is_in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
    let (name, mut rest) = text.split_at(text.iter().take_while(is_in_name).count());
    if name.first()?.is_ascii_digit() {
        return None;
    }
    if braced.is_some() {
        rest = rest.strip_prefix(b"}")?;
    }
    Some((str::from_utf8(name).ok()?, rest))
}

pub fn envsubst() -> UResult<()> {
    let arguments = Arguments::parse(&[], 1);
    let chosen: Option<Vec<_>> = match arguments.operands()[..] {
        [] => None,
        [list] => {
            let references = (0..list.len()).filter_map(|at| reference(&list.as_bytes()[at..]));
            Some(references.map(|(name, _)| name).collect())
        }
        _ => return fail("too many arguments"),
    };
    with_stdout(|out| {
        let (mut input, mut line) = (open("-")?, Vec::new());
        while input.read_until(b'\n', &mut line)? > 0 {
            let mut text = &line[..];
            while let [first, rest @ ..] = text {
                text = match reference(text) {
                    Some((name, rest)) if chosen.as_ref().is_none_or(|c| c.contains(&name)) => {
                        out.write_all(std::env::var(name).unwrap_or_default().as_bytes())?;
                        rest
                    }
                    _ => {
                        out.write_all(&[*first])?;
                        rest
                    }
                };
            }
            line.clear();
        }
        Ok(())
    })
}

/// `less` and `more`, as they are when there is no terminal to page on.
pub fn page() -> UResult<()> {
    let arguments = Arguments::parse(&["FNRSXr,display"], 1);
    for path in arguments.operands_or("-") {
        report(open(path).and_then(|mut input| {
            io::copy(&mut input, &mut io::stdout()).map_err_context(|| path.into())?;
            Ok(io::stdout().flush()?)
        }));
    }
    Ok(())
}
