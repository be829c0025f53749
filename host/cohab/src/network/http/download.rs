//! A response's body on its way in. It owns the connection until the last byte, either way.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming};
use tokio::time::Sleep;

use super::connection::Connection;
use super::pool::Pool;
use super::upload::Progress;
use crate::network::access::Reservation;
use crate::network::failure::Failure;

/// A connection in a guest's hands. Dropping it closes the connection.
pub(super) struct Loan {
    pub connection: Connection,
    pub upload: Progress,
    pub pool: Arc<Pool>,
    pub _reservation: Reservation,
}

impl Loan {
    fn give_back(self) {
        self.pool.put(self.connection);
    }
}

pub(crate) struct Download {
    /// None once all of it has arrived.
    body: Option<Incoming>,
    trailers: Option<Frame<Bytes>>,
    loan: Option<Loan>,
    /// Whether the server wants the rest of an upload that it has answered early.
    accepted: bool,
    patience: Duration,
    /// Runs only while the guest waits, so a slow reader is never taken for a silent server.
    silence: Option<Pin<Box<Sleep>>>,
}

impl Download {
    pub(super) fn new(body: Incoming, accepted: bool, loan: Loan, patience: Duration) -> Self {
        let is_empty = body.is_end_stream();
        let mut download = Self {
            body: Some(body),
            trailers: None,
            loan: Some(loan),
            accepted,
            patience,
            silence: None,
        };
        if is_empty {
            download.arrived();
        }
        download
    }

    /// Keeps the connection only if an accepted upload still needs it.
    fn arrived(&mut self) {
        self.body = None;
        if let Some(loan) = self.loan.take_if(|loan| loan.upload.is_over()) {
            loan.give_back();
        } else if !self.accepted {
            self.loan = None;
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
                    self.loan = None;
                    return Poll::Ready(Some(Err(error)));
                }
            }
        }
        // A guest takes the response's end for the exchange's, and may then end itself.
        if let Some(mut loan) = self.loan.take() {
            let is_sent = loan.upload.poll_over(cx).is_ready()
                && loan.connection.sender.poll_ready(cx).is_ready();
            if !is_sent {
                self.loan = Some(loan);
                return Poll::Pending;
            }
            loan.give_back();
        }
        Poll::Ready(self.trailers.take().map(Ok))
    }

    /// Ready once nothing has gone either way for too long.
    fn poll_silence(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let timer = || Box::pin(tokio::time::sleep(self.patience));
        let silence = self.silence.get_or_insert_with(timer);
        loop {
            ready!(silence.as_mut().poll(cx));
            match self.loan.as_ref().map(|loan| loan.upload.last_sent()) {
                Some(sent) if sent + self.patience > silence.deadline() => {
                    silence.as_mut().reset(sent + self.patience);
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
            return Poll::Ready(Some(Err(Failure::Stalled)));
        };
        self.silence = None;
        Poll::Ready(frame.map(|frame| frame.map_err(Failure::from)))
    }
}
