//! Copies between a native process's pipes and the streams that it shares with other guests.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use bytes::Bytes;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe::{Receiver, Sender};

use crate::error::{Error, Result};
use crate::streams::{CHUNK, Sink, Source, StreamError, Streams};
use crate::supervisor::Guest;

/// The host's ends of the pipes. They stay open until this is dropped, unless their stream ends.
pub(super) struct Pipes {
    pub input: Input,
    pub outputs: Vec<Output>,
}

pub(super) struct Input {
    source: Arc<dyn Source>,
    pipe: Option<Sender>,
}

pub(super) struct Output {
    sink: Arc<dyn Sink>,
    pipe: Option<Receiver>,
    was_lost: bool,
}

impl Pipes {
    /// Also returns the process's descriptors 0 to 2.
    pub fn new(streams: Streams) -> io::Result<(Self, [OwnedFd; 3])> {
        // Some programs read a pipe where they would not read /dev/null.
        let (stdin, pipe) = match streams.stdin.read(0) {
            Err(StreamError::Closed) => (File::open("/dev/null")?.into(), None),
            _ => {
                let (theirs, ours) = io::pipe()?;
                (theirs.into(), Some(Sender::from_owned_fd(ours.into())?))
            }
        };
        let source = streams.stdin;
        let mut pipes = Self {
            input: Input { source, pipe },
            outputs: Vec::new(),
        };
        let is_merged = Arc::ptr_eq(&streams.stdout, &streams.stderr);
        let stdout = pipes.add_output(streams.stdout)?;
        let stderr = match is_merged {
            true => stdout.try_clone()?,
            false => pipes.add_output(streams.stderr)?,
        };
        Ok((pipes, [stdin, stdout, stderr]))
    }

    fn add_output(&mut self, sink: Arc<dyn Sink>) -> io::Result<OwnedFd> {
        let (ours, theirs) = io::pipe()?;
        self.outputs.push(Output {
            pipe: Some(Receiver::from_owned_fd(ours.into())?),
            was_lost: false,
            sink,
        });
        Ok(theirs.into())
    }

    /// Lets go of the streams, so that their other ends see them close.
    pub fn into_readers(self) -> Vec<Receiver> {
        self.outputs
            .into_iter()
            .filter_map(|output| output.pipe)
            .collect()
    }
}

impl Input {
    pub async fn copy(&mut self, guest: &Guest) -> Result<()> {
        while let Some(pipe) = &mut self.pipe {
            self.source.ready().await;
            let is_open = match self.source.read(CHUNK) {
                Ok(bytes) => pipe.write_all(&bytes).await.is_ok(),
                Err(StreamError::Fatal(error)) => return Err(error),
                Err(_) => false,
            };
            if !is_open {
                close(&mut self.pipe, guest).await;
            }
            tokio::task::consume_budget().await;
        }
        Ok(())
    }
}

impl Output {
    pub async fn copy(&mut self, guest: &Guest) -> Result<()> {
        while self.copy_some(CHUNK, guest).await? > 0 {}
        Ok(())
    }

    /// Passes on what is in the pipe now, and says whether all output got through. It does not
    /// wait for the pipe's end, since a job may hold it open.
    pub async fn flush(&mut self, guest: &Guest) -> Result<bool> {
        let waiting = self
            .pipe
            .as_ref()
            .map(rustix::io::ioctl_fionread)
            .transpose();
        let mut left = waiting.map_err(unreadable)?.unwrap_or(0) as usize;
        while left > 0 && self.pipe.is_some() {
            left = left.saturating_sub(self.copy_some(left.min(CHUNK), guest).await?);
        }
        match self.sink.drain().await {
            Err(StreamError::Fatal(error)) => Err(error),
            Err(StreamError::Failed(_)) => Ok(false),
            _ => Ok(!self.was_lost),
        }
    }

    /// Returns how much it read, which is nothing only if the pipe is closed. Cancel safe.
    async fn copy_some(&mut self, most: usize, guest: &Guest) -> Result<usize> {
        let Some(pipe) = &mut self.pipe else {
            return Ok(0);
        };
        self.sink.ready().await;
        pipe.readable().await.map_err(unreadable)?;
        let mut bytes = Vec::with_capacity(most);
        let length = pipe.read_buf(&mut bytes).await.map_err(unreadable)?;
        let written = match length {
            0 => Err(StreamError::Closed),
            _ => self.sink.write(Bytes::from(bytes)),
        };
        match written {
            Ok(()) => return Ok(length),
            Err(StreamError::Fatal(error)) => return Err(error),
            Err(StreamError::Failed(_)) => self.was_lost = true,
            Err(StreamError::Closed) => {}
        }
        close(&mut self.pipe, guest).await;
        Ok(length)
    }
}

/// A stopped process is killed a moment later, and must not see its pipe close and carry on.
async fn close<T>(pipe: &mut Option<T>, guest: &Guest) {
    if guest.exit_status().is_some() {
        std::future::pending::<()>().await;
    }
    *pipe = None;
}

fn unreadable(cause: impl Into<io::Error>) -> Error {
    Error::Infrastructure(format!("cannot read a process's output: {}", cause.into()))
}
