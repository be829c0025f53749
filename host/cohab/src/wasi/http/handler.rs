//! `wasi:http/outgoing-handler`, and the response that it promises.
//!
//! wasmtime-wasi-http's own cannot refuse a request at once, leaks its options, and starts two
//! tasks for each request.

use futures::FutureExt;
use futures::future::BoxFuture;
use http::header::CONTENT_LENGTH;
use http::{Request, Response, Uri};
use http_body_util::BodyExt;
use wasmtime::component::Resource;
use wasmtime_wasi::p2::{DynPollable, Pollable};
use wasmtime_wasi_http::p2::bindings::http::outgoing_handler;
use wasmtime_wasi_http::p2::bindings::http::types::{
    ErrorCode, FutureIncomingResponse, HostFutureIncomingResponse, IncomingBody, IncomingResponse,
    OutgoingRequest, RequestOptions, Scheme,
};
use wasmtime_wasi_http::p2::{HttpError, HttpResult};
use wasmtime_wasi_http::{FieldMap, WasiBody};

use super::errors::{body_error, error_code};
use super::{Hooks, HttpView, Polled};
use crate::network::{Download, Failure, Timeouts};

type Answer = Result<Response<Download>, Failure>;

/// What the table holds for a `future-incoming-response`.
enum Promise {
    Pending(BoxFuture<'static, Answer>),
    /// Empty once the guest has taken it.
    Settled(Option<Box<Answer>>),
}

#[async_trait::async_trait]
impl Pollable for Promise {
    async fn ready(&mut self) {
        if let Self::Pending(exchange) = self {
            *self = Self::Settled(Some(Box::new(exchange.await)));
        }
    }
}

impl outgoing_handler::Host for HttpView<'_> {
    fn handle(
        &mut self,
        request: Resource<OutgoingRequest>,
        options: Option<Resource<RequestOptions>>,
    ) -> HttpResult<Resource<FutureIncomingResponse>> {
        let options = options.map(|options| self.table.delete(options));
        let options = options.transpose()?.unwrap_or_default();
        let request = self.table.delete(request)?;
        self.release().map_err(HttpError::trap)?;

        let timeouts = Timeouts {
            connect: options.connect_timeout,
            first_byte: options.first_byte_timeout,
            between_bytes: options.between_bytes_timeout,
        };
        let exchange = self.ctx.access.send(convert(request)?, timeouts);
        let mut promise = match exchange {
            Ok(exchange) => Promise::Pending(exchange),
            Err(failure) => return Err(error_code(failure).map_err(HttpError::trap)?.into()),
        };
        // The first poll sets the request on its way.
        promise.ready().now_or_never();
        self.hold().map_err(HttpError::trap)?;
        Ok(Resource::new_own(self.table.push(promise)?.rep()))
    }
}

fn convert(from: OutgoingRequest) -> Result<Request<WasiBody>, ErrorCode> {
    // Refuse a length without a body, or the server would read the next request as the body. A body
    // that exists checks its own length.
    let mut lengths = from.headers.get_all(CONTENT_LENGTH).iter();
    if from.body.is_none() && lengths.any(|length| length != "0") {
        return Err(ErrorCode::HttpRequestBodySize(Some(0)));
    }
    let scheme = match &from.scheme {
        Some(Scheme::Http) => "http",
        Some(Scheme::Https) | None => "https",
        Some(Scheme::Other(scheme)) => scheme,
    };
    let path = from.path_with_query.filter(|path| !path.is_empty());
    let uri = Uri::builder()
        .scheme(scheme)
        .authority(from.authority.unwrap_or_default())
        .path_and_query(path.unwrap_or_else(|| "/".to_owned()));
    let method = from.method.try_into();

    let mut request = Request::new(from.body.unwrap_or_default());
    *request.method_mut() = method.map_err(|_| ErrorCode::HttpRequestMethodInvalid)?;
    *request.uri_mut() = uri.build().map_err(|_| ErrorCode::HttpRequestUriInvalid)?;
    *request.headers_mut() = from.headers.into();
    Ok(request)
}

impl HostFutureIncomingResponse for HttpView<'_> {
    fn get(
        &mut self,
        this: Resource<FutureIncomingResponse>,
    ) -> Polled<Resource<IncomingResponse>> {
        let promise = self
            .table
            .get_mut::<Promise>(&Resource::new_borrow(this.rep()))?;
        promise.ready().now_or_never();
        let Promise::Settled(answer) = promise else {
            return Ok(None);
        };
        let (head, body) = match answer.take().map(|answer| *answer) {
            Some(Ok(response)) => response.into_parts(),
            Some(Err(failure)) => return Ok(Some(Ok(Err(error_code(failure)?)))),
            None => return Ok(Some(Err(()))),
        };
        let body = body.map_err(body_error);
        self.hold()?;
        let response = self.table.push(IncomingResponse {
            status: head.status.as_u16(),
            headers: FieldMap::new_immutable(&mut Hooks, head.headers),
            body: Some(IncomingBody::new(body.boxed_unsync())),
        })?;
        Ok(Some(Ok(Ok(response))))
    }

    fn subscribe(
        &mut self,
        this: Resource<FutureIncomingResponse>,
    ) -> wasmtime::Result<Resource<DynPollable>> {
        wasmtime_wasi::p2::subscribe::<Promise>(self.table, Resource::new_borrow(this.rep()))
    }

    fn drop(&mut self, this: Resource<FutureIncomingResponse>) -> wasmtime::Result<()> {
        self.table
            .delete::<Promise>(Resource::new_own(this.rep()))?;
        self.release()
    }
}
