//! `zip`: writes a new archive beside the old one, and renames it.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};

use anyhow::{Context, Result, bail, ensure};
use flate2::{Compression, write::DeflateEncoder};
use indexmap::IndexMap;
use lexopt::{Arg::*, ValueExt};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::archive::{Archive, Patterns, open};
use crate::common::files::{self, Replacement};
use crate::common::input::Input;
use crate::common::{args, time};
use crate::{say, warn};

const DAMAGED: u8 = 3;
const NOTHING_TO_DO: u8 = 12;
const CANNOT_WRITE: u8 = 15;
/// A shorter file is stored as it is, unless deflating makes it smaller.
const TRIAL_SIZE: u64 = 32 * 1024;

#[derive(Default)]
struct Options {
    archive: String,
    operands: Vec<String>,
    excluded: Patterns,
    included: Patterns,
    level: u32,
    deletes: bool,
    recurses: bool,
    is_quiet: bool,
    drops_paths: bool,
    keeps_links: bool,
    skips_directories: bool,
}

fn parse(arguments: Vec<String>) -> Result<Options> {
    let mut options = Options {
        level: 6,
        ..Options::default()
    };
    let mut parser = args::parser(arguments);
    let mut reads_names = false;
    while let Some(arg) = parser.next()? {
        match arg {
            Short('r') | Long("recurse-paths") => options.recurses = true,
            Short('q') | Long("quiet") => options.is_quiet = true,
            Short('j') | Long("junk-paths") => options.drops_paths = true,
            Short('y') | Long("symlinks") => options.keeps_links = true,
            Short('d') | Long("delete") => options.deletes = true,
            Short('D') | Long("no-dir-entries") => options.skips_directories = true,
            // No extra attributes are ever written.
            Short('X') => {}
            Short('@') => reads_names = true,
            Short(digit @ '0'..='9') => options.level = digit as u32 - '0' as u32,
            Short('x' | 'i') | Long("exclude" | "include") => {
                let patterns = match arg {
                    Short('x') | Long("exclude") => &mut options.excluded,
                    _ => &mut options.included,
                };
                match parser.optional_value() {
                    Some(only) => patterns.add(relative(&only.string()?))?,
                    None => {
                        for pattern in parser.values()? {
                            patterns.add(relative(&pattern.string()?))?;
                        }
                    }
                }
            }
            Value(operand) => options.operands.push(operand.string()?),
            other => return Err(args::unsupported(other)),
        }
    }
    ensure!(!options.operands.is_empty(), "missing the archive's name");
    ensure!(
        !options.operands.iter().any(|operand| operand == "-"),
        "unsupported operand '-': name a file"
    );
    options.archive = options.operands.remove(0);
    if !files::base_name(&options.archive).contains('.') {
        options.archive += ".zip";
    }
    if reads_names {
        let names = String::from_utf8(Input::read_all("-")?).context("file names must be UTF-8")?;
        options.operands.extend(names.lines().map(String::from));
    }
    Ok(options)
}

fn relative(mut path: &str) -> &str {
    while let Some(rest) = path.strip_prefix("./").or(path.strip_prefix('/')) {
        path = rest;
    }
    if path == "." { "" } else { path }
}

struct Source {
    path: String,
    metadata: Metadata,
}

/// What to add, by the name that it gets.
type Sources = IndexMap<String, Source>;

impl Options {
    fn warn_unmatched(&self, name: &str) {
        if self.is_quiet {
            warn!("name not matched: {name}");
        } else {
            say!("\tzip warning: name not matched: {name}");
        }
    }

    fn is_archive(&self, path: &str) -> bool {
        files::base_name(path) == files::base_name(&self.archive)
            && fs::canonicalize(path).ok() == fs::canonicalize(&self.archive).ok()
    }

    fn collect(&mut self, path: String, sources: &mut Sources) -> Result<()> {
        let found = if self.keeps_links {
            fs::symlink_metadata(&path)
        } else {
            fs::metadata(&path)
        };
        let metadata = match found {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                self.warn_unmatched(&path);
                return Ok(());
            }
            found => found.with_context(|| path.clone())?,
        };
        let is_directory = metadata.is_dir();
        let name = match (is_directory, self.drops_paths) {
            (true, drops) if drops || self.skips_directories => String::new(),
            (true, _) => files::join(relative(&path), ""),
            (false, true) => files::base_name(&path).into(),
            (false, false) => relative(&path).into(),
        };
        let is_wanted = !name.is_empty()
            && !self
                .excluded
                .matches(relative(if is_directory { &name } else { &path }))
            && (self.included.is_empty() || self.included.matches(relative(&path)))
            && !self.is_archive(&path);
        if is_wanted {
            let source = Source {
                path: path.clone(),
                metadata,
            };
            if let Some(other) = sources.insert(name, source) {
                ensure!(
                    !self.drops_paths || relative(&other.path) == relative(&path),
                    "cannot repeat names in zip file: {} and {path}",
                    other.path
                );
            }
        }
        if is_directory && self.recurses {
            for (child, kind) in files::list(&path).with_context(|| path.clone())? {
                let child = files::join(&path, &child);
                ensure!(
                    self.keeps_links || !kind.is_symlink() || !files::is_loop(&child),
                    "{child}: recursive directory loop; -y stores it as a link"
                );
                self.collect(child, sources)?;
            }
        }
        Ok(())
    }
}

