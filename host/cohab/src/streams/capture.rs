//! Keeps the start and the end of a guest's output.

use std::collections::VecDeque;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;

use super::stream::{Sink, StreamResult};
use crate::error::Error;
use crate::limits::Limit;

#[derive(Debug)]
pub(crate) struct Capture {
    limit: usize,
    kept: Mutex<Kept>,
}

#[derive(Debug, Default)]
struct Kept {
    head: Vec<u8>,
    cut: u64,
    tail: VecDeque<u8>,
}

impl Capture {
    pub fn new(limit: u64) -> Arc<Self> {
        Arc::new(Self {
            limit: limit.try_into().unwrap_or(usize::MAX),
            kept: Mutex::default(),
        })
    }

    pub fn is_truncated(&self) -> bool {
        self.kept.lock().cut > 0
    }

    /// What was kept. The marker for the rest names the `output` limit.
    pub fn contents(&self) -> Vec<u8> {
        self.contents_marked(|cut| {
            let reason = Error::over(Limit::Output, self.limit as u64, "the output");
            format!("\n[{cut} bytes cut: {reason}]\n")
        })
    }

    /// What was kept, with the `marker` for the number of bytes that were not.
    pub fn contents_marked(&self, marker: impl FnOnce(u64) -> String) -> Vec<u8> {
        let kept = self.kept.lock();
        let mut all = kept.head.clone();
        if kept.cut > 0 {
            all.extend(marker(kept.cut).bytes());
        }
        all.extend(&kept.tail);
        all
    }

    /// A sink that keeps what it passes on to `next`.
    pub fn before(self: Arc<Self>, next: impl Sink + 'static) -> Arc<dyn Sink> {
        Arc::new(Tee(self, next))
    }

    pub fn keep(&self, bytes: &[u8]) {
        let mut kept = self.kept.lock();
        let (head_limit, tail_limit) = (self.limit.div_ceil(2), self.limit / 2);
        let (start, rest) = bytes.split_at(bytes.len().min(head_limit - kept.head.len()));
        kept.head.extend(start);
        kept.tail.extend(rest);
        let excess = kept.tail.len().saturating_sub(tail_limit);
        kept.tail.drain(..excess);
        kept.cut += excess as u64;
    }
}

struct Tee<S>(Arc<Capture>, S);

#[async_trait]
impl<S: Sink> Sink for Tee<S> {
    fn has_room(&self) -> bool {
        self.1.has_room()
    }

    fn write(&self, bytes: Bytes) -> StreamResult<()> {
        self.0.keep(&bytes);
        self.1.write(bytes)
    }

    async fn ready(&self) {
        self.1.ready().await;
    }
}
