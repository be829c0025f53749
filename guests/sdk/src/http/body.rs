use std::io::{self, BufRead, Cursor, Read};
use std::time::Instant;

use wasip2::http::types::{IncomingBody, IncomingResponse};
use wasip2::io::streams::{InputStream, StreamError};

use super::error::{ALREADY_TAKEN, Error};
use super::transfer::{Transfer, stream_failure};

const READ_SIZE: u64 = 64 * 1024;

/// A response's body, as it arrives. One that is cut off ends in an error, never in a short success.
///
/// [`io::Error::downcast`] recovers the [`Error`] from a failed read.
///
/// ```no_run
/// use std::io::BufRead;
///
/// use cohab_guest::http::{Client, Request};
///
/// let request = Request::get("https://example.com/events").body(std::io::empty())?;
/// for line in Client::new().send(request)?.into_body().lines() {
///     println!("{}", line?);
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Body<'a> {
    unread: Cursor<Vec<u8>>,
    transfer: Transfer<'a>,
    /// Whether the server wants the rest of an upload that it has answered early.
    accepted: bool,
    // A child of `_body`, so it must be dropped first.
    source: InputStream,
    _body: IncomingBody,
}

impl<'a> Body<'a> {
    pub(super) fn new(
        response: &IncomingResponse,
        status: u16,
        transfer: Transfer<'a>,
    ) -> Result<Self, Error> {
        let body = response.consume().or(Err(ALREADY_TAKEN))?;
        Ok(Self {
            unread: Cursor::default(),
            transfer,
            accepted: status < 300,
            source: body.stream().or(Err(ALREADY_TAKEN))?,
            _body: body,
        })
    }

    /// Fails reads that are unfinished at that moment, in place of the client's deadline.
    pub fn set_deadline(&mut self, deadline: Instant) {
        self.transfer.deadline = Some(deadline);
    }

    /// The next bytes, or none at the end.
    fn receive(&mut self) -> Result<Vec<u8>, Error> {
        loop {
            let read = if self.transfer.may_block() {
                self.source.blocking_read(READ_SIZE)
            } else {
                self.transfer.wait(&self.source.subscribe())?;
                self.source.read(READ_SIZE)
            };
            match read {
                Ok(bytes) if bytes.is_empty() => {}
                Ok(bytes) => return Ok(bytes),
                Err(StreamError::Closed) => break,
                Err(StreamError::LastOperationFailed(cause)) => return Err(stream_failure(&cause)),
            }
        }
        if self.accepted {
            self.transfer.finish_upload()?;
        }
        Ok(Vec::new())
    }
}

impl BufRead for Body<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.unread.fill_buf()?.is_empty() {
            self.unread = Cursor::new(self.receive().map_err(io::Error::other)?);
        }
        self.unread.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        self.unread.consume(amount);
    }
}

impl Read for Body<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}
