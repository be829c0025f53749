//! Copies between a native process's pipes or terminal and the streams that it shares with others.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use bytes::Bytes;
use cohab_jail::{Child, Stdio, Terminal, WindowSize};
use futures::future::{try_join_all, try_join3};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::sync::watch;

use super::stdin::{Input, Target};
use crate::error::{Error, Result};
use crate::streams::{CHUNK, Sink, StreamError, Streams, TerminalSize};
use crate::supervisor::Guest;

/// More than the kernel keeps between the two ends of a terminal.
const TERMINAL_BUFFER: usize = 1 << 20;
const SIGHUP: i32 = 1;

/// A process's stdio before it has started, when a terminal does not exist yet.
pub(super) enum Plan {
    Pipes(Connection),
    Terminal(Streams, watch::Receiver<TerminalSize>),
}

/// The host's ends of a process's stdio. Each stays open until its stream ends or this is dropped.
#[derive(Default)]
pub(super) struct Connection {
    input: Option<Input>,
    outputs: Vec<Output>,
    window: Option<(Terminal, watch::Receiver<TerminalSize>)>,
}

struct Output {
    sink: Arc<dyn Sink>,
    reader: Option<Reader>,
    /// Nobody reads the sink any more.
    is_unread: bool,
    was_lost: bool,
}

pub(super) enum Reader {
    Pipe(Receiver),
    Terminal(Terminal),
}

impl Plan {
    /// Returns the plan, and the stdio to give to the process.
    pub fn new(
        streams: Streams,
        terminal: Option<watch::Receiver<TerminalSize>>,
    ) -> io::Result<(Self, Stdio)> {
        if let Some(sizes) = terminal {
            let size = window_size(*sizes.borrow());
            return Ok((Self::Terminal(streams, sizes), Stdio::Terminal(size)));
        }
        let mut ours = Connection::default();
        // Give /dev/null for an input that is already closed. Some programs choose to read stdin
        // whenever it is a pipe.
        let stdin = match streams.stdin.read(0) {
            Err(StreamError::Closed) => File::open("/dev/null")?.into(),
            _ => {
                let (theirs, writer) = io::pipe()?;
                let writer = Sender::from_owned_fd(writer.into())?;
                ours.input = Some(Input::new(streams.stdin, Target::Pipe(writer)));
                theirs.into()
            }
        };
        let mut pipe_to = |sink| -> io::Result<OwnedFd> {
            let (reader, theirs) = io::pipe()?;
            ours.add_output(Reader::Pipe(Receiver::from_owned_fd(reader.into())?), sink);
            Ok(theirs.into())
        };
        let is_merged = Arc::ptr_eq(&streams.stdout, &streams.stderr);
        let stdout = pipe_to(streams.stdout)?;
        let stderr = match is_merged {
            true => stdout.try_clone()?,
            false => pipe_to(streams.stderr)?,
        };
        Ok((
            Self::Pipes(ours),
            Stdio::Descriptors([stdin, stdout, stderr]),
        ))
    }

    pub fn connect(self, child: &mut Child) -> Connection {
        let (streams, sizes) = match self {
            Self::Pipes(ours) => return ours,
            Self::Terminal(streams, sizes) => (streams, sizes),
        };
        let mut ours = Connection::default();
        if let Some(terminal) = child.take_terminal() {
            ours.input = Some(Input::new(
                streams.stdin,
                Target::Terminal(terminal.clone()),
            ));
            ours.add_output(Reader::Terminal(terminal.clone()), streams.stdout);
            ours.window = Some((terminal, sizes));
        }
        ours
    }
}

fn window_size(TerminalSize { rows, columns }: TerminalSize) -> WindowSize {
    WindowSize { rows, columns }
}

impl Connection {
    fn add_output(&mut self, reader: Reader, sink: Arc<dyn Sink>) {
        self.outputs.push(Output {
            reader: Some(reader),
            is_unread: false,
            was_lost: false,
            sink,
        });
    }

    /// Runs until every stream has ended, or the host fails.
    pub async fn copy(&mut self, guest: &Guest, child: &Child) -> Result<()> {
        let input = try_join_all(self.input.iter_mut().map(|input| input.copy(guest)));
        let outputs = try_join_all(
            self.outputs
                .iter_mut()
                .map(|output| output.copy(guest, child)),
        );
        let resize = async {
            while let Some((terminal, sizes)) = &mut self.window
                && sizes.changed().await.is_ok()
            {
                // Ignore a failure: a terminal that every process has closed needs no size.
                let _ = terminal.resize(window_size(*sizes.borrow()));
            }
            Ok(())
        };
        try_join3(resize, input, outputs).await.map(drop)
    }

