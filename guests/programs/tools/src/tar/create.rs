use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use cohab_guest::modes;
use tar::{Archive, Builder, EntryType, Header};

use super::compression::Compression;
use super::options::{Options, within};
use super::problems::Problems;
use crate::common::input::Input;
use crate::common::stdout::Stdout;
use crate::common::{files, mode, mounts, stdout, time};
use crate::{say, warn};

const BLOCK: u64 = 512;
/// Archives are padded to a multiple of this.
const RECORD: u64 = 20 * BLOCK;

pub fn create(options: &Options, problems: &mut Problems) -> Result<()> {
    let path = &options.archive;
    let mut out: Box<dyn Write> = match path.as_str() {
        "-" => Box::new(Stdout),
        _ => Box::new(BufWriter::with_capacity(
            64 * 1024,
            File::create(path).with_context(|| format!("{path}: Cannot open"))?,
        )),
    };
    let archived = match options.compression {
        Some(format) => format.encode(&mut out, |out| write_members(options, out, 0, problems)),
        None => write_members(options, &mut out, 0, problems),
    }?;
    out.flush()?;
    remove(archived, problems);
    Ok(())
}

pub fn append(options: &Options, problems: &mut Problems) -> Result<()> {
    let path = &options.archive;
    ensure!(path != "-", "-r needs an archive file");
    let mut file = File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)
        .with_context(|| format!("{path}: Cannot open"))?;
    let mut input = Input::open(path)?;
    ensure!(
        options.compression.is_none() && Compression::of_contents(&mut input)?.is_none(),
        "Cannot update compressed archives"
    );
    let mut end = 0;
    for entry in Archive::new(input).entries()?.raw(true) {
        let entry = entry?;
        end = entry.raw_file_position() + entry.size().next_multiple_of(BLOCK);
    }
    file.seek(SeekFrom::Start(end))?;
    let mut out = BufWriter::new(file);
    let archived = write_members(options, &mut out, end, problems)?;
    out.flush()?;
    remove(archived, problems);
    Ok(())
}

fn remove(paths: Vec<(String, bool)>, problems: &mut Problems) {
    for (path, is_directory) in paths.into_iter().rev() {
        let removed = if is_directory {
            fs::remove_dir(&path)
        } else {
            fs::remove_file(&path)
        };
        problems.check(&path, removed.context("Cannot remove"));
    }
}

/// Returns what `--remove-files` must remove once the archive is whole.
fn write_members(
    options: &Options,
    out: &mut dyn Write,
    written: u64,
    problems: &mut Problems,
) -> Result<Vec<(String, bool)>> {
    let mut writer = Writer {
        options,
        problems,
        builder: Builder::new(Counter { out, written }),
        own_path: fs::canonicalize(&options.archive).ok(),
        first_names: HashMap::new(),
        to_remove: Vec::new(),
    };
    for operand in &options.operands {
        let name = if operand.name == "/" {
            "/"
        } else {
            operand.name.trim_end_matches('/')
        };
        let stored = member_name(name, options);
        if stored.len() < name.len() {
            warn!(
                "Removing leading `{}' from member names",
                &name[..name.len() - stored.len()]
            );
        }
        let path = within(&operand.directory, name);
        writer.add(&path, name, &path)?;
    }
    let Counter { out, written } = writer.builder.into_inner()?;
    out.write_all(&vec![
        0;
        (written.next_multiple_of(RECORD) - written) as usize
    ])?;
    Ok(writer.to_remove)
}

fn member_name<'a>(name: &'a str, options: &Options) -> &'a str {
    if options.keeps_absolute {
        return name;
    }
    let parents = name.split_inclusive('/').scan(0, |end, part| {
        *end += part.len();
        Some((*end, matches!(part, ".." | "../")))
    });
    let start = parents
        .filter(|&(_, is_parent)| is_parent)
        .last()
        .map_or(0, |(end, _)| end);
    name[start..].trim_start_matches('/')
}

struct Counter<'a> {
    out: &'a mut dyn Write,
    written: u64,
}

impl Write for Counter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out
            .write(bytes)
            .inspect(|&length| self.written += length as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

struct Writer<'a> {
    options: &'a Options,
    problems: &'a mut Problems,
    builder: Builder<Counter<'a>>,
    own_path: Option<PathBuf>,
    /// The first name archived for each inode that has several hard links.
    first_names: HashMap<libc::ino_t, String>,
    to_remove: Vec<(String, bool)>,
}

