//! The two ends of a stream, as any kind of guest uses them.

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;

use crate::error::Error;

pub(crate) type StreamResult<T> = Result<T, StreamError>;

#[derive(Debug)]
pub(crate) enum StreamError {
    /// The input has ended, or nobody reads the output.
    Closed,
    /// The guest is told, and goes on.
    Failed(Box<dyn std::error::Error + Send + Sync>),
    /// The host is at fault. This ends the guest, which must not see an error number.
    Fatal(Error),
}

impl From<Error> for StreamError {
    fn from(error: Error) -> Self {
        if error.is_infrastructure() {
            Self::Fatal(error)
        } else {
            Self::Failed(error.into())
        }
    }
}

/// The most that one read or write moves.
pub(crate) const CHUNK: usize = 64 << 10;

/// Which regular file a stream reads or writes, and its size.
pub(crate) struct FileFacts {
    pub device: u64,
    pub inode: u64,
    pub size: u64,
}

/// The regular file behind a stream.
pub(crate) trait FileBehind: Send + Sync {
    fn facts(&self) -> Option<FileFacts>;

    /// Moves the stream's position by `offset`, and gives the new one.
    fn seek(&self, offset: i64) -> Option<u64>;
}

/// Where output goes. It closes when its last owner drops it.
#[async_trait]
pub(crate) trait Sink: Send + Sync {
    /// Whether there is room for a write of up to [`CHUNK`]. A closed sink says yes, so that only
    /// a guest that does write gets the error.
    fn has_room(&self) -> bool {
        true
    }

    /// Takes all of `bytes`, even if another writer has used the room meanwhile.
    fn write(&self, bytes: Bytes) -> StreamResult<()>;

    /// Reports an earlier write that failed after it had returned.
    fn check(&self) -> StreamResult<()> {
        Ok(())
    }

    /// Waits until there is room.
    async fn ready(&self) {}

    /// Waits until all that was written has been passed on, so that dropping the sink loses nothing.
    async fn drain(&self) -> StreamResult<()> {
        Ok(())
    }

    fn is_terminal(&self) -> bool {
        false
    }

    fn file(&self) -> Option<FileFacts> {
        None
    }
}

/// Where input comes from.
#[async_trait]
pub(crate) trait Source: Send + Sync {
    /// Up to `size` bytes, or none if they have yet to come.
    fn read(&self, size: usize) -> StreamResult<Bytes>;

    /// Like [`read`](Self::read), but the next read gets the same bytes.
    fn peek(&self, size: usize) -> StreamResult<Bytes>;

    /// Whether it is `/dev/null`, a terminal or the like, where nobody has given any input.
    fn is_device(&self) -> bool {
        false
    }

    /// Waits until there is something to read, or the end.
    async fn ready(&self) {}

    fn is_terminal(&self) -> bool {
        false
    }

    fn file(&self) -> Option<FileFacts> {
        None
    }

    /// See [`FileBehind::seek`].
    fn seek(&self, _offset: i64) -> Option<u64> {
        None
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
    fn is_device(&self) -> bool {
        true
    }

    fn read(&self, _: usize) -> StreamResult<Bytes> {
        Err(StreamError::Closed)
    }

    fn peek(&self, size: usize) -> StreamResult<Bytes> {
        self.read(size)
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

    fn peek(&self, size: usize) -> StreamResult<Bytes> {
        Mutex::new(self.lock().clone()).read(size)
    }
}
