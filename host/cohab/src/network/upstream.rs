//! The HTTP proxy through which the host reaches destinations, if the owner has named one.

use std::sync::Arc;

use http::header::PROXY_AUTHORIZATION;
use http::{Method, Request, Response, StatusCode, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::failure::Failure;
use super::http::connection::MAX_HEAD;
use super::target::{Host, Origin, Scheme};
use crate::error::{Error, Result};

/// Which destinations go through which proxy. By default none does.
#[derive(Clone, Debug, Default)]
pub(crate) struct Upstream(Option<Arc<Matcher>>);

/// The proxy for one destination.
pub(super) struct UpstreamProxy {
    pub origin: Origin,
    settings: Intercept,
}

impl Upstream {
    /// `setting` is a URL, or `env`.
    pub fn new(setting: Option<&str>) -> Result<Self> {
        Self::with_variables(setting, |name| std::env::var(name).ok())
    }

    pub(super) fn with_variables(
        setting: Option<&str>,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self> {
        // The lowercase name comes first, as for curl.
        let read = |name: &str| {
            let values = [variable(&name.to_lowercase()), variable(name)].into_iter();
            values.flatten().find(|value| !value.trim().is_empty())
        };
        let url = |name| read(name).map_or(Ok(String::new()), |url| checked(&url, name));
        let matcher = match setting {
            None => return Ok(Self::default()),
            Some("env") => {
                let (http, https) = (url("HTTP_PROXY")?, url("HTTPS_PROXY")?);
                let all = match http.is_empty() || https.is_empty() {
                    true => url("ALL_PROXY")?,
                    false => String::new(),
                };
                let matcher = Matcher::builder().http(http).https(https).all(all);
                matcher.no(exceptions(&read("NO_PROXY").unwrap_or_default()))
            }
            Some(url) => Matcher::builder().all(checked(url, "the proxy")?),
        };
        Ok(Self(Some(Arc::new(matcher.build()))))
    }

    /// The proxy for a destination, if any. Raw sockets use the one for HTTPS.
    pub(super) fn proxy_for(&self, scheme: Scheme, host: &Host) -> Option<UpstreamProxy> {
        // Never proxy loopback, since the proxy would reach its own and not the host's.
        let matcher = self.0.as_ref().filter(|_| !host.is_loopback())?;
        UpstreamProxy::of(
            matcher,
            &format!("{}://{host}", scheme.name()).parse().ok()?,
        )
    }

    /// Makes a plain HTTP request name its destination, as a proxy needs.
    pub(super) fn address_to_proxy<B>(
        &self,
        request: &mut Request<B>,
        origin: &Origin,
    ) -> Result<(), Failure> {
        let proxy = self.proxy_for(origin.scheme, &origin.host);
        let proxy = proxy.ok_or(Failure::BadDestination)?;
        let target = request.uri().to_string();
        // A target that does not start with a slash would extend the host's name, and so change it.
        if !target.starts_with('/') {
            return Err(Failure::BadDestination);
        }
        let url = format!("{origin}{target}").parse();
        *request.uri_mut() = url.map_err(|_| Failure::BadDestination)?;
        request.headers_mut().remove(PROXY_AUTHORIZATION);
        if let Some(credentials) = proxy.settings.basic_auth() {
            // Refuse `TRACE`: the proxy itself may answer it, and echo the credentials.
            if request
                .method()
                .as_str()
                .eq_ignore_ascii_case(Method::TRACE.as_str())
            {
                return Err(Failure::BadMethod);
            }
            (request.headers_mut()).insert(PROXY_AUTHORIZATION, credentials.clone());
        }
        Ok(())
    }

    /// Fails if the proxy has answered a plain request with an error page of its own, as far as that
    /// can be told. Such a page may quote the request, with the proxy's password.
    pub(super) fn check_response<B>(
        &self,
        response: &Response<B>,
        origin: &Origin,
    ) -> Result<(), Failure> {
        let is_its_own = response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED
            || response.headers().contains_key("x-squid-error");
        let proxy = self.proxy_for(origin.scheme, &origin.host);
        (proxy.filter(|_| is_its_own)).map_or(Ok(()), |proxy| {
            Err(proxy.blame(answered(response.status())))
        })
    }
}

fn answered(status: StatusCode) -> Failure {
    Failure::Upstream(format!("it answered {status}"))
}

/// Rewrites `NO_PROXY` so that the matcher reads it as curl does. The matcher splits only at
/// commas, and its `*` covers only names.
fn exceptions(no_proxy: &str) -> String {
    let entries = no_proxy.split([',', ' ', '\t']).map(|entry| match entry {
        "*" => "*,0.0.0.0/0,::/0",
        other => other,
    });
    Vec::from_iter(entries).join(",")
}

/// `url`, if it names a proxy that can be used. The error does not quote it, as it may hold a password.
fn checked(url: &str, what: &str) -> Result<String> {
    let matcher = Matcher::builder().all(url.trim()).build();
    match UpstreamProxy::of(&matcher, &Uri::from_static("http://destination")) {
        Some(_) => Ok(url.trim().into()),
        None => Err(Error::Invalid(format!(
            "{what} must be http://[USER:PASSWORD@]HOST[:PORT], with any special characters of the \
             password percent-encoded; https:// and SOCKS proxies are not supported"
        ))),
    }
}

impl UpstreamProxy {
    fn of(matcher: &Matcher, destination: &Uri) -> Option<Self> {
        let settings = matcher.intercept(destination)?;
        let origin = Origin::of(settings.uri()).filter(|origin| origin.scheme == Scheme::Http)?;
        Some(Self { origin, settings })
    }

    /// Has the proxy at the other end of `stream` join it to `host` and `port`.
    pub async fn tunnel(
        &self,
        stream: &mut TcpStream,
        host: &Host,
        port: u16,
    ) -> Result<(), Failure> {
        let mut request = format!("CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\n");
        if let Some(credentials) = self.settings.basic_auth() {
            let credentials = String::from_utf8_lossy(credentials.as_bytes());
            request += &format!("Proxy-Authorization: {credentials}\r\n");
        }
        stream.write_all((request + "\r\n").as_bytes()).await?;

        // Read a byte at a time, so as not to consume data from a destination that speaks first.
        let mut head = Vec::new();
        while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") {
            if head.len() == MAX_HEAD {
                return Err(Failure::ResponseHeadTooLarge);
            }
            let byte = stream.read_u8().await;
            head.push(byte.map_err(|error| Failure::of_transport(&error))?);
        }
        let head = String::from_utf8_lossy(&head);
        let status = head.strip_prefix("HTTP/1.").and_then(|rest| rest.get(2..5));
        match status.and_then(|status| status.parse::<StatusCode>().ok()) {
            Some(status) if status.is_success() => Ok(()),
            Some(status) => Err(answered(status)),
            None => Err(Failure::Protocol),
        }
    }

    /// Says that it was the proxy that failed, unless the host is at fault.
    pub fn blame(&self, failure: Failure) -> Failure {
        match failure {
            Failure::Host(_) | Failure::Suspended => failure,
            _ => Failure::Upstream(format!("the proxy {} failed: {failure}", self.origin)),
        }
    }
}
