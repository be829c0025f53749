//! An HTTP server whose paths each behave in one way that a test needs.

use std::convert::Infallible;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use http::{HeaderMap, Request, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;

use super::TcpServer;

type Body = UnsyncBoxBody<Bytes, hyper::Error>;

/// Serves these paths:
///
/// | Path | Answer |
/// |---|---|
/// | `/quiet` | `ok`, without recording the request |
/// | `/bytes?N` | N bytes |
/// | `/count` | the size of the request's body |
/// | `/mirror` | the request's body, as it arrives |
/// | `/redirect?URL` | a redirect |
/// | `/events` | three events, each only after an `/acknowledge` of the one before |
/// | `/silent` | none |
/// | `/stall` | the start of a body |
/// | any other | `ok`, after reading the request's body |
pub struct HttpServer {
    tcp: TcpServer,
    state: Arc<State>,
    base: String,
}

/// A request, as the server got it.
#[derive(Clone, Debug)]
pub struct Seen {
    /// The path and query.
    pub target: String,
    /// The headers.
    pub headers: HeaderMap,
    /// The name in the TLS handshake.
    pub server_name: Option<String>,
}

struct State {
    seen: Mutex<Vec<Seen>>,
    acknowledged: Semaphore,
}

impl HttpServer {
    /// Serves plain HTTP at 127.0.0.1.
    pub async fn start() -> Self {
        Self::listen(None, "http://127.0.0.1").await
    }

    /// Serves HTTPS at `localhost`.
    pub async fn start_tls(tls: TlsAcceptor) -> Self {
        Self::listen(Some(tls), "https://localhost").await
    }

    async fn listen(tls: Option<TlsAcceptor>, host: &str) -> Self {
        let state = Arc::new(State {
            seen: Mutex::default(),
            acknowledged: Semaphore::new(0),
        });
        let shared = state.clone();
        let tcp = TcpServer::start(move |stream| {
            let (tls, state) = (tls.clone(), shared.clone());
            async move {
                let Some(tls) = tls else {
                    return serve(stream, None, state).await;
                };
                let stream = tls.accept(stream).await?;
                let name = stream.get_ref().1.server_name().map(str::to_owned);
                serve(stream, name, state).await
            }
        })
        .await;
        let base = format!("{host}:{}", tcp.address().port());
        Self { tcp, state, base }
    }

    /// The URL of `path`. With an empty one, also a rule for this server.
    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.base)
    }

    /// The requests so far.
    pub fn seen(&self) -> Vec<Seen> {
        self.state.seen.lock().unwrap().clone()
    }
}

impl Deref for HttpServer {
    type Target = TcpServer;

    fn deref(&self) -> &TcpServer {
        &self.tcp
    }
}

async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    server_name: Option<String>,
    state: Arc<State>,
) -> anyhow::Result<()> {
    let service = service_fn(move |request: Request<Incoming>| {
        if request.uri().path() != "/quiet" {
            state.seen.lock().unwrap().push(Seen {
                target: request.uri().to_string(),
                headers: request.headers().clone(),
                server_name: server_name.clone(),
            });
        }
        answer(request, state.clone())
    });
    Ok(http1::Builder::new()
        .serve_connection(TokioIo::new(stream), service)
        .await?)
}

async fn answer(request: Request<Incoming>, state: Arc<State>) -> anyhow::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let query = head.uri.query().unwrap_or_default();
    let mut response = Response::new(text("ok"));
    match head.uri.path() {
        "/bytes" => *response.body_mut() = streamed(filler(query.parse()?)),
        "/count" => {
            let size = body.collect().await?.to_bytes().len();
            *response.body_mut() = text(size.to_string());
        }
        "/mirror" => *response.body_mut() = body.boxed_unsync(),
        "/redirect" => {
            *response.status_mut() = StatusCode::FOUND;
            response.headers_mut().insert("location", query.parse()?);
        }
        "/events" => *response.body_mut() = streamed(events(state)),
        "/acknowledge" => state.acknowledged.add_permits(1),
        "/silent" => std::future::pending().await,
        "/stall" => {
            let start = stream::iter([Bytes::from("start")]);
            *response.body_mut() = streamed(start.chain(stream::pending()));
        }
        _ => _ = body.collect().await?,
    }
    Ok(response)
}

fn events(state: Arc<State>) -> impl Stream<Item = Bytes> {
    stream::iter(1..=3).then(move |number| {
        let state = state.clone();
        async move {
            if number > 1 {
                state.acknowledged.acquire().await.unwrap().forget();
            }
            format!("data: {number}\n\n").into()
        }
    })
}

fn filler(size: usize) -> impl Stream<Item = Bytes> {
    static BLOCK: [u8; 256 << 10] = [b'x'; 256 << 10];
    let block = move |start: usize| Bytes::from_static(&BLOCK[..BLOCK.len().min(size - start)]);
    stream::iter((0..size).step_by(BLOCK.len()).map(block))
}

fn text(text: impl Into<Bytes>) -> Body {
    Full::new(text.into())
        .map_err(|never: Infallible| match never {})
        .boxed_unsync()
}

fn streamed(parts: impl Stream<Item = Bytes> + Send + 'static) -> Body {
    StreamBody::new(parts.map(|part| Ok(Frame::data(part)))).boxed_unsync()
}
