//! HTTP through `wasi:http` itself, for what wstd does not expose.

use anyhow::{Context, Result, anyhow};
use wasip2::http::outgoing_handler;
use wasip2::http::types::{
    Fields, FutureIncomingResponse, IncomingBody, Method, OutgoingBody, OutgoingRequest, Scheme,
    http_error_code,
};
use wasip2::io::streams::{OutputStream, StreamError};

/// A request whose body is still open. The stream must be dropped before the body.
pub struct Upload {
    stream: OutputStream,
    body: OutgoingBody,
    response: FutureIncomingResponse,
}

fn refused((): ()) -> anyhow::Error {
    anyhow!("the host refused")
}

fn request(method: &Method, authority: &str) -> Result<OutgoingRequest> {
    request_with(Fields::new(), method, authority)
}

fn request_with(headers: Fields, method: &Method, authority: &str) -> Result<OutgoingRequest> {
    let request = OutgoingRequest::new(headers);
    request.set_method(method).map_err(refused)?;
    request.set_scheme(Some(&Scheme::Http)).map_err(refused)?;
    request.set_authority(Some(authority)).map_err(refused)?;
    Ok(request)
}

fn response_body(response: &FutureIncomingResponse) -> Result<IncomingBody> {
    response.subscribe().block();
    let response = response.get().context("no response")?.map_err(refused)??;
    response.consume().map_err(refused)
}

/// Starts a POST to `/mirror` with `text`, and leaves it open.
pub fn upload(authority: &str, text: &str) -> Result<Upload> {
    let request = request(&Method::Post, authority)?;
    request
        .set_path_with_query(Some("/mirror"))
        .map_err(refused)?;
    let body = request.body().map_err(refused)?;
    let response = outgoing_handler::handle(request, None)?;
    let stream = body.write().map_err(refused)?;
    stream.blocking_write_and_flush(text.as_bytes())?;
    Ok(Upload {
        stream,
        body,
        response,
    })
}

/// Uploads until the host takes no more, and counts the bytes.
pub fn flood(authority: &str) -> Result<(Upload, usize)> {
    let upload = upload(authority, "x")?;
    let written = crate::fill(|block| {
        let room = block.len().min(upload.stream.check_write()? as usize);
        if room > 0 {
            upload.stream.write(&block[..room])?;
        }
        Ok(room)
    })?;
    Ok((upload, written + 1))
}

/// Sends each part only once the one before has come back.
pub fn converse(authority: &str, parts: &[&str]) -> Result<String> {
    let upload = upload(authority, parts[0])?;
    let incoming = response_body(&upload.response)?;
    let replies = incoming.stream().map_err(refused)?;
    let mut heard = vec![String::from_utf8(replies.blocking_read(1024)?)?];
    for part in &parts[1..] {
        upload.stream.blocking_write_and_flush(part.as_bytes())?;
        heard.push(String::from_utf8(replies.blocking_read(1024)?)?);
    }
    drop(upload.stream);
    OutgoingBody::finish(upload.body, None)?;
    Ok(heard.join(" "))
}

/// Gives the `http-error-code` with which the body of a request without a path fails.
pub fn body_error(authority: &str) -> Result<String> {
    let response = outgoing_handler::handle(request(&Method::Get, authority)?, None)?;
    let body = response_body(&response)?;
    let stream = body.stream().map_err(refused)?;
    loop {
        match stream.blocking_read(1024) {
            Ok(_) => {}
            Err(StreamError::Closed) => return Ok("complete".to_owned()),
            Err(StreamError::LastOperationFailed(error)) => {
                return Ok(http_error_code(&error).context("no code")?.to_string());
            }
        }
    }
}

/// Starts a request and does not look at it again.
pub fn neglect(authority: &str, path: &str, length: &str) -> Result<FutureIncomingResponse> {
    let headers = match length {
        "-" => Fields::new(),
        _ => Fields::from_list(&[("content-length".to_owned(), length.into())])?,
    };
    let request = request_with(headers, &Method::Get, authority)?;
    request.set_path_with_query(Some(path)).map_err(refused)?;
    Ok(outgoing_handler::handle(request, None)?)
}

/// As `neglect`, over TLS.
pub fn neglect_secure(authority: &str) -> Result<FutureIncomingResponse> {
    let request = request(&Method::Get, authority)?;
    request.set_scheme(Some(&Scheme::Https)).map_err(refused)?;
    Ok(outgoing_handler::handle(request, None)?)
}

/// Makes the host hold `count` large headers, one after another or all at once.
pub fn make_fields(count: u32, keep: bool) -> Result<String> {
    let entries = [("x-filler".to_owned(), vec![b'x'; 60 << 10])];
    for _ in 0..count {
        let fields = Fields::from_list(&entries)?;
        if keep {
            std::mem::forget(fields);
        }
    }
    Ok("made".to_owned())
}
