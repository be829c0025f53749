//! Lists and extracts.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bstr::ByteSlice;
use flate2::bufread::MultiGzDecoder;
use jiff::Timestamp;
use tar::{Archive, Entry, EntryType};

use super::options::{Existing, Options, within};
use super::problems::Problems;
use crate::common::files::{self, Glob};
use crate::common::input::Input;
use crate::common::stdout::Stdout;
use crate::common::time;
use crate::{gzip, say, warn};

type Member<'a> = Entry<'a, Box<dyn Read>>;

fn open(options: &Options) -> Result<Box<dyn Read>> {
    let path = &options.archive;
    let mut input = Input::open(path).with_context(|| format!("{path}: Cannot open"))?;
    match input.peek(10)? {
        start if start.starts_with(gzip::MAGIC) => Ok(Box::new(MultiGzDecoder::new(input))),
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => {
            bail!("{path}: unsupported compression bzip2: only gzip is")
        }
        [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            bail!("{path}: unsupported compression xz: only gzip is")
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] => bail!("{path}: unsupported compression zstd: only gzip is"),
        _ if options.is_gzipped => bail!("{path}: not in gzip format"),
        [] => bail!("This does not look like a tar archive"),
        _ => Ok(Box::new(input)),
    }
}

pub fn read(options: &Options, extracts: bool, problems: &mut Problems) -> Result<()> {
    let mut archive = Archive::new(open(options)?);
    let directory = &options.directory;
    if !directory.is_empty() {
        fs::read_dir(directory).with_context(|| format!("{directory}: Cannot open"))?;
    }
    let globs: Vec<_> = options
        .operands
        .iter()
        .map(|operand| Glob::new(operand.name.trim_end_matches('/')))
        .collect::<Result<_>>()?;
    let mut found = vec![false; globs.len()];
    let mut reader = Reader {
        options,
        links: Vec::new(),
        owner_width: 19,
    };
    for member in archive.entries()? {
        let mut member = member.context("This does not look like a whole tar archive")?;
        let name = member.path_bytes().to_str_lossy().into_owned();
        let prefixes = || {
            name.match_indices('/')
                .map(|(at, _)| &name[..at])
                .chain([name.as_str()])
        };
        let operand = options
            .operands
            .iter()
            .zip(&globs)
            .position(|(operand, glob)| {
                prefixes().any(|prefix| {
                    prefix == operand.name.trim_end_matches('/')
                        || options.has_wildcards && glob.matches(prefix)
                })
            });
        if let Some(index) = operand {
            found[index] = true;
        }
        let is_wanted = (operand.is_some() || globs.is_empty()) && !options.excludes(&name);
        if !is_wanted
            || member.header().entry_type() == EntryType::XGlobalHeader
            || extracts && reader.stripped(&name).is_none()
        {
            continue;
        }
        let listing = match options.verbosity.saturating_add(u8::from(!extracts)) {
            0 => None,
            1 => Some(name.clone()),
            _ => Some(reader.describe(&member, &name)?),
        };
        match listing {
            Some(line) if extracts && options.to_stdout => eprintln!("{line}"),
            Some(line) => say!("{line}"),
            None => {}
        }
        if extracts {
            let directory = operand.map_or(directory, |index| &options.operands[index].directory);
            problems.check(&name, reader.extract(&mut member, directory, &name));
        }
    }
    // gzip's checksum comes after the archive's end.
    io::copy(&mut archive.into_inner(), &mut io::sink()).context("the archive is damaged")?;
    for (path, target) in reader.links {
        problems.check(
            &path,
            files::symlink(&target, &path)
                .with_context(|| format!("Cannot create symlink to '{target}'")),
        );
    }
    for (operand, _) in options
        .operands
        .iter()
        .zip(found)
        .filter(|(_, found)| !found)
    {
        problems.check::<()>(&operand.name, Err(anyhow!("Not found in archive")));
    }
    Ok(())
}

struct Reader<'a> {
    options: &'a Options,
    /// Made last, so that no member is written through a link from the same archive.
    links: Vec<(String, String)>,
    owner_width: usize,
}

fn link_name(member: &Member) -> String {
    member
        .link_name_bytes()
        .unwrap_or_default()
        .to_str_lossy()
        .into_owned()
}

