//! Shares a WASI stream that expects one owner, such as a file's or a socket's.
//!
//! Whoever waits on the stream holds its lock. Others find it "not ready" meanwhile, which it is.

use std::collections::VecDeque;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Mutex as AsyncMutex;
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, StreamError, StreamResult};

use super::{Sink, Source};
use crate::limits::{Budget, Charge};

pub(crate) struct ForeignSource {
    stream: AsyncMutex<DynInputStream>,
    terminal: bool,
}

impl ForeignSource {
    pub fn new(stream: DynInputStream, terminal: bool) -> Self {
        let stream = AsyncMutex::new(stream);
        Self { stream, terminal }
    }
}

#[async_trait]
impl Source for ForeignSource {
    fn read(&self, size: usize) -> StreamResult<Bytes> {
        match self.stream.try_lock() {
            Ok(mut stream) => stream.read(size),
            Err(_) => Ok(Bytes::new()),
        }
    }

    async fn ready(&self) {
        self.stream.lock().await.ready().await;
    }

    fn is_terminal(&self) -> bool {
        self.terminal
    }
}

pub(crate) struct ForeignSink {
    stream: AsyncMutex<DynOutputStream>,
    backlog: Mutex<Backlog>,
    terminal: bool,
}

/// What was written and the stream has yet to take.
struct Backlog {
    chunks: VecDeque<Bytes>,
    memory: Charge,
    /// Met while nobody was writing, and owed to the next who does.
    failure: Option<StreamError>,
}

impl ForeignSink {
    pub fn new(stream: DynOutputStream, terminal: bool, memory: &Budget) -> Self {
        Self {
            stream: AsyncMutex::new(stream),
            backlog: Mutex::new(Backlog {
                chunks: VecDeque::new(),
                memory: memory.empty_charge(),
                failure: None,
            }),
            terminal,
        }
    }

    /// Passes on what the stream will take now, and says whether that was everything.
    fn try_empty(&self) -> bool {
        let mut backlog = self.backlog.lock();
        if let Ok(mut stream) = self.stream.try_lock() {
            backlog.pour(&mut stream);
        }
        backlog.chunks.is_empty()
    }

    fn take_failure(&self) -> StreamResult<()> {
        self.backlog.lock().failure.take().map_or(Ok(()), Err)
    }
}

impl Backlog {
    fn pour(&mut self, stream: &mut DynOutputStream) {
        if let Err(failure) = self.try_pour(stream) {
            self.chunks.clear();
            self.failure = Some(failure);
        }
        if self.chunks.is_empty() {
            self.memory.shrink(u64::MAX);
        }
    }

    fn try_pour(&mut self, stream: &mut DynOutputStream) -> StreamResult<()> {
        while let Some(chunk) = self.chunks.front_mut() {
            let length = stream.check_write()?.min(chunk.len());
            if length == 0 {
                break;
            }
            stream.write(chunk.split_to(length))?;
            self.chunks.pop_front_if(|chunk| chunk.is_empty());
        }
        Ok(())
    }
}

#[async_trait]
impl Sink for ForeignSink {
    fn has_room(&self) -> bool {
        self.try_empty()
    }

    fn write(&self, bytes: Bytes) -> StreamResult<()> {
        self.take_failure()?;
        let mut backlog = self.backlog.lock();
        let charged = backlog
            .memory
            .grow((bytes.len() + size_of::<Bytes>()) as u64);
        charged.map_err(|refusal| StreamError::LastOperationFailed(refusal.into()))?;
        backlog.chunks.push_back(bytes);
        drop(backlog);
        self.try_empty();
        self.take_failure()
    }

    async fn ready(&self) {
        while !self.try_empty() {
            let mut stream = self.stream.lock().await;
            stream.ready().await;
            self.backlog.lock().pour(&mut stream);
        }
    }

    async fn drain(&self) -> StreamResult<()> {
        self.ready().await;
        self.take_failure()?;
        let mut stream = self.stream.lock().await;
        stream.flush()?;
        stream.write_ready().await.map(drop)
    }

    fn is_terminal(&self) -> bool {
        self.terminal
    }
}
