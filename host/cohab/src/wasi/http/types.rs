//! `wasi:http/types`: each call goes to wasmtime-wasi-http, and each resource that can hold
//! headers or data is charged to the guest while it lives.

use wasmtime::Result;
use wasmtime::component::Resource;
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, DynPollable};
use wasmtime_wasi_http::p2::bindings::http::types::{
    self, Duration, ErrorCode, Fields, FutureTrailers, IncomingBody, IncomingRequest,
    IncomingResponse, IoError, Method, OutgoingBody, OutgoingRequest, OutgoingResponse,
    RequestOptions, ResponseOutparam, Scheme,
};
use wasmtime_wasi_http::p2::{HeaderError, HeaderResult, HttpError, HttpResult};

use super::errors::body_error_code;
use super::{HttpView, Polled, bodies};

/// The longest method or authority. wasmtime-wasi-http bounds only the path and the scheme.
const MAX_TOKEN: usize = 1024;

/// The result of a call that WASI lets fail without saying why.
type Refusable<T = ()> = Result<Result<T, ()>>;

/// Passes methods on unchanged, after `=> hold` or `=> release` where one is given.
macro_rules! forward {
    ($interface:ident: $(
        fn $name:ident($($arg:ident: $type:ty),*) -> $result:ty $(=> $account:ident)?;
    )*) => {$(
        fn $name(&mut self, $($arg: $type),*) -> $result {
            $(self.$account()?;)?
            types::$interface::$name(&mut self.inner(), $($arg),*)
        }
    )*};
}

impl HttpView<'_> {
    fn hold_if(&mut self, created: bool) -> Result<()> {
        if created { self.hold() } else { Ok(()) }
    }
}

impl types::Host for HttpView<'_> {
    forward! { Host:
        fn convert_error_code(error: HttpError) -> Result<ErrorCode>;
        fn convert_header_error(error: HeaderError) -> Result<types::HeaderError>;
    }

    fn http_error_code(&mut self, error: Resource<IoError>) -> Result<Option<ErrorCode>> {
        // wasmtime-wasi-http does not recognise the errors of its own incoming bodies.
        match self.table.get(&error)?.downcast_ref() {
            Some(error) => Ok(Some(body_error_code(error))),
            None => types::Host::http_error_code(&mut self.inner(), error),
        }
    }
}

impl types::HostFields for HttpView<'_> {
    forward! { HostFields:
        fn new() -> Result<Resource<Fields>> => hold;
        fn clone(this: Resource<Fields>) -> Result<Resource<Fields>> => hold;
        fn drop(this: Resource<Fields>) -> Result<()> => release;
        fn get(this: Resource<Fields>, name: String) -> Result<Vec<Vec<u8>>>;
        fn has(this: Resource<Fields>, name: String) -> Result<bool>;
        fn set(this: Resource<Fields>, name: String, values: Vec<Vec<u8>>) -> HeaderResult<()>;
        fn delete(this: Resource<Fields>, name: String) -> HeaderResult<()>;
        fn append(this: Resource<Fields>, name: String, value: Vec<u8>) -> HeaderResult<()>;
        fn entries(this: Resource<Fields>) -> Result<Vec<(String, Vec<u8>)>>;
    }

    fn from_list(&mut self, entries: Vec<(String, Vec<u8>)>) -> HeaderResult<Resource<Fields>> {
        let fields = types::HostFields::from_list(&mut self.inner(), entries)?;
        self.hold().map_err(HeaderError::trap)?;
        Ok(fields)
    }
}

