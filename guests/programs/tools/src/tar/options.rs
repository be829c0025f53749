use anyhow::{Context, Result, bail, ensure};
use lexopt::prelude::*;

use super::compression::Compression;
use crate::common::args::{self, Values};
use crate::common::files::{self, Glob};
use crate::common::input::Input;
use crate::common::{mode, time};
use crate::sed::Renamer;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Create,
    Append,
    List,
    Extract,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Existing {
    #[default]
    Replace,
    Refuse,
    Skip,
}

/// A name, with the directory that `-C` had chosen by then.
pub struct Operand {
    pub directory: String,
    pub name: String,
}

#[derive(Default)]
pub struct Options {
    pub archive: String,
    pub operands: Vec<Operand>,
    /// The directory of the last `-C`. Empty for the current directory.
    pub directory: String,
    pub compression: Option<Compression>,
    pub verbosity: u8,
    pub excluded: Vec<Glob>,
    pub has_wildcards: bool,
    pub strip: usize,
    pub renamer: Renamer,
    pub to_stdout: bool,
    pub existing: Existing,
    pub skips_times: bool,
    pub follows_links: bool,
    pub skips_contents: bool,
    pub removes_files: bool,
    pub keeps_absolute: bool,
    pub has_numeric_owner: bool,
    /// If false, an extracted file gets exactly the mode in the archive, as it does for root.
    pub applies_umask: bool,
    pub stays_on_mount: bool,
    pub copies_hard_links: bool,
    /// How to change the modes that are archived.
    pub mode: Option<String>,
    pub time: Option<u64>,
    pub owner: Option<String>,
    pub group: Option<String>,
}

impl Options {
    fn compress(&mut self, format: Compression) -> Result<()> {
        ensure!(
            *self.compression.get_or_insert(format) == format,
            "Conflicting compression options"
        );
        Ok(())
    }

    pub fn excludes(&self, name: &str) -> bool {
        let mut prefixes = name
            .match_indices('/')
            .map(|(at, _)| &name[..at])
            .chain([name]);
        !self.excluded.is_empty()
            && prefixes.any(|prefix| self.excluded.iter().any(|glob| glob.matches_tail(prefix)))
    }
}

pub fn within(directory: &str, path: &str) -> String {
    if path.starts_with('/') {
        path.to_owned()
    } else {
        files::join(directory, path)
    }
}

/// Rewrites `czf NAME` as `-c -z -f NAME`.
fn expand_old_style(args: Vec<String>) -> Vec<String> {
    let mut args = args.into_iter().peekable();
    let mut expanded = Vec::new();
    for letter in args
        .next_if(|first| !first.starts_with('-'))
        .unwrap_or_default()
        .chars()
    {
        expanded.push(format!("-{letter}"));
        expanded.extend(args.next_if(|_| "fCTX".contains(letter)));
    }
    expanded.into_iter().chain(args).collect()
}

fn read_list(path: &str, delimiter: char) -> Result<Vec<String>> {
    let list =
        String::from_utf8(Input::read_all(path).with_context(|| format!("{path}: Cannot open"))?)?;
    Ok(list
        .split(delimiter)
        .filter(|name| !name.is_empty())
        .map(str::to_owned)
        .collect())
}

