//! Outgoing bodies, which end well only if the guest says so.
//!
//! wasmtime-wasi-http ends a body normally when its guest is dropped, so a server could take half
//! an upload for the whole.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame};
use wasmtime_wasi_http::{Error, WasiBody};

use crate::limits::{Budget, Charge};

/// The most that a guest writes at once. Two such writes may wait for the connection.
pub(super) const CHUNK: usize = 128 << 10;

#[derive(Clone, Default)]
pub(super) struct Completion(Arc<AtomicBool>);

impl Completion {
    pub fn declare(self) {
        self.0.store(true, Ordering::Release);
    }
}

/// Makes `body` fail unless its completion is declared, and charges `memory` for its buffer.
pub(super) fn guard(body: &mut WasiBody, memory: &Budget) -> wasmtime::Result<Completion> {
    let completion = Completion::default();
    let guarded = Guarded {
        _buffer: memory.charge(2 * CHUNK as u64).map_err(wasmtime::Error::new)?,
        body: std::mem::take(body),
        completion: completion.clone(),
    };
    *body = guarded.boxed_unsync();
    Ok(completion)
}

struct Guarded {
    body: WasiBody,
    completion: Completion,
    _buffer: Charge,
}

impl Body for Guarded {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        Poll::Ready(match ready!(Pin::new(&mut self.body).poll_frame(cx)) {
            None if !self.completion.0.load(Ordering::Acquire) => {
                Some(Err(Error::HttpProtocolError))
            }
            frame => frame,
        })
    }
}
