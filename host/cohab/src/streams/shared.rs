//! Shares a stream that expects one owner, such as a file's, a socket's or the host's stdio.
//!
//! A guest that waits on the stream holds its lock. Others then see the stream as not ready, which
//! is correct, or the first would not be waiting.

use std::collections::VecDeque;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Mutex as AsyncMutex;

use super::stream::{FileBehind, FileFacts, Sink, Source, StreamError, StreamResult};
use crate::limits::{Budget, Charge};

/// Input with one owner.
#[async_trait]
pub(crate) trait Input: Send {
    /// See [`Source::is_device`].
    fn is_device(&self) -> bool {
        false
    }

    /// Up to `size` bytes, or none if they have yet to come.
    fn read(&mut self, size: usize) -> StreamResult<Bytes>;

    /// Like `read`, but leaves the bytes for other processes. None if the stream cannot do that.
    fn peek(&mut self, _size: usize) -> Option<StreamResult<Bytes>> {
        None
    }

    async fn ready(&mut self);
}

/// Output with one owner.
#[async_trait]
pub(crate) trait Output: Send {
    /// Takes as much from the start of `bytes` as it can without waiting, which may be nothing.
    fn write(&mut self, bytes: &mut Bytes) -> StreamResult<()>;

    /// Whether it is still passing on what it has taken.
    fn is_busy(&mut self) -> StreamResult<bool> {
        Ok(false)
    }

    async fn ready(&mut self);

    /// Waits until what it has taken has been passed on.
    async fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }
}

pub(crate) struct SharedSource {
    /// The stream, and the bytes that were read from it for a peek and are not yet consumed.
    stream: AsyncMutex<(Box<dyn Input>, Bytes)>,
    terminal: bool,
    file: Option<Arc<dyn FileBehind>>,
}

impl SharedSource {
    pub fn new(stream: impl Input + 'static, terminal: bool) -> Self {
        Self {
            stream: AsyncMutex::new((Box::new(stream), Bytes::new())),
            terminal,
            file: None,
        }
    }

    pub fn with_file(self, file: Option<Arc<dyn FileBehind>>) -> Self {
        Self { file, ..self }
    }
}

#[async_trait]
impl Source for SharedSource {
    fn is_device(&self) -> bool {
        self.terminal || (self.stream.try_lock()).is_ok_and(|stream| stream.0.is_device())
    }

    fn read(&self, size: usize) -> StreamResult<Bytes> {
        match self.stream.try_lock().as_deref_mut() {
            Ok((stream, held)) if held.is_empty() => stream.read(size),
            Ok((_, held)) => Ok(held.split_to(size.min(held.len()))),
            Err(_) => Ok(Bytes::new()),
        }
    }

    fn peek(&self, size: usize) -> StreamResult<Bytes> {
        let mut locked = self.stream.try_lock();
        let Ok((stream, held)) = locked.as_deref_mut() else {
            return Ok(Bytes::new());
        };
        if held.is_empty() {
            match stream.peek(size) {
                Some(seen) => return seen,
                None => *held = stream.read(size)?,
            }
        }
        Ok(held.slice(..size.min(held.len())))
    }

    async fn ready(&self) {
        let (stream, held) = &mut *self.stream.lock().await;
        if held.is_empty() {
            stream.ready().await;
        }
    }

    fn is_terminal(&self) -> bool {
        self.terminal
    }

    fn file(&self) -> Option<FileFacts> {
        self.file.as_ref()?.facts()
    }

    fn seek(&self, offset: i64) -> Option<u64> {
        let file = self.file.as_ref()?;
        let mut locked = self.stream.try_lock();
        let Ok((_, held)) = locked.as_deref_mut() else {
            return file.seek(offset);
        };
        let position = file.seek(offset.checked_sub_unsigned(held.len() as u64)?)?;
        held.clear();
        Some(position)
    }
}