impl Writer<'_> {
    /// `root` is the path of the operand that led here.
    fn add(&mut self, path: &str, name: &str, root: &str) -> Result<()> {
        let options = self.options;
        if options.excludes(name) {
            return Ok(());
        }
        let found = if options.follows_links {
            fs::metadata(path)
        } else {
            fs::symlink_metadata(path)
        };
        let Some(metadata) = self.problems.check(name, found.context("Cannot stat")) else {
            return Ok(());
        };
        if metadata.is_file() && self.is_archive(path) {
            warn!("{name}: file is the archive; not dumped");
            return Ok(());
        }
        let found = files::mode(path, metadata.file_type()).context("Cannot stat");
        let Some(mode) = self.problems.check(name, found) else {
            return Ok(());
        };
        let mut header = self.header(&metadata, mode)?;
        let stored = options.renamer.rename(member_name(name, options));
        let stored = Some(stored.as_str())
            .filter(|stored| !stored.is_empty())
            .unwrap_or(".");
        if metadata.is_dir() {
            header.set_entry_type(EntryType::Directory);
            self.append(header, &files::join(stored, ""), io::empty())?;
        } else if metadata.is_symlink() {
            let target = options
                .renamer
                .rename(&fs::read_link(path)?.to_string_lossy());
            header.set_entry_type(EntryType::Symlink);
            self.set_text(
                &mut header.as_old_mut().linkname,
                &target,
                EntryType::GNULongLink,
            )?;
            self.append(header, stored, io::empty())?;
        } else if let Some(first) = self.earlier_name(path, stored)? {
            header.set_entry_type(EntryType::Link);
            self.set_text(
                &mut header.as_old_mut().linkname,
                &first,
                EntryType::GNULongLink,
            )?;
            self.append(header, stored, io::empty())?;
        } else {
            let Some(input) = self.problems.check(
                name,
                File::open(path).map(Input::new).context("Cannot open"),
            ) else {
                return Ok(());
            };
            header.set_size(metadata.len());
            let mut contents = input.take(metadata.len());
            self.append(header, stored, &mut contents)?;
            ensure!(contents.limit() == 0, "{name}: File shrank as we read it");
        }
        if options.verbosity > 0 {
            let shown = if metadata.is_dir() {
                files::join(name, "")
            } else {
                name.to_owned()
            };
            if options.archive == "-" {
                eprintln!("{shown}")
            } else {
                say!("{shown}")
            }
        }
        if options.removes_files {
            self.to_remove.push((path.to_owned(), metadata.is_dir()));
        }
        if metadata.is_dir()
            && !options.skips_contents
            && !(options.stays_on_mount && mounts::are_apart(root, path))
        {
            let is_loop = options.follows_links
                && fs::symlink_metadata(path)?.is_symlink()
                && files::is_loop(path);
            let children = if is_loop {
                Err(anyhow!("the link leads into a loop"))
            } else {
                files::list(path).context("Cannot open")
            };
            for (child, _) in self.problems.check(name, children).unwrap_or_default() {
                self.add(&files::join(path, &child), &files::join(name, &child), root)?;
            }
        }
        Ok(())
    }

    fn is_archive(&self, path: &str) -> bool {
        match self.options.archive.as_str() {
            "-" => stdout::goes_to(path),
            archive => {
                files::base_name(path) == files::base_name(archive)
                    && fs::canonicalize(path).ok() == self.own_path
            }
        }
    }

    /// The name under which the archive already holds this file, if it has hard links.
    fn earlier_name(&mut self, path: &str, stored: &str) -> Result<Option<String>> {
        let status = files::status(path, true).with_context(|| format!("{path}: Cannot stat"))?;
        if status.st_nlink < 2 || self.options.copies_hard_links {
            return Ok(None);
        }
        let first = self
            .first_names
            .entry(status.st_ino)
            .or_insert_with(|| stored.to_owned());
        Ok((first != stored).then(|| first.clone()))
    }

    fn header(&self, metadata: &Metadata, mode: u32) -> Result<Header> {
        let options = self.options;
        let mut header = Header::new_gnu();
        header.set_entry_type(EntryType::Regular);
        header.set_size(0);
        header.set_mode(match &options.mode {
            Some(change) => mode::changed(mode, change, metadata.is_dir(), modes::umask())?,
            None => mode,
        });
        header.set_mtime(
            options
                .time
                .unwrap_or(time::modified(metadata).as_second().max(0) as u64),
        );
        let identity = |given: &Option<String>| {
            let given = given.as_deref().unwrap_or("0");
            let (name, id) = given
                .split_once(':')
                .unwrap_or(if given.parse::<u64>().is_ok() {
                    ("", given)
                } else {
                    (given, "0")
                });
            let name = if options.has_numeric_owner {
                ""
            } else if given == "0" {
                "root"
            } else {
                name
            };
            crate::common::args::number(id).map(|id| (name.to_owned(), id))
        };
        let ((owner, uid), (group, gid)) = (identity(&options.owner)?, identity(&options.group)?);
        header.set_username(&owner)?;
        header.set_groupname(&group)?;
        header.set_uid(uid);
        header.set_gid(gid);
        Ok(header)
    }

    /// The crate's own setters would drop a leading `./`, which listings show.
    fn set_text(&mut self, field: &mut [u8; 100], text: &str, long_kind: EntryType) -> Result<()> {
        if text.len() > field.len() {
            let mut long = Header::new_gnu();
            long.set_entry_type(long_kind);
            long.set_mode(0o644);
            long.set_uid(0);
            long.set_gid(0);
            long.set_size(text.len() as u64 + 1);
            self.append(long, "././@LongLink", text.as_bytes().chain(&[0][..]))?;
        }
        field
            .iter_mut()
            .zip(text.bytes())
            .for_each(|(slot, byte)| *slot = byte);
        Ok(())
    }

    fn append(&mut self, mut header: Header, name: &str, contents: impl Read) -> Result<()> {
        self.set_text(&mut header.as_old_mut().name, name, EntryType::GNULongName)?;
        header.set_cksum();
        self.builder
            .append(&header, contents)
            .with_context(|| format!("{name}: Cannot write"))
    }
}
