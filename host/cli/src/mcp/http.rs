//! Serves any number of clients over streamable HTTP.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::json;
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;

use super::message::{self, LONGEST, Received};
use super::sandboxes::{Sandboxes, session_id};
use super::server::Server;
use crate::context::Context;
use crate::terminal;

const TOKEN_VARIABLE: &str = "COHAB_MCP_TOKEN";
const PATH: &str = "/mcp";
/// How long the server waits after it has run out of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

type Reply = Response<BoxBody<Bytes, Infallible>>;

#[derive(clap::Args)]
#[command(next_help_heading = "HTTP")]
pub struct HttpFlags {
    /// Serve streamable HTTP in place of stdio, on 127.0.0.1 unless given; port 0 is any free one
    #[arg(long, value_name = "[ADDRESS:]PORT", value_parser = parse_address)]
    http: Option<SocketAddr>,

    /// Let any process of this machine connect. Otherwise the token is COHAB_MCP_TOKEN, or random
    #[arg(long, requires = "http")]
    no_token: bool,

    /// How many clients may have a sandbox at once
    #[arg(long, value_name = "N", requires = "http", default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..))]
    max_clients: u16,

    /// How long the sandbox of a client that is no longer connected is kept
    #[arg(long, value_name = "DURATION", requires = "http", default_value = "1h", value_parser = humantime::parse_duration)]
    idle_timeout: Duration,
}

fn parse_address(flag: &str) -> Result<SocketAddr> {
    let port = flag.strip_prefix("localhost:").unwrap_or(flag).parse();
    let address = port.map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
    let address = address.or_else(|_| flag.parse());
    address.context("expected a port, or an address and a port such as 0.0.0.0:8000")
}

impl HttpFlags {
    pub fn is_wanted(&self) -> bool {
        self.http.is_some()
    }

    pub fn most_clients(&self) -> u16 {
        self.http.map_or(1, |_| self.max_clients)
    }
}

struct Endpoint {
    token: Option<String>,
    sandboxes: Arc<Sandboxes>,
    service: StreamableHttpService<Server, LocalSessionManager>,
}

/// Serves until a signal comes.
pub async fn serve(flags: &HttpFlags, sandboxes: Arc<Sandboxes>, context: &Context) -> Result<()> {
    let address = flags.http.context("--http is missing")?;
    let is_loopback = address.ip().is_loopback();
    ensure!(
        is_loopback || !flags.no_token,
        "--no-token needs a loopback address, since whoever connects can run commands"
    );
    let chosen = std::env::var(TOKEN_VARIABLE).ok();
    let chosen = chosen.filter(|token| !token.trim().is_empty());
    let is_new = chosen.is_none();
    let token = match flags.no_token {
        true => None,
        false => Some(chosen.map_or_else(new_token, |token| Ok(token.trim().into()))?),
    };
    let listener = TcpListener::bind(address).await;
    let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
    sandboxes.check().await?;

    let mut entry =
        json!({"type": "http", "url": format!("http://{}{PATH}", listener.local_addr()?)});
    if let Some(token) = token.as_ref().filter(|_| is_new) {
        entry["headers"] = json!({"Authorization": format!("Bearer {token}")});
    }
    terminal::print(json!({"mcpServers": {"cohab": entry}}))?;

    // These two checks keep a web page from reaching the server through the user's browser.
    let config = StreamableHttpServerConfig::default()
        .with_allowed_origins(["http://localhost:*", "http://127.0.0.1:*"])
        .with_max_request_body_bytes(LONGEST);
    let config = match is_loopback {
        true => config.with_allowed_hosts(["localhost".into(), address.ip().to_string()]),
        false => config.disable_allowed_hosts(),
    };
    let mut sessions = LocalSessionManager::default();
    sessions.session_config.keep_alive = Some(flags.idle_timeout);
    let for_clients = sandboxes.clone();
    let new_server = move || Ok(Server::with_own_sandbox(for_clients.clone()));
    let service = StreamableHttpService::new(new_server, Arc::new(sessions), config);
    let endpoint = Endpoint {
        token,
        service,
        sandboxes: sandboxes.clone(),
    };
    let accepting = accept(listener, Arc::new(endpoint));
    let result = context.unless_stopped(accepting).await;
    sandboxes.closed().await;
    result
}