    /// Passes on what has been written so far, and says whether all input and output got through.
    pub async fn flush(&mut self, guest: &Arc<Guest>) -> bool {
        let mut is_whole = self.input.as_mut().is_none_or(|input| {
            input.settle();
            !input.has_failed
        });
        for output in &mut self.outputs {
            match output.flush(guest).await {
                Ok(got_through) => is_whole &= got_through,
                Err(fault) => drop(guest.stop(fault.into())),
            }
        }
        is_whole
    }

    /// Lets go of the streams, so that their other ends see them close.
    pub fn into_readers(self) -> Vec<Reader> {
        let outputs = self.outputs.into_iter();
        outputs.filter_map(|output| output.reader).collect()
    }
}

impl Output {
    async fn copy(&mut self, guest: &Guest, child: &Child) -> Result<()> {
        while self.copy_some(CHUNK, guest).await? > 0 {
            // A terminal cannot signal a broken pipe, so send SIGHUP when nobody reads the output.
            if self.is_unread && matches!(self.reader, Some(Reader::Terminal(_))) {
                guest.stall_if_stopped().await;
                child.signal(SIGHUP);
            }
        }
        Ok(())
    }

    /// Passes on what has been written so far. It does not wait for the end of the output, since a
    /// background job may hold that open.
    async fn flush(&mut self, guest: &Guest) -> Result<bool> {
        let mut left = match &self.reader {
            Some(Reader::Pipe(pipe)) => {
                rustix::io::ioctl_fionread(pipe).map_err(unreadable)? as usize
            }
            _ => TERMINAL_BUFFER,
        };
        let may_have_more = |reader: &Reader| match reader {
            Reader::Pipe(_) => true,
            Reader::Terminal(terminal) => terminal.is_readable(),
        };
        while left > 0 && self.reader.as_ref().is_some_and(may_have_more) {
            left = left.saturating_sub(self.copy_some(left.min(CHUNK), guest).await?);
        }
        match self.sink.drain().await {
            Err(StreamError::Fatal(error)) => Err(error),
            Err(StreamError::Failed(_)) => Ok(false),
            _ => Ok(!self.was_lost),
        }
    }

    /// Returns how much it read, which is nothing only if the reader is closed. Cancel safe.
    async fn copy_some(&mut self, most: usize, guest: &Guest) -> Result<usize> {
        let Some(reader) = &mut self.reader else {
            return Ok(0);
        };
        self.sink.ready().await;
        let bytes = reader.read(most).await.map_err(unreadable)?;
        let length = bytes.len();
        let written = match length {
            0 => Err(StreamError::Closed),
            _ => self.sink.write(bytes),
        };
        match written {
            Ok(()) => return Ok(length),
            Err(StreamError::Fatal(error)) => return Err(error),
            Err(StreamError::Failed(_)) => self.was_lost = true,
            Err(StreamError::Closed) => {}
        }
        self.is_unread = true;
        if length == 0 || matches!(reader, Reader::Pipe(_)) {
            guest.stall_if_stopped().await;
            self.reader = None;
        }
        Ok(length)
    }
}

impl Reader {
    async fn read(&mut self, most: usize) -> io::Result<Bytes> {
        let reader: &mut (dyn AsyncRead + Send + Unpin) = match self {
            // Wait before allocating, so that an idle process costs no buffer.
            Self::Pipe(pipe) => pipe.readable().await.map(|()| pipe)?,
            Self::Terminal(terminal) => terminal,
        };
        let mut bytes = Vec::with_capacity(most);
        reader.read_buf(&mut bytes).await?;
        Ok(bytes.into())
    }

    pub async fn discard(mut self) {
        while self.read(CHUNK).await.is_ok_and(|bytes| !bytes.is_empty()) {
            tokio::task::consume_budget().await;
        }
    }
}

fn unreadable(cause: impl Into<io::Error>) -> Error {
    Error::Infrastructure(format!("cannot read a process's output: {}", cause.into()))
}
