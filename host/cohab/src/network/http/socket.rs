//! The socket under an HTTP connection. A connection passes from guest to guest, and its driver is
//! a task of its own, so this is where it obeys the [`Activity`] of the guest that is using it.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::upload::Progress;
use crate::network::activity::Activity;
use crate::network::stream::Stream;

pub(super) struct Socket {
    stream: Stream,
    control: Control,
}

/// Tells a [`Socket`] which guest is using it, and reports when that guest's request has been sent.
#[derive(Clone)]
pub(super) struct Control(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// None while the connection is idle.
    user: Option<Activity>,
    /// The request of which some bytes may still be in hyper's buffers or those of TLS.
    unsent: Option<Progress>,
    closed: bool,
    watcher: Option<Waker>,
}

impl Socket {
    pub fn new(stream: Stream, user: &Activity) -> (Self, Control) {
        let control = Control(Arc::new(Mutex::new(State {
            user: Some(user.clone()),
            ..State::default()
        })));
        let socket = Self {
            stream,
            control: control.clone(),
        };
        (socket, control)
    }

    fn in_step<T>(
        &mut self,
        cx: &mut Context<'_>,
        io: impl FnOnce(Pin<&mut Stream>, &mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        // If another guest takes over the connection while this waits, its request wakes the
        // driver.
        let user = self.control.0.lock().user.clone();
        let _step = match &user {
            Some(user) => Some(ready!(user.poll_step(cx))),
            None => None,
        };
        io(Pin::new(&mut self.stream), cx)
    }
}

impl Control {
    /// Call it before `upload`'s request is handed to the connection.
    pub fn begin(&self, user: &Activity, upload: &Progress) {
        let mut state = self.0.lock();
        state.user = Some(user.clone());
        state.unsent = Some(upload.clone());
    }

    /// Call this only once `is_sent`, or the rest of the request would be sent even if its guest is
    /// suspended or has ended.
    pub fn release(&self) {
        self.0.lock().user = None;
    }

    /// Whether the system has taken all of the request, or the connection has closed.
    pub fn is_sent(&self) -> bool {
        self.0.lock().is_sent()
    }

    pub fn poll_sent(&self, cx: &Context<'_>) -> Poll<()> {
        let mut state = self.0.lock();
        if state.is_sent() {
            return Poll::Ready(());
        }
        state.watcher = Some(cx.waker().clone());
        Poll::Pending
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.0.lock();
        change(&mut state);
        let watcher = state.is_sent().then(|| state.watcher.take());
        drop(state);
        if let Some(watcher) = watcher.flatten() {
            watcher.wake();
        }
    }
}

impl State {
    fn is_sent(&self) -> bool {
        self.unsent.is_none() || self.closed
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.control.update(|state| state.closed = true);
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.in_step(cx, |stream, cx| stream.poll_read(cx, buffer))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.in_step(cx, |stream, cx| stream.poll_write(cx, bytes))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.in_step(cx, |stream, cx| stream.poll_write_vectored(cx, parts))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// hyper and rustls flush the socket only once their own buffers are empty, so a flush after
    /// the body has ended means that the request is sent.
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.control
            .update(|state| _ = state.unsent.take_if(|upload| upload.is_over()));
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.in_step(cx, |stream, cx| stream.poll_shutdown(cx))
    }
}
