//! A request's body on its way out.

use std::error::Error;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::{Body, Frame, SizeHint};
use parking_lot::Mutex;
use tokio::time::Instant;

pub(super) type BodyError = Box<dyn Error + Send + Sync>;

pub(super) struct Upload {
    body: UnsyncBoxBody<Bytes, BodyError>,
    state: Arc<Mutex<State>>,
}

/// Watches an [`Upload`] that the connection has taken over.
pub(super) struct Progress(Arc<Mutex<State>>);

struct State {
    last_sent: Instant,
    /// The connection drops a body once it has no more use for it.
    is_over: bool,
    watcher: Option<Waker>,
}

impl Upload {
    pub fn new(body: UnsyncBoxBody<Bytes, BodyError>) -> (Self, Progress) {
        let state = Arc::new(Mutex::new(State {
            last_sent: Instant::now(),
            is_over: false,
            watcher: None,
        }));
        let progress = Progress(state.clone());
        (Self { body, state }, progress)
    }

    pub fn empty() -> Self {
        Self::new(UnsyncBoxBody::default()).0
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        let mut state = self.state.lock();
        state.is_over = true;
        let watcher = state.watcher.take();
        drop(state);
        if let Some(watcher) = watcher {
            watcher.wake();
        }
    }
}

impl Progress {
    pub fn last_sent(&self) -> Instant {
        self.0.lock().last_sent
    }

    pub fn is_over(&self) -> bool {
        self.0.lock().is_over
    }

    pub fn poll_over(&self, cx: &mut Context<'_>) -> Poll<()> {
        let mut state = self.0.lock();
        if state.is_over {
            return Poll::Ready(());
        }
        state.watcher = Some(cx.waker().clone());
        Poll::Pending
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
