//! `diff`: which files to compare with which.

mod changes;
mod options;
mod print;

use std::collections::BTreeMap;
use std::fs::{self, Metadata};

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use jiff::Timestamp;

use crate::common::input::Input;
use crate::common::{Tool, files, time};
use crate::{say, warn};
use options::{Format, Options};
use print::Printer;

pub const TOOL: Tool = Tool {
    name: "diff",
    main,
    failure: 2,
    usage: include_str!("usage.txt"),
};

/// How much of a file is searched for a NUL, which makes it binary.
const SNIFFED: usize = 4096;

fn main(args: Vec<String>) -> Result<u8> {
    let (options, mut paths) = options::parse(args)?;
    match paths
        .each_ref()
        .map(|path| fs::metadata(path).ok().map(|found| found.is_dir()))
    {
        [Some(true), Some(false)] => paths[0] = files::join(&paths[0], files::base_name(&paths[1])),
        [Some(false), Some(true)] => paths[1] = files::join(&paths[1], files::base_name(&paths[0])),
        _ => {}
    }
    compare(&options, paths, true)
}

enum Kind {
    Stdin,
    /// With `-N`.
    Absent,
    Found(Metadata),
}

struct Side {
    path: String,
    kind: Kind,
}

impl Side {
    fn new(path: String, options: &Options) -> Result<Self> {
        let kind = match fs::metadata(&path) {
            _ if path == "-" => Kind::Stdin,
            Err(error)
                if options.absent_is_empty && error.kind() == std::io::ErrorKind::NotFound =>
            {
                Kind::Absent
            }
            found => Kind::Found(found.with_context(|| path.clone())?),
        };
        Ok(Self { path, kind })
    }

    fn is_directory(&self) -> bool {
        matches!(&self.kind, Kind::Found(found) if found.is_dir())
    }

    fn is_loop(&self) -> bool {
        fs::symlink_metadata(&self.path).is_ok_and(|found| found.is_symlink())
            && files::is_loop(&self.path)
    }

    fn is_absent(&self) -> bool {
        matches!(self.kind, Kind::Absent)
    }

    fn description(&self) -> &str {
        match &self.kind {
            Kind::Found(found) if found.is_dir() => "directory",
            Kind::Found(found) if found.len() == 0 => "regular empty file",
            _ => "regular file",
        }
    }

    fn read(&self, options: &Options) -> Result<Vec<u8>> {
        let contents = if self.is_absent() {
            Vec::new()
        } else {
            Input::read_all(&self.path).with_context(|| self.path.clone())?
        };
        Ok(if options.strips_cr {
            contents.replace("\r\n", "\n")
        } else {
            contents
        })
    }

    fn quoted(&self) -> String {
        if self.path.contains([' ', '"', '\\', '\t', '\n']) {
            format!("{:?}", self.path)
        } else {
            self.path.clone()
        }
    }

    fn title(&self, options: &Options) -> Result<String> {
        let modified = match &self.kind {
            Kind::Stdin => Timestamp::now(),
            Kind::Absent => Timestamp::UNIX_EPOCH,
            Kind::Found(found) => time::modified(found),
        };
        let format = if options.format == Format::Context {
            "%a %b %e %T %Y"
        } else {
            "%F %T.%N %z"
        };
        Ok(format!(
            "{}\t{}",
            self.quoted(),
            time::strftime(format.as_bytes(), &time::local(modified))?
        ))
    }
}

fn compare(options: &Options, [old, new]: [String; 2], is_top: bool) -> Result<u8> {
    let sides = match [old, new].map(|path| Side::new(path, options)) {
        [Err(first), Err(second)] => {
            warn!("{first:#}");
            return Err(second);
        }
        [old, new] => [old?, new?],
    };
    let [old, new] = &sides;
    ensure!(
        !old.is_absent() || !new.is_absent(),
        "{}: No such file or directory",
        old.path
    );
    if !old.is_directory() && !new.is_directory() {
        compare_files(options, &sides, is_top)
    } else if !sides
        .iter()
        .all(|side| side.is_directory() || side.is_absent())
    {
        say!(
            "File {} is a {} while file {} is a {}",
            old.path,
            old.description(),
            new.path,
            new.description()
        );
        Ok(1)
    } else if is_top || options.recurses {
        compare_directories(options, &sides)
    } else {
        say!("Common subdirectories: {} and {}", old.path, new.path);
        Ok(0)
    }
}

fn compare_directories(options: &Options, sides: &[Side; 2]) -> Result<u8> {
    ensure!(
        !sides.iter().all(Side::is_loop),
        "{}: recursive directory loop",
        sides[0].path
    );
    let mut names = BTreeMap::<String, Vec<&Side>>::new();
    for side in sides.iter().filter(|side| !side.is_absent()) {
        for (name, _) in files::list(&side.path).with_context(|| side.path.clone())? {
            names.entry(name).or_default().push(side);
        }
    }
    names.retain(|name, _| !options.excluded.iter().any(|glob| glob.matches(name)));
    let mut worst = 0;
    for (name, holders) in names {
        let status = match holders[..] {
            [only] if !options.absent_is_empty => {
                say!("Only in {}: {name}", only.path);
                Ok(1)
            }
            _ => compare(
                options,
                sides.each_ref().map(|side| files::join(&side.path, &name)),
                false,
            ),
        };
        worst = worst.max(
            status
                .inspect_err(|error| warn!("{error:#}"))
                .unwrap_or(TOOL.failure),
        );
    }
    Ok(worst)
}

fn compare_files(options: &Options, sides: &[Side; 2], is_top: bool) -> Result<u8> {
    let old = sides[0].read(options)?;
    let new = if sides[0].path == sides[1].path {
        old.clone()
    } else {
        sides[1].read(options)?
    };
    let [old_name, new_name] =
        [0, 1].map(|side| options.labels.get(side).unwrap_or(&sides[side].path));
    let shows_common = !options.is_brief
        && (options.format == Format::Lines
            || options.format == Format::SideBySide && !options.hides_common);
    let is_binary = !options.is_text
        && [&old, &new]
            .iter()
            .any(|contents| contents[..contents.len().min(SNIFFED)].contains(&0));
    let mut differs = old != new;
    if !is_binary && (differs || shows_common) {
        let (old, new) = (changes::lines(&old), changes::lines(&new));
        let changes = changes::find(&old, &new, options);
        differs = changes.iter().any(|change| !change.is_ignored);
        if shows_common || differs && !options.is_brief {
            if !is_top {
                let [old_name, new_name] = [0, 1].map(|side| {
                    options
                        .labels
                        .get(side)
                        .cloned()
                        .unwrap_or(sides[side].quoted())
                });
                say!("diff {}{old_name} {new_name}", options.switches);
            }
            let title = |side: usize| {
                options
                    .labels
                    .get(side)
                    .cloned()
                    .map_or_else(|| sides[side].title(options), Ok)
            };
            Printer {
                options,
                old: &old,
                new: &new,
            }
            .print(&changes, [title(0)?, title(1)?])?;
        }
    }
    match differs {
        true if options.is_brief => say!("Files {old_name} and {new_name} differ"),
        true if is_binary => say!("Binary files {old_name} and {new_name} differ"),
        false if options.reports_same => say!("Files {old_name} and {new_name} are identical"),
        _ => {}
    }
    Ok(differs.into())
}
