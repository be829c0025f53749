//! The details in `ls -l`, `-s`, `-i` and `-F`. uutils chooses and sorts the entries, but on WASI it makes
//! up their modes, owners and link counts, and takes bytes for blocks.

use std::ffi::OsString;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::path::Path;

use clap::ArgMatches;
use clap::parser::ValueSource;
use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use libc::{S_IFDIR, S_IFLNK, S_IFREG};
use uu_ls::options::{self, format, indicator_style, quoting, size, time};
use uu_ls::{Config, EntryInfo, Format, LsOutput, PathData};
use uucore::error::UResult;
use uucore::format::human::{SizeFormat, human_readable};

use crate::cli::{fail, with_stdout};
use crate::status::Status;

const HALF_A_YEAR: SignedDuration = SignedDuration::from_secs(31_556_952 / 2);
const UNSUPPORTED: [&str; 11] = [
    options::AUTHOR,
    options::CONTEXT,
    options::DIRED,
    options::HYPERLINK,
    options::INDICATOR_STYLE,
    options::QUOTING_STYLE,
    options::TIME,
    options::ZERO,
    quoting::C,
    quoting::ESCAPE,
    size::BLOCK_SIZE,
];

/// `None` if only names are wanted, or if uutils has a mistake in the arguments to report.
pub fn with_details() -> Option<UResult<()>> {
    let matches = uu_ls::uu_app().try_get_matches().ok()?;
    let config = match Config::from(&matches, None) {
        Ok(config) => config,
        Err(error) => return Some(Err(error)),
    };
    let style = Style {
        matches: &matches,
        is_long: config.format == Format::Long,
    };
    let has_details =
        style.is_long || style.has(size::ALLOCATION_SIZE) || style.has(options::INODE);
    match style.unsupported() {
        Some(option) if has_details => {
            return Some(fail(format!("{option}: not supported with -l, -s or -i")));
        }
        None if has_details || (style.classifies() && config.format == Format::OneLine) => {}
        _ => return None,
    }
    let paths = match matches.get_many::<OsString>(options::PATHS) {
        Some(paths) => paths.map(Path::new).collect(),
        None => vec![Path::new(".")],
    };
    Some(with_stdout(|out| {
        let mut listing = Listing {
            style,
            out,
            owes_total: false,
        };
        uu_ls::list_with_output(paths, &config, &mut listing)
    }))
}

struct Style<'a> {
    matches: &'a ArgMatches,
    is_long: bool,
}

