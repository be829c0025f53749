//! The host process's own stdio. Other processes share these descriptors, so they stay in blocking
//! mode, and are polled before each call instead. Nothing is read ahead, and no thread is held.

use std::io::{self, IsTerminal};
use std::os::fd::{BorrowedFd, OwnedFd};

use async_trait::async_trait;
use bytes::{Buf, Bytes};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::stdio;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use wasmtime_wasi::p2::{InputStream, OutputStream, Pollable, StreamError, StreamResult};

use super::{CHUNK, ForeignSink, ForeignSource};
use crate::limits::Budget;

pub(crate) fn host_stdin() -> ForeignSource {
    let input = Input(stdio::stdin());
    ForeignSource::new(Box::new(input), io::stdin().is_terminal())
}

pub(crate) fn host_stdout(memory: &Budget) -> ForeignSink {
    Output::sink(stdio::stdout(), memory)
}

pub(crate) fn host_stderr(memory: &Budget) -> ForeignSink {
    Output::sink(stdio::stderr(), memory)
}

struct Input(BorrowedFd<'static>);

struct Output {
    fd: BorrowedFd<'static>,
    /// The most that can be written without blocking, once `poll` says that anything can.
    permit: usize,
    has_failed: bool,
}

impl Output {
    fn sink(fd: BorrowedFd<'static>, memory: &Budget) -> ForeignSink {
        use rustix::fs::{FileType, fstat};
        let is_file = fstat(fd).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_file());
        let permit = if is_file {
            CHUNK
        } else {
            rustix::pipe::PIPE_BUF
        };
        ForeignSink::new(
            Box::new(Self {
                fd,
                permit,
                has_failed: false,
            }),
            fd.is_terminal(),
            memory,
        )
    }
}

/// A descriptor in error counts as ready, so that the call that follows reports it.
fn is_ready(fd: BorrowedFd<'_>, flags: PollFlags) -> bool {
    let now = Timespec::default();
    !matches!(
        poll(&mut [PollFd::new(&fd, flags)], Some(&now)),
        Ok(0) | Err(Errno::INTR)
    )
}

async fn until_ready(fd: BorrowedFd<'_>, flags: PollFlags, interest: Interest) {
    while !is_ready(fd, flags) {
        // A duplicate, since a runtime watches each descriptor number only once.
        let watch = |duplicate: OwnedFd| {
            // SAFETY: an `OwnedFd` keeps one descriptor open for as long as it lives.
            Ok(unsafe { AsyncFd::register_with_interest(duplicate, interest) }?)
        };
        match fd.try_clone_to_owned().and_then(watch) {
            Ok(watched) => drop(watched.ready(interest | Interest::ERROR).await),
            Err(_) => tokio::time::sleep(std::time::Duration::from_millis(5)).await,
        }
    }
}

fn failure(errno: Errno) -> StreamError {
    StreamError::LastOperationFailed(io::Error::from(errno).into())
}

#[async_trait]
impl Pollable for Input {
    async fn ready(&mut self) {
        until_ready(self.0, PollFlags::IN, Interest::READABLE).await;
    }
}

impl InputStream for Input {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        if size == 0 || !is_ready(self.0, PollFlags::IN) {
            return Ok(Bytes::new());
        }
        let mut bytes = vec![0; size];
        match rustix::io::read(self.0, &mut bytes) {
            Ok(0) => return Err(StreamError::Closed),
            Ok(length) => bytes.truncate(length),
            Err(Errno::AGAIN | Errno::INTR) => bytes.clear(),
            Err(errno) => return Err(failure(errno)),
        }
        Ok(bytes.into())
    }
}

#[async_trait]
impl Pollable for Output {
    async fn ready(&mut self) {
        until_ready(self.fd, PollFlags::OUT, Interest::WRITABLE).await;
    }
}

impl OutputStream for Output {
    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(if is_ready(self.fd, PollFlags::OUT) {
            self.permit
        } else {
            0
        })
    }

    fn write(&mut self, mut bytes: Bytes) -> StreamResult<()> {
        while !bytes.is_empty() {
            match rustix::io::write(self.fd, &bytes) {
                Ok(written) => bytes.advance(written),
                Err(Errno::AGAIN | Errno::INTR) => std::thread::yield_now(),
                Err(Errno::PIPE) => return Err(StreamError::Closed),
                Err(errno) => {
                    // The guest is told only that there was an I/O error.
                    if !std::mem::replace(&mut self.has_failed, true) {
                        tracing::warn!("cannot write a guest's output: {errno}");
                    }
                    return Err(failure(errno));
                }
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }
}
