//! Feeds a native process's stdin from a stream that others may read after it.

use std::io;
use std::sync::Arc;

use cohab_jail::Terminal;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pipe::PIPE_BUF;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::net::unix::pipe::Sender;
use tokio::time::{Duration, sleep};

use crate::error::{Error, Result};
use crate::streams::{CHUNK, Source, StreamError, StreamResult};
use crate::supervisor::Guest;

/// Ctrl-D, which passes on an unfinished line, or else ends the input.
const END_OF_INPUT: u8 = 4;
/// A terminal forgets a Ctrl-D when its mode changes, and each one ends only one read.
const END_OF_INPUT_PERIOD: Duration = Duration::from_millis(100);

pub(super) struct Input {
    source: Arc<dyn Source>,
    target: Option<Target>,
    /// How many bytes have been copied into the pipe but not yet consumed from the source.
    lent: usize,
    pub has_failed: bool,
}

pub(super) enum Target {
    Pipe(Sender),
    Terminal(Terminal),
}

impl Input {
    pub fn new(source: Arc<dyn Source>, target: Target) -> Self {
        Self {
            source,
            target: Some(target),
            lent: 0,
            has_failed: false,
        }
    }

    pub async fn copy(&mut self, guest: &Guest) -> Result<()> {
        let source = &*self.source;
        let copied = match &mut self.target {
            Some(Target::Pipe(pipe)) => match lend(source, pipe, &mut self.lent).await {
                Ok(()) => pour(source, pipe).await,
                Err(end) => end,
            },
            Some(Target::Terminal(terminal)) => pour(source, terminal).await,
            None => return Ok(()),
        };
        match copied {
            StreamError::Fatal(error) => return Err(error),
            StreamError::Failed(_) => self.has_failed = true,
            StreamError::Closed => {}
        }
        guest.stall_if_stopped().await;
        self.settle();
        if let Some(Target::Terminal(mut terminal)) = self.target.take() {
            while terminal.write_all(&[END_OF_INPUT]).await.is_ok() {
                sleep(END_OF_INPUT_PERIOD).await;
            }
        }
        Ok(())
    }

    /// Consumes from the source those of the `lent` bytes that the process has read.
    pub fn settle(&mut self) {
        if let (Some(Target::Pipe(pipe)), lent @ 1..) =
            (&self.target, std::mem::take(&mut self.lent))
        {
            let unread = rustix::io::ioctl_fionread(pipe).unwrap_or(0) as usize;
            // These bytes were already peeked, so reading them cannot fail.
            let _ = self.source.read(lent.saturating_sub(unread));
        }
    }
}

/// Copies the start of the input to the pipe a page at a time, consuming each from the source only
/// once it is read. So a command in a `while read` loop does not swallow the loop's lines.
async fn lend(source: &dyn Source, pipe: &mut Sender, lent: &mut usize) -> StreamResult<()> {
    // Shrink the pipe to one page, so that it is writable only when it is empty.
    resize(pipe, PIPE_BUF).map_err(cannot_feed)?;
    let mut total = 0;
    while total < CHUNK {
        source.ready().await;
        let bytes = source.peek(PIPE_BUF)?;
        pipe.write_all(&bytes).await.or(Err(StreamError::Closed))?;
        *lent = bytes.len();
        until_empty(pipe).await.or(Err(StreamError::Closed))?;
        total += source.read(std::mem::take(lent))?.len();
        tokio::task::consume_budget().await;
    }
    // The kernel refuses this for a user with many pipes. The small pipe still works then.
    let _ = resize(pipe, CHUNK);
    Ok(())
}

#[cfg(target_os = "linux")]
fn resize(pipe: &Sender, bytes: usize) -> rustix::io::Result<()> {
    rustix::pipe::fcntl_setpipe_size(pipe, bytes).map(drop)
}

#[cfg(not(target_os = "linux"))]
fn resize(_: &Sender, _: usize) -> rustix::io::Result<()> {
    Err(rustix::io::Errno::NOSYS)
}

/// Waits until the pipe is empty. Fails if the process has closed its end.
async fn until_empty(pipe: &Sender) -> io::Result<()> {
    let check = || {
        let mut polls = [PollFd::new(pipe, PollFlags::OUT)];
        poll(&mut polls, Some(&Timespec::default()))?;
        match polls[0].revents() {
            PollFlags::OUT => Ok(()),
            events if events.is_empty() => Err(io::ErrorKind::WouldBlock.into()),
            _ => Err(io::ErrorKind::BrokenPipe.into()),
        }
    };
    loop {
        pipe.writable().await?;
        match pipe.try_io(check) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            done => return done,
        }
    }
}

/// Copies until either side ends, and says why.
async fn pour(source: &dyn Source, target: &mut (impl AsyncWrite + Unpin)) -> StreamError {
    loop {
        source.ready().await;
        match source.read(CHUNK) {
            Ok(bytes) if target.write_all(&bytes).await.is_ok() => {}
            Ok(_) => return StreamError::Closed,
            Err(end) => return end,
        }
        tokio::task::consume_budget().await;
    }
}

fn cannot_feed(cause: rustix::io::Errno) -> StreamError {
    StreamError::Fatal(Error::Infrastructure(format!(
        "cannot size a pipe: {cause}"
    )))
}
