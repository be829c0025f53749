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

pub(super) type BodyError = Box<dyn Error + Send + Sync>;

pub(super) struct Upload {
    body: UnsyncBoxBody<Bytes, BodyError>,
    last_sent: Arc<Mutex<Instant>>,
}

/// Watches an [`Upload`] that the connection has taken over.
pub(super) struct Progress(Arc<Mutex<Instant>>);

impl Upload {
    pub fn new(body: UnsyncBoxBody<Bytes, BodyError>) -> (Self, Progress) {
        let last_sent = Arc::new(Mutex::new(Instant::now()));
        let progress = Progress(last_sent.clone());
        (Self { body, last_sent }, progress)
    }

    pub fn empty() -> Self {
        Self::new(UnsyncBoxBody::default()).0
    }
}

impl Progress {
    pub fn last_sent(&self) -> Instant {
        *self.0.lock()
    }

    /// The connection drops a body once it has no more use for it.
    pub fn is_over(&self) -> bool {
        Arc::strong_count(&self.0) == 1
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
        *self.last_sent.lock() = Instant::now();
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
