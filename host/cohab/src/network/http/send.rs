//! One request, from the gate to the head of its response.

use std::io;
use std::net::IpAddr;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::header::{CONTENT_LENGTH, HOST};
use http::{HeaderValue, Method, Request, Response, Uri};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::client::conn::TrySendError;
use tokio::task::unconstrained;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::connection::{BUFFER, Connection};
use super::download::{Download, Loan};
use super::upload::{BodyError, Progress, Upload};
use crate::network::access::{Access, CONNECT_TIMEOUT, Reservation};
use crate::network::failure::Failure;
use crate::network::gate::Attempt;
use crate::network::state::Network;
use crate::network::target::Origin;

/// Long, because a model may think for many minutes before or after it sends its headers.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// How long an idle connection may take to be ready for the next request.
const READY_TIMEOUT: Duration = Duration::from_secs(1);

/// What the guest asked for, in place of the defaults.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Timeouts {
    pub connect: Option<Duration>,
    pub first_byte: Option<Duration>,
    pub between_bytes: Option<Duration>,
}

impl Access {
    /// Admits a request now. Once the future has been polled, the request goes on by itself.
    /// Dropping the future, or an unfinished response, closes the connection.
    pub fn send<B>(
        &self,
        request: Request<B>,
        timeouts: Timeouts,
    ) -> Result<BoxFuture<'static, Result<Response<Download>, Failure>>, Failure>
    where
        B: Body<Data = Bytes, Error: Into<BodyError>> + Send + 'static,
    {
        let origin = Origin::of(request.uri()).ok_or(Failure::BadDestination)?;
        // A tunnel would carry traffic that the gate never sees.
        if request.method().as_str().eq_ignore_ascii_case("CONNECT") {
            return Err(Failure::BadMethod);
        }
        // A buffer each way, and the frame that the guest has yet to read.
        let reservation = self.reserve(3 * BUFFER)?;
        self.network.gate.admit_request(&self.recorder, &origin)?;

        let (head, body) = request.into_parts();
        let (upload, progress) = Upload::new(body.map_err(Into::into).boxed_unsync());
        let request = for_the_wire(Request::from_parts(head, upload));
        let idle = self.network.pool.take(&origin);
        let exchange = Exchange {
            access: self.clone(),
            origin,
            timeouts,
            progress,
            reservation,
        };
        // A ready connection takes a request without a body in one step, so that needs no task.
        let in_one_step =
            is_repeatable(&request) && idle.as_ref().is_some_and(|idle| idle.sender.is_ready());
        let response = exchange.run(request, idle);
        if in_one_step {
            // Out of budget, tokio would put off the first step.
            return Ok(unconstrained(response).boxed());
        }
        let task = AbortOnDropHandle::new(tokio::spawn(response));
        Ok(async { task.await.map_err(io::Error::from)? }.boxed())
    }
}

fn for_the_wire(mut request: Request<Upload>) -> Request<Upload> {
    let path = request.uri().path_and_query().cloned();
    *request.uri_mut() = path.map_or_else(Uri::default, Uri::from);

    // Some servers refuse these methods without a length, even when there is no body.
    let expects_body = matches!(
        *request.method(),
        Method::POST | Method::PUT | Method::PATCH
    );
    if expects_body && request.body().is_end_stream() {
        request
            .headers_mut()
            .insert(CONTENT_LENGTH, HeaderValue::from(0));
    }
    request
}

/// Whether the request changes nothing and has no body. Without a length, hyper sends none for these.
fn is_repeatable(request: &Request<Upload>) -> bool {
    matches!(*request.method(), Method::GET | Method::HEAD)
        && !request.headers().contains_key(CONTENT_LENGTH)
}

struct Exchange {
    access: Access,
    origin: Origin,
    timeouts: Timeouts,
    progress: Progress,
    reservation: Reservation,
}

