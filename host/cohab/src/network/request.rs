//! One HTTP request, from the gate to the head of its response. Redirects go back to the guest.

use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::header::{CONTENT_LENGTH, HOST};
use http::{HeaderValue, Method, Request, Response, Uri};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::task::unconstrained;

use super::access::{Access, CONNECT_TIMEOUT};
use super::failure::Failure;
use super::gate::Attempt;
use super::http::connection::{BUFFER, Connection};
use super::http::download::{Download, Lease};
use super::http::request_log::RequestLog;
use super::http::upload::{BodyError, Progress, Upload};
use super::loopback::Peer;
use super::reservation::Reservation;
use super::target::{Origin, Scheme};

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
        // Reserve a buffer for each direction, and one for the frame that the guest has yet to
        // read.
        let reservation = self.reserve(3 * BUFFER)?;
        let _step = self.activity.step()?;
        let private = self.network.private_loopback(&origin.host, origin.port);
        let gate = &self.network.gate;
        gate.admit_request(&self.recorder, &origin, private.is_some())?;

        let log = RequestLog::new(&self.recorder, &self.activity, request.method(), &origin);
        let (head, body) = request.into_parts();
        let upload = Upload::new(body.map_err(Into::into).boxed_unsync());
        let request = in_origin_form(Request::from_parts(head, upload));
        let idle = self.network.pool.take(&origin);
        let exchange = Exchange {
            access: self.clone(),
            origin,
            timeouts,
            reservation,
        };
        // A ready connection takes a request without a body in one step, so that needs no task.
        let in_one_step =
            is_repeatable(&request) && idle.as_ref().is_some_and(Connection::is_ready);
        let response = exchange.run(request, idle, log);
        if in_one_step {
            // Without `unconstrained`, tokio would delay the first step if the task is out of
            // budget.
            return Ok(unconstrained(self.activity.run(response)).boxed());
        }
        let task = self.activity.spawn(response);
        Ok(async { task.await? }.boxed())
    }
}

fn in_origin_form(mut request: Request<Upload>) -> Request<Upload> {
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

/// Whether the request is a GET or HEAD with no body, and so is safe to repeat. hyper sends no body
/// for these methods unless there is a `Content-Length`.
fn is_repeatable(request: &Request<Upload>) -> bool {
    matches!(*request.method(), Method::GET | Method::HEAD)
        && !request.headers().contains_key(CONTENT_LENGTH)
}

struct Exchange {
    access: Access,
    origin: Origin,
    timeouts: Timeouts,
    reservation: Reservation,
}

/// How one try at sending a request ended.
enum Sent {
    Answered(Response<Incoming>, Progress),
    /// The connection broke, perhaps before it took the request's body.
    Broken(Failure, Option<Upload>),
}

impl Exchange {
    async fn run(
        self,
        request: Request<Upload>,
        idle: Option<Connection>,
        mut log: RequestLog,
    ) -> Result<Response<Download>, Failure> {
        let (response, upload, connection) = match self.response(request, idle).await {
            Ok(answered) => answered,
            Err(failure) => {
                log.fail(&failure);
                return Err(failure);
            }
        };
        let lease = Lease {
            connection,
            upload,
            pool: self.access.network.pool.clone(),
            user: self.access.activity,
            _reservation: self.reservation,
        };
        let timeout = self.timeouts.between_bytes.unwrap_or(SILENCE_TIMEOUT);
        let accepted = response.status().is_success();
        log.answered(response.status());
        Ok(response.map(|body| Download::new(body, accepted, lease, timeout, log)))
    }

    async fn response(
        &self,
        request: Request<Upload>,
        idle: Option<Connection>,
    ) -> Result<(Response<Incoming>, Progress, Connection), Failure> {
        let request = match self.first_ready(idle).await {
            None => request,
            Some(mut connection) => {
                let repeatable = is_repeatable(&request);
                let (head, body) = request.into_parts();
                // The secrets go into a copy, since another connection may have another peer.
                let copy = Request::from_parts(head.clone(), body);
                // A server may close an idle connection just as a request is sent, so retry if that
                // is safe.
                let body = match self.send_on(&mut connection, copy).await? {
                    Sent::Answered(response, upload) => {
                        return Ok((response, upload, connection));
                    }
                    Sent::Broken(_, Some(unsent)) => unsent,
                    Sent::Broken(Failure::CutOff | Failure::Io(_), None) if repeatable => {
                        Upload::empty()
                    }
                    Sent::Broken(failure, None) => return Err(failure),
                };
                Request::from_parts(head, body)
            }
        };
        // Boxed, since a TLS handshake is large and most requests need none.
        let mut connection = Box::pin(self.connect()).await?;
        match self.send_on(&mut connection, request).await? {
            Sent::Answered(response, upload) => Ok((response, upload, connection)),
            Sent::Broken(failure, _) => Err(failure),
        }
    }

    async fn send_on(
        &self,
        connection: &mut Connection,
        mut request: Request<Upload>,
    ) -> Result<Sent, Failure> {
        self.reveal_secrets(&mut request, connection.peer)?;
        // Set `Host` after the secrets are revealed, since a host name could contain a placeholder.
        let host = HeaderValue::try_from(self.origin.authority());
        let host = host.map_err(|_| Failure::BadDestination)?;
        request.headers_mut().insert(HOST, host);
        let upstream = &self.access.network.upstream;
        let is_to_proxy = connection.peer == Peer::Proxy && self.origin.scheme == Scheme::Http;
        if is_to_proxy {
            upstream.address_to_proxy(&mut request, &self.origin)?;
        }

        let (activity, upload) = (&self.access.activity, request.body().progress());
        let timeout = self.timeouts.first_byte.unwrap_or(SILENCE_TIMEOUT);
        let response = connection.send(activity, request);
        // Silence counts from the last part of the request that went out.
        let response = activity.timeout_since(timeout, || Some(upload.last_sent()), response);
        Ok(match response.await.map_err(|_| Failure::NoResponse)? {
            Ok(response) => {
                if is_to_proxy {
                    upstream.check_response(&response, &self.origin)?;
                }
                Sent::Answered(response, upload)
            }
            Err(mut error) => {
                let unsent = error.take_message().map(Request::into_body);
                Sent::Broken(error.into_error().into(), unsent)
            }
        })
    }

    /// `idle` if it still works, or else another from the pool.
    async fn first_ready(&self, idle: Option<Connection>) -> Option<Connection> {
        let mut connection = idle?;
        loop {
            let ready = tokio::time::timeout(READY_TIMEOUT, connection.ready()).await;
            if ready.is_ok_and(|ready| ready.is_ok()) {
                return Some(connection);
            }
            connection = self.access.network.pool.take(&self.origin)?;
        }
    }

    async fn connect(&self) -> Result<Connection, Failure> {
        let Self { access, origin, .. } = self;
        let timeout = self.timeouts.connect.unwrap_or(CONNECT_TIMEOUT);
        let dialled = access.open_for_request(origin, timeout).await?;
        let trust = &access.network.trust;
        Connection::open(dialled, origin, trust, &access.activity, timeout).await
    }

    fn reveal_secrets(&self, request: &mut Request<Upload>, peer: Peer) -> Result<(), Failure> {
        for grant in self.access.grants.lock().iter() {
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
}
