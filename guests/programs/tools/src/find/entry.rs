//! A file that the walk has reached, and how `-printf` describes it.

use std::cell::OnceCell;
use std::fs::{self, FileType, Metadata};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;

use crate::common::{files, mode, text, time};

pub struct Entry<'a> {
    pub path: &'a str,
    pub root: &'a str,
    pub depth: usize,
    /// That of the target, if the entry is a link that was followed.
    pub kind: FileType,
    pub metadata: OnceCell<Metadata>,
}

#[derive(Clone, Copy)]
pub enum Clock {
    Accessed,
    Changed,
    Modified,
}

pub fn type_letter(kind: FileType) -> char {
    match kind {
        _ if kind.is_symlink() => 'l',
        _ if kind.is_dir() => 'd',
        _ if kind.is_file() => 'f',
        _ => 'c',
    }
}

impl Entry<'_> {
    /// Most searches need only names and types, so this is fetched when first used.
    pub fn metadata(&self) -> Result<&Metadata> {
        if let Some(metadata) = self.metadata.get() {
            return Ok(metadata);
        }
        let metadata =
            fs::symlink_metadata(self.path).with_context(|| format!("'{}'", self.path))?;
        Ok(self.metadata.get_or_init(|| metadata))
    }

    pub fn status(&self) -> Result<libc::stat> {
        files::status(self.path, !self.kind.is_symlink())
            .with_context(|| format!("'{}'", self.path))
    }

    pub fn mode(&self) -> Result<u32> {
        files::mode(self.path, self.kind).with_context(|| format!("'{}'", self.path))
    }

    pub fn time(&self, clock: Clock) -> Result<Timestamp> {
        Ok(match clock {
            Clock::Accessed => time::timestamp(self.metadata()?.accessed()),
            Clock::Modified => time::modified(self.metadata()?),
            Clock::Changed => {
                let changed = self.status()?.st_ctim;
                Timestamp::new(changed.tv_sec, changed.tv_nsec)?
            }
        })
    }

    pub fn directory(&self) -> &str {
        self.path
            .trim_end_matches('/')
            .rsplit_once('/')
            .map_or(".", |(directory, _)| directory)
    }

    pub fn link_target(&self) -> Option<String> {
        let target = fs::read_link(self.path)
            .ok()
            .filter(|_| self.kind.is_symlink())?;
        Some(target.to_string_lossy().into_owned())
    }

    pub fn target_letter(&self) -> Option<char> {
        fs::metadata(self.path)
            .ok()
            .map(|target| type_letter(target.file_type()))
    }

    pub fn format(&self, mut format: &[u8]) -> Result<Vec<u8>> {
        let mut out = Vec::new();
        while !format.is_empty() {
            let length = match format {
                [b'\\', b'c', ..] => break,
                [b'\\', b'\\', ..] | [b'%', b'%', ..] => {
                    out.push(format[0]);
                    2
                }
                [b'\\', rest @ ..] => {
                    let (byte, length) = text::c_escape(rest).unwrap_or((b'\\', 0));
                    out.push(byte);
                    1 + length
                }
                [b'%', rest @ ..] => {
                    let flags = rest
                        .iter()
                        .take_while(|byte| b"-#0123456789.".contains(byte))
                        .count();
                    let (value, length) = self.directive(&rest[flags..])?;
                    out.extend(pad(value, str::from_utf8(&rest[..flags])?, rest[flags]).bytes());
                    1 + flags + length
                }
                _ => {
                    out.push(format[0]);
                    1
                }
            };
            format = &format[length..];
        }
        Ok(out)
    }

    fn directive(&self, directive: &[u8]) -> Result<(String, usize)> {
        let value = match directive {
            [b'p', ..] => self.path.to_owned(),
            [b'f', ..] => files::base_name(self.path).to_owned(),
            [b'h', ..] => self.directory().to_owned(),
            [b'H', ..] => self.root.to_owned(),
            [b'P', ..] => self.path[self.root.len()..]
                .trim_start_matches('/')
                .to_owned(),
            [b'd', ..] => self.depth.to_string(),
            [b's', ..] => self.metadata()?.len().to_string(),
            [b'k', ..] => (self.metadata()?.len().div_ceil(4096) * 4).to_string(),
            [b'l', ..] => self.link_target().unwrap_or_default(),
            [b'y', ..] => type_letter(self.kind).into(),
            [b'Y', ..] => self.target_letter().unwrap_or('N').into(),
            [b'm', ..] => format!("{:o}", self.mode()?),
            [b'M', ..] => mode::text(
                if self.kind.is_file() {
                    '-'
                } else {
                    type_letter(self.kind)
                },
                self.mode()?,
            ),
            [b't', ..] => time::strftime(
                b"%a %b %e %T.%N0 %Y",
                &time::local(time::modified(self.metadata()?)),
            )?,
            [b'T', part, ..] => return Ok((time_part(self.time(Clock::Modified)?, *part)?, 2)),
            [b'A', part, ..] => return Ok((time_part(self.time(Clock::Accessed)?, *part)?, 2)),
            [b'C', part, ..] => return Ok((time_part(self.time(Clock::Changed)?, *part)?, 2)),
            [b'i', ..] => self.status()?.st_ino.to_string(),
            [b'n', ..] => self.status()?.st_nlink.to_string(),
            [b'u' | b'g', ..] => "root".into(),
            [b'U' | b'G', ..] => "0".into(),
            [other, ..] => bail!("unsupported -printf directive '%{}'", other.escape_ascii()),
            [] => bail!("the -printf format ends in '%'"),
        };
        Ok((value, 1))
    }
}

fn time_part(moment: Timestamp, part: u8) -> Result<String> {
    let format = match part {
        b'@' => b"%s.%N0".as_slice(),
        b'+' => b"%F+%T.%N0",
        b'S' => b"%S.%N0",
        b'T' | b'X' => b"%T.%N0",
        _ => &[b'%', part],
    };
    time::strftime(format, &time::local(moment))
}

/// `flags` is as in `%-10.3s`. Only the mode and the depth count as numbers, which take zeros.
fn pad(mut value: String, flags: &str, directive: u8) -> String {
    if directive == b'm' && flags.contains('#') && value != "0" {
        value.insert(0, '0');
    }
    let flags = flags.replace('#', "");
    let (width, precision) = flags.split_once('.').unwrap_or((&flags, ""));
    if matches!(directive, b'm' | b'd') {
        let digits = if precision.is_empty() && width.starts_with('0') {
            width
        } else {
            precision
        };
        value = format!(
            "{value:0>0$}",
            usize::from(digits.parse::<u16>().unwrap_or(0))
        );
    } else {
        value = value
            .chars()
            .take(precision.parse().unwrap_or(usize::MAX))
            .collect();
    }
    match width.parse::<i16>().unwrap_or(0) {
        width @ ..0 => format!("{value:<0$}", usize::from(width.unsigned_abs())),
        width => format!("{value:>0$}", usize::from(width.unsigned_abs())),
    }
}
