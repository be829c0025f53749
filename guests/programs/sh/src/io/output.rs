//! Unbuffered writing, so that the output of the shell and of its programs stays in order.

use std::io;

use cohab_guest::bindings::cohab::sandbox::file_streams::{File, output_file};
use cohab_guest::bindings::cohab::sandbox::guests::duplicate_output;
use wasip2::filesystem::types::{DescriptorFlags, OpenFlags};
use wasip2::io::streams::OutputStream;

use super::file;
use super::stream::stream_error;
use crate::runtime;

pub struct Output {
    /// `None` discards.
    stream: Option<OutputStream>,
    /// A write to a file may fail, or stay unseen, until it is flushed.
    needs_flush: bool,
    pub(super) is_inherited: bool,
}

impl Output {
    pub fn null() -> Self {
        Self {
            stream: None,
            needs_flush: false,
            is_inherited: false,
        }
    }

    pub(super) fn pipe(stream: OutputStream) -> Self {
        Self {
            stream: Some(stream),
            ..Self::null()
        }
    }

    /// For a stream that may be a file's.
    pub(super) fn flushed(stream: OutputStream) -> Self {
        Self {
            needs_flush: true,
            ..Self::pipe(stream)
        }
    }

    pub(super) fn inherited(stream: OutputStream) -> Self {
        Self {
            is_inherited: true,
            ..Self::flushed(stream)
        }
    }

    pub fn create(path: &str, append: bool) -> io::Result<Self> {
        match path {
            "/dev/null" => Ok(Self::null()),
            _ if append => Self::open(path, OpenFlags::CREATE, true),
            _ => Self::open(path, OpenFlags::CREATE | OpenFlags::TRUNCATE, false),
        }
    }

    pub fn create_new(path: &str) -> io::Result<Self> {
        Self::open(path, OpenFlags::CREATE | OpenFlags::EXCLUSIVE, false)
    }

    fn open(path: &str, how: OpenFlags, append: bool) -> io::Result<Self> {
        let file = file::open(path, how, DescriptorFlags::WRITE)?;
        let stream = if append {
            file.append_via_stream()
        } else {
            file.write_via_stream(0)
        };
        Ok(Self::flushed(stream.map_err(file::to_io)?))
    }

    /// The regular file that this writes to.
    pub fn file(&self) -> Option<File> {
        output_file(self.stream.as_ref()?)
    }

    pub async fn write(&self, mut bytes: &[u8]) -> io::Result<()> {
        let Some(stream) = &self.stream else {
            return Ok(());
        };
        while !bytes.is_empty() {
            let length = room(stream).await?.min(bytes.len() as u64) as usize;
            stream.write(&bytes[..length]).map_err(stream_error)?;
            bytes = &bytes[length..];
        }
        if self.needs_flush {
            stream.flush().map_err(stream_error)?;
            match room(stream).await {
                // The reader closed the pipe after reading what it wanted.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
                flushed => _ = flushed?,
            }
        }
        Ok(())
    }

    /// A handle for a launched program, which shares this one's position.
    pub fn share(&self) -> io::Result<OutputStream> {
        match &self.stream {
            Some(stream) => Ok(duplicate_output(stream)),
            None => Self::open("/dev/null", OpenFlags::empty(), false)?.share(),
        }
    }
}

async fn room(stream: &OutputStream) -> io::Result<u64> {
    loop {
        match stream.check_write().map_err(stream_error)? {
            0 => runtime::ready(stream.subscribe()).await,
            room => return Ok(room),
        }
    }
}
