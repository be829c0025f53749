//! What the proxy answers when it cannot pass a request on.

use std::fmt::Display;

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_TYPE, PROXY_AUTHENTICATE};
use http::{HeaderValue, Response, StatusCode};
use http_body_util::{Either, Full};
use hyper::ext::ReasonPhrase;

use crate::network::failure::Failure;
use crate::network::http::download::Download;

pub(super) type Reply = Response<Either<Download, Full<Bytes>>>;

/// The answer to a `CONNECT` that goes ahead.
pub(super) fn established() -> Reply {
    Response::new(Either::Right(Full::default()))
}

/// The message is also the status line's reason, which is all that many clients show.
pub(super) fn refusal(status: StatusCode, message: impl Display) -> Reply {
    let message = format!("cohab: {message}");
    let mut reply = Response::new(Either::Right(format!("{message}\n").into()));
    *reply.status_mut() = status;
    let headers = reply.headers_mut();
    let text = HeaderValue::from_static("text/plain; charset=utf-8");
    headers.insert(CONTENT_TYPE, text);
    // Close the connection, because the request's body has not been read.
    headers.insert(CONNECTION, HeaderValue::from_static("close"));
    if let Ok(reason) = ReasonPhrase::try_from(message) {
        reply.extensions_mut().insert(reason);
    }
    reply
}

pub(super) fn unauthenticated() -> Reply {
    let mut reply = refusal(
        StatusCode::PROXY_AUTHENTICATION_REQUIRED,
        "the proxy needs the credentials that are in this command's $http_proxy",
    );
    let challenge = HeaderValue::from_static("Basic realm=\"cohab\"");
    reply.headers_mut().insert(PROXY_AUTHENTICATE, challenge);
    reply
}

pub(super) fn failed(destination: &dyn Display, failure: &Failure) -> Reply {
    let status = match failure {
        Failure::Denied(_) | Failure::Suspended => StatusCode::FORBIDDEN,
        Failure::Limit(_) | Failure::Host(_) => StatusCode::SERVICE_UNAVAILABLE,
        Failure::BadDestination | Failure::BadMethod => StatusCode::BAD_REQUEST,
        Failure::RequestHeadTooLarge => StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
        Failure::LookupTimedOut | Failure::ConnectTimedOut | Failure::NoResponse => {
            StatusCode::GATEWAY_TIMEOUT
        }
        _ => StatusCode::BAD_GATEWAY,
    };
    refusal(
        status,
        format_args!("cannot reach {destination}: {failure}"),
    )
}
