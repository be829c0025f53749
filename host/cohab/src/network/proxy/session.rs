//! One connection from a native process, to the proxy or to a reserved port.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::header::{self, HeaderName};
use http::uri::PathAndQuery;
use http::{HeaderMap, Method, Request, Response, StatusCode, Uri, Version};
use http_body_util::Either;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader, copy_bidirectional_with_sizes};
use tokio::net::TcpStream;
use tokio::sync::SetOnce;

use super::authority::Authority;
use super::clients::{Client, Clients};
use super::reply::{Reply, established, failed, refusal, unauthenticated};
use super::route::{Route, route};
use crate::network::failure::Failure;
use crate::network::http::connection::{BUFFER, MAX_HEAD, MAX_HEADERS};
use crate::network::request::Timeouts;
use crate::network::target::{Host, Origin, Scheme};

/// How long a client may take over its TLS handshake or a request's headers, or leave its
/// connection unused.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5 * 60);
const TUNNEL_BUFFER: usize = 64 << 10;
/// The first byte of a TLS handshake, with which no HTTP method starts.
const TLS_HANDSHAKE: u8 = 0x16;

/// The headers that describe one connection, and not the message.
const HOP_BY_HOP: [HeaderName; 9] = [
    header::CONNECTION,
    header::EXPECT,
    header::PROXY_AUTHENTICATE,
    header::PROXY_AUTHORIZATION,
    header::TE,
    header::TRANSFER_ENCODING,
    header::UPGRADE,
    HeaderName::from_static("keep-alive"),
    HeaderName::from_static("proxy-connection"),
];

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// A connection to the proxy's own port. It serves one client.
struct Session<'a> {
    clients: &'a Clients,
    client: SetOnce<Arc<Client>>,
    /// Set by a `CONNECT` that goes ahead.
    connected: Mutex<Option<(OnUpgrade, Route)>>,
}

pub(super) async fn serve_proxy(stream: TcpStream, clients: &Clients, authority: &Authority) {
    let session = Session {
        clients,
        client: SetOnce::new(),
        connected: Mutex::new(None),
    };
    let serving = async {
        let service = service_fn(|request| never_fails(session.answer(request)));
        let connection = server().serve_connection(TokioIo::new(stream), service);
        _ = connection.with_upgrades().await;
        let connected = session.connected.lock().take();
        if let (Some((upgrade, route)), Some(client)) = (connected, session.client.get())
            && let Ok(stream) = upgrade.await
        {
            follow(client, route, TokioIo::new(stream), authority).await;
        }
    };
    tokio::select! {
        () = serving => {}
        () = async { session.client.wait().await.cut_off.cancelled().await } => {}
    }
}

/// Serves a connection that was made straight to `destination`, as if it were a `CONNECT`.
pub(super) async fn serve_direct(
    stream: TcpStream,
    destination: SocketAddr,
    client: &Client,
    authority: &Authority,
) {
    // Allow for every name of loopback: all of `localhost`'s addresses accept here, so a client
    // never tries more than the first.
    let localhost = Host::localhost();
    let addresses = localhost.loopback_addresses();
    let mut hosts = vec![Host::address(destination.ip())];
    if addresses.contains(&destination.ip()) {
        hosts.insert(0, localhost);
        hosts.extend(addresses.into_iter().map(Host::address));
    }
    let serving = async {
        match route_for(client, &hosts, destination.port()).await {
            Ok(route) => follow(client, route, stream, authority).await,
            Err(failure) => client.report(&failure),
        }
    };
    client.cut_off.run_until_cancelled(serving).await;
}

impl Session<'_> {
    async fn answer(&self, mut request: Request<Incoming>) -> Reply {
        let credentials = request.headers().get(header::PROXY_AUTHORIZATION);
        let Some(client) = credentials.and_then(|header| self.clients.authenticate(header)) else {
            return unauthenticated();
        };
        if client.cut_off.is_cancelled() {
            return failed(&"the network", &Failure::Suspended);
        }
        _ = self.client.set(client.clone());
        if !self
            .client
            .get()
            .is_some_and(|first| Arc::ptr_eq(first, &client))
        {
            return unauthenticated();
        }
        if request.method() != Method::CONNECT {
            return match Origin::of(request.uri()) {
                Some(origin) => pass_on(&client, &origin, request).await,
                None => refusal(
                    StatusCode::BAD_REQUEST,
                    "the proxy needs an http or https URL",
                ),
            };
        }
        let target = request.uri().authority().map(|target| target.as_str());
        let Some(Ok((host, Some(port)))) = target.map(Host::parse_with_port) else {
            return refusal(StatusCode::BAD_REQUEST, "CONNECT needs a host and a port");
        };
        let destination = format!("{host}:{port}");
        match route_for(&client, &[host], port).await {
            Ok(route) => {
                *self.connected.lock() = Some((hyper::upgrade::on(&mut request), route));
                established()
            }
            Err(failure) => {
                client.report(&failure);
                failed(&destination, &failure)
            }
        }
    }
}

