//! A request's body on its way out.

use std::error::Error;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::{Body, Frame, SizeHint};
use parking_lot::Mutex;
use tokio::time::Instant;

pub(in crate::network) type BodyError = Box<dyn Error + Send + Sync>;

pub(in crate::network) struct Upload {
    body: UnsyncBoxBody<Bytes, BodyError>,
    state: Arc<Mutex<State>>,
}

/// Watches an [`Upload`] that the connection has taken over.
#[derive(Clone)]
pub(in crate::network) struct Progress(Arc<Mutex<State>>);

struct State {
    last_sent: Instant,
    /// Set when the connection drops the body, which it does once it has finished with it.
    is_over: bool,
}

impl Upload {
    pub fn new(body: UnsyncBoxBody<Bytes, BodyError>) -> Self {
        let state = Arc::new(Mutex::new(State {
            last_sent: Instant::now(),
            is_over: false,
        }));
        Self { body, state }
    }

    pub fn empty() -> Self {
        Self::new(UnsyncBoxBody::default())
    }

    pub fn progress(&self) -> Progress {
        Progress(self.state.clone())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        self.state.lock().is_over = true;
    }
}

impl Progress {
    pub fn last_sent(&self) -> Instant {
        self.0.lock().last_sent
    }

    pub fn is_over(&self) -> bool {
        self.0.lock().is_over
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        self.state.lock().last_sent = Instant::now();
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