impl Exchange {
    async fn run(
        self,
        request: Request<Upload>,
        idle: Option<Connection>,
    ) -> Result<Response<Download>, Failure> {
        let request = match self.first_ready(idle).await {
            None => request,
            Some(mut connection) => {
                let repeatable = is_repeatable(&request);
                let (head, body) = request.into_parts();
                // The secrets go into a copy, since another connection may have another peer.
                let copy = Request::from_parts(head.clone(), body);
                let mut error = match self.send_on(&mut connection, copy).await? {
                    Ok(response) => return Ok(self.download(response, connection)),
                    Err(error) => error,
                };
                // A server may close an idle connection just as a request sets out.
                let body = match (error.take_message(), error.into_error().into()) {
                    (Some(unsent), _) => unsent.into_body(),
                    (None, Failure::CutOff | Failure::Io(_)) if repeatable => Upload::empty(),
                    (None, failure) => return Err(failure),
                };
                Request::from_parts(head, body)
            }
        };
        // Boxed, since a TLS handshake is large and most requests need none.
        let mut connection = Box::pin(self.connect()).await?;
        let response = self.send_on(&mut connection, request).await?;
        Ok(self.download(response.map_err(TrySendError::into_error)?, connection))
    }

    async fn send_on(
        &self,
        connection: &mut Connection,
        mut request: Request<Upload>,
    ) -> Result<Result<Response<Incoming>, TrySendError<Request<Upload>>>, Failure> {
        self.reveal_secrets(&mut request, connection.peer)?;
        // Only now, since a name can spell a placeholder.
        let host = HeaderValue::try_from(self.origin.authority());
        let host = host.map_err(|_| Failure::BadDestination)?;
        request.headers_mut().insert(HOST, host);
        self.unless_silent(connection.sender.try_send_request(request))
            .await
    }

    fn download(self, response: Response<Incoming>, connection: Connection) -> Response<Download> {
        let loan = Loan {
            connection,
            upload: self.progress,
            pool: self.access.network.pool.clone(),
            _reservation: self.reservation,
        };
        let patience = self.timeouts.between_bytes.unwrap_or(SILENCE_TIMEOUT);
        let accepted = response.status().is_success();
        response.map(|body| Download::new(body, accepted, loan, patience))
    }

    /// `idle` if it still works, or else another from the pool.
    async fn first_ready(&self, idle: Option<Connection>) -> Option<Connection> {
        let mut connection = idle?;
        while !matches!(
            timeout(READY_TIMEOUT, connection.sender.ready()).await,
            Ok(Ok(()))
        ) {
            connection = self.access.network.pool.take(&self.origin)?;
        }
        Some(connection)
    }

    async fn connect(&self) -> Result<Connection, Failure> {
        let Self { access, origin, .. } = self;
        let Network {
            gate,
            pool,
            trust,
            wire,
            ..
        } = &*access.network;
        let patience = self.timeouts.connect.unwrap_or(CONNECT_TIMEOUT);
        let answer = access.resolve(&origin.host, patience).await?;
        let admitted =
            gate.admit_dial(&access.recorder, origin, answer, &|| pool.close_oldest())?;
        Connection::open(&**wire, trust, origin, admitted, patience).await
    }

    fn reveal_secrets(&self, request: &mut Request<Upload>, peer: IpAddr) -> Result<(), Failure> {
        for grant in self.access.grants.iter() {
            if !grant.is_used_in(request.headers()) {
                continue;
            }
            let verdict = grant.check(request.method(), &self.origin, peer);
            if verdict.is_ok() {
                grant.reveal(request.headers_mut())?;
            }
            Attempt::secret(&self.access.recorder, grant.name(), &self.origin)
                .record(verdict.err());
        }
        Ok(())
    }

    /// Waits for `response`. Silence counts from the last part of the request that went out.
    async fn unless_silent<T>(&self, response: impl Future<Output = T>) -> Result<T, Failure> {
        let patience = self.timeouts.first_byte.unwrap_or(SILENCE_TIMEOUT);
        let mut response = pin!(response);
        let mut since = Instant::now();
        loop {
            match timeout_at(since + patience, &mut response).await {
                Ok(response) => return Ok(response),
                Err(_) if self.progress.last_sent() > since => since = self.progress.last_sent(),
                Err(_) => return Err(Failure::NoResponse),
            }
        }
    }
}
