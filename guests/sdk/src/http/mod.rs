//! A blocking HTTP client over `wasi:http` that streams both ways and follows no redirects.
//!
//! The host does the TLS, applies the network policy and fills in secrets. A guest that never calls
//! this module does not import `wasi:http`.
//!
//! ```no_run
//! use cohab_guest::http::{Client, Request};
//!
//! let request = Request::get("https://example.com/").body(std::io::empty())?;
//! let page = std::io::read_to_string(Client::new().send(request)?.into_body())?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod body;
mod error;
mod transfer;

use std::io::Read;
use std::time::{Duration, Instant};

pub use http::{HeaderMap, Method, Request, Response, StatusCode, Uri, header};
use wasip2::http::outgoing_handler;
pub use wasip2::http::types::ErrorCode;
use wasip2::http::types::{
    self, Fields, HeaderError, IncomingResponse, OutgoingRequest, RequestOptions, Scheme,
};

pub use self::body::Body;
use self::error::ALREADY_TAKEN;
pub use self::error::Error;
use self::transfer::{Transfer, nanoseconds};

/// The time limits for requests. The host has its own too, and reuses connections.
///
/// ```no_run
/// use std::time::{Duration, Instant};
///
/// use cohab_guest::http::{Client, Request};
///
/// let client = Client::new().deadline(Instant::now() + Duration::from_secs(30));
/// let request = Request::post("https://example.com/notes").body("hello".as_bytes())?;
/// println!("{}", client.send(request)?.status());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Client {
    connect_timeout: Option<Duration>,
    deadline: Option<Instant>,
}

impl Client {
    /// A client with the host's limits alone.
    pub fn new() -> Self {
        Self::default()
    }

    /// Bounds the time taken to connect.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.connect_timeout = Some(timeout);
        self
    }

    /// Fails whatever is unfinished at that moment, bodies included, with [`Error::TimedOut`].
    pub fn deadline(mut self, deadline: Instant) -> Self {
        self.deadline = Some(deadline);
        self
    }

    /// Sends a request and returns once the response's headers are in, whatever its status.
    ///
    /// A body goes in chunks unless the request has a `Content-Length`.
    pub fn send<'a>(&self, request: Request<impl Read + 'a>) -> Result<Response<Body<'a>>, Error> {
        let (head, source) = request.into_parts();
        let request = outgoing_request(&head)?;
        let mut transfer = Transfer::new(&request, Box::new(source), self.deadline)?;
        let options = self.connect_timeout.map(|timeout| {
            let options = RequestOptions::new();
            // A host that lacks this setting applies its own.
            let _ = options.set_connect_timeout(Some(nanoseconds(timeout)));
            options
        });
        let pending = outgoing_handler::handle(request, options)?;
        transfer.wait(&pending.subscribe())?;
        let response = pending.get().and_then(Result::ok).ok_or(ALREADY_TAKEN)??;
        incoming_response(&response, transfer)
    }
}

fn outgoing_request(head: &http::request::Parts) -> Result<OutgoingRequest, Error> {
    let headers = Fields::new();
    for (name, value) in &head.headers {
        headers
            .append(name.as_str(), value.as_bytes())
            .map_err(|error| match error {
                HeaderError::Forbidden => Error::ForbiddenHeader(name.clone()),
                _ => Error::Host(ErrorCode::HttpProtocolError),
            })?;
    }
    let request = OutgoingRequest::new(headers);
    let method = match head.method {
        // A new request is a GET already.
        Method::GET => Ok(()),
        Method::HEAD => request.set_method(&types::Method::Head),
        Method::POST => request.set_method(&types::Method::Post),
        _ => request.set_method(&types::Method::Other(head.method.to_string())),
    };
    method.map_err(|()| ErrorCode::HttpRequestMethodInvalid)?;
    let scheme = match head.uri.scheme_str() {
        Some("http") => Scheme::Http,
        Some("https") => Scheme::Https,
        _ => return Err(ErrorCode::HttpRequestUriInvalid.into()),
    };
    request
        .set_scheme(Some(&scheme))
        .and(request.set_authority(head.uri.authority().map(|authority| authority.as_str())))
        .and(request.set_path_with_query(head.uri.path_and_query().map(|path| path.as_str())))
        .map_err(|()| ErrorCode::HttpRequestUriInvalid)?;
    Ok(request)
}

fn incoming_response<'a>(
    response: &IncomingResponse,
    transfer: Transfer<'a>,
) -> Result<Response<Body<'a>>, Error> {
    let status = response.status();
    let mut builder = Response::builder().status(status);
    for (name, value) in response.headers().entries() {
        builder = builder.header(name, value);
    }
    builder
        .body(Body::new(response, status, transfer)?)
        .map_err(|_| ErrorCode::HttpProtocolError.into())
}
