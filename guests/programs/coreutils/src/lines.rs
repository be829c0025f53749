//! `tac`, `rev`, `column` and `tail -f`.

use std::fs::File;
use std::io::{self, BufRead, Read, Seek, SeekFrom, Write};

use uu_tail::args::{FilterMode, Settings, Signum};
use uucore::error::{FromIo, UResult};

use crate::cli::{Arguments, fail, open, read_into, report, with_stdout};

/// uutils' `tac` needs a temporary directory to read a pipe, and `std` has none on WASI.
pub fn tac() -> UResult<()> {
    let arguments = Arguments::parse(&["s,separator="], 1);
    let separator = arguments
        .value("separator")
        .map_or("\n", |text| if text.is_empty() { "\0" } else { text });
    with_stdout(|out| {
        for path in arguments.operands_or("-") {
            let mut text = Vec::new();
            report(read_into(&mut text, path));
            let mut end = text.len();
            for start in memchr::memmem::rfind_iter(&text, separator)
                .map(|at| at + separator.len())
                .chain([0])
            {
                out.write_all(&text[start..end])?;
                end = start;
            }
        }
        Ok(())
    })
}

pub fn rev() -> UResult<()> {
    let arguments = Arguments::parse(&[], 1);
    with_stdout(|out| {
        for path in arguments.operands_or("-") {
            let (mut input, mut line) = (open(path)?, Vec::new());
            while input
                .read_until(b'\n', &mut line)
                .map_err_context(|| path.into())?
                > 0
            {
                let newline = line.pop_if(|byte| *byte == b'\n');
                match str::from_utf8(&line) {
                    Ok(text) if !text.is_ascii() => {
                        line = text.chars().rev().collect::<String>().into()
                    }
                    _ => line.reverse(),
                }
                line.extend(newline);
                out.write_all(&line)?;
                line.clear();
            }
        }
        Ok(())
    })
}

pub fn column() -> UResult<()> {
    let arguments = Arguments::parse(
        &[
            "t,table",
            "s,separator=",
            "o,output-separator=",
            "N,table-columns=",
        ],
        1,
    );
    if !arguments.has("table") {
        return fail("only tables are supported: use -t");
    }
    let mut bytes = Vec::new();
    for path in arguments.operands_or("-") {
        read_into(&mut bytes, path)?;
        bytes.push(b'\n');
    }
    let Ok(text) = str::from_utf8(&bytes) else {
        return fail("the input is not UTF-8");
    };
    let mut rows: Vec<Vec<&str>> = Vec::from_iter(
        arguments
            .value("table-columns")
            .map(|names| names.split(',').collect()),
    );
    rows.extend(
        text.lines()
            .filter(|line| !line.trim().is_empty())
            .map(|line| match arguments.value("separator") {
                Some(separators) => line.split(|c| separators.contains(c)).collect(),
                None => line.split_ascii_whitespace().collect(),
            }),
    );
    let mut widths = vec![0; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for row in &rows {
        widths
            .iter_mut()
            .zip(row)
            .for_each(|(width, cell)| *width = cell.chars().count().max(*width));
    }
    let gap = arguments.value("output-separator").unwrap_or("  ");
    with_stdout(|out| {
        for row in &rows {
            for (index, &width) in widths.iter().enumerate() {
                let cell = row.get(index).unwrap_or(&"");
                let padding = " ".repeat(width - cell.chars().count());
                if index + 1 == widths.len() {
                    writeln!(out, "{cell}")?
                } else {
                    write!(out, "{cell}{padding}{gap}")?
                }
            }
        }
        Ok(())
    })
}

/// uutils' `tail` cannot follow on WASI. This follows one file, by name.
pub fn follow(settings: &Settings) -> UResult<()> {
    let ([input], None) = (&settings.inputs[..], settings.pid.filter(|&pid| pid != 0)) else {
        return fail("-f is supported for one file, without --pid");
    };
    if settings.has_only_stdin() {
        return fail("-f cannot follow a file on stdin: name the file");
    }
    if settings.verbose {
        println!("==> {} <==", input.display_name);
    }
    let (path, mut text) = (&input.display_name, Vec::new());
    if !settings.retry || std::path::Path::new(path).exists() {
        read_into(&mut text, path)?;
    }
    let (signum, starts): (_, Box<dyn DoubleEndedIterator<Item = usize>>) = match &settings.mode {
        FilterMode::Bytes(signum) => (signum, Box::new(0..text.len())),
        FilterMode::Lines(signum, end) => {
            let starts = memchr::memchr_iter(*end, &text)
                .map(|at| at + 1)
                .filter(|&at| at < text.len());
            (signum, Box::new([0].into_iter().chain(starts)))
        }
    };
    let start = match *signum {
        Signum::Negative(count) => starts
            .rev()
            .take(count.try_into().unwrap_or(usize::MAX))
            .last(),
        Signum::Positive(first) => (1..)
            .zip(starts)
            .find(|(number, _)| *number == first)
            .map(|(_, at)| at),
        Signum::PlusZero => Some(0),
        Signum::MinusZero => None,
    };
    let (mut out, mut position) = (io::stdout(), text.len() as u64);
    out.write_all(&text[start.unwrap_or(text.len())..])?;
    loop {
        out.flush()?;
        std::thread::sleep(settings.sleep_sec / 20);
        if let Ok(mut file) = File::open(path) {
            if file.metadata()?.len() < position {
                uucore::show_error!("{path}: file truncated");
                position = 0;
            }
            file.seek(SeekFrom::Start(position))?;
            position += io::copy(&mut Read::by_ref(&mut file), &mut out)?;
        }
    }
}
