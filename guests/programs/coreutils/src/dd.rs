//! `dd`. The one in uutils needs a thread.

use std::collections::BTreeMap;
use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};

use uucore::error::{FromIo, UResult};

use crate::cli::{Arguments, BUFFER, RawStdin, fail, parse_size};

const FLAGS: [&str; 9] = [
    "conv=notrunc",
    "conv=ucase",
    "conv=lcase",
    "conv=fsync",
    "conv=fdatasync",
    "iflag=fullblock",
    "status=none",
    "status=noxfer",
    "status=progress",
];

pub fn run() -> UResult<()> {
    let arguments = Arguments::parse(&[], 1);
    let (mut settings, mut flags) = (BTreeMap::new(), Vec::new());
    for operand in arguments.operands() {
        match operand.split_once('=') {
            Some((key @ ("if" | "of" | "bs" | "count" | "skip" | "seek"), value)) => {
                settings.insert(key, value);
            }
            Some((key, list)) => flags.extend(list.split(',').map(|item| format!("{key}={item}"))),
            None => flags.push(operand.into()),
        }
    }
    if let Some(flag) = flags.iter().find(|flag| !FLAGS.contains(&flag.as_str())) {
        return fail(format!("unknown or unsupported operand '{flag}'"));
    }
    let has = |flag: &str| flags.iter().any(|given| given == flag);
    let syncs = has("conv=fsync") || has("conv=fdatasync");
    if has("conv=ucase") && has("conv=lcase") {
        return fail("cannot combine lcase and ucase");
    }
    let number = |key| settings.get(key).map(|text| parse_size(text)).transpose();
    let block = match number("bs")?.unwrap_or(512) {
        0 => return fail("invalid number: '0'"),
        block => block,
    };
    let bytes = |key| -> UResult<_> { Ok(number(key)?.map(|blocks| blocks.saturating_mul(block))) };
    let (skipped, sought) = (bytes("skip")?.unwrap_or(0), bytes("seek")?.unwrap_or(0));

    let input = open_input(settings.get("if").copied(), skipped)?;
    // The limit comes before the buffer, so that the next command gets the rest of the input.
    let mut input =
        BufReader::with_capacity(BUFFER, input.take(bytes("count")?.unwrap_or(u64::MAX)));
    let file = match settings.get("of") {
        Some(path) => Some(
            open_output(path, sought, !has("conv=notrunc"))
                .map_err_context(|| format!("failed to open '{path}'"))?,
        ),
        None if sought > 0 => return fail("seek= needs of="),
        None if syncs => return fail("conv=fsync and conv=fdatasync need of="),
        None => None,
    };
    let mut output: Box<dyn Write> = match &file {
        Some(file) => Box::new(file),
        None => Box::new(io::stdout()),
    };
    let (mut total, started) = (0, std::time::Instant::now());
    let mut next_report = 1;
    while let chunk @ [_, ..] = input.fill_buf()? {
        match () {
            () if has("conv=ucase") => output.write_all(&chunk.to_ascii_uppercase())?,
            () if has("conv=lcase") => output.write_all(&chunk.to_ascii_lowercase())?,
            () => output.write_all(chunk)?,
        }
        let length = chunk.len();
        input.consume(length);
        total += length as u64;
        if has("status=progress") && started.elapsed().as_secs() >= next_report {
            eprintln!("{total} bytes copied");
            next_report = started.elapsed().as_secs() + 1;
        }
    }
    output.flush()?;
    if let Some(file) = file.as_ref().filter(|_| syncs) {
        file.sync_all().map_err_context(|| "fsync failed".into())?;
    }
    if !has("status=none") {
        let records = format!("{}+{} records", total / block, u8::from(total % block != 0));
        eprintln!("{records} in\n{records} out");
        if !has("status=noxfer") {
            eprintln!("{total} bytes copied");
        }
    }
    Ok(())
}

fn open_input(path: Option<&str>, skipped: u64) -> UResult<Box<dyn Read>> {
    let mut input: Box<dyn Read> = Box::new(RawStdin);
    if let Some(path) = path {
        let mut file = File::open(path).map_err_context(|| format!("failed to open '{path}'"))?;
        if file.seek(SeekFrom::Start(skipped)).is_ok() {
            return Ok(Box::new(file));
        }
        input = Box::new(file);
    }
    io::copy(&mut input.by_ref().take(skipped), &mut io::sink())?;
    Ok(input)
}

fn open_output(path: &str, sought: u64, truncates: bool) -> io::Result<File> {
    let mut file = OpenOptions::new()
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)?;
    if file.metadata()?.is_file() {
        if truncates {
            file.set_len(sought)?;
        }
        file.seek(SeekFrom::Start(sought))?;
    }
    Ok(file)
}