impl Style<'_> {
    fn has(&self, option: &str) -> bool {
        self.matches.value_source(option) == Some(ValueSource::CommandLine)
    }

    /// Whether an option that takes `always`, `auto` or `never` is on.
    fn is_on(&self, option: &str) -> bool {
        match self.matches.get_one::<String>(option).map(String::as_str) {
            Some("never") => false,
            Some("auto") => io::stdout().is_terminal(),
            _ => self.has(option),
        }
    }

    fn classifies(&self) -> bool {
        self.is_on(indicator_style::CLASSIFY)
    }

    fn unsupported(&self) -> Option<String> {
        if let Some(option) = UNSUPPORTED.into_iter().find(|option| self.has(option)) {
            return Some(format!("--{option}"));
        }
        // `auto` allows colours, and does not demand them.
        let demands_colours = self.is_on(options::COLOR) && !io::stdout().is_terminal();
        let layouts = [
            (format::COLUMNS, "-C"),
            (format::ACROSS, "-x"),
            (format::COMMAS, "-m"),
        ];
        let layout = layouts
            .into_iter()
            .find(|(id, _)| !self.is_long && self.has(id));
        let colours = demands_colours.then_some("--color");
        colours
            .or(layout.map(|(_, option)| option))
            .map(String::from)
    }

    fn size(&self, bytes: u64, unit: u64) -> String {
        match () {
            () if self.has(size::HUMAN_READABLE) => human_readable(bytes, SizeFormat::Binary),
            () if self.has(size::SI) => human_readable(bytes, SizeFormat::Decimal),
            () => bytes.div_ceil(unit).to_string(),
        }
    }

    fn time(&self, status: &Status) -> UResult<String> {
        let time = match () {
            () if self.has(time::ACCESS) => status.0.st_atim,
            () if self.has(time::CHANGE) => status.0.st_ctim,
            () => status.0.st_mtim,
        };
        let time = Timestamp::new(time.tv_sec, time.tv_nsec).or_else(fail)?;
        let age = Timestamp::now().duration_since(time);
        let is_recent = (SignedDuration::ZERO..HALF_A_YEAR).contains(&age);
        let style = match self.matches.get_one::<String>(options::TIME_STYLE) {
            Some(style) => style,
            None if self.has(options::FULL_TIME) => "full-iso",
            None => "locale",
        };
        let (old, recent) = match (style, style.strip_prefix('+')) {
            (_, Some(layout)) => layout.split_once('\n').unwrap_or((layout, layout)),
            ("full-iso", _) => ("%F %T.%9f %z", "%F %T.%9f %z"),
            ("long-iso", _) => ("%F %R", "%F %R"),
            ("iso", _) => ("%F ", "%m-%d %R"),
            _ => ("%b %e  %Y", "%b %e %R"),
        };
        let layout = if is_recent { recent } else { old };
        jiff::fmt::strtime::format(layout, &time.to_zoned(TimeZone::system())).or_else(fail)
    }

    /// The columns before the name. Each is aligned to the right.
    fn columns(&self, path: &Path, status: &Status) -> UResult<Vec<String>> {
        let mut columns = Vec::new();
        if self.has(options::INODE) {
            columns.push(status.0.st_ino.to_string());
        }
        if self.has(size::ALLOCATION_SIZE) {
            columns.push(self.size(status.disk_usage(), 1024));
        }
        if self.is_long {
            columns.extend([status.mode_letters(path)?, status.0.st_nlink.to_string()]);
            let is_numeric = self.has(format::LONG_NUMERIC_UID_GID);
            let owner = if is_numeric { "0" } else { "root" };
            if !self.has(format::LONG_NO_OWNER) {
                columns.push(owner.into());
            }
            if !self.has(format::LONG_NO_GROUP) && !self.has(options::NO_GROUP) {
                columns.push(owner.into());
            }
            columns.extend([self.size(status.size(), 1), self.time(status)?]);
        }
        Ok(columns)
    }

    fn name(&self, entry: &EntryInfo, status: &Status) -> UResult<String> {
        let mut name = entry.display_name.display().to_string();
        if self.has(options::HIDE_CONTROL_CHARS) {
            name = name.replace(char::is_control, "?");
        }
        let classifies = self.classifies();
        let marks_types = classifies || self.has(indicator_style::FILE_TYPE);
        let mut marked = Some(*status);
        if self.is_long && status.is(S_IFLNK) {
            name += &format!(" -> {}", std::fs::read_link(&entry.path)?.display());
            marked = Status::of(&entry.path, true).ok().filter(|_| marks_types);
        }
        name += match marked {
            Some(s) if s.is(S_IFDIR) && (marks_types || self.has(indicator_style::SLASH)) => "/",
            Some(s) if s.is(S_IFLNK) && marks_types => "@",
            Some(s) if classifies && s.is(S_IFREG) && s.permissions(&entry.path)? & 0o111 != 0 => {
                "*"
            }
            _ => "",
        };
        Ok(name)
    }
}

struct Listing<'a> {
    style: Style<'a>,
    out: &'a mut BufWriter<Stdout>,
    /// The `total` line is still to be printed. It comes first, but is computed from the entries.
    owes_total: bool,
}

impl LsOutput for Listing<'_> {
    fn write_entries(&mut self, entries: &[PathData], config: &Config) -> UResult<()> {
        let (mut rows, mut widths, mut total) = (Vec::new(), Vec::new(), 0);
        for entry in entries.iter().map(|entry| entry.to_entry_info(config)) {
            // uutils has reported an entry that cannot be read.
            let Ok(status) = Status::of(&entry.path, entry.must_dereference) else {
                continue;
            };
            total = status.disk_usage().saturating_add(total);
            let columns = self.style.columns(&entry.path, &status)?;
            widths.resize(columns.len(), 0);
            for (width, column) in widths.iter_mut().zip(&columns) {
                *width = column.len().max(*width);
            }
            rows.push((columns, self.style.name(&entry, &status)?));
        }
        if std::mem::take(&mut self.owes_total) {
            writeln!(self.out, "total {}", self.style.size(total, 1024))?;
        }
        for (columns, name) in rows {
            for (column, &width) in columns.iter().zip(&widths) {
                write!(self.out, "{column:>width$} ")?;
            }
            writeln!(self.out, "{name}")?;
        }
        Ok(())
    }

    fn write_dir_header(&mut self, path: &PathData, config: &Config, first: bool) -> UResult<()> {
        let (gap, entry) = (if first { "" } else { "\n" }, path.to_entry_info(config));
        Ok(writeln!(self.out, "{gap}{}:", entry.path.display())?)
    }

    fn write_total(&mut self, _bytes: u64, _config: &Config) -> UResult<()> {
        self.owes_total = self.style.is_long || self.style.has(size::ALLOCATION_SIZE);
        Ok(())
    }

    fn flush(&mut self) -> UResult<()> {
        Ok(self.out.flush()?)
    }
}
