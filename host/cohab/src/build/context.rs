//! The files that describe a build: its Dockerfile, and what to leave out of its context.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use cohab_images::{CopyFrom, Source};

use super::dockerfile::Dockerfile;
use super::spec::ImageBuild;
use crate::error::{Error, Result};

const LARGEST_FILE: u64 = 1 << 20;

pub(super) struct Context {
    /// The context's directory, as a path with no links in it.
    root: PathBuf,
    is_confined: bool,
    ignore: String,
    pub dockerfile: Dockerfile,
}

impl Context {
    pub fn open(spec: &ImageBuild) -> Result<Self> {
        let root = spec.context.join(".").canonicalize();
        let root = root.map_err(|cause| cannot_read(&spec.context, cause))?;
        let file = spec.file.clone().unwrap_or(spec.context.join("Dockerfile"));
        let read = |path: &Path| read_text(path, spec.confined.then_some(&root));
        let dockerfile = Dockerfile::parse(&file.to_string_lossy(), &read(&file)?)?;
        let candidates = [
            file.with_added_extension("dockerignore"),
            root.join(".dockerignore"),
        ];
        let ignore = candidates.iter().find(|path| path.exists());
        Ok(Self {
            ignore: ignore
                .map(|path| read(path))
                .transpose()?
                .unwrap_or_default(),
            root,
            is_confined: spec.confined,
            dockerfile,
        })
    }

    pub fn files(&self) -> CopyFrom {
        CopyFrom::Context {
            path: self.root.clone(),
            ignore: self.ignore.clone(),
        }
    }

    /// What an image value in the Dockerfile means.
    pub fn source(&self, value: &str) -> Result<Source> {
        let source = match self.is_confined {
            true => Source::parse_confined(value, &self.root),
            false => Source::parse(value, &self.root),
        };
        source.map_err(Error::from_store)
    }
}

/// The text without a byte order mark, and with Unix line ends.
fn read_text(path: &Path, boundary: Option<&PathBuf>) -> Result<String> {
    let failed = |cause| cannot_read(path, cause);
    let refuse = |why: &str| Error::Invalid(format!("{}: {why}", path.display()));
    let real = path.canonicalize().map_err(failed)?;
    if boundary.is_some_and(|boundary| !real.starts_with(boundary)) {
        return Err(refuse("it is outside the context"));
    }
    if !real.is_file() {
        return Err(refuse("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    let file = File::open(&real).map_err(failed)?;
    file.take(LARGEST_FILE + 1)
        .read_to_end(&mut bytes)
        .map_err(failed)?;
    if bytes.len() as u64 > LARGEST_FILE {
        let limit = LARGEST_FILE >> 20;
        return Err(refuse(&format!(
            "it is larger than the limit of {limit} MiB"
        )));
    }
    let text = String::from_utf8(bytes)
        .ok()
        .filter(|it| !it.contains('\0'));
    let text = text.ok_or_else(|| refuse("it is not UTF-8 text; save it as UTF-8"))?;
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    if text.contains('\r') && !text.trim_end().contains('\n') {
        return Err(refuse("its lines end in CR alone; save it with LF or CRLF"));
    }
    Ok(text)
}

fn cannot_read(path: &Path, cause: io::Error) -> Error {
    let context = format!("cannot read {}", path.display());
    match cause.kind() {
        io::ErrorKind::NotFound => Error::NotFound(format!("{context}: {cause}")),
        _ => Error::io(context, cause),
    }
}
