//! A bounded pipe, with any number of readers and writers.

use std::collections::VecDeque;
use std::io::Read;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use super::stream::{CHUNK, Sink, Source, StreamError, StreamResult};
use crate::error::Result;
use crate::limits::{Allowance, Charge};

/// A pipe is full at one chunk, and a write that found room adds at most another.
const RESERVED: usize = 2 * CHUNK;

/// Makes a pipe, charged to `maker`.
pub(crate) fn pipe(maker: &Allowance) -> Result<(ReadEnd, WriteEnd)> {
    let pipe = Arc::new(Pipe {
        state: Mutex::new(State {
            bytes: VecDeque::new(),
            broken: false,
            owner: None,
            memory: maker.memory.charge(RESERVED as u64)?,
        }),
        changed: Notify::new(),
    });
    let end = || {
        maker.handles.charge(1).map(|handle| End {
            pipe: pipe.clone(),
            _handle: handle,
        })
    };
    Ok((ReadEnd(end()?), WriteEnd(end()?)))
}

pub(crate) struct ReadEnd(pub(super) End);
pub(crate) struct WriteEnd(pub(super) End);

pub(super) struct End {
    pipe: Arc<Pipe>,
    _handle: Charge,
}

struct Pipe {
    state: Mutex<State>,
    changed: Notify,
}

pub(super) struct State {
    bytes: VecDeque<u8>,
    /// One end is gone.
    broken: bool,
    /// The waker of the sandbox's owner, which holds at most one end and polls it.
    owner: Option<Waker>,
    memory: Charge,
}

impl State {
    pub fn is_readable(&self) -> bool {
        self.broken || !self.bytes.is_empty()
    }

    pub fn is_writable(&self) -> bool {
        self.broken || self.bytes.len() < CHUNK
    }
}

impl End {
    pub fn poll_until(&self, cx: &Context<'_>, holds: fn(&State) -> bool) -> Poll<()> {
        let mut state = self.pipe.state.lock();
        if holds(&state) {
            return Poll::Ready(());
        }
        state.owner = Some(cx.waker().clone());
        Poll::Pending
    }

    async fn until(&self, holds: fn(&State) -> bool) {
        loop {
            let changed = self.pipe.changed.notified();
            if holds(&self.pipe.state.lock()) {
                return;
            }
            changed.await;
        }
    }

    fn wake_waiters(&self, mut state: MutexGuard<'_, State>) {
        let owner = state.owner.take();
        drop(state);
        owner.into_iter().for_each(Waker::wake);
        self.pipe.changed.notify_waiters();
    }
}

impl Drop for End {
    fn drop(&mut self) {
        let mut state = self.pipe.state.lock();
        state.broken = true;
        self.wake_waiters(state);
    }
}

#[async_trait]
impl Source for ReadEnd {
    fn read(&self, size: usize) -> StreamResult<Bytes> {
        let mut state = self.0.pipe.state.lock();
        let taken = match state.bytes.len() {
            0 if state.broken => return Err(StreamError::Closed),
            0 => return Ok(Bytes::new()),
            length if length <= size => std::mem::take(&mut state.bytes).into(),
            _ => {
                let mut taken = vec![0; size];
                let read = state.bytes.read_exact(&mut taken);
                read.map_err(|cause| StreamError::Failed(cause.into()))?;
                taken
            }
        };
        if state.is_writable() {
            self.0.wake_waiters(state);
        }
        Ok(taken.into())
    }

    fn peek(&self, size: usize) -> StreamResult<Bytes> {
        let state = self.0.pipe.state.lock();
        if state.bytes.is_empty() && state.broken {
            return Err(StreamError::Closed);
        }
        Ok(state.bytes.iter().take(size).copied().collect())
    }

    async fn ready(&self) {
        self.0.until(State::is_readable).await;
    }
}

#[async_trait]
impl Sink for WriteEnd {
    fn has_room(&self) -> bool {
        self.0.pipe.state.lock().is_writable()
    }

    fn write(&self, bytes: Bytes) -> StreamResult<()> {
        let mut state = self.0.pipe.state.lock();
        if state.broken {
            return Err(StreamError::Closed);
        }
        let needed = RESERVED.max(state.bytes.len() + bytes.len());
        state.memory.resize(needed as u64)?;
        if state.bytes.is_empty() {
            state.bytes = Vec::from(bytes).into();
        } else {
            state.bytes.extend(&*bytes);
        }
        self.0.wake_waiters(state);
        Ok(())
    }

    async fn ready(&self) {
        self.0.until(State::is_writable).await;
    }
}
