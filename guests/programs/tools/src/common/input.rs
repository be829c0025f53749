//! Buffered input whose memory is bounded by the longest record.

use std::fs::File;
use std::io::{self, BufRead, Read};

use cohab_guest::PipeReader;

use super::stdout;

const FIRST_SIZE: usize = 32 * 1024;
const BULK_SIZE: usize = 256 * 1024;

/// A source that may keep its reader waiting, such as a pipe.
struct Slow<R>(R);

impl<R: Read> Read for Slow<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // Flush first, so that the output for earlier input does not wait for a slow producer.
        stdout::flush();
        self.0.read(buffer)
    }
}

pub struct Input {
    source: Box<dyn Read>,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    read_limit: usize,
    ended: bool,
}

pub struct Record<'a> {
    pub text: &'a [u8],
    /// False only for a last record that lacks its delimiter.
    pub terminated: bool,
}

impl Input {
    pub fn new(source: impl Read + 'static) -> Self {
        Self {
            source: Box::new(source),
            buffer: Vec::new(),
            start: 0,
            end: 0,
            read_limit: usize::MAX,
            ended: false,
        }
    }

    /// `-` is stdin.
    pub fn open(path: &str) -> io::Result<Self> {
        if matches!(path, "-" | "/dev/stdin") {
            return Ok(Self::new(Slow(PipeReader::stdin())));
        }
        let file = File::open(path)?;
        match file.metadata()? {
            found if found.is_dir() => Err(io::Error::from_raw_os_error(libc::EISDIR)),
            found if found.is_file() => Ok(Self::new(file)),
            _ => Ok(Self::new(Slow(file))),
        }
    }

    pub fn read_all(path: &str) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        Self::open(path)?.source.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub fn copy_to(&mut self, out: &mut dyn io::Write) -> io::Result<()> {
        while !self.is_at_end()? {
            out.write_all(self.pending())?;
            self.start = self.end;
        }
        Ok(())
    }

    /// Never reads ahead, so that the next command finds the rest of a shared stdin.
    pub fn unbuffered(self) -> Self {
        Self {
            read_limit: 1,
            ..self
        }
    }

    #[inline]
    pub fn pending(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// Adds to [`pending`](Self::pending). False at the end of the input.
    pub fn read_more(&mut self) -> io::Result<bool> {
        if self.ended {
            return Ok(false);
        }
        let was_full = self.end == self.buffer.len();
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if was_full && (self.buffer.len() < BULK_SIZE || self.end > self.buffer.len() / 2) {
            self.buffer.resize(FIRST_SIZE.max(self.buffer.len() * 2), 0);
        }
        let room = self.read_limit.min(self.buffer.len() - self.end);
        let length = self.source.read(&mut self.buffer[self.end..][..room])?;
        self.end += length;
        self.ended = length == 0;
        Ok(!self.ended)
    }

    /// Up to `length` bytes from the start, which stay unread.
    pub fn peek(&mut self, length: usize) -> io::Result<&[u8]> {
        while self.pending().len() < length && self.read_more()? {}
        Ok(&self.pending()[..length.min(self.end - self.start)])
    }

    #[inline]
    pub fn is_at_end(&mut self) -> io::Result<bool> {
        Ok(self.start == self.end && !self.read_more()?)
    }

    #[inline]
    pub fn record(&mut self, delimiter: u8) -> io::Result<Option<Record<'_>>> {
        let mut searched = 0;
        let (length, terminated) = loop {
            if let Some(at) = memchr::memchr(delimiter, &self.pending()[searched..]) {
                break (searched + at, true);
            }
            searched = self.pending().len();
            if !self.read_more()? {
                if searched == 0 {
                    return Ok(None);
                }
                break (searched, false);
            }
        };
        let text = &self.buffer[self.start..][..length];
        self.start += length + usize::from(terminated);
        Ok(Some(Record { text, terminated }))
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

impl BufRead for Input {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.is_at_end()?;
        Ok(self.pending())
    }

    fn consume(&mut self, length: usize) {
        self.start += length;
    }
}
