use std::io::{BufRead, BufReader, Read};
use std::time::{Duration, Instant};

use wasip2::clocks::monotonic_clock;
use wasip2::http::types::{OutgoingBody, OutgoingRequest, http_error_code};
use wasip2::io::poll::{Pollable, poll};
use wasip2::io::streams::{OutputStream, StreamError};

use super::error::{ALREADY_TAKEN, Error};
use crate::pipe::write_some;

const UPLOAD_CHUNK: usize = 32 * 1024;

/// All the waiting of one exchange. The upload goes on during every wait, since a server may answer
/// before it has read the request, and stall until its answer is read.
pub(super) struct Transfer<'a> {
    upload: Option<Upload<'a>>,
    pub deadline: Option<Instant>,
}

struct Upload<'a> {
    source: BufReader<Box<dyn Read + 'a>>,
    // A child of `body`, so it must be dropped first.
    sink: OutputStream,
    body: OutgoingBody,
}

impl<'a> Transfer<'a> {
    pub fn new(
        request: &OutgoingRequest,
        source: Box<dyn Read + 'a>,
        deadline: Option<Instant>,
    ) -> Result<Self, Error> {
        let mut source = BufReader::with_capacity(UPLOAD_CHUNK, source);
        let upload = match source.fill_buf().map_err(Error::Source)? {
            [] => None,
            _ => {
                let body = request.body().or(Err(ALREADY_TAKEN))?;
                Some(Upload {
                    source,
                    sink: body.write().or(Err(ALREADY_TAKEN))?,
                    body,
                })
            }
        };
        Ok(Self { upload, deadline })
    }

    /// Whether a call may simply block, as there is no upload to go on with and no deadline.
    pub fn may_block(&self) -> bool {
        self.upload.is_none() && self.deadline.is_none()
    }

    /// Uploads until `target` is ready.
    pub fn wait(&mut self, target: &Pollable) -> Result<(), Error> {
        if self.may_block() {
            target.block();
            return Ok(());
        }
        while !self.step(Some(target))? {}
        Ok(())
    }

    /// Uploads whatever is left.
    pub fn finish_upload(&mut self) -> Result<(), Error> {
        while self.upload.is_some() {
            self.step(None)?;
        }
        Ok(())
    }

    /// Uploads a little, waits for anything to happen, and says whether `target` is ready.
    fn step(&mut self, target: Option<&Pollable>) -> Result<bool, Error> {
        if let Some(upload) = self.upload.take() {
            self.upload = upload.advance()?;
        }
        let time_left = self.deadline.map(|at| at.duration_since(Instant::now()));
        if time_left.is_some_and(|left| left.is_zero()) {
            return Err(Error::TimedOut);
        }
        let writable = self.upload.as_ref().map(|upload| upload.sink.subscribe());
        if target.is_none() && writable.is_none() {
            return Ok(false);
        }
        let timer = time_left.map(|left| monotonic_clock::subscribe_duration(nanoseconds(left)));
        let sources: Vec<_> = target.into_iter().chain(&writable).chain(&timer).collect();
        Ok(poll(&sources).contains(&0) && target.is_some())
    }
}

impl Upload<'_> {
    /// Sends what the host takes now, and returns `None` when there is no more to do.
    fn advance(mut self) -> Result<Option<Self>, Error> {
        match write_some(&self.sink, self.source.buffer()) {
            Ok(written) => self.source.consume(written),
            // The response tells why the server stopped reading.
            Err(StreamError::Closed) => return Ok(None),
            Err(StreamError::LastOperationFailed(cause)) => return Err(stream_failure(&cause)),
        }
        if !self.source.fill_buf().map_err(Error::Source)?.is_empty() {
            return Ok(Some(self));
        }
        drop(self.sink);
        OutgoingBody::finish(self.body, None)?;
        Ok(None)
    }
}

pub(super) fn stream_failure(cause: &wasip2::io::error::Error) -> Error {
    let unknown = || super::ErrorCode::InternalError(Some(cause.to_debug_string()));
    Error::Host(http_error_code(cause).unwrap_or_else(unknown))
}

pub(super) fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}
