//! `unzip`: lists, tests and extracts.

use std::fs;
use std::io::{self, Read};

use anyhow::{Context, Result, ensure};
use cohab_guest::modes;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use lexopt::{Arg::*, ValueExt};
use zip::{CompressionMethod, System};

use super::archive::{Archive, Patterns, open};
use crate::common::args::{self, Values};
use crate::common::files::{self, Replacement};
use crate::common::stdout::Stdout;
use crate::{say, warn};

const SKIPPED: u8 = 1;
const DAMAGED: u8 = 2;
const NO_ARCHIVE: u8 = 9;
const NO_MATCH: u8 = 11;
const LONGEST_LINK: u64 = 4096;

#[derive(Default, PartialEq)]
enum Action {
    #[default]
    Extract,
    List,
    Names,
    Print,
    Test,
}

#[derive(Default, PartialEq)]
enum Existing {
    /// There is no terminal to ask on.
    #[default]
    Refuse,
    Replace,
    Skip,
}

#[derive(Default)]
struct Options {
    action: Action,
    archive: String,
    directory: String,
    wanted: Patterns,
    excluded: Patterns,
    existing: Existing,
    quietness: usize,
    drops_paths: bool,
}

fn parse(arguments: Vec<String>) -> Result<Options> {
    let mut options = Options::default();
    let mut parser = args::parser(arguments);
    let (mut archive, mut is_zipinfo) = (None, false);
    while let Some(arg) = parser.next()? {
        match arg {
            Short('Z') => is_zipinfo = true,
            Short('1') if is_zipinfo => options.action = Action::Names,
            Short('l') => options.action = Action::List,
            Short('p') => options.action = Action::Print,
            Short('t') => options.action = Action::Test,
            Short('o') => options.existing = Existing::Replace,
            Short('n') => options.existing = Existing::Skip,
            Short('q') => options.quietness += 1,
            Short('j') => options.drops_paths = true,
            Short('d') => {
                options.directory = files::non_empty(&parser.text()?).context("-d")?.into()
            }
            Short('x') => {
                for pattern in parser.values()? {
                    options.excluded.add(&pattern.string()?)?;
                }
            }
            Value(name) if archive.is_none() => archive = Some(name.string()?),
            Value(pattern) => options.wanted.add(&pattern.string()?)?,
            other => return Err(args::unsupported(other)),
        }
    }
    ensure!(
        !is_zipinfo || options.action == Action::Names,
        "unsupported option '-Z' without '-1'"
    );
    options.archive = archive.context("missing the archive's name")?;
    Ok(options)
}

pub fn main(arguments: Vec<String>) -> Result<u8> {
    let mut options = parse(arguments)?;
    let given = &options.archive;
    let Some(path) = ["", ".zip", ".ZIP"]
        .map(|suffix| format!("{given}{suffix}"))
        .into_iter()
        .find(|path| fs::metadata(path).is_ok_and(|found| found.is_file()))
    else {
        warn!("cannot find or open {given}, {given}.zip or {given}.ZIP.");
        return Ok(NO_ARCHIVE);
    };
    if options.quietness == 0 && !matches!(options.action, Action::Names | Action::Print) {
        say!("Archive:  {path}");
    }
    let mut archive = match open(&path) {
        Ok(archive) => archive,
        Err(error) => {
            warn!("{path}: {error:#}");
            return Ok(NO_ARCHIVE);
        }
    };
    options.archive = path;

    let mut members = Vec::new();
    for (index, name) in archive.file_names().enumerate() {
        let name = name?.into_owned();
        if (options.wanted.is_empty() || options.wanted.matches(&name))
            && !options.excluded.matches(&name)
        {
            members.push((index, name));
        }
    }
    let mut status = match options.action {
        Action::List => list(&options, &archive, &members)?,
        Action::Names => {
            members.iter().for_each(|(_, name)| say!("{name}"));
            0
        }
        _ => read(&options, &mut archive, &members),
    };
    for pattern in options.wanted.unmatched() {
        match options.action {
            Action::List => continue,
            Action::Test => say!("caution: filename not matched:  {pattern}"),
            _ => warn!("caution: filename not matched:  {pattern}"),
        }
        status = NO_MATCH;
    }
    if archive.is_empty() {
        warn!("{}: zipfile is empty", options.archive);
        return Ok(SKIPPED);
    }
    Ok(if members.is_empty() { NO_MATCH } else { status })
}

fn plural(count: usize) -> &'static str {
    if count == 1 { "" } else { "s" }
}

fn list(options: &Options, archive: &Archive, members: &[(usize, String)]) -> Result<u8> {
    if options.quietness < 2 {
        say!("  Length      Date    Time    Name\n---------  ---------- -----   ----");
    }
    let mut total = 0_u128;
    for (index, name) in members {
        let member = archive.by_index_data(*index)?;
        let time = member.last_modified().unwrap_or_default().to_string();
        say!("{:>9}  {time:.16}   {name}", member.size());
        total += u128::from(member.size());
    }
    if options.quietness < 2 {
        let count = members.len();
        say!("---------                     -------");
        say!(
            "{total:>9}                     {count} file{}",
            plural(count)
        );
    }
    Ok(0)
}