pub fn main(arguments: Vec<String>) -> Result<u8> {
    let mut options = parse(arguments)?;
    let path = options.archive.clone();
    let old = match fs::exists(&path)?.then(|| open(&path)).transpose() {
        Ok(old) => old,
        Err(error) => {
            warn!("{path}: {error:#}");
            return Ok(DAMAGED);
        }
    };
    let mut old_names = Vec::new();
    for name in old.iter().flat_map(Archive::file_names) {
        old_names.push(name?.into_owned());
    }

    let (mut sources, mut doomed) = (Sources::new(), Patterns::default());
    for operand in std::mem::take(&mut options.operands) {
        if options.deletes {
            doomed.add(relative(&operand))?;
        } else {
            options.collect(operand, &mut sources)?;
        }
    }
    let deleted: Vec<_> = old_names
        .iter()
        .map(|name| {
            doomed.matches(name)
                && !options.excluded.matches(name)
                && (options.included.is_empty() || options.included.matches(name))
        })
        .collect();
    doomed
        .unmatched()
        .for_each(|name| options.warn_unmatched(name));
    if sources.is_empty() && !deleted.contains(&true) {
        say!("\nzip error: Nothing to do! ({path})");
        return Ok(NOTHING_TO_DO);
    }

    match rewrite(&options, old, &deleted, sources) {
        Ok(_) if options.is_quiet => {}
        Ok(written) => {
            for (name, _) in old_names
                .iter()
                .zip(deleted)
                .filter(|(_, is_gone)| *is_gone)
            {
                say!("deleting: {name}");
            }
            report(&open(&path)?, &written)?;
        }
        Err(error) => {
            warn!("{path}: {error:#}");
            return Ok(CANNOT_WRITE);
        }
    }
    Ok(0)
}

/// Gives the name of each member that it wrote, and the word for what it did.
fn rewrite(
    options: &Options,
    old: Option<Archive>,
    deleted: &[bool],
    sources: Sources,
) -> Result<IndexMap<String, &'static str>> {
    let target = fs::canonicalize(&options.archive).unwrap_or(options.archive.clone().into());
    let mut writer = ZipWriter::new(Replacement::new(target)?);
    let mut written = IndexMap::new();
    if let Some(mut old) = old {
        writer.set_raw_comment(old.comment().into())?;
        for index in (0..old.len()).filter(|&index| !deleted[index]) {
            let member = old.by_index_raw(index)?;
            let name = member.name()?.into_owned();
            if let Some(source) = sources.get(&name) {
                add(&mut writer, &name, source, options.level).context(source.path.clone())?;
                written.insert(name, "updating");
            } else if member.encrypted() {
                bail!("{name}: encrypted members are not supported");
            } else {
                writer.raw_copy_file(member)?;
            }
        }
    }
    for (name, source) in sources {
        if !written.contains_key(&name) {
            add(&mut writer, &name, &source, options.level).context(source.path)?;
            written.insert(name, "  adding");
        }
    }
    writer.finish()?.commit()?;
    Ok(written)
}

fn add(writer: &mut ZipWriter<Replacement>, name: &str, source: &Source, level: u32) -> Result<()> {
    let Source { path, metadata } = source;
    let modified = time::local(time::modified(metadata)).datetime();
    let stored = SimpleFileOptions::default()
        .compression_method(CompressionMethod::Stored)
        // The format's dates start in 1980.
        .last_modified_time(modified.try_into().unwrap_or_default())
        .unix_permissions(files::mode(path, metadata.file_type())?)
        .large_file(metadata.len() > zip::ZIP64_BYTES_THR / 2);
    if metadata.is_dir() {
        return Ok(writer.add_directory(name, stored)?);
    }
    if metadata.is_symlink() {
        return Ok(writer.add_symlink(name, fs::read_link(path)?.display(), stored)?);
    }
    let (mut file, mut start) = (File::open(path)?, Vec::new());
    (&mut file).take(TRIAL_SIZE).read_to_end(&mut start)?;
    let deflates = level > 0 && (start.len() as u64 == TRIAL_SIZE || shrinks(&start, level)?);
    let deflated = stored
        .compression_method(CompressionMethod::Deflated)
        .compression_level(Some(level.into()));
    writer.start_file(name, if deflates { deflated } else { stored })?;
    writer.write_all(&start)?;
    io::copy(&mut io::BufReader::with_capacity(64 * 1024, file), writer)?;
    Ok(())
}

fn shrinks(bytes: &[u8], level: u32) -> io::Result<bool> {
    let mut trial = DeflateEncoder::new(Vec::new(), Compression::new(level));
    trial.write_all(bytes)?;
    Ok(trial.finish()?.len() < bytes.len())
}

fn report(archive: &Archive, written: &IndexMap<String, &str>) -> Result<()> {
    for (name, verb) in written {
        let index = archive
            .index_for_name(name)
            .context("the archive changed")?;
        let member = archive.by_index_data(index)?;
        if member.compression() == CompressionMethod::Stored {
            say!("{verb}: {name} (stored 0%)");
        } else {
            let saved = member.size().saturating_sub(member.compressed_size());
            let percent = (200 * u128::from(saved) / u128::from(member.size().max(1))).div_ceil(2);
            say!("{verb}: {name} (deflated {percent}%)");
        }
    }
    Ok(())
}
