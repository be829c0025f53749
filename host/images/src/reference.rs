//! Registry references.
//!
//! oci-client has a parser too, but it compiles a large regular expression on first use, and every
//! command that names a stored image would wait for that.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

use crate::digest::Digest;
use crate::error::{Error, Result, quote};

pub(crate) const DOCKER_HUB: &str = "docker.io";
const MAX_NAME_BYTES: usize = 255;
const MAX_TAG_BYTES: usize = 128;

/// An image's name in a registry, completed by Docker's rules.
///
/// ```
/// let reference: cohab_images::Reference = "python:3.13".parse()?;
/// assert_eq!(reference.to_string(), "docker.io/library/python:3.13");
/// # Ok::<_, cohab_images::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    pub(crate) registry: String,
    pub(crate) repository: String,
    pub(crate) version: Version,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Version {
    Tag(String),
    /// A manifest's digest. A tag that is written before it has no effect.
    Digest(Digest),
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse(text).map_err(|why| {
            let text = quote(text);
            Error::invalid(format_args!("{text} is not an image reference: {why}"))
        })
    }
}

fn parse(text: &str) -> Result<Reference, &'static str> {
    if text.contains("://") {
        return Err("write it without a scheme, as in `registry.example.com/name:tag`");
    }
    let (text, digest) = match text.split_once('@') {
        Some((text, digest)) => (text, Some(digest)),
        None => (text, None),
    };
    let (name, tag) = match text.rsplit_once(':') {
        Some((name, tag)) if !tag.contains('/') => (name, tag),
        _ => (text, "latest"),
    };
    let (registry, repository) = match name.split_once('/') {
        Some((first, rest)) if first.contains(['.', ':']) || first == "localhost" => (first, rest),
        _ => (DOCKER_HUB, name),
    };
    if name.len() > MAX_NAME_BYTES {
        return Err("the name is longer than 255 bytes");
    }
    let registry = registry_name(registry).ok_or("the registry is not a HOST or HOST:PORT")?;
    if !is_repository(repository) {
        return Err(
            "a name has letters in lower case and digits, with `/`, `.`, `_` or `-` between them",
        );
    }
    if !is_tag(tag) {
        return Err("a tag has 1 to 128 letters, digits, `_`, `.` or `-`");
    }
    let version = match digest.map(str::parse) {
        None => Version::Tag(tag.to_owned()),
        Some(Ok(digest)) => Version::Digest(digest),
        Some(Err(_)) => return Err("a digest is `sha256:` and 64 hexadecimal digits"),
    };
    let official = registry == DOCKER_HUB && !repository.contains('/');
    Ok(Reference {
        repository: format!("{}{repository}", if official { "library/" } else { "" }),
        registry,
        version,
    })
}

/// The usual spelling of `HOST[:PORT]`, or `None` if it is malformed.
pub(crate) fn registry_name(text: &str) -> Option<String> {
    let (host, port) = split_port(text);
    let is_label = |label: &str| {
        let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-';
        !label.is_empty() && label.chars().all(allowed) && label.trim_matches('-') == label
    };
    let is_host = match host.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None => host.split('.').all(is_label),
    };
    let is_port = |port: &str| !port.starts_with('+') && port.parse::<u16>().is_ok();
    (is_host && port.is_none_or(is_port)).then(|| match text.to_ascii_lowercase() {
        hub if hub == "index.docker.io" => DOCKER_HUB.to_owned(),
        other => other,
    })
}

/// Whether `HOST[:PORT]` is this machine by its spelling alone.
pub(crate) fn is_loopback(registry: &str) -> bool {
    let host = split_port(registry).0.trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

fn split_port(registry: &str) -> (&str, Option<&str>) {
    match registry.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => (host, Some(port)),
        _ => (registry, None),
    }
}

pub(crate) fn is_repository(text: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_separator = |run: &str| matches!(run, "." | "_" | "__") || run.chars().all(|c| c == '-');
    text.split('/').all(|part| {
        part.starts_with(plain) && part.ends_with(plain) && part.split(plain).all(is_separator)
    })
}

fn is_tag(text: &str) -> bool {
    let word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    text.len() <= MAX_TAG_BYTES
        && text.starts_with(word)
        && text.chars().all(|c| word(c) || c == '.' || c == '-')
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.registry, self.repository)?;
        match &self.version {
            Version::Tag(tag) => write!(f, ":{tag}"),
            Version::Digest(digest) => write!(f, "@{digest}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_short_text_parses_as_the_oci_client_parses_it() {
        let alphabet = ["a", "1", "/", ":", ".", "_", "-"];
        let mut texts = vec![String::new()];
        for _ in 0..5 {
            let longer = |text: &String| alphabet.map(|next| format!("{text}{next}"));
            texts = texts.iter().flat_map(longer).collect();
            for text in &texts {
                let theirs = text.parse::<oci_client::Reference>().ok();
                let ours = text.parse::<Reference>().ok();
                assert_eq!(ours.map(|it| it.to_string()), theirs.map(|it| it.whole()));
            }
        }
    }

    #[test]
    fn only_loopback_spellings_are_loopback() {
        for registry in [
            "localhost",
            "localhost:1",
            "127.9.0.1:80",
            "[::1]",
            "[::1]:5",
        ] {
            assert!(is_loopback(registry), "{registry}");
        }
        for registry in ["localhost.example", "127.0.0.1.example:1", "192.0.2.1"] {
            assert!(!is_loopback(registry), "{registry}");
        }
    }
}