pub(crate) struct SharedSink {
    stream: AsyncMutex<Box<dyn Output>>,
    backlog: Mutex<Backlog>,
    terminal: bool,
    file: Option<Arc<dyn FileBehind>>,
}

/// What was written and has yet to be passed on.
struct Backlog {
    chunks: VecDeque<Bytes>,
    /// The stream is still passing on the last chunk.
    is_busy: bool,
    memory: Charge,
    /// The error of an earlier write, which the next writer gets.
    failure: Option<StreamError>,
}

impl SharedSink {
    pub fn new(stream: impl Output + 'static, terminal: bool, memory: &Budget) -> Self {
        Self {
            stream: AsyncMutex::new(Box::new(stream)),
            backlog: Mutex::new(Backlog {
                chunks: VecDeque::new(),
                is_busy: false,
                memory: memory.empty_charge(),
                failure: None,
            }),
            terminal,
            file: None,
        }
    }

    pub fn with_file(self, file: Option<Arc<dyn FileBehind>>) -> Self {
        Self { file, ..self }
    }

    /// Passes on what the stream will take now, and says whether that was everything.
    fn try_empty(&self) -> bool {
        let mut backlog = self.backlog.lock();
        if let Ok(mut stream) = self.stream.try_lock() {
            backlog.forward(&mut **stream);
        }
        backlog.chunks.is_empty() && !backlog.is_busy
    }
}

impl Backlog {
    fn forward(&mut self, stream: &mut dyn Output) {
        if let Err(failure) = self.try_forward(stream) {
            self.chunks.clear();
            self.is_busy = false;
            self.failure = Some(failure);
        }
        if self.chunks.is_empty() {
            self.memory.shrink(u64::MAX);
        }
    }

    fn try_forward(&mut self, stream: &mut dyn Output) -> StreamResult<()> {
        while let Some(chunk) = self.chunks.front_mut() {
            let length = chunk.len();
            stream.write(chunk)?;
            self.is_busy = true;
            if chunk.is_empty() {
                self.chunks.pop_front();
            } else if chunk.len() == length {
                return Ok(());
            }
        }
        self.is_busy = self.is_busy && stream.is_busy()?;
        Ok(())
    }

    /// Takes the error of an earlier write. A host fault is never cleared, so that it ends every
    /// guest whose output it may have lost.
    fn take_failure(&mut self) -> StreamResult<()> {
        match &self.failure {
            Some(StreamError::Fatal(error)) => Err(StreamError::Fatal(error.clone())),
            _ => self.failure.take().map_or(Ok(()), Err),
        }
    }
}

#[async_trait]
impl Sink for SharedSink {
    fn has_room(&self) -> bool {
        self.try_empty()
    }

    fn write(&self, bytes: Bytes) -> StreamResult<()> {
        let mut backlog = self.backlog.lock();
        backlog.take_failure()?;
        let weight = bytes.len() + size_of::<Bytes>();
        backlog.memory.grow(weight as u64)?;
        backlog.chunks.push_back(bytes);
        drop(backlog);
        self.try_empty();
        self.backlog.lock().take_failure()
    }

    fn check(&self) -> StreamResult<()> {
        let mut backlog = self.backlog.lock();
        match backlog.failure {
            Some(StreamError::Closed) => Ok(()),
            _ => backlog.take_failure(),
        }
    }

    async fn ready(&self) {
        while !self.try_empty() {
            // Yield now and then: a terminal can claim to be ready and take nothing, making this
            // spin.
            tokio::task::coop::consume_budget().await;
            let mut stream = self.stream.lock().await;
            stream.ready().await;
            self.backlog.lock().forward(&mut **stream);
        }
    }

    async fn drain(&self) -> StreamResult<()> {
        self.ready().await;
        self.backlog.lock().take_failure()?;
        self.stream.lock().await.flush().await
    }

    fn file(&self) -> Option<FileFacts> {
        self.file.as_ref()?.facts()
    }

    fn is_terminal(&self) -> bool {
        self.terminal
    }
}
