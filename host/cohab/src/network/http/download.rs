//! A response's body on its way in. It owns the connection until the last byte.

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

pub(crate) struct Download {
    body: Incoming,
    loan: Option<Loan>,
    patience: Duration,
    /// Runs only while the guest waits, so a slow reader is never taken for a silent server.
    silence: Option<Pin<Box<Sleep>>>,
}

impl Download {
    pub(super) fn new(body: Incoming, loan: Loan, patience: Duration) -> Self {
        let mut download = Self {
            body,
            loan: Some(loan),
            patience,
            silence: None,
        };
        if download.body.is_end_stream() {
            download.give_back();
        }
        download
    }

    fn give_back(&mut self) {
        // If the server answered before it had the whole request, the connection is out of step.
        if let Some(loan) = self.loan.take().filter(|loan| loan.upload.is_over()) {
            loan.pool.put(loan.connection);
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
        let this = &mut *self;
        let Poll::Ready(frame) = Pin::new(&mut this.body).poll_frame(cx) else {
            let timer = || Box::pin(tokio::time::sleep(this.patience));
            ready!(this.silence.get_or_insert_with(timer).as_mut().poll(cx));
            return Poll::Ready(Some(Err(Failure::Stalled)));
        };
        this.silence = None;
        match &frame {
            Some(Ok(frame)) if frame.is_data() && !this.body.is_end_stream() => {}
            Some(Err(_)) => this.loan = None,
            _ => this.give_back(),
        }
        Poll::Ready(frame.map(|frame| frame.map_err(Failure::from)))
    }
}
