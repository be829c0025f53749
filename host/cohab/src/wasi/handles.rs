//! One guest's handle on a shared stream, as `wasi:io` sees it.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use wasmtime_wasi::p2::{InputStream, OutputStream, Pollable, StreamError, StreamResult};

use super::invocation::Exit;
use crate::streams::{CHUNK, Sink, Source};

/// What a shell reports for a process that SIGPIPE ended.
const BROKEN_PIPE: u8 = 141;

/// A stream in an allocation of its own, so that a weak reference tells whether the handle lives.
pub(super) type Anchor<S> = Arc<Arc<S>>;

pub(super) struct Reader(pub Anchor<dyn Source>);

#[async_trait]
impl Pollable for Reader {
    async fn ready(&mut self) {
        self.0.ready().await;
    }
}

#[async_trait]
impl InputStream for Reader {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        Ok(Source::read(&**self.0, size.min(CHUNK))?)
    }

    // The default method gives up after ten tries, and other readers could win all ten.
    async fn blocking_read(&mut self, size: usize) -> StreamResult<Bytes> {
        loop {
            self.0.ready().await;
            let bytes = InputStream::read(self, size)?;
            if size == 0 || !bytes.is_empty() {
                return Ok(bytes);
            }
            tokio::task::yield_now().await;
        }
    }
}

/// What writing to a stream that nobody reads does to the writer.
#[derive(Clone, Copy, Debug)]
pub(crate) enum OnBroken {
    Fail,
    Exit,
}

pub(super) struct Writer {
    pub sink: Anchor<dyn Sink>,
    pub on_broken: OnBroken,
    /// What `check-write` last allowed, less what was written since.
    pub permit: usize,
}

#[async_trait]
impl Pollable for Writer {
    async fn ready(&mut self) {
        self.sink.ready().await;
    }
}

#[async_trait]
impl OutputStream for Writer {
    fn check_write(&mut self) -> StreamResult<usize> {
        self.permit = if self.sink.has_room() { CHUNK } else { 0 };
        self.sink.check()?;
        Ok(self.permit)
    }

    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let unused = self.permit.checked_sub(bytes.len());
        self.permit = unused.ok_or_else(|| StreamError::trap("wrote more than was permitted"))?;
        match (self.sink.write(bytes).map_err(Into::into), self.on_broken) {
            (Err(StreamError::Closed), OnBroken::Exit) => {
                Err(StreamError::Trap(Exit(BROKEN_PIPE).into()))
            }
            (result, _) => result,
        }
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    // The default method gives up after ten tries, and other writers could win all ten.
    async fn write_ready(&mut self) -> StreamResult<usize> {
        while self.check_write()? == 0 {
            self.sink.ready().await;
        }
        Ok(self.permit)
    }

    async fn cancel(&mut self) {
        // Dropping the last handle would discard what the stream has yet to pass on, so drain it.
        if Arc::strong_count(&*self.sink) == 1 {
            self.sink.drain().await.ok();
        }
    }
}
