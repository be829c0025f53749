//! One file's patch. libgit2 makes the hunks.

use std::io::Write;
use std::path::Path;

use bstr::ByteSlice;
use git2::{AttrCheckFlags, AttrValue, DiffLine, DiffOptions, Oid, Patch};

use crate::failure::Result;
use crate::file::{Change, File, SUBMODULE, is_binary};
use crate::output::Quoting;
use crate::repo::Repo;

/// A change, with the content of its two sides.
pub struct Pair<'a> {
    repo: Option<&'a Repo>,
    change: &'a Change,
    pub old: Vec<u8>,
    pub new: Vec<u8>,
    pub is_binary: bool,
}

pub struct Style<'a> {
    pub prefixes: [&'a str; 2],
    /// What to take off each path.
    pub base: &'a str,
    pub quoting: Quoting,
    pub ids: [String; 2],
    pub with_binary: bool,
}

impl<'a> Pair<'a> {
    pub fn load(repo: Option<&'a Repo>, change: &'a Change, as_text: bool) -> Result<Self> {
        let read = |file: Option<&File>| file.map_or(Ok(Vec::new()), |file| file.read(repo));
        let (old, new) = (read(change.before())?, read(change.after())?);
        let (path, flags) = (Path::new(change.path()), AttrCheckFlags::default());
        let attribute = repo.map(|repo| repo.get_attr_bytes(path, "diff", flags));
        let is_binary = !as_text
            && match AttrValue::from_bytes(attribute.transpose()?.flatten()) {
                AttrValue::True => false,
                AttrValue::False => true,
                _ => is_binary(&old) || is_binary(&new),
            };
        Ok(Self {
            repo,
            change,
            old,
            new,
            is_binary,
        })
    }

    fn lines(&self, options: &mut DiffOptions, mut each: impl FnMut(DiffLine)) -> Result {
        // A blob leads libgit2 to the attributes, which may say what starts a function.
        let stored = self
            .change
            .before()
            .filter(|old| !old.is_on_disk && old.mode != SUBMODULE);
        let blob = self
            .repo
            .zip(stored)
            .map(|(repo, old)| repo.find_blob(old.id));
        let (blob, path) = (blob.transpose()?, Some(Path::new(self.change.path())));
        let mut patch = match &blob {
            Some(blob) => Patch::from_blob_and_buffer(blob, path, &self.new, path, Some(options)),
            None => Patch::from_buffers(&self.old, path, &self.new, path, Some(options)),
        }?;
        Ok(patch.print(&mut |_, _, line| {
            if line.origin() != 'F' {
                each(line);
            }
            true
        })?)
    }

    pub fn changed_lines(
        &self,
        options: &mut DiffOptions,
        mut each: impl FnMut(char, u32, &[u8]),
    ) -> Result {
        if self.is_binary {
            return Ok(());
        }
        self.lines(options, |line| {
            if matches!(line.origin(), '+' | '-') {
                each(
                    line.origin(),
                    line.new_lineno().unwrap_or(0),
                    line.content(),
                );
            }
        })
    }

    pub fn print(&self, style: &Style, options: &mut DiffOptions, out: &mut dyn Write) -> Result {
        let (old, new) = (self.change.before(), self.change.after());
        let name = |file: Option<&File>, prefix: &str| {
            let path = file.map_or(self.change.path(), |file| &file.path);
            let path = path.strip_prefix(style.base).unwrap_or(path);
            style
                .quoting
                .quote(&format!("{prefix}{}", path.trim_start_matches('/')))
        };
        let names = [name(old, style.prefixes[0]), name(new, style.prefixes[1])];
        let mut header = match (old, new) {
            (None, Some(new)) => format!("new file mode {:06o}\n", new.mode),
            (Some(old), None) => format!("deleted file mode {:06o}\n", old.mode),
            (Some(old), Some(new)) if old.mode != new.mode => {
                format!("old mode {:06o}\nnew mode {:06o}\n", old.mode, new.mode)
            }
            _ => String::new(),
        };
        if let Change::Renamed(_, _, score) = self.change {
            let (from, to) = (name(old, ""), name(new, ""));
            header += &format!("similarity index {score}%\nrename from {from}\nrename to {to}\n");
        }
        let ids = [old, new].map(|file| file.map(|file| file.id));
        let labels = [(old, &names[0]), (new, &names[1])];
        let labels = labels.map(|(file, name)| if file.is_some() { name } else { "/dev/null" });
        let body = match ids[0] == ids[1] {
            true => Vec::new(),
            false => self.body(labels, style.with_binary, options)?,
        };
        if header.is_empty() && body.is_empty() {
            return Ok(());
        }
        write!(out, "diff --git {} {}\n{header}", names[0], names[1])?;
        if ids[0] != ids[1] {
            // git applies a binary patch only if it names the blobs in full.
            let full = ids.map(|id| id.unwrap_or(Oid::ZERO_SHA1).to_string());
            let [from, to] = if self.is_binary && style.with_binary {
                &full
            } else {
                &style.ids
            };
            let mode = old.zip(new).filter(|(old, new)| old.mode == new.mode);
            let mode = mode.map_or(String::new(), |(old, _)| format!(" {:06o}", old.mode));
            writeln!(out, "index {from}..{to}{mode}")?;
        }
        Ok(out.write_all(&body)?)
    }

    fn body(
        &self,
        [old, new]: [&str; 2],
        with_binary: bool,
        options: &mut DiffOptions,
    ) -> Result<Vec<u8>> {
        if self.is_binary && with_binary {
            let mut options = DiffOptions::new();
            options.force_binary(true).show_binary(true);
            let whole = Patch::from_buffers(&self.old, None, &self.new, None, Some(&mut options))?
                .to_buf()?;
            return Ok(whole[whole.find("GIT binary patch").unwrap_or(whole.len())..].to_vec());
        } else if self.is_binary {
            return Ok(format!("Binary files {old} and {new} differ\n").into_bytes());
        }
        let tab = |label: &str| if label.contains(' ') { "\t" } else { "" };
        let mut body = format!("--- {old}{}\n+++ {new}{}\n", tab(old), tab(new)).into_bytes();
        let start = body.len();
        self.lines(options, |line| {
            match line.origin() {
                sign @ ('+' | '-' | ' ') => body.extend([sign as u8].iter().chain(line.content())),
                // libgit2 may cut a long function line just after a space.
                'H' => body.extend(line.content().trim_ascii_end().iter().chain(b"\n")),
                _ => body.extend(line.content()),
            }
        })?;
        Ok(if body.len() > start { body } else { Vec::new() })
    }
}
