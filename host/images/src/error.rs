//! The crate's one error type.

use std::fmt::Display;
use std::io;
use std::path::Path;

/// Messages are bounded, because they quote arbitrary text from archives and registries.
const MAX_MESSAGE_CHARS: usize = 1_000;
const MAX_QUOTE_CHARS: usize = 200;

/// The result of a call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, with a message that is one bounded line and safe to print.
///
/// ```
/// let error = "Python".parse::<cohab_images::Source>().unwrap_err();
/// assert!(error.to_string().contains("lower case"));
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// What kind of failure an [`Error`] is.
///
/// ```
/// use cohab_images::{ErrorKind, Source};
/// assert_eq!("".parse::<Source>().unwrap_err().kind(), ErrorKind::Invalid);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The value or a setting is malformed, or names something that cohab cannot use.
    Invalid,
    /// There is no such path, tag, digest or platform.
    NotFound,
    /// The registry or the filesystem refused access to the image.
    Denied,
    /// The registry could not be reached, or kept failing.
    Unavailable,
    /// The image is corrupt or unsafe.
    Damaged,
    /// The image is past a limit on sizes or counts.
    Limit,
    /// The image cannot be removed, because something holds it.
    InUse,
    /// The store could not be read or written.
    Store,
}

impl Error {
    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        let mut line = String::new();
        for c in shorten(&message.to_string(), MAX_MESSAGE_CHARS).chars() {
            if c.is_control() {
                line.extend(c.escape_default());
            } else {
                line.push(c);
            }
        }
        Self {
            kind,
            message: line,
        }
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn damaged(message: impl Display) -> Self {
        Self::new(ErrorKind::Damaged, message)
    }

    pub(crate) fn limit(message: impl Display) -> Self {
        Self::new(ErrorKind::Limit, message)
    }

    /// A failure to read or write `path` in the store.
    pub(crate) fn store(path: &Path, cause: impl Display) -> Self {
        let path = quote(path);
        let message = format_args!("the image store failed at {path}: {cause}");
        Self::new(ErrorKind::Store, message)
    }

    /// A failure to open `path`, which the user named as an image or which is part of one.
    pub(crate) fn opening(path: &Path, cause: io::Error) -> Self {
        let kind = match cause.kind() {
            io::ErrorKind::NotFound => ErrorKind::NotFound,
            io::ErrorKind::PermissionDenied => ErrorKind::Denied,
            _ => ErrorKind::Invalid,
        };
        Self::new(kind, format_args!("cannot read {}: {cause}", quote(path)))
    }

    /// A failure of a stream of image data. Our own readers pass their errors through it unchanged.
    pub(crate) fn reading(cause: io::Error) -> Self {
        let cause = cause.downcast::<Self>();
        cause.unwrap_or_else(|cause| Self::damaged(format_args!("the data is damaged: {cause}")))
    }

    pub(crate) fn context(self, context: impl Display) -> Self {
        Self::new(self.kind, format_args!("{context}: {self}"))
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// Turns the result of a call on `path` in the store into ours.
pub(crate) trait InStore<T> {
    fn in_store(self, path: &Path) -> Result<T>;
}

impl<T, E: Display> InStore<T> for Result<T, E> {
    fn in_store(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::store(path, cause))
    }
}

/// A name from outside, short enough to leave room for the rest of a message.
pub(crate) fn quote(name: impl AsRef<Path>) -> String {
    let name = name.as_ref().to_string_lossy();
    format!("{:?}", shorten(&name, MAX_QUOTE_CHARS))
}

fn shorten(text: &str, chars: usize) -> String {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
