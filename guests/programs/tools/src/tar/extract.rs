//! Lists and extracts.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bstr::ByteSlice;
use cohab_guest::modes;
use jiff::Timestamp;
use tar::{Archive, Entry, EntryType};

use super::compression::Compression;
use super::options::{Existing, Options, within};
use super::problems::Problems;
use crate::common::files::{self, Glob};
use crate::common::input::Input;
use crate::common::stdout::Stdout;
use crate::common::{mode, time};
use crate::{say, warn};

type Member<'a> = Entry<'a, Box<dyn Read>>;

fn open(options: &Options) -> Result<Box<dyn Read>> {
    let path = &options.archive;
    let mut input = Input::open(path).with_context(|| format!("{path}: Cannot open"))?;
    let found = Compression::of_contents(&mut input).with_context(|| path.clone())?;
    match (found, options.compression) {
        (_, Some(named)) if found != Some(named) => bail!("{path}: not in {} format", named.name()),
        (Some(format), _) => Ok(format.decoder(input)),
        _ if input.is_at_end()? => bail!("This does not look like a tar archive"),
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
        directories: Vec::new(),
        umask: if options.applies_umask {
            modes::umask() | !0o777
        } else {
            0
        },
        owner_width: 19,
    };
    for member in archive.entries()? {
        // The library's message quotes the header, which may be any bytes.
        let mut member = member.map_err(|error| {
            let cause = error.to_string();
            let cause = cause.split(": ").next().unwrap_or_default();
            anyhow!("This does not look like a whole tar archive: {cause}")
        })?;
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
    // A compressed stream's checksum comes after the archive's end.
    io::copy(&mut archive.into_inner(), &mut io::sink()).context("the archive is damaged")?;
    for (path, target) in reader.links {
        problems.check(
            &path,
            files::symlink(&target, &path)
                .with_context(|| format!("Cannot create symlink to '{target}'")),
        );
    }
    // Children first, and of two entries for one directory the later one last.
    reader
        .directories
        .sort_by(|left, right| right.0.cmp(&left.0));
    for (path, attributes) in reader.directories {
        problems.check(&path, attributes.give_to_directory(&path));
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
    /// They get their modes and times once they are filled.
    directories: Vec<(String, Attributes)>,
    umask: u32,
    owner_width: usize,
}

struct Attributes {
    mode: u32,
    modified: Option<SystemTime>,
}

impl Attributes {
    fn give_to_directory(&self, path: &str) -> Result<()> {
        // A link of the same name may lead out of the directory that is extracted to.
        if fs::symlink_metadata(path)?.is_symlink() {
            return Ok(());
        }
        if let Some(time) = self.modified {
            File::open(path)
                .and_then(|directory| directory.set_modified(time))
                .context("Cannot utime")?;
        }
        files::set_mode(path, self.mode).context("Cannot change mode")
    }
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

    fn attributes(&self, member: &Member) -> Result<Attributes> {
        let header = member.header();
        let modified = if self.options.skips_times {
            None
        } else {
            let time = SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(header.mtime()?));
            Some(time.context("implausible time stamp")?)
        };
        Ok(Attributes {
            mode: header.mode()? & 0o7777 & !self.umask,
            modified,
        })
    }

    fn extract(&mut self, member: &mut Member, directory: &str, name: &str) -> Result<()> {
        let kind = member.header().entry_type();
        if self.options.to_stdout {
            return copy(member, &mut Stdout);
        }
        ensure!(member.path_bytes().is_utf8(), "file names must be UTF-8");
        let path = self.destination(directory, name)?;
        if kind.is_dir() || name.ends_with('/') {
            let is_kept = self.options.existing != Existing::Replace && fs::exists(&path)?;
            fs::create_dir_all(&path).context("Cannot mkdir")?;
            if !is_kept {
                // With a slash at its end, the name of a link would stand for its target.
                let name = Some(path.trim_end_matches('/')).filter(|name| !name.is_empty());
                self.directories
                    .push((name.unwrap_or("/").to_owned(), self.attributes(member)?));
            }
            return Ok(());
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
                let attributes = self.attributes(member)?;
                let file = File::create_new(&path).context("Cannot open")?;
                files::set_mode(&path, attributes.mode).context("Cannot change mode")?;
                let mut writer = BufWriter::with_capacity(64 * 1024, &file);
                copy(member, &mut writer)?;
                writer.flush()?;
                if let Some(time) = attributes.modified {
                    file.set_modified(time)?;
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
            mode::text(letter, header.mode()?),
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
