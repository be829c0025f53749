//! SHA-256 digests, and a reader that computes one.

use std::fmt;
use std::io::{self, Read};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::error::{Error, Result, quote};

pub(crate) const PREFIX: &str = "sha256:";

/// A SHA-256 digest. An image's is that of its configuration, which Docker calls the image ID.
///
/// ```
/// let text = format!("sha256:{}", "ab".repeat(32));
/// let digest: cohab_images::Digest = text.parse()?;
/// assert_eq!(digest.to_string(), text);
/// # Ok::<_, cohab_images::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Digest([u8; 32]);

impl Digest {
    /// The 64 digits, without `sha256:`.
    pub fn hex(&self) -> String {
        hex::encode(self.0)
    }

    pub(crate) fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    pub(crate) fn finish(hasher: Sha256) -> Self {
        Self(hasher.finalize().into())
    }

    pub(crate) fn from_hex(digits: &str) -> Option<Self> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(digits, &mut bytes).ok()?;
        Some(Self(bytes))
    }

    /// Fails unless `actual`, the digest of `what`, is this one.
    pub(crate) fn verify(self, actual: Self, what: &str) -> Result<()> {
        if actual == self {
            return Ok(());
        }
        Err(Error::damaged(format_args!(
            "{what} does not match its digest: expected {self}, found {actual}"
        )))
    }
}

impl FromStr for Digest {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let digest = text.strip_prefix(PREFIX).and_then(Self::from_hex);
        digest.ok_or_else(|| {
            let text = quote(text);
            Error::invalid(format_args!(
                "{text} is not a digest: expected `sha256:` and 64 hexadecimal digits"
            ))
        })
    }
}

impl TryFrom<String> for Digest {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{}", self.hex())
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Hashes what is read through it.
pub(crate) struct Hashing<R> {
    reader: R,
    hasher: Sha256,
}

impl<R: Read> Hashing<R> {
    pub fn new(reader: R) -> Self {
        let hasher = Sha256::new();
        Self { reader, hasher }
    }

    /// Reads what is left, and returns the digest of the whole stream.
    pub fn finish(mut self) -> Result<Digest> {
        io::copy(&mut self, &mut io::sink()).map_err(Error::reading)?;
        Ok(Digest::finish(self.hasher))
    }
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        Ok(count)
    }
}
