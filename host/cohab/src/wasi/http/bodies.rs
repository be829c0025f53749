//! Outgoing bodies, with workarounds for two races in wasmtime-wasi-http.
//!
//! It ends a body normally when its guest is dropped, so a server could take half an upload for the
//! whole. And it closes the guest's stream the moment that the connection is done with the body,
//! which for a GET or a failed request may be before the first write. Clients then report that
//! write's error in place of the response.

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
const BUFFER: usize = 2 * CHUNK;

/// Shared by a body and, until the guest finishes or drops that body, by the guest.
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
        buffer: Some(memory.charge(BUFFER as u64).map_err(wasmtime::Error::new)?),
        body: std::mem::take(body),
        completion: completion.clone(),
    };
    *body = guarded.boxed_unsync();
    Ok(completion)
}

struct Guarded {
    body: WasiBody,
    completion: Completion,
    buffer: Option<Charge>,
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

impl Drop for Guarded {
    /// Keeps reading and discarding up to a buffer's worth, so that a write that the guest makes
    /// just after the connection has finished with the body does not fail.
    fn drop(&mut self) {
        let guest_may_write = Arc::strong_count(&self.completion.0) > 1;
        if guest_may_write && let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let (mut body, buffer) = (std::mem::take(&mut self.body), self.buffer.take());
            // The task ends with the guest's side of the body, at the latest.
            runtime.spawn(async move {
                let mut taken = 0;
                while taken <= BUFFER
                    && let Some(Ok(frame)) = body.frame().await
                {
                    taken += frame.data_ref().map_or(0, Bytes::len);
                }
                drop(buffer);
            });
        }
    }
}
