//! An incoming response body. It owns the connection until the last byte is sent and received.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming};
use tokio::time::Sleep;

use super::connection::Connection;
use super::pool::Pool;
use super::request_log::RequestLog;
use super::upload::Progress;
use crate::network::activity::Activity;
use crate::network::failure::Failure;
use crate::network::reservation::Reservation;

/// A connection that a guest is using. Dropping it closes the connection.
pub(in crate::network) struct Lease {
    pub user: Activity,
    pub connection: Connection,
    pub upload: Progress,
    pub pool: Arc<Pool>,
    pub _reservation: Reservation,
}

impl Lease {
    fn give_back(self) {
        self.pool.put(self.connection);
    }
}

pub(crate) struct Download {
    /// None once all of it has arrived.
    body: Option<Incoming>,
    trailers: Option<Frame<Bytes>>,
    lease: Option<Lease>,
    /// Whether the status is a success, in which case an unfinished upload is still sent.
    accepted: bool,
    timeout: Duration,
    /// The timer for a silent server. It runs only while the guest waits, so a slow reader never
    /// trips it.
    silence: Option<Pin<Box<Sleep>>>,
    log: RequestLog,
}

impl Download {
    pub(in crate::network) fn new(
        body: Incoming,
        accepted: bool,
        lease: Lease,
        timeout: Duration,
        log: RequestLog,
    ) -> Self {
        let is_empty = body.is_end_stream();
        let mut download = Self {
            body: Some(body),
            trailers: None,
            lease: Some(lease),
            accepted,
            timeout,
            silence: None,
            log,
        };
        if is_empty {
            download.arrived();
        }
        download
    }

    /// Called once the whole body has arrived. Keeps the connection only if an accepted upload
    /// still needs it.
    fn arrived(&mut self) {
        self.body = None;
        self.log = RequestLog::default();
        if let Some(lease) = self.lease.take_if(|lease| lease.connection.is_sent()) {
            lease.give_back();
        } else if !self.accepted {
            self.lease = None;
        }
    }

    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        if let Some(body) = &mut self.body {
            match ready!(Pin::new(&mut *body).poll_frame(cx)).transpose() {
                Ok(Some(frame)) if frame.is_data() => {
                    if body.is_end_stream() {
                        self.arrived();
                    }
                    return Poll::Ready(Some(Ok(frame)));
                }
                Ok(trailers) => {
                    self.trailers = trailers;
                    self.arrived();
                }
                Err(error) => {
                    self.lease = None;
                    return Poll::Ready(Some(Err(error)));
                }
            }
        }
        // Hold back the end of the response until the upload is sent, since the guest may then
        // exit.
        if let Some(lease) = &self.lease {
            ready!(lease.connection.poll_sent(cx));
            self.arrived();
        }
        Poll::Ready(self.trailers.take().map(Ok))
    }

    fn failed(&mut self, failure: Failure) -> Failure {
        std::mem::take(&mut self.log).fail(&failure);
        failure
    }

    /// Ready once nothing has been sent or received for `timeout`.
    fn poll_silence(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let timer = || Box::pin(tokio::time::sleep(self.timeout));
        let silence = self.silence.get_or_insert_with(timer);
        loop {
            ready!(silence.as_mut().poll(cx));
            let latest =
                |lease: &Lease| Some(lease.upload.last_sent()).max(lease.user.resumed_at());
            match self.lease.as_ref().and_then(latest) {
                Some(since) if since + self.timeout > silence.deadline() => {
                    silence.as_mut().reset(since + self.timeout);
                }
                _ => return Poll::Ready(()),
            }
        }
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let Poll::Ready(frame) = self.poll_next(cx) else {
            ready!(self.poll_silence(cx));
            return Poll::Ready(Some(Err(self.failed(Failure::Stalled))));
        };
        self.silence = None;
        Poll::Ready(frame.map(|frame| frame.map_err(|error| self.failed(error.into()))))
    }
}