fn read(options: &Options, archive: &mut Archive, members: &[(usize, String)]) -> u8 {
    let mut reader = Reader {
        options,
        links: Vec::new(),
        directories: Vec::new(),
        status: 0,
    };
    for (index, name) in members {
        let result = reader.member(archive, *index, name);
        reader.check(name, result);
    }
    let links = std::mem::take(&mut reader.links);
    if options.quietness == 0 && !links.is_empty() {
        say!("finishing deferred symbolic links:");
    }
    for (path, target) in links {
        reader.progress(format_args!("  {path:<22} -> {target}"));
        reader.check(
            &path,
            files::symlink(&target, &path).context("cannot make the link"),
        );
    }
    for (path, mode) in std::mem::take(&mut reader.directories).into_iter().rev() {
        reader.check(
            &path,
            files::set_mode(&path, mode).context("cannot set the mode"),
        );
    }
    if options.action == Action::Test && options.quietness < 2 {
        let (path, count) = (&options.archive, members.len());
        if reader.status != 0 || options.wanted.unmatched().next().is_some() {
            say!("At least one error was detected in {path}.");
        } else if options.wanted.is_empty() && options.excluded.is_empty() {
            say!("No errors detected in compressed data of {path}.");
        } else {
            say!(
                "No errors detected in {path} for the {count} file{} tested.",
                plural(count)
            );
        }
    }
    reader.status
}

struct Reader<'a> {
    options: &'a Options,
    /// Made last, so that no member is written through a link from the same archive.
    links: Vec<(String, String)>,
    /// Those that were made here, which get their modes once they are filled.
    directories: Vec<(String, u32)>,
    status: u8,
}

impl Reader<'_> {
    fn check(&mut self, name: &str, result: Result<()>) {
        if let Err(error) = result {
            warn!("{name}: {error:#}");
            self.status = DAMAGED;
        }
    }

    fn progress(&self, line: std::fmt::Arguments) {
        if self.options.quietness == 0 {
            say!("{line}");
        }
    }

    fn destination(&self, name: &str) -> Result<String> {
        let relative = if self.options.drops_paths {
            files::base_name(name)
        } else {
            name.trim_start_matches('/')
        };
        ensure!(
            !files::has_parent_step(relative),
            "not extracted: the name contains '..'"
        );
        Ok(files::join(&self.options.directory, relative))
    }

    fn member(&mut self, archive: &mut Archive, index: usize, name: &str) -> Result<()> {
        ensure!(
            !archive.by_index_data(index)?.encrypted(),
            "encrypted members are not supported"
        );
        let mut member = archive.by_index(index)?;
        if self.options.action == Action::Print {
            io::copy(&mut member, &mut Stdout)?;
            return Ok(());
        }
        if self.options.action == Action::Test {
            io::copy(&mut member, &mut io::sink())?;
            self.progress(format_args!("    testing: {name:<22}   OK"));
            return Ok(());
        }
        let path = self.destination(name)?;
        let exists = fs::symlink_metadata(&path).is_ok();
        let mode = match member.unix_mode() {
            Some(mode) if member.system() == System::Unix => (mode != 0).then_some(mode & 0o777),
            // Other systems only tell whether a file is read-only.
            Some(mode) if mode & 0o222 == 0 && !member.is_dir() => Some(0o444 & !modes::umask()),
            _ => None,
        };
        if member.is_dir() {
            if !exists && !self.options.drops_paths {
                fs::create_dir_all(&path)?;
                self.progress(format_args!("   creating: {path}"));
                self.directories.extend(mode.map(|mode| (path, mode)));
            }
            return Ok(());
        }
        if exists && self.options.existing != Existing::Replace {
            if self.options.existing == Existing::Refuse {
                warn!("{path} exists and was kept; -o replaces it");
                self.status = self.status.max(SKIPPED);
            }
            return Ok(());
        }
        files::create_parents(&path)?;
        if member.is_symlink() {
            ensure!(member.size() <= LONGEST_LINK, "the link is too long");
            let target = io::read_to_string(member.take(LONGEST_LINK + 1))?;
            if exists {
                fs::remove_file(&path)?;
            }
            self.progress(format_args!("    linking: {path:<22}  -> {target} "));
            self.links.push((path, target));
            return Ok(());
        }
        let mut file = Replacement::with_mode(&path, mode)?;
        io::copy(&mut member, &mut file)?;
        if let Some(Ok(time)) = member.last_modified().map(DateTime::try_from) {
            file.set_modified(TimeZone::system().to_timestamp(time)?.try_into()?)?;
        }
        file.commit()?;
        let verb = match member.compression() {
            CompressionMethod::Stored => "extracting",
            _ => "inflating",
        };
        self.progress(format_args!("{verb:>11}: {path:<22}  "));
        Ok(())
    }
}