impl types::HostOutgoingRequest for HttpView<'_> {
    forward! { HostOutgoingRequest:
        // The request takes over the charge for its headers.
        fn new(headers: Resource<Fields>) -> Result<Resource<OutgoingRequest>>;
        fn drop(this: Resource<OutgoingRequest>) -> Result<()> => release;
        fn headers(this: Resource<OutgoingRequest>) -> Result<Resource<Fields>> => hold;
        fn method(this: Resource<OutgoingRequest>) -> Result<Method>;
        fn path_with_query(this: Resource<OutgoingRequest>) -> Result<Option<String>>;
        fn set_path_with_query(this: Resource<OutgoingRequest>, path: Option<String>) -> Refusable;
        fn scheme(this: Resource<OutgoingRequest>) -> Result<Option<Scheme>>;
        fn set_scheme(this: Resource<OutgoingRequest>, scheme: Option<Scheme>) -> Refusable;
        fn authority(this: Resource<OutgoingRequest>) -> Result<Option<String>>;
    }

    fn set_method(&mut self, this: Resource<OutgoingRequest>, method: Method) -> Refusable {
        if matches!(&method, Method::Other(name) if name.len() > MAX_TOKEN) {
            return Ok(Err(()));
        }
        types::HostOutgoingRequest::set_method(&mut self.inner(), this, method)
    }

    fn set_authority(&mut self, this: Resource<OutgoingRequest>, to: Option<String>) -> Refusable {
        if to.as_ref().is_some_and(|to| to.len() > MAX_TOKEN) {
            return Ok(Err(()));
        }
        types::HostOutgoingRequest::set_authority(&mut self.inner(), this, to)
    }

    fn body(&mut self, this: Resource<OutgoingRequest>) -> Refusable<Resource<OutgoingBody>> {
        let request = Resource::<OutgoingRequest>::new_borrow(this.rep());
        let writer = types::HostOutgoingRequest::body(&mut self.inner(), this)?;
        if let (Ok(writer), Some(body)) = (&writer, &mut self.table.get_mut(&request)?.body) {
            let completion = bodies::guard(body, &self.ctx.access.allowance().memory)?;
            self.ctx.unfinished.insert(writer.rep(), completion);
        }
        Ok(writer)
    }
}

impl types::HostOutgoingBody for HttpView<'_> {
    forward! { HostOutgoingBody:
        fn write(this: Resource<OutgoingBody>) -> Refusable<Resource<DynOutputStream>>;
    }

    fn finish(
        &mut self,
        this: Resource<OutgoingBody>,
        trailers: Option<Resource<Fields>>,
    ) -> HttpResult<()> {
        if let Some(completion) = self.ctx.unfinished.remove(&this.rep()) {
            completion.declare();
        }
        if trailers.is_some() {
            self.release().map_err(HttpError::trap)?;
        }
        types::HostOutgoingBody::finish(&mut self.inner(), this, trailers)
    }

    fn drop(&mut self, this: Resource<OutgoingBody>) -> Result<()> {
        self.ctx.unfinished.remove(&this.rep());
        types::HostOutgoingBody::drop(&mut self.inner(), this)
    }
}

impl types::HostRequestOptions for HttpView<'_> {
    forward! { HostRequestOptions:
        fn new() -> Result<Resource<RequestOptions>>;
        fn drop(this: Resource<RequestOptions>) -> Result<()>;
        fn connect_timeout(this: Resource<RequestOptions>) -> Result<Option<Duration>>;
        fn first_byte_timeout(this: Resource<RequestOptions>) -> Result<Option<Duration>>;
        fn between_bytes_timeout(this: Resource<RequestOptions>) -> Result<Option<Duration>>;
        fn set_connect_timeout(this: Resource<RequestOptions>, to: Option<Duration>) -> Refusable;
        fn set_first_byte_timeout(this: Resource<RequestOptions>, to: Option<Duration>)
            -> Refusable;
        fn set_between_bytes_timeout(this: Resource<RequestOptions>, to: Option<Duration>)
            -> Refusable;
    }
}