impl Reader<'_> {
    fn stripped<'n>(&self, name: &'n str) -> Option<&'n str> {
        let mut rest = if self.options.keeps_absolute {
            name
        } else {
            name.trim_start_matches('/')
        };
        for _ in 0..self.options.strip {
            rest = rest.trim_start_matches('/').split_once('/')?.1;
        }
        Some(rest).filter(|rest| !rest.is_empty())
    }

    fn destination(&self, directory: &str, name: &str) -> Result<String> {
        let relative = &self
            .options
            .renamer
            .rename(self.stripped(name).context("nothing is left of the name")?);
        ensure!(
            self.options.keeps_absolute || !files::has_parent_step(relative),
            "Member name contains '..'"
        );
        Ok(within(directory, relative))
    }

    fn extract(&mut self, member: &mut Member, directory: &str, name: &str) -> Result<()> {
        let kind = member.header().entry_type();
        if self.options.to_stdout {
            return copy(member, &mut Stdout);
        }
        ensure!(member.path_bytes().is_utf8(), "file names must be UTF-8");
        let path = self.destination(directory, name)?;
        if kind.is_dir() || name.ends_with('/') {
            return fs::create_dir_all(&path).context("Cannot mkdir");
        }
        if !matches!(
            kind,
            EntryType::Regular
                | EntryType::Continuous
                | EntryType::GNUSparse
                | EntryType::Symlink
                | EntryType::Link
        ) {
            bail!("Cannot create a device or FIFO");
        }
        if fs::symlink_metadata(&path).is_ok() {
            match self.options.existing {
                Existing::Replace => fs::remove_file(&path).context("Cannot replace")?,
                Existing::Refuse => bail!("Cannot open: File exists"),
                Existing::Skip => return Ok(()),
            }
        }
        files::create_parents(&path).context("Cannot mkdir")?;
        match kind {
            EntryType::Symlink => self
                .links
                .push((path, self.options.renamer.rename(&link_name(member)))),
            EntryType::Link => {
                let original = self.destination(directory, &link_name(member))?;
                if let Err(error) = fs::hard_link(&original, &path) {
                    warn!("{name}: copying, as it cannot be a hard link: {error}");
                    io::copy(&mut File::open(&original)?, &mut File::create_new(&path)?)?;
                }
            }
            _ => {
                let file = File::create_new(&path).context("Cannot open")?;
                let mut writer = BufWriter::with_capacity(64 * 1024, &file);
                copy(member, &mut writer)?;
                writer.flush()?;
                if !self.options.skips_times {
                    let time = SystemTime::UNIX_EPOCH
                        .checked_add(Duration::from_secs(member.header().mtime()?));
                    file.set_modified(time.context("implausible time stamp")?)?;
                }
            }
        }
        Ok(())
    }

    fn describe(&mut self, member: &Member, name: &str) -> Result<String> {
        let header = member.header();
        let (letter, link) = match header.entry_type() {
            EntryType::Directory => ('d', String::new()),
            EntryType::Symlink => ('l', format!(" -> {}", link_name(member))),
            EntryType::Link => ('h', format!(" link to {}", link_name(member))),
            EntryType::Fifo => ('p', String::new()),
            _ => ('-', String::new()),
        };
        let identity = |name: Option<&[u8]>, id: io::Result<u64>| match name {
            Some(name @ [_, ..]) if !self.options.has_numeric_owner => {
                name.to_str_lossy().into_owned()
            }
            _ => id.unwrap_or(0).to_string(),
        };
        let owner = format!(
            "{}/{}",
            identity(header.username_bytes(), header.uid()),
            identity(header.groupname_bytes(), header.gid())
        );
        let size = member.size().to_string();
        self.owner_width = self.owner_width.max(owner.len() + 1 + size.len());
        let width = self.owner_width - owner.len() - 1;
        let modified = time::local(Timestamp::from_second(header.mtime()?.try_into()?)?);
        let (mode, modified) = (
            files::mode_text(letter, header.mode()?),
            time::strftime(b"%F %R", &modified)?,
        );
        Ok(format!(
            "{mode} {owner} {size:>width$} {modified} {name}{link}"
        ))
    }
}

fn copy(member: &mut Member, out: &mut impl Write) -> Result<()> {
    ensure!(
        io::copy(member, out)? == member.size(),
        "Unexpected EOF in archive"
    );
    Ok(())
}