fn new_token() -> Result<String> {
    let mut random = [0; 16];
    getrandom::getrandom(&mut random).context("cannot get random bytes")?;
    Ok(format!("{:032x}", u128::from_ne_bytes(random)))
}

async fn accept(listener: TcpListener, endpoint: Arc<Endpoint>) -> Result<()> {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        // An event stream is many small writes.
        let _ = stream.set_nodelay(true);
        let endpoint = endpoint.clone();
        let service = service_fn(move |request| endpoint.clone().answer(request));
        // With a timer, a client has 30 s for the head of a request.
        let mut connection = http1::Builder::new();
        let connection = connection.timer(TokioTimer::new());
        tokio::spawn(connection.serve_connection(TokioIo::new(stream), service));
    }
}

impl Endpoint {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> hyper::Result<Reply> {
        if request.uri().path().trim_end_matches('/') != PATH {
            return Ok(reply(
                StatusCode::NOT_FOUND,
                "text/plain",
                format!("MCP is at {PATH}\n"),
            ));
        }
        if !self.admits(request.headers()) {
            let text = "this server needs its token, as `Authorization: Bearer TOKEN`\n";
            let mut reply = reply(StatusCode::UNAUTHORIZED, "text/plain", text.into());
            (reply.headers_mut()).insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
            return Ok(reply);
        }
        if request.method() != Method::POST {
            let ended = (request.method() == Method::DELETE).then(|| session_id(request.headers()));
            let reply = self.service.handle(request).await;
            if let Some(id) = ended.filter(|_| reply.status().is_success()) {
                self.sandboxes.end(&id).await;
            }
            return Ok(reply);
        }
        let (head, body) = request.into_parts();
        let body = read_start(body).await?;
        let (received, status) = match body.len() {
            0..=LONGEST => (message::parse(&body), StatusCode::BAD_REQUEST),
            _ => (message::too_long(&body[..]), StatusCode::PAYLOAD_TOO_LARGE),
        };
        Ok(match received {
            Received::Message(_) => {
                let request = Request::from_parts(head, Full::new(Bytes::from(body)));
                self.service.handle(request).await
            }
            Received::Refused(answer) => {
                reply(status, "application/json", json!(answer).to_string())
            }
            Received::Ignored => reply(
                status,
                "text/plain",
                "cannot read the notification\n".into(),
            ),
        })
    }

    fn admits(&self, headers: &HeaderMap) -> bool {
        let Some(token) = &self.token else {
            return true;
        };
        let given = headers
            .get(AUTHORIZATION)
            .and_then(|value| value.to_str().ok());
        given
            .and_then(|value| value.split_once(' '))
            .is_some_and(|(scheme, given)| {
                let is_equal = given.trim().as_bytes().ct_eq(token.as_bytes());
                scheme.eq_ignore_ascii_case("bearer") && is_equal.into()
            })
    }
}

/// Keeps little more than the limit. The rest is read too, or the client would see a broken
/// connection in place of the answer.
async fn read_start(mut body: Incoming) -> hyper::Result<Vec<u8>> {
    let mut start = Vec::new();
    while let Some(frame) = body.frame().await {
        if let Some(data) = frame?.data_ref().filter(|_| start.len() <= LONGEST) {
            start.extend_from_slice(data);
        }
    }
    Ok(start)
}

fn reply(status: StatusCode, media_type: &'static str, body: String) -> Reply {
    let mut reply = Response::new(Full::from(body).boxed());
    *reply.status_mut() = status;
    (reply.headers_mut()).insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    reply
}
