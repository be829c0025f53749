//! The files that a copy's sources name.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use sha2::{Digest as _, Sha256};

use super::files::{Listable, ListedFile, Node, check_count};
use super::patterns::{below_root, compile, glob, has_wildcard};
use crate::digest::{Digest, Hashing};
use crate::error::{Error, ErrorKind, Result, quote};
use crate::job::Job;

/// One source, after wildcards.
pub(super) enum Selected {
    File(OsString, Node),
    /// All that a directory holds, by paths below it, parents first.
    Directory(Vec<(PathBuf, Node)>),
}

pub(crate) struct Selection(pub(super) Vec<Selected>);

impl Selection {
    /// Reads the metadata of every file, and the content of none. `origin` names `files` in errors.
    pub(super) fn of(
        files: &impl Listable,
        sources: &[String],
        origin: &str,
        job: &Job,
    ) -> Result<Self> {
        let mut selected = Vec::new();
        for source in sources {
            for path in matches(files, &below_root(source))? {
                let name = path.file_name().unwrap_or_default().to_owned();
                match files.resolve(&path)? {
                    (real, Some(node)) if node.is_directory() => {
                        selected.push(Selected::Directory(walk(files, &real, job)?));
                    }
                    (_, Some(node)) => selected.push(Selected::File(name, node)),
                    (_, None) if has_wildcard(source) => {}
                    (_, None) => {
                        let message = format_args!("{} is not in {origin}", quote(source));
                        return Err(Error::new(ErrorKind::NotFound, message));
                    }
                }
            }
        }
        Ok(Self(selected))
    }

    /// A hash that changes whenever a file does, and reads none.
    pub fn fingerprint(&self) -> Result<Digest> {
        self.hash(|content| Ok(content.stamp))
    }

    /// A hash of the files' names, modes and contents, which a new checkout of them keeps.
    pub fn checksum(&self, job: &Job) -> Result<Digest> {
        self.hash(|content| content.read(|file| Hashing::new(job.track(file)).finish()))
    }

    fn hash(&self, identify: impl Fn(&ListedFile) -> Result<Digest>) -> Result<Digest> {
        let mut hasher = Sha256::new();
        for (index, selected) in self.0.iter().enumerate() {
            let is_directory = matches!(selected, Selected::Directory(_));
            hasher.update(format!("{index} {is_directory}\n"));
            let mut add = |path: &Path, node: &Node| {
                let content = node.content.as_ref().map(&identify).transpose()?;
                let (kind, mode) = (node.entry.kind as u8, node.entry.mode);
                hasher.update(format!(
                    "{path:?} {:?} {kind} {mode} {content:?}\n",
                    node.link
                ));
                Ok(())
            };
            match selected {
                Selected::File(name, node) => add(Path::new(name), node)?,
                Selected::Directory(all) => all.iter().try_for_each(|it| add(&it.0, &it.1))?,
            }
        }
        Ok(Digest::finish(hasher))
    }
}

/// The paths that `pattern` could mean. Those without a wildcard at the end may not exist.
fn matches(files: &impl Listable, pattern: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = vec![PathBuf::new()];
    for part in pattern {
        let text = part.to_string_lossy();
        if !has_wildcard(&text) {
            paths.iter_mut().for_each(|path| path.push(part));
            continue;
        }
        let wanted = compile([glob(&text)?])?;
        for path in std::mem::take(&mut paths) {
            if let (real, Some(node)) = files.resolve(&path)?
                && node.is_directory()
            {
                let names = files.names(&real)?.into_iter();
                paths.extend(
                    names
                        .filter(|it| wanted.is_match(it))
                        .map(|it| real.join(it)),
                );
                check_count(paths.len())?;
            }
        }
    }
    Ok(paths)
}

fn walk(files: &impl Listable, root: &Path, job: &Job) -> Result<Vec<(PathBuf, Node)>> {
    let (mut found, mut pending) = (Vec::new(), vec![(root.to_owned(), PathBuf::new())]);
    while let Some((directory, below)) = pending.pop() {
        job.check()?;
        for name in files.names(&directory)? {
            let path = directory.join(&name);
            let Some(node) = files.node(&path)? else {
                continue;
            };
            if node.is_directory() {
                pending.push((path, below.join(&name)));
            }
            found.push((below.join(name), node));
            check_count(found.len())?;
        }
    }
    Ok(found)
}
