//! git's smart HTTP protocol over the host's client, so that the gate and secrets apply.

use std::io::{self, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use base64::Engine;
use cohab_guest::http::{Body, Client, Request, Response, StatusCode, header};
use git2::transport::{self, Service, SmartSubtransport, SmartSubtransportStream, Transport};
use percent_encoding::percent_decode_str;

const MAX_REDIRECTS: usize = 20;

/// `headers` are the values of `http.extraHeader`.
pub fn register(headers: Vec<String>) -> Result<(), git2::Error> {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    if IS_DONE.swap(true, Ordering::Relaxed) {
        return Ok(());
    }
    for scheme in ["http", "https"] {
        let headers = headers.clone();
        // SAFETY: there is one thread.
        unsafe {
            transport::register(scheme, move |remote| {
                let (headers, moved_to) = (headers.clone(), Arc::default());
                Transport::smart(remote, true, Server { headers, moved_to })
            })?;
        }
    }
    Ok(())
}

/// An HTTP URL without its user and password, and those.
pub fn split_credentials(url: &str) -> (String, Option<&str>) {
    let parts = url.split_once("://").and_then(|(scheme, rest)| {
        let at = rest[..rest.find('/').unwrap_or(rest.len())].rfind('@')?;
        Some((format!("{scheme}://{}", &rest[at + 1..]), Some(&rest[..at])))
    });
    parts.unwrap_or((url.to_owned(), None))
}

fn origin(url: &str) -> &str {
    let third_slash = url.match_indices('/').nth(2);
    third_slash.map_or(url, |(end, _)| &url[..end])
}

#[derive(Clone)]
struct Server {
    headers: Vec<String>,
    /// Where the first request was redirected to. The later ones go straight there.
    moved_to: Arc<Mutex<Option<String>>>,
}

impl SmartSubtransport for Server {
    fn action(
        &self,
        url: &str,
        service: Service,
    ) -> Result<Box<dyn SmartSubtransportStream>, git2::Error> {
        Ok(Box::new(Exchange {
            server: self.clone(),
            url: url.trim_end_matches('/').to_owned(),
            is_listing: service == Service::UploadPackLs,
            request: Vec::new(),
            response: None,
        }))
    }

    fn close(&self) -> Result<(), git2::Error> {
        Ok(())
    }
}

/// One request, which is sent when libgit2 starts to read.
struct Exchange {
    server: Server,
    url: String,
    is_listing: bool,
    request: Vec<u8>,
    response: Option<Body<'static>>,
}

// SAFETY: there is one thread.
unsafe impl Send for Exchange {}

impl Exchange {
    fn path(&self) -> &'static str {
        match self.is_listing {
            true => "/info/refs?service=git-upload-pack",
            false => "/git-upload-pack",
        }
    }

    fn send(&self, base: &str) -> Result<Response<Body<'static>>, Box<dyn std::error::Error>> {
        let url = format!("{base}{}", self.path());
        let mut request = match self.is_listing {
            true => Request::get(url),
            false => Request::post(url)
                .header(
                    header::CONTENT_TYPE,
                    "application/x-git-upload-pack-request",
                )
                .header(header::ACCEPT, "application/x-git-upload-pack-result")
                .header(header::CONTENT_LENGTH, self.request.len()),
        };
        request = request.header(header::USER_AGENT, "git/2.0 (cohab)");
        let (given, credentials) = split_credentials(&self.url);
        // A redirect must not take credentials to another server.
        if origin(&given) == origin(base) {
            if let Some(credentials) = credentials {
                let colon = if credentials.contains(':') { "" } else { ":" };
                let pair: Vec<u8> = percent_decode_str(credentials)
                    .chain(colon.bytes())
                    .collect();
                let encoded = base64::prelude::BASE64_STANDARD.encode(pair);
                request = request.header(header::AUTHORIZATION, format!("Basic {encoded}"));
            }
            for line in &self.server.headers {
                let (name, value) = line
                    .split_once(':')
                    .ok_or("http.extraHeader has no colon")?;
                request = request.header(name, value.trim());
            }
        }
        Ok(Client::new().send(request.body(io::Cursor::new(self.request.clone()))?)?)
    }

    fn start(&self) -> Result<Body<'static>, String> {
        let shown = split_credentials(&self.url).0;
        let failed = |cause: &str| format!("unable to access '{shown}/': {cause}");
        let moved_to = self.server.moved_to.lock();
        let mut moved_to = moved_to.unwrap_or_else(PoisonError::into_inner);
        for _ in 0..=MAX_REDIRECTS {
            let base = moved_to.as_deref().unwrap_or(&shown);
            let response = self.send(base).map_err(|e| failed(&e.to_string()))?;
            let field = |name| response.headers().get(name)?.to_str().ok();
            let kind = field(header::CONTENT_TYPE).unwrap_or_default();
            return Err(match (response.status(), field(header::LOCATION)) {
                (status, Some(location)) if status.is_redirection() && self.is_listing => {
                    let target = location.strip_suffix(self.path());
                    let target = target.ok_or_else(|| failed("a redirect left the repository"))?;
                    let host = if target.contains("://") {
                        ""
                    } else {
                        origin(base)
                    };
                    *moved_to = Some(format!("{host}{target}"));
                    continue;
                }
                (StatusCode::OK, _) if kind.starts_with("application/x-git-upload-pack") => {
                    return Ok(response.into_body());
                }
                (StatusCode::OK, _) => failed("the server does not speak git's smart protocol"),
                (StatusCode::NOT_FOUND, _) => format!("repository '{shown}/' not found"),
                (StatusCode::UNAUTHORIZED, _) => format!("Authentication failed for '{shown}/'"),
                (status, _) => failed(&format!("The requested URL returned error: {status}")),
            });
        }
        Err(failed("too many redirects"))
    }
}

impl Read for Exchange {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let body = match self.response.take() {
            Some(body) => body,
            None => self.start().map_err(io::Error::other)?,
        };
        self.response.insert(body).read(buffer)
    }
}

impl Write for Exchange {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.request.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