pub fn parse(args: Vec<String>) -> Result<(Mode, Options)> {
    let mut options = Options {
        archive: "-".into(),
        ..Options::default()
    };
    let (mut modes, mut goes_by_suffix, mut delimiter, mut has_list) =
        (Vec::new(), false, '\n', false);
    let mut has_short_o = false;
    let mut parser = args::parser(expand_old_style(args));
    while let Some(arg) = parser.next()? {
        let (mut names, mut patterns) = (Vec::new(), Vec::new());
        match arg {
            Short('c') | Long("create") => modes.push(Mode::Create),
            Short('r') | Long("append") => modes.push(Mode::Append),
            Short('t') | Long("list") => modes.push(Mode::List),
            Short('x') | Long("extract" | "get") => modes.push(Mode::Extract),
            Short('f') | Long("file") => options.archive = parser.text()?,
            Short('C') | Long("directory") => {
                options.directory = within(
                    &options.directory,
                    files::non_empty(&parser.text()?).context("-C ''")?,
                )
            }
            Short('z') | Long("gzip" | "gunzip") => options.compress(Compression::Gzip)?,
            Short('j') | Long("bzip2") => options.compress(Compression::Bzip2)?,
            Short('J') | Long("xz") => options.compress(Compression::Xz)?,
            Long("no-auto-compress") => goes_by_suffix = false,
            Short('a') | Long("auto-compress") => goes_by_suffix = true,
            Short('v') | Long("verbose") => options.verbosity = options.verbosity.saturating_add(1),
            Short('T') | Long("files-from") => {
                (names, has_list) = (read_list(&parser.text()?, delimiter)?, true)
            }
            Long("null") => delimiter = '\0',
            Long("exclude") => patterns.push(parser.text()?),
            Short('X') | Long("exclude-from") => patterns = read_list(&parser.text()?, '\n')?,
            Long("exclude-vcs") => patterns.extend(
                [
                    ".git",
                    ".gitignore",
                    ".gitattributes",
                    ".gitmodules",
                    ".hg",
                    ".hgignore",
                    ".hgtags",
                    ".svn",
                    ".bzr",
                    "CVS",
                ]
                .map(String::from),
            ),
            Long("transform" | "xform") => options.renamer.add(&parser.text()?)?,
            Long("wildcards") => options.has_wildcards = true,
            Long("strip-components" | "strip") => options.strip = parser.number()?,
            Short('O') | Long("to-stdout") => options.to_stdout = true,
            Short('k') | Long("keep-old-files") => options.existing = Existing::Refuse,
            Long("skip-old-files") => options.existing = Existing::Skip,
            Long("overwrite") => options.existing = Existing::Replace,
            Short('m') | Long("touch") => options.skips_times = true,
            Short('h') | Long("dereference") => options.follows_links = true,
            Short('P') | Long("absolute-names") => options.keeps_absolute = true,
            Long("no-recursion") => options.skips_contents = true,
            Long("remove-files") => options.removes_files = true,
            Long("numeric-owner") => options.has_numeric_owner = true,
            Long("owner") => options.owner = Some(parser.text()?),
            Long("group") => options.group = Some(parser.text()?),
            Long("mtime") => {
                options.time = Some(time::parse(&parser.text()?)?.as_second().try_into()?)
            }
            Long("sort") => ensure!(
                matches!(parser.text()?.as_str(), "name" | "none"),
                "unsupported option '--sort': only 'name' is"
            ),
            Long("mode") => {
                let change = parser.text()?;
                mode::changed(0, &change, false, 0)?;
                options.mode = Some(change);
            }
            Short('p') | Long("preserve-permissions" | "same-permissions") => {
                options.applies_umask = false
            }
            Long("no-same-permissions") => options.applies_umask = true,
            Long("one-file-system") => options.stays_on_mount = true,
            Long("hard-dereference") => options.copies_hard_links = true,
            Short('o') => has_short_o = true,
            // Extracting never sets an owner.
            Long("no-same-owner") => {}
            Value(name) => names.push(files::non_empty(&name.string()?).context("''")?.to_owned()),
            _ => return Err(args::unsupported(arg)),
        }
        options
            .operands
            .extend(names.into_iter().map(|name| Operand {
                directory: options.directory.clone(),
                name,
            }));
        for pattern in patterns {
            options.excluded.push(Glob::new(&pattern)?);
        }
    }
    modes.dedup();
    let [mode] = modes[..] else {
        bail!("You must specify exactly one of the '-crtx' options")
    };
    if mode == Mode::Create {
        ensure!(
            has_list || !options.operands.is_empty(),
            "Cowardly refusing to create an empty archive"
        );
        ensure!(!has_short_o, "unsupported option '-o' with '-c'");
        if goes_by_suffix {
            options.compression = Compression::of_name(&options.archive)?.or(options.compression);
        }
    }
    Ok((mode, options))
}
