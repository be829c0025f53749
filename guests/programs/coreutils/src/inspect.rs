//! `stat`, `du` and `tree`, which uutils does not provide for WASI.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;

use libc::{S_IFDIR, S_IFLNK};
use uucore::display::Quotable;
use uucore::error::{FromIo, UResult};
use uucore::format::human::{SizeFormat, human_readable};
use uucore::format::{EscapeSet, FormatChar, OctalParsing, parse_escape_only};

use crate::cli::{Arguments, fail, report, with_stdout};
use crate::status::{Status, names_in};

const STAT_FORMAT: &str = "  File: %n\n  Size: %-10s\tBlocks: %-10b IO Block: %-6o %F\nInode: %-11i Links: %h\n\
    Access: (%04a/%A)\nAccess: %x\nModify: %y\nChange: %z\n";

pub fn stat() -> UResult<()> {
    let arguments = Arguments::parse(&["L,dereference", "c,format=", "printf="], 1);
    let format = match arguments.in_order(&["format", "printf"]).pop() {
        Some(("printf", format)) => unescape(format)?,
        Some((_, format)) => format!("{format}\n"),
        None => STAT_FORMAT.into(),
    };
    if arguments.operands().is_empty() {
        return fail("missing operand");
    }
    with_stdout(|out| {
        for path in arguments.operands().into_iter().map(Path::new) {
            match Status::of(path, arguments.has("dereference"))
                .map_err_context(|| format!("cannot statx {}", path.quote()))
            {
                Ok(status) => out.write_all(render(&format, path, &status)?.as_bytes())?,
                Err(error) => report(Err(error)),
            }
        }
        Ok(())
    })
}

fn unescape(format: &str) -> UResult<String> {
    let mut bytes = Vec::new();
    for item in parse_escape_only(
        format.as_bytes(),
        OctalParsing::TwoDigits,
        EscapeSet::WithUnicodeAndQuote,
    ) {
        if item.write(&mut bytes)?.is_break() {
            break;
        }
    }
    String::from_utf8(bytes).or_else(|_| fail("--printf: the format is not UTF-8"))
}

fn render(mut format: &str, path: &Path, status: &Status) -> UResult<String> {
    let mut out = String::new();
    while let Some((literal, rest)) = format.split_once('%') {
        let mut chars = rest
            .trim_start_matches(|c: char| c == '-' || c.is_ascii_digit())
            .chars();
        let layout = &rest[..rest.len() - chars.as_str().len()];
        let text = directive(chars.next().unwrap_or('%'), path, status)?;
        let width = layout
            .trim_start_matches('-')
            .parse::<u8>()
            .unwrap_or(0)
            .into();
        out += literal;
        out += &match layout.chars().next() {
            Some('-') => format!("{text:<width$}"),
            Some('0') => format!("{text:0>width$}"),
            _ => format!("{text:>width$}"),
        };
        format = chars.as_str();
    }
    Ok(out + format)
}

fn directive(letter: char, path: &Path, status: &Status) -> UResult<String> {
    let (_, kind, kind_bits) = status.kind();
    let time = match letter {
        'x' | 'X' => status.0.st_atim,
        'y' | 'Y' => status.0.st_mtim,
        _ => status.0.st_ctim,
    };
    Ok(match letter {
        '%' => "%".into(),
        'n' => path.display().to_string(),
        'N' if status.is(S_IFLNK) => {
            format!("{} -> {}", path.quote(), std::fs::read_link(path)?.quote())
        }
        'N' => path.quote().to_string(),
        'F' => kind.into(),
        's' => status.size().to_string(),
        'b' => (status.disk_usage() / 512).to_string(),
        'B' => "512".into(),
        'o' => "4096".into(),
        'h' => status.0.st_nlink.to_string(),
        'i' => status.0.st_ino.to_string(),
        'a' => format!("{:o}", status.permissions(path)?),
        'A' => status.mode_letters(path)?,
        'f' => format!("{:x}", kind_bits | status.permissions(path)?),
        'u' | 'g' => "0".into(),
        'U' | 'G' => "root".into(),
        'X' | 'Y' | 'Z' => time.tv_sec.to_string(),
        'x' | 'y' | 'z' => {
            let time = jiff::Timestamp::new(time.tv_sec, time.tv_nsec).or_else(fail)?;
            time.to_zoned(jiff::tz::TimeZone::system())
                .strftime("%F %T.%9f %z")
                .to_string()
        }
        _ => return fail(format!("%{letter}: unknown or unsupported directive")),
    })
}

struct Usage<'a> {
    arguments: &'a Arguments,
    max_depth: u64,
    excluded: Vec<glob::Pattern>,
    seen: BTreeSet<(u64, u64)>,
}

fn patterns<'a>(sources: impl IntoIterator<Item = &'a str>) -> UResult<Vec<glob::Pattern>> {
    sources
        .into_iter()
        .map(|source| glob::Pattern::new(source).or_else(fail))
        .collect()
}

fn is_excluded(patterns: &[glob::Pattern], path: &Path) -> bool {
    let name = Path::new(path.file_name().unwrap_or_default());
    patterns
        .iter()
        .any(|pattern| pattern.matches_path(name) || pattern.matches_path(path))
}

