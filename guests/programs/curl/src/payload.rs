//! Request bodies. Files stay on disk, and are read again for a redirect or a retry.

use std::cell::Cell;
use std::fs;
use std::io::{self, Read};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use crate::failure::{CANNOT_READ, Failure};
use crate::files;

/// Everything but the unreserved characters of RFC 3986.
pub const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

#[derive(Default)]
pub struct Payload {
    pieces: Vec<Piece>,
}

enum Piece {
    Bytes(Vec<u8>),
    File { path: String, length: u64 },
    Stdin { used: Cell<bool> },
}

impl Payload {
    /// What `-T` sends. Stdin streams, so its length is unknown.
    pub fn upload(path: &str) -> Result<Self, Failure> {
        let mut payload = Self::default();
        if files::is_stdin(path) {
            payload.pieces.push(Piece::Stdin {
                used: Cell::new(false),
            });
        } else {
            payload.push_file(path)?;
        }
        Ok(payload)
    }

    pub fn push(&mut self, bytes: impl Into<Vec<u8>>) {
        self.pieces.push(Piece::Bytes(bytes.into()));
    }

    fn push_file(&mut self, path: &str) -> Result<(), Failure> {
        match fs::metadata(path) {
            Ok(file) if file.is_file() && !files::is_stdin(path) => {
                self.pieces.push(Piece::File {
                    path: path.into(),
                    length: file.len(),
                });
            }
            _ => self.push(files::read(path)?),
        }
        Ok(())
    }

    /// `--data-binary` and `--json`.
    pub fn push_binary(&mut self, value: &str) -> Result<(), Failure> {
        match value.strip_prefix('@') {
            Some(path) => self.push_file(path)?,
            None => self.push(value),
        }
        Ok(())
    }

    /// `-d`, which drops a file's line ends.
    pub fn push_text(&mut self, value: &str) -> Result<(), Failure> {
        let Some(path) = value.strip_prefix('@') else {
            return self.push_binary(value);
        };
        let mut bytes = files::read(path)?;
        bytes.retain(|byte| !matches!(byte, b'\r' | b'\n' | 0));
        self.push(bytes);
        Ok(())
    }

    /// `--data-urlencode`: `[NAME]=TEXT`, `[NAME]@FILE` or `TEXT`.
    pub fn push_urlencoded(&mut self, value: &str) -> Result<(), Failure> {
        let (name, content) = match (value.split_once('='), value.split_once('@')) {
            (Some((name, text)), _) => (name, text.into()),
            (None, Some((name, path))) => (name, files::read(path)?),
            (None, None) => ("", value.into()),
        };
        if !name.is_empty() {
            self.push(format!("{name}="));
        }
        self.push(
            percent_encode(&content, RESERVED)
                .to_string()
                .replace("%20", "+"),
        );
        Ok(())
    }

    pub fn length(&self) -> Option<u64> {
        let lengths = self.pieces.iter().map(|piece| match piece {
            Piece::Bytes(bytes) => Some(bytes.len() as u64),
            Piece::File { length, .. } => Some(*length),
            Piece::Stdin { .. } => None,
        });
        lengths.sum()
    }

    pub fn open(&self) -> Result<Box<dyn Read + '_>, Failure> {
        let mut all: Box<dyn Read> = Box::new(io::empty());
        for piece in &self.pieces {
            all = match piece {
                Piece::Bytes(bytes) => Box::new(all.chain(bytes.as_slice())),
                Piece::File { path, length } => {
                    Box::new(all.chain(files::open(path)?.take(*length)))
                }
                Piece::Stdin { used } if used.replace(true) => {
                    return Err(Failure::new(
                        CANNOT_READ,
                        "stdin cannot be sent a second time",
                    ));
                }
                Piece::Stdin { .. } => Box::new(all.chain(io::stdin())),
            };
        }
        Ok(all)
    }
}

/// A `multipart/form-data` body being built.
pub struct Form {
    boundary: String,
    payload: Payload,
}

impl Default for Form {
    fn default() -> Self {
        let random = cohab_guest::wasip2::random::random::get_random_u64();
        Self {
            boundary: format!("{:-<24}{random:016x}", ""),
            payload: Payload::default(),
        }
    }
}

impl Form {
    /// `NAME=TEXT`, and unless `literal` also `NAME=@FILE`, `NAME=<FILE`, `;type=` and `;filename=`.
    pub fn add(&mut self, field: &str, literal: bool) -> Result<(), Failure> {
        let (name, value) = field
            .split_once('=')
            .ok_or_else(|| Failure::usage(format!("option -F: `{field}` is not NAME=VALUE")))?;
        let (content, attributes) = if literal {
            (value, "")
        } else {
            split_content(value)
        };
        let path = content
            .strip_prefix(['@', '<'])
            .filter(|_| !literal)
            .map(unquote);
        let mut filename = path
            .filter(|_| content.starts_with('@'))
            .map(files::base_name);
        let mut media_type = None;
        for attribute in attributes
            .split(';')
            .filter(|attribute| !attribute.is_empty())
        {
            match attribute.trim_start().split_once('=') {
                Some(("type", value)) => media_type = Some(value),
                Some(("filename", value)) => filename = Some(unquote(value)),
                _ => {
                    let message =
                        format!("option -F: `;{attribute}` is not supported; see --form-string");
                    return Err(Failure::usage(message));
                }
            }
        }

        let boundary = &self.boundary;
        let mut head = format!(
            "--{boundary}\r\nContent-Disposition: form-data; name={}",
            quote(name)
        );
        if let Some(filename) = filename {
            head += &format!("; filename={}", quote(filename));
        }
        if let Some(media_type) = media_type.or(filename.map(guess_media_type)) {
            head += &format!("\r\nContent-Type: {media_type}");
        }
        self.payload.push(head + "\r\n\r\n");
        match path {
            Some(path) => self.payload.push_file(path)?,
            None => self
                .payload
                .push(if literal { content } else { unquote(content) }),
        }
        self.payload.push("\r\n");
        Ok(())
    }

    /// The body and its media type.
    pub fn finish(mut self) -> (Payload, String) {
        self.payload.push(format!("--{}--\r\n", self.boundary));
        (
            self.payload,
            format!("multipart/form-data; boundary={}", self.boundary),
        )
    }
}

/// Splits at the first `;` that is not inside a quoted value.
fn split_content(value: &str) -> (&str, &str) {
    let start = usize::from(value.starts_with(['@', '<']));
    let closing = value[start..]
        .strip_prefix('"')
        .and_then(|rest| rest.find('"'));
    let from = closing.map_or(0, |at| start + 1 + at);
    value.split_at(value[from..].find(';').map_or(value.len(), |at| from + at))
}

fn unquote(text: &str) -> &str {
    text.strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
        .unwrap_or(text)
}

fn quote(text: &str) -> String {
    format!(
        "\"{}\"",
        text.replace('"', "%22")
            .replace('\r', "%0D")
            .replace('\n', "%0A")
    )
}

/// The extensions that curl knows, and no more, so that servers see the same type.
fn guess_media_type(filename: &str) -> &'static str {
    let extension = filename
        .rsplit_once('.')
        .map(|(_, extension)| extension.to_lowercase());
    match extension.as_deref() {
        Some("gif") => "image/gif",
        Some("jpg" | "jpeg") => "image/jpeg",
        Some("png") => "image/png",
        Some("svg") => "image/svg+xml",
        Some("txt") => "text/plain",
        Some("htm" | "html") => "text/html",
        Some("pdf") => "application/pdf",
        Some("xml") => "application/xml",
        _ => "application/octet-stream",
    }
}
