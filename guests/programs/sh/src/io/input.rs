//! Reading that never takes more than it was asked for, so the next command gets the rest.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

use cohab_guest::bindings::cohab::sandbox::file_streams::{File, input_file, seek};
use cohab_guest::bindings::cohab::sandbox::guests::duplicate_input;
use wasip2::filesystem::types::{Descriptor, DescriptorFlags, OpenFlags};
use wasip2::io::streams::{InputStream, StreamError};

use super::file;
use super::output::Output;
use super::stream::{CHUNK, host_pipe, stream_error};
use crate::runtime;

pub struct Input {
    source: RefCell<Source>,
    pub is_inherited: bool,
}

enum Source {
    /// Nobody else reads this yet, so it is safe to read ahead.
    Private(Buffer),
    Shared(Rc<InputStream>),
}

struct Buffer {
    bytes: Vec<u8>,
    used: usize,
    /// The file that refills the buffer, and the file offset just after `bytes`.
    file: Option<(Descriptor, u64)>,
}

impl Buffer {
    fn take(&mut self, most: usize) -> io::Result<&[u8]> {
        if self.used == self.bytes.len()
            && let Some((file, offset)) = &mut self.file
        {
            (self.bytes, _) = file.read(CHUNK as u64, *offset).map_err(file::to_io)?;
            *offset += self.bytes.len() as u64;
            self.used = 0;
        }
        let start = self.used;
        self.used = self.bytes.len().min(start + most);
        Ok(&self.bytes[start..self.used])
    }
}

impl Input {
    fn new(source: Source) -> Self {
        Self {
            source: RefCell::new(source),
            is_inherited: false,
        }
    }

    pub(super) fn inherited() -> Self {
        Self {
            is_inherited: true,
            ..Self::stream(wasip2::cli::stdin::get_stdin())
        }
    }

    pub(super) fn stream(stream: InputStream) -> Self {
        Self::new(Source::Shared(Rc::new(stream)))
    }

    pub fn bytes(bytes: Vec<u8>) -> Self {
        Self::new(Source::Private(Buffer {
            bytes,
            used: 0,
            file: None,
        }))
    }

    pub fn open(path: &str) -> io::Result<Self> {
        if path == "/dev/null" {
            return Ok(Self::bytes(Vec::new()));
        }
        let file = file::open(path, OpenFlags::empty(), DescriptorFlags::READ)?;
        if path.starts_with("/dev/") {
            return Ok(Self::stream(file.read_via_stream(0).map_err(file::to_io)?));
        }
        let buffer = Buffer {
            bytes: Vec::new(),
            used: 0,
            file: Some((file, 0)),
        };
        Ok(Self::new(Source::Private(buffer)))
    }

    /// Up to `most` bytes; none at the end.
    pub async fn read(&self, most: usize) -> io::Result<Vec<u8>> {
        runtime::step().await;
        let stream = match &mut *self.source.borrow_mut() {
            Source::Private(buffer) => return buffer.take(most).map(Vec::from),
            Source::Shared(stream) => stream.clone(),
        };
        loop {
            match stream.read(most as u64) {
                Ok(bytes) if bytes.is_empty() => runtime::ready(stream.subscribe()).await,
                Ok(bytes) => return Ok(bytes),
                Err(StreamError::Closed) => return Ok(Vec::new()),
                Err(error) => return Err(stream_error(error)),
            }
        }
    }

    pub async fn read_byte(&self) -> io::Result<Option<u8>> {
        if let Source::Private(buffer) = &mut *self.source.borrow_mut() {
            return Ok(buffer.take(1)?.first().copied());
        }
        Ok(self.read(1).await?.first().copied())
    }

    /// The next line with its newline; nothing at the end.
    pub async fn read_line(&self, delimiter: u8) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        while line.last() != Some(&delimiter)
            && let Some(byte) = self.read_byte().await?
        {
            line.push(byte);
        }
        Ok(line)
    }

    pub async fn read_to_end(&self) -> io::Result<Vec<u8>> {
        let mut all = Vec::new();
        loop {
            match self.read(CHUNK).await? {
                bytes if bytes.is_empty() => return Ok(all),
                bytes => all.extend(bytes),
            }
        }
    }

    /// Puts back the last `count` bytes read, in the cases where a real `head` could seek.
    pub fn rewind(&self, count: usize) {
        match &mut *self.source.borrow_mut() {
            Source::Private(buffer) => buffer.used = buffer.used.saturating_sub(count),
            Source::Shared(stream) if count > 0 => _ = seek(stream, -(count as i64)),
            Source::Shared(_) => {}
        }
    }

    /// Whether this reads `file`, and has yet to reach its end.
    pub fn has_more_of(&self, file: &File) -> bool {
        let place = match &*self.source.borrow() {
            Source::Shared(stream) => input_file(stream).map(|it| it.inode).zip(seek(stream, 0)),
            Source::Private(buffer) => buffer.file.as_ref().and_then(|(descriptor, offset)| {
                let unread = (buffer.bytes.len() - buffer.used) as u64;
                Some((descriptor.metadata_hash().ok()?.lower, offset - unread))
            }),
        };
        place.is_some_and(|(inode, position)| inode == file.inode && position < file.size)
    }

    /// Whether this is neither a file nor a here-document.
    pub fn is_stream(&self) -> bool {
        matches!(&*self.source.borrow(), Source::Shared(stream) if input_file(stream).is_none())
    }

    pub fn is_ready(&self) -> bool {
        match &*self.source.borrow() {
            Source::Private(_) => true,
            Source::Shared(stream) => stream.subscribe().ready(),
        }
    }

    /// A handle for a launched program, which shares this one's position. `None` for empty input.
    pub fn share(&self) -> io::Result<Option<InputStream>> {
        let mut source = self.source.borrow_mut();
        let stream = match &mut *source {
            Source::Shared(stream) => return Ok(Some(duplicate_input(stream))),
            Source::Private(Buffer {
                bytes,
                used,
                file: Some((file, offset)),
            }) => {
                let unread = (bytes.len() - *used) as u64;
                file.read_via_stream(*offset - unread)
                    .map_err(file::to_io)?
            }
            Source::Private(buffer) if buffer.used == buffer.bytes.len() => return Ok(None),
            Source::Private(buffer) => {
                let (stream, sink) = host_pipe()?;
                let rest = buffer.bytes.split_off(buffer.used);
                // A program is free to leave its input unread.
                runtime::detach(async move { _ = Output::pipe(sink).write(&rest).await });
                stream
            }
        };
        let handle = duplicate_input(&stream);
        *source = Source::Shared(Rc::new(stream));
        Ok(Some(handle))
    }
}