impl Usage<'_> {
    fn print(&self, size: u64, name: &Path) {
        let units = ["human-readable", "megabytes", "kilobytes", "bytes"];
        let size = match self.arguments.last_of(&units) {
            Some("human-readable") => human_readable(size, SizeFormat::Binary),
            Some("megabytes") => size.div_ceil(1 << 20).to_string(),
            Some("bytes") => size.to_string(),
            _ => size.div_ceil(1 << 10).to_string(),
        };
        println!("{size}\t{}", name.display());
    }

    fn measure(&mut self, path: &Path, depth: u64) -> UResult<u64> {
        let context = || format!("cannot access {}", path.quote());
        let status = Status::of(path, false).map_err_context(context)?;
        if is_excluded(&self.excluded, path) || !self.seen.insert(status.identity()) {
            return Ok(0);
        }
        let is_apparent = self.arguments.has("bytes") || self.arguments.has("apparent-size");
        let mut size = if is_apparent {
            status.size()
        } else {
            status.disk_usage()
        };
        if status.is(S_IFDIR) {
            for name in names_in(path).map_err_context(context)? {
                report(
                    self.measure(&path.join(name), depth + 1)
                        .map(|inner| size = size.saturating_add(inner)),
                );
            }
        }
        if depth == 0
            || (depth <= self.max_depth && (status.is(S_IFDIR) || self.arguments.has("all")))
        {
            self.print(size, path);
        }
        Ok(size)
    }
}

pub fn du() -> UResult<()> {
    let arguments = Arguments::parse(
        &[
            "a,all",
            "b,bytes",
            "c,total",
            "d,max-depth=",
            "h,human-readable",
            "k,kilobytes",
            "m,megabytes",
            "s,summarize",
            "apparent-size",
            "exclude=",
        ],
        1,
    );
    if arguments.has("summarize")
        && (arguments.has("all") || arguments.size("max-depth")? > Some(0))
    {
        return fail("-s cannot be combined with -a or -d");
    }
    let max_depth = if arguments.has("summarize") {
        0
    } else {
        arguments.size("max-depth")?.unwrap_or(u64::MAX)
    };
    let excluded = patterns(arguments.values("exclude"))?;
    let (mut usage, mut total) = (
        Usage {
            arguments: &arguments,
            max_depth,
            excluded,
            seen: BTreeSet::new(),
        },
        0,
    );
    for path in arguments.operands_or(".") {
        report(
            usage
                .measure(Path::new(path), 0)
                .map(|size| total = u64::saturating_add(total, size)),
        );
    }
    if arguments.has("total") {
        usage.print(total, Path::new("total"));
    }
    Ok(())
}

pub fn tree() -> UResult<()> {
    let arguments = Arguments::parse(
        &[
            "a,all",
            "d,directories",
            "L,level=",
            "I,ignore=",
            "dirsfirst",
            "noreport",
        ],
        1,
    );
    let ignored = patterns(
        arguments
            .values("ignore")
            .into_iter()
            .flat_map(|list| list.split('|')),
    )?;
    let levels = arguments.size("level")?.unwrap_or(u64::MAX);
    let (mut directories, mut files) = (0, 0);
    for root in arguments.operands_or(".") {
        Status::of(Path::new(root), true).map_err_context(|| root.into())?;
        // Each with what is printed for it, and the margin of its contents.
        let mut pending = vec![(
            Path::new(root).to_owned(),
            root.to_owned(),
            String::new(),
            0,
        )];
        while let Some((path, line, margin, level)) = pending.pop() {
            let link = std::fs::read_link(&path).ok().filter(|_| level > 0);
            println!(
                "{line}{}",
                link.as_ref()
                    .map(|target| format!(" -> {}", target.display()))
                    .unwrap_or_default()
            );
            *if path.is_dir() {
                &mut directories
            } else {
                &mut files
            } += 1;
            if link.is_some() || !path.is_dir() || level == levels {
                continue;
            }
            let mut names = names_in(&path).map_err_context(|| path.display().to_string())?;
            names.retain(|name| {
                (arguments.has("all") || !name.as_encoded_bytes().starts_with(b"."))
                    && (!arguments.has("directories") || path.join(name).is_dir())
                    && !is_excluded(&ignored, Path::new(name))
            });
            names
                .sort_by_cached_key(|name| arguments.has("dirsfirst") && !path.join(name).is_dir());
            for (index, name) in names.iter().rev().enumerate() {
                let (branch, below) = if index == 0 {
                    ("└── ", "    ")
                } else {
                    ("├── ", "│   ")
                };
                pending.push((
                    path.join(name),
                    format!("{margin}{branch}{}", name.display()),
                    format!("{margin}{below}"),
                    level + 1,
                ));
            }
        }
    }
    if !arguments.has("noreport") {
        let plural = |count, one, many| format!("{count} {}", if count == 1 { one } else { many });
        println!(
            "\n{}, {}",
            plural(directories, "directory", "directories"),
            plural(files, "file", "files")
        );
    }
    Ok(())
}
