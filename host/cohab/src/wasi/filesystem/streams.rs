//! Streams over files and devices. They hold no data: a write that returns is in the file.

use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use rustix::io::Errno;
use tokio_util::task::AbortOnDropHandle;
use wasmtime_wasi::p2::{InputStream, OutputStream, Pollable, StreamError, StreamResult};

use super::descriptor::Cost;
use crate::files::{Device, OpenFile, Outcome, Position};
use crate::limits::Budget;

/// The bytes in one read or write, which keeps either short enough for an async thread.
pub(super) const MAX_TRANSFER: usize = 4 << 20;
/// Making random bytes is slower than copying.
const MAX_RANDOM: usize = 256 << 10;

pub(super) fn read_device(device: Device, length: usize) -> Outcome<Vec<u8>> {
    match device {
        Device::Null => Ok(Vec::new()),
        Device::Zero => Ok(vec![0; length.min(MAX_TRANSFER)]),
        Device::Random => {
            let mut bytes = vec![0; length.min(MAX_RANDOM)];
            getrandom::fill(&mut bytes).map_err(|_| Errno::IO)?;
            Ok(bytes)
        }
        Device::Stdin | Device::Stdout | Device::Stderr => Err(Errno::SPIPE.into()),
    }
}

pub(super) enum Reader {
    File {
        file: Arc<OpenFile>,
        offset: u64,
        _cost: Arc<Cost>,
    },
    Device(Device),
}

#[async_trait::async_trait]
impl Pollable for Reader {
    async fn ready(&mut self) {}
}

#[async_trait::async_trait]
impl InputStream for Reader {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        if size == 0 {
            return Ok(Bytes::new());
        }
        let bytes = match self {
            Self::File { file, offset, .. } => {
                let bytes = file.read(size.min(MAX_TRANSFER), *offset)?;
                *offset += bytes.len() as u64;
                bytes
            }
            Self::Device(device) => read_device(*device, size)?,
        };
        if bytes.is_empty() {
            return Err(StreamError::Closed);
        }
        Ok(bytes.into())
    }

    async fn blocking_read(&mut self, size: usize) -> StreamResult<Bytes> {
        self.read(size)
    }
}

/// Writes to `/dev/null`.
pub(super) struct Discard;

#[async_trait::async_trait]
impl Pollable for Discard {
    async fn ready(&mut self) {}
}

impl OutputStream for Discard {
    fn write(&mut self, _: Bytes) -> StreamResult<()> {
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(MAX_TRANSFER)
    }
}

pub(super) struct Writer {
    file: Arc<OpenFile>,
    position: Position,
    memory: Budget,
    state: State,
    _cost: Arc<Cost>,
}

enum State {
    /// Becomes `Waiting` if a write comes while the tree must stand still, as for a fork.
    Ready,
    /// A task holds the write. Becomes `Finished` when it is made.
    Waiting(AbortOnDropHandle<Outcome<u64>>),
    /// Becomes `Ready` once the guest has been told.
    Finished(Outcome<u64>),
}

impl Writer {
    pub fn new(file: Arc<OpenFile>, position: Position, memory: Budget, cost: Arc<Cost>) -> Self {
        Self {
            file,
            position,
            memory,
            state: State::Ready,
            _cost: cost,
        }
    }

    fn advance(&mut self, count: u64) {
        if let Position::At(offset) = &mut self.position {
            *offset = offset.saturating_add(count);
        }
    }

    fn write_later(&mut self, bytes: Bytes) -> Outcome<()> {
        let (file, position) = (self.file.clone(), self.position);
        let held = self.memory.charge(bytes.len() as u64);
        let held = held.map_err(|error| file.borrow().refuse(Errno::NOMEM, error))?;
        let task = tokio::spawn(async move {
            let (_held, _pass) = (held, file.borrow().pass().await);
            file.write(&bytes, position).map(|()| bytes.len() as u64)
        });
        self.state = State::Waiting(AbortOnDropHandle::new(task));
        Ok(())
    }
}

#[async_trait::async_trait]
impl Pollable for Writer {
    async fn ready(&mut self) {
        if let State::Waiting(task) = &mut self.state {
            self.state = State::Finished(task.await.unwrap_or(Err(Errno::CANCELED.into())));
        }
    }
}

#[async_trait::async_trait]
impl OutputStream for Writer {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        if bytes.len() > self.check_write()? {
            return Err(StreamError::trap("wrote more than check-write allowed"));
        }
        let Some(pass) = self.file.borrow().try_pass() else {
            if !bytes.is_empty() {
                self.write_later(bytes)?;
            }
            return Ok(());
        };
        self.file.write(&bytes, self.position)?;
        drop(pass);
        self.advance(bytes.len() as u64);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        if matches!(self.state, State::Waiting(_)) && self.ready().now_or_never().is_none() {
            return Ok(0);
        }
        if let State::Finished(written) = std::mem::replace(&mut self.state, State::Ready) {
            self.advance(written?);
        }
        Ok(MAX_TRANSFER)
    }

    async fn cancel(&mut self) {
        self.ready().await;
    }
}
