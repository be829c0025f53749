//! What an image value means.

use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

use crate::digest::{self, Digest};
use crate::error::{Error, Result, quote};
use crate::reference::{Reference, Version};

const ARCHIVE_ENDINGS: [&str; 9] = [
    ".tar", ".tar.gz", ".tgz", ".tar.zst", ".tzst", ".tar.xz", ".txz", ".tar.bz2", ".tbz2",
];

/// A value such as `python` means the directory of that name only if it contains one of these.
const SIGNS_OF_AN_IMAGE: [&str; 3] = ["oci-layout", "bin/sh", "usr/bin"];

/// Where an image comes from.
///
/// ```
/// use cohab_images::Source;
/// use std::path::Path;
///
/// let base = Path::new("/tasks");
/// assert_eq!(Source::parse("debian.tar", base)?, Source::Path("/tasks/debian.tar".into()));
/// assert!(matches!(Source::parse("python:3.13", base)?, Source::Registry(_)));
/// assert!(Source::parse_confined("host", base).is_err());
/// # Ok::<_, cohab_images::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// The machine's own programs. This image is never in the store.
    Host,
    /// An archive, or a directory that holds a root filesystem or an OCI layout.
    Path(PathBuf),
    /// An image to pull.
    Registry(Reference),
    /// The image in the store that has this digest.
    Stored(Digest),
}

impl Source {
    /// Reads an image value. A relative path is taken from `base`, and made absolute.
    pub fn parse(value: &str, base: &Path) -> Result<Self> {
        if value.is_empty() {
            Err(Error::invalid("the image's name is empty"))
        } else if value == "host" {
            Ok(Self::Host)
        } else if value.starts_with(digest::PREFIX) {
            value.parse().map(Self::Stored)
        } else if is_path(value, base) {
            let path = base.join(value);
            let absolute = std::path::absolute(&path);
            let absolute = absolute.map_err(|cause| Error::opening(&path, cause))?;
            Ok(Self::Path(absolute))
        } else {
            value.parse().map(Self::Registry)
        }
    }

    /// The directory, if this is one whose Dockerfile has to be built first.
    pub fn build_context(&self) -> Option<&Path> {
        match self {
            Self::Path(path) if is_build_context(path) => Some(path),
            _ => None,
        }
    }

    /// Reads a value from a task, which is trusted less than the owner: it may not be `host`, and
    /// a path must exist below `base`, once its links are followed.
    pub fn parse_confined(value: &str, base: &Path) -> Result<Self> {
        let path = match Self::parse(value, base)? {
            Self::Host => return Err(Error::invalid("a task cannot choose the image `host`")),
            Self::Path(path) => path,
            other => return Ok(other),
        };
        let real = |path: &Path| path.canonicalize().map_err(|it| Error::opening(path, it));
        let base = real(&base.join("."))?;
        let goes_down = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        match real(&path) {
            Ok(path) if path != base && path.starts_with(&base) => Ok(Self::Path(path)),
            Err(error) if Path::new(value).components().all(goes_down) => Err(error),
            _ => Err(Error::invalid(format_args!(
                "a task's image must be a reference or a path below {}, and {} is not",
                quote(base),
                quote(value)
            ))),
        }
    }
}

impl Reference {
    /// Reads a name for an image that is made here. As an image value, it must mean that image.
    pub fn for_tag(name: &str) -> Result<Self> {
        let what = match name.parse()? {
            Source::Registry(it) if matches!(it.version, Version::Tag(_)) => return Ok(it),
            Source::Host => "this machine",
            Source::Path(_) => "a path",
            Source::Registry(_) | Source::Stored(_) => "a digest",
        };
        let message = format_args!(
            "an image cannot be called {}, which means {what}",
            quote(name)
        );
        Err(Error::invalid(message))
    }
}

/// Whether `path` has a Dockerfile and is not itself an image. The test is `bin/sh`, since a
/// project may have a `bin`, and a root filesystem may have a stray Dockerfile.
pub(crate) fn is_build_context(path: &Path) -> bool {
    let holds = |name| path.join(name).symlink_metadata().is_ok();
    holds("Dockerfile") && !holds("bin/sh") && !holds("oci-layout")
}

fn is_path(value: &str, base: &Path) -> bool {
    let lower = value.to_ascii_lowercase();
    let holds = |sign: &&str| base.join(value).join(sign).symlink_metadata().is_ok();
    value.starts_with(['.', '/'])
        || value.ends_with('/')
        || ARCHIVE_ENDINGS.iter().any(|end| lower.ends_with(end))
        || SIGNS_OF_AN_IMAGE.iter().any(holds)
        || (value.parse::<Reference>().is_err() && is_build_context(&base.join(value)))
}

/// Takes a relative path from the current directory.
impl FromStr for Source {
    type Err = Error;

    fn from_str(value: &str) -> Result<Self> {
        Self::parse(value, Path::new(""))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host => f.write_str("host"),
            Self::Path(path) => path.display().fmt(f),
            Self::Registry(reference) => reference.fmt(f),
            Self::Stored(digest) => digest.fmt(f),
        }
    }
}
