//! The files that options name.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use crate::failure::{CANNOT_READ, CANNOT_WRITE, Failure};

pub fn is_stdin(path: &str) -> bool {
    matches!(path, "-" | "/dev/stdin")
}

pub fn open(path: &str) -> Result<Box<dyn Read>, Failure> {
    Ok(match path {
        _ if is_stdin(path) => Box::new(io::stdin()),
        _ => Box::new(File::open(path).map_err(|error| unreadable(path, error))?),
    })
}

pub fn read(path: &str) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    open(path)?
        .read_to_end(&mut bytes)
        .map_err(|error| unreadable(path, error))?;
    Ok(bytes)
}

/// `value` itself, or the text of the file that it names after an `@`.
pub fn text_or_file(value: String) -> Result<String, Failure> {
    let Some(path) = value.strip_prefix('@') else {
        return Ok(value);
    };
    io::read_to_string(open(path)?).map_err(|error| unreadable(path, error))
}

pub fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn unreadable(path: &str, error: io::Error) -> Failure {
    Failure::new(CANNOT_READ, format!("Failed to read {path}: {error}"))
}

/// An output that is created at the first write, so that a failed request leaves the file as it was.
pub struct Output {
    path: String,
    create_dirs: bool,
    append: bool,
    writer: Option<Box<dyn Write>>,
}

impl Output {
    pub fn new(path: &str, create_dirs: bool) -> Self {
        Self {
            path: path.into(),
            create_dirs,
            append: false,
            writer: None,
        }
    }

    pub fn appending(self, append: bool) -> Self {
        Self { append, ..self }
    }

    /// Nothing is held back, so a reader of a pipe sees each event of a stream as it comes.
    pub fn write(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        self.try_write(bytes).map_err(|error| {
            let path = &self.path;
            Failure::new(
                CANNOT_WRITE,
                format!("Failure writing output to {path}: {error}"),
            )
        })
    }

    fn try_write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let writer = match self.writer.take() {
            Some(writer) => writer,
            None => self.create()?,
        };
        let writer = self.writer.insert(writer);
        writer.write_all(bytes)?;
        writer.flush()
    }

    fn create(&self) -> io::Result<Box<dyn Write>> {
        Ok(match self.path.as_str() {
            "-" | "/dev/stdout" => Box::new(io::stdout()),
            path => {
                if self.create_dirs
                    && let Some(parent) = Path::new(path).parent()
                {
                    fs::create_dir_all(parent)?;
                }
                let mut options = File::options();
                options
                    .create(true)
                    .write(true)
                    .append(self.append)
                    .truncate(!self.append);
                Box::new(options.open(path)?)
            }
        })
    }
}