async fn route_for(client: &Client, hosts: &[Host], port: u16) -> Result<Route, Failure> {
    let access = &client.access;
    access.activity.run(route(access, hosts, port)).await
}

async fn follow(client: &Client, route: Route, mut stream: impl Stream, authority: &Authority) {
    let access = &client.access;
    let followed = match route {
        Route::Tunnel(mut server) => {
            let (server, size) = (&mut server.stream, TUNNEL_BUFFER);
            let tunnel = async {
                let _buffers = access.reserve(2 * size)?;
                copy_bidirectional_with_sizes(&mut stream, server, size, size).await?;
                Ok(())
            };
            access.activity.run(tunnel).await
        }
        Route::Intercept(host, port) => intercept(client, host, port, stream, authority).await,
    };
    if let Err(failure) = followed {
        client.report(&failure);
    }
}

/// Serves HTTP in the place of `host`, over TLS if the client starts with a handshake.
async fn intercept(
    client: &Client,
    host: Host,
    port: u16,
    stream: impl Stream,
    authority: &Authority,
) -> Result<(), Failure> {
    let _buffers = client.access.reserve(BUFFER)?;
    let opening = async {
        let mut stream = BufReader::new(stream);
        let is_tls = stream.fill_buf().await?.first() == Some(&TLS_HANDSHAKE);
        let opened: (Scheme, Box<dyn Stream>) = match is_tls {
            true => {
                let acceptor = authority.acceptor(&host)?;
                (Scheme::Https, Box::new(acceptor.accept(stream).await?))
            }
            false => (Scheme::Http, Box::new(stream)),
        };
        Ok(opened)
    };
    let opened = tokio::time::timeout(IDLE_TIMEOUT, opening).await;
    let (scheme, stream) = opened.unwrap_or(Err(Failure::ConnectTimedOut))?;

    let host = &host;
    let service = service_fn(move |request: Request<Incoming>| {
        // The `Host` header cannot change the server, but it may say which name for loopback was
        // meant.
        let named = request.headers().get(header::HOST);
        let named = named.and_then(|named| Host::parse_with_port(named.to_str().ok()?).ok());
        let host = match named {
            Some((named, _)) if named.is_loopback() && host.is_loopback() => named,
            _ => host.clone(),
        };
        let origin = Origin { scheme, host, port };
        never_fails(async move { pass_on(client, &origin, request).await })
    });
    let connection = server().serve_connection(TokioIo::new(stream), service);
    Ok(connection.await?)
}

async fn pass_on(client: &Client, origin: &Origin, request: Request<Incoming>) -> Reply {
    let (mut head, body) = request.into_parts();
    let exchange = async {
        let path = head.uri.path_and_query().map_or("/", PathAndQuery::as_str);
        let uri = Uri::builder().scheme(origin.scheme.name());
        let uri = uri.authority(origin.authority()).path_and_query(path);
        head.uri = uri.build().map_err(|_| Failure::BadDestination)?;
        head.version = Version::HTTP_11;
        head.extensions.clear();
        remove_hop_by_hop(&mut head.headers);
        let request = Request::from_parts(head, body);
        client.access.send(request, Timeouts::default())?.await
    };
    match exchange.await {
        Ok(response) => {
            let (mut head, body) = response.into_parts();
            head.version = Version::HTTP_11;
            remove_hop_by_hop(&mut head.headers);
            Response::from_parts(head, Either::Left(body))
        }
        Err(failure) => {
            client.report(&failure);
            failed(origin, &failure)
        }
    }
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    // If a message has both headers, `Transfer-Encoding` decides its length.
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    let listed: Vec<HeaderName> = (headers.get_all(header::CONNECTION).iter())
        .flat_map(|value| value.to_str().unwrap_or_default().split(','))
        .filter_map(|name| name.trim().parse().ok())
        .collect();
    for name in listed.into_iter().chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}

async fn never_fails(reply: impl Future<Output = Reply>) -> Result<Reply, Infallible> {
    Ok(reply.await)
}

fn server() -> http1::Builder {
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .max_buf_size(BUFFER)
        .max_header_size(MAX_HEAD)
        .max_headers(MAX_HEADERS)
        .auto_date_header(false);
    builder
}
