//! HTTP through wstd.

use anyhow::{Context, Result, bail, ensure};
use wstd::http::{Body, BodyExt, Client, Request, Response};
use wstd::time::Duration;

use crate::expand;

/// Gives the status and the body. Each option is `KEY=VALUE`.
pub async fn fetch(method: &str, url: &str, options: &[&str]) -> Result<String> {
    let mut client = Client::new();
    let mut request = Request::builder().method(method).uri(expand(url));
    let mut body = Body::empty();
    let millis = |text: &str| text.parse().map(Duration::from_millis);
    for option in options {
        match option.split_once('=').context("an option needs a value")? {
            ("header", header) => {
                let (name, value) = header.split_once(':').context("a header needs a value")?;
                request = request.header(name, expand(value));
            }
            ("body", text) => body = expand(text).into(),
            ("body-bytes", count) => body = vec![b'x'; count.parse()?].into(),
            ("connect-ms", ms) => client.set_connect_timeout(millis(ms)?),
            ("first-byte-ms", ms) => client.set_first_byte_timeout(millis(ms)?),
            ("between-bytes-ms", ms) => client.set_between_bytes_timeout(millis(ms)?),
            _ => bail!("no such option: {option}"),
        }
    }
    let mut response = client.send(request.body(body)?).await?;
    let status = response.status().as_u16();
    Ok(format!(
        "{status} {}",
        response.body_mut().str_contents().await?
    ))
}

pub async fn get(url: &str) -> Result<Response<Body>> {
    let response = Client::new().send(Request::get(url).body(())?).await?;
    ensure!(
        response.status().is_success(),
        "status {}",
        response.status()
    );
    Ok(response)
}

/// Counts the body's bytes without keeping them.
pub async fn download(url: &str) -> Result<u64> {
    let mut body = get(url).await?.into_body().into_boxed_body();
    let mut bytes = 0;
    while let Some(frame) = body.frame().await {
        bytes += frame?.data_ref().map_or(0, |data| data.len() as u64);
    }
    Ok(bytes)
}

pub async fn repeat(times: u32, url: &str) -> Result<String> {
    let mut bytes = 0;
    for _ in 0..times {
        bytes += download(url).await?;
    }
    Ok(bytes.to_string())
}

/// Reads a stream, and requests `acknowledge` after each part of it.
pub async fn follow(url: &str, acknowledge: &str) -> Result<String> {
    let mut body = get(url).await?.into_body().into_boxed_body();
    let mut text = String::new();
    while let Some(frame) = body.frame().await {
        text += str::from_utf8(frame?.data_ref().context("trailers")?)?;
        download(acknowledge).await?;
    }
    Ok(text)
}
