//! Byte streams that several guests can hold at once.

mod capture;
mod foreign;
mod inherited;
mod owner;
mod pipe;
mod stdio;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use wasmtime_wasi::p2::{StreamError, StreamResult};

pub(crate) use capture::Capture;
pub(crate) use foreign::{ForeignSink, ForeignSource};
pub(crate) use inherited::{host_stderr, host_stdin, host_stdout};
pub use owner::{PipeReader, PipeWriter};
pub(crate) use pipe::pipe;
pub(crate) use stdio::Streams;

/// The most that one read or write moves.
pub(crate) const CHUNK: usize = 64 << 10;

/// Where output goes. It closes when its last owner drops it.
#[async_trait]
pub(crate) trait Sink: Send + Sync {
    /// Whether a write of up to [`CHUNK`] is welcome now. A closed sink says yes, so that only
    /// those who do write are told.
    fn has_room(&self) -> bool {
        true
    }

    /// Takes all of `bytes`, even if another writer has used the room meanwhile.
    fn write(&self, bytes: Bytes) -> StreamResult<()>;

    /// Waits until there is room.
    async fn ready(&self) {}

    /// Waits until what was written no longer depends on its writer.
    async fn drain(&self) -> StreamResult<()> {
        Ok(())
    }

    fn is_terminal(&self) -> bool {
        false
    }
}

/// Where input comes from.
#[async_trait]
pub(crate) trait Source: Send + Sync {
    /// Up to `size` bytes, or none if they have yet to come.
    fn read(&self, size: usize) -> StreamResult<Bytes>;

    /// Waits until there is something to read, or the end.
    async fn ready(&self) {}

    fn is_terminal(&self) -> bool {
        false
    }
}

/// Discards output, and has no input.
pub(crate) struct Null;

impl Sink for Null {
    fn write(&self, _: Bytes) -> StreamResult<()> {
        Ok(())
    }
}

impl Source for Null {
    fn read(&self, _: usize) -> StreamResult<Bytes> {
        Err(StreamError::Closed)
    }
}

/// Input that is known in advance.
impl Source for Mutex<Bytes> {
    fn read(&self, size: usize) -> StreamResult<Bytes> {
        let mut rest = self.lock();
        match rest.len() {
            0 => Err(StreamError::Closed),
            length => Ok(rest.split_to(size.min(length))),
        }
    }
}