impl types::HostIncomingResponse for HttpView<'_> {
    forward! { HostIncomingResponse:
        fn drop(this: Resource<IncomingResponse>) -> Result<()> => release;
        fn status(this: Resource<IncomingResponse>) -> Result<u16>;
        fn headers(this: Resource<IncomingResponse>) -> Result<Resource<Fields>> => hold;
    }

    fn consume(&mut self, this: Resource<IncomingResponse>) -> Refusable<Resource<IncomingBody>> {
        let body = types::HostIncomingResponse::consume(&mut self.inner(), this)?;
        self.hold_if(body.is_ok())?;
        Ok(body)
    }
}

impl types::HostIncomingBody for HttpView<'_> {
    forward! { HostIncomingBody:
        fn drop(this: Resource<IncomingBody>) -> Result<()> => release;
        fn stream(this: Resource<IncomingBody>) -> Refusable<Resource<DynInputStream>>;
        // The trailers take over the body's charge.
        fn finish(this: Resource<IncomingBody>) -> Result<Resource<FutureTrailers>>;
    }
}

impl types::HostFutureTrailers for HttpView<'_> {
    forward! { HostFutureTrailers:
        fn drop(this: Resource<FutureTrailers>) -> Result<()> => release;
        fn subscribe(this: Resource<FutureTrailers>) -> Result<Resource<DynPollable>>;
    }

    fn get(&mut self, this: Resource<FutureTrailers>) -> Polled<Option<Resource<Fields>>> {
        let trailers = types::HostFutureTrailers::get(&mut self.inner(), this)?;
        self.hold_if(matches!(trailers, Some(Ok(Ok(Some(_))))))?;
        Ok(trailers)
    }
}

// A guest can build a response, though it has no request to answer.
impl types::HostOutgoingResponse for HttpView<'_> {
    forward! { HostOutgoingResponse:
        fn new(headers: Resource<Fields>) -> Result<Resource<OutgoingResponse>>;
        fn drop(this: Resource<OutgoingResponse>) -> Result<()> => release;
        fn status_code(this: Resource<OutgoingResponse>) -> Result<u16>;
        fn set_status_code(this: Resource<OutgoingResponse>, status: u16) -> Refusable;
        fn headers(this: Resource<OutgoingResponse>) -> Result<Resource<Fields>> => hold;
    }

    fn body(&mut self, this: Resource<OutgoingResponse>) -> Refusable<Resource<OutgoingBody>> {
        let response = Resource::<OutgoingResponse>::new_borrow(this.rep());
        let writer = types::HostOutgoingResponse::body(&mut self.inner(), this)?;
        if let (Ok(_), Some(body)) = (&writer, &mut self.table.get_mut(&response)?.body) {
            bodies::guard(body, &self.ctx.access.allowance().memory)?;
        }
        Ok(writer)
    }
}

// No guest is ever given one of the last two resources.
impl types::HostIncomingRequest for HttpView<'_> {
    forward! { HostIncomingRequest:
        fn drop(this: Resource<IncomingRequest>) -> Result<()>;
        fn method(this: Resource<IncomingRequest>) -> Result<Method>;
        fn path_with_query(this: Resource<IncomingRequest>) -> Result<Option<String>>;
        fn scheme(this: Resource<IncomingRequest>) -> Result<Option<Scheme>>;
        fn authority(this: Resource<IncomingRequest>) -> Result<Option<String>>;
        fn headers(this: Resource<IncomingRequest>) -> Result<Resource<Fields>>;
        fn consume(this: Resource<IncomingRequest>) -> Refusable<Resource<IncomingBody>>;
    }
}

impl types::HostResponseOutparam for HttpView<'_> {
    forward! { HostResponseOutparam:
        fn drop(this: Resource<ResponseOutparam>) -> Result<()>;
        fn set(
            this: Resource<ResponseOutparam>,
            response: Result<Resource<OutgoingResponse>, ErrorCode>
        ) -> Result<()>;
        fn send_informational(
            this: Resource<ResponseOutparam>,
            status: u16,
            headers: Resource<Fields>
        ) -> HttpResult<()>;
    }
}
