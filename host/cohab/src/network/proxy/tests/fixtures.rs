use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustix::io::Errno;
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;
use tokio_util::task::AbortOnDropHandle;

use crate::error::Error;
use crate::events::{EventLog, Events};
use crate::limits::{Allowance, Budget, Limits};
use crate::network::access::Access;
use crate::network::activity::Activity;
use crate::network::basic_auth;
use crate::network::dialer::Dialer;
use crate::network::failure::Failure;
use crate::network::loopback::Loopback;
use crate::network::proxy::authority::Authority;
use crate::network::proxy::clients::ProxyClient;
use crate::network::proxy::server::{Proxy, ProxySettings};
use crate::network::state::{Network, NetworkSettings};
use crate::network::target::Host;

pub const SECRET: &str = "hunter2";
/// Dialling this port finds the host out of descriptors.
pub const SHORTAGE_PORT: u16 = 24;

pub async fn soon<T>(work: impl Future<Output = T>) -> T {
    let limit = Duration::from_secs(120);
    tokio::time::timeout(limit, work).await.unwrap()
}

/// Stands for a network by leading its ports to servers that the test started.
#[derive(Clone, Default)]
pub struct Ports {
    servers: Arc<Mutex<HashMap<u16, SocketAddr>>>,
    /// The command that makes the next connection to a reserved port.
    pub caller: Arc<Mutex<Option<u64>>>,
}

impl Ports {
    pub fn add(&self, port: u16, server: SocketAddr) {
        self.servers.lock().insert(port, server);
    }

    pub fn real(&self, port: u16) -> Option<SocketAddr> {
        self.servers.lock().get(&port).copied()
    }
}

#[async_trait]
impl Dialer for Ports {
    async fn resolve(&self, name: &str) -> Result<Vec<IpAddr>, Failure> {
        let first = if name == "internal.test" { 10 } else { 1 };
        Ok(vec![IpAddr::from([first, 2, 3, 4])])
    }

    async fn dial(&self, peer: SocketAddr) -> io::Result<TcpStream> {
        match (self.real(peer.port()), peer.port()) {
            (Some(server), _) => TcpStream::connect(server).await,
            (None, SHORTAGE_PORT) => Err(Errno::MFILE.into()),
            (None, _) => Err(Errno::CONNREFUSED.into()),
        }
    }

    fn fork(&self) -> Box<dyn Dialer> {
        Box::new(self.clone())
    }
}

#[async_trait]
impl Loopback for Ports {
    async fn socket(&self, _: bool) -> io::Result<tokio::net::TcpSocket> {
        Err(io::ErrorKind::Unsupported.into())
    }

    async fn connect(&self, peer: SocketAddr) -> io::Result<TcpStream> {
        self.dial(peer).await
    }

    async fn listen(&self, local: SocketAddr) -> io::Result<TcpListener> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        self.add(local.port(), listener.local_addr()?);
        Ok(listener)
    }

    async fn command_holding(&self, _: SocketAddr, _: SocketAddr) -> io::Result<Option<u64>> {
        Ok(*self.caller.lock())
    }
}

pub fn plenty() -> Allowance {
    let plenty = Budget::capacity(u64::MAX, "", None);
    Allowance {
        memory: plenty.clone(),
        handles: plenty,
    }
}

async fn authority_in(dir: &Path, network: &Network) -> Authority {
    let (authority, files) = Authority::generate(network, dir).await.unwrap();
    for (path, contents) in files {
        std::fs::write(path, contents).unwrap();
    }
    authority
}

/// A sandbox's network with its proxy. Its secret `KEY` goes to `secret_rule`, if there is one.
pub struct Scene {
    pub outside: Ports,
    pub inside: Ports,
    pub proxy: Proxy,
    pub network: Arc<Network>,
    /// What the servers serve below `/files`.
    pub files: TempDir,
    log: EventLog,
    events: Events,
    /// Certifies the servers.
    authority: Authority,
    servers: Vec<AbortOnDropHandle<()>>,
    _trust: TempDir,
}

impl Scene {
    pub async fn new(allow: &str, secret_rule: &str) -> Self {
        Self::limited(allow, secret_rule, &Limits::default()).await
    }

    pub async fn limited(allow: &str, secret_rule: &str, limits: &Limits) -> Self {
        let (files, trust) = (TempDir::new().unwrap(), TempDir::new().unwrap());
        let mut settings = NetworkSettings::default();
        let authority = authority_in(files.path(), &Network::new(&settings, limits).unwrap()).await;
        settings.ca_files.push(files.path().join("ca.pem"));
        settings.allow = allow.split_whitespace().map(String::from).collect();
        if !secret_rule.is_empty() {
            settings.add_secret("KEY".into(), SECRET.into(), vec![secret_rule.into()]);
        }
        let (outside, inside) = (Ports::default(), Ports::default());
        let network = Network::with_dialer(&settings, limits, outside.fork()).unwrap();
        let log = EventLog::new("test".into());
        let proxy = Proxy::start(ProxySettings {
            authority: authority_in(trust.path(), &network).await,
            network: network.clone(),
            loopback: Arc::new(inside.clone()),
            hostname: "sandbox".into(),
            allowance: plenty(),
            log: log.recorder(None),
            takes_turns: false,
        });
        let proxy = proxy.await.unwrap();
        proxy.share_loopback();
        Self {
            proxy,
            events: log.subscribe(),
            servers: Vec::new(),
            _trust: trust,
            outside,
            inside,
            network,
            files,
            log,
            authority,
        }
    }

    /// Starts a server that answers with `label` and what it got, over TLS if it has a `name`.
    pub async fn server(&mut self, label: &'static str, name: Option<&str>) -> SocketAddr {
        let tls = name.map(|name| {
            self.authority
                .acceptor(&Host::parse(name).unwrap())
                .unwrap()
        });
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let (address, files) = (listener.local_addr().unwrap(), self.files.path().to_owned());
        let task = tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (tls, files) = (tls.clone(), files.clone());
                tokio::spawn(async move {
                    let service = service_fn(|request| answer(label, &files, request));
                    let server = http1::Builder::new();
                    _ = match tls {
                        Some(tls) => {
                            let stream = TokioIo::new(tls.accept(stream).await?);
                            server.serve_connection(stream, service).await
                        }
                        None => server.serve_connection(TokioIo::new(stream), service).await,
                    };
                    io::Result::Ok(())
                });
            }
        });
        self.servers.push(AbortOnDropHandle::new(task));
        address
    }

    pub async fn serve_outside(&mut self, port: u16, name: Option<&str>) {
        let server = self.server("outside", name).await;
        self.outside.add(port, server);
    }

    pub async fn serve_inside(&mut self, port: u16) {
        let server = self.server("inside", None).await;
        self.inside.add(port, server);
    }

    pub fn launch(&self, name: &str) -> Launch {
        let grants: Vec<_> = self.network.grant("KEY").into_iter().collect();
        let key = grants.iter().map(|grant| grant.placeholder()).collect();
        let faults = Arc::<Mutex<Vec<Error>>>::default();
        let told = faults.clone();
        let recorder = self.log.recorder(Some(name.into()));
        let on_fault = move |error| told.lock().push(error);
        let client = self.proxy.register(recorder, plenty(), grants, on_fault);
        Launch {
            client: client.unwrap(),
            key,
            faults,
        }
    }

    pub fn wasm_guest(&self) -> Access {
        let grants = self.network.grant("KEY").into_iter().collect();
        let (network, recorder) = (self.network.clone(), self.log.recorder(Some("wasm".into())));
        Access::new(network, recorder, plenty(), grants, Activity::default())
    }

    /// The decisions since the last call, as `guest action destination`, with `!` before a denial.
    pub fn decisions(&mut self) -> Vec<String> {
        let events = std::iter::from_fn(|| self.events.try_next());
        let describe = |event: crate::events::Event| {
            let text = |name| event.field(name).as_str().unwrap();
            let mark = if event.field("allowed") == true {
                ""
            } else {
                "!"
            };
            let guest = event.guest().unwrap();
            format!("{mark}{guest} {} {}", text("action"), text("destination"))
        };
        let decisions = events.filter(|event| event.kind() == "network");
        decisions.map(describe).collect()
    }
}

async fn answer(
    label: &str,
    files: &Path,
    request: Request<Incoming>,
) -> hyper::Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let credentials = head.headers.get(AUTHORIZATION).and_then(basic_auth::decode);
    let reply = Response::builder();
    let (reply, body) = match head.uri.path().strip_prefix("/files/") {
        Some(_) if credentials != Some(format!("user:{SECRET}").into()) => {
            let reply = reply.header(WWW_AUTHENTICATE, "Basic realm=\"test\"");
            (reply.status(401), Bytes::new())
        }
        Some(path) => match std::fs::read(files.join(path)) {
            Ok(contents) => (reply, contents.into()),
            Err(_) => (reply.status(404), Bytes::new()),
        },
        None if head.uri.path() == "/mirror" => (reply, body),
        None if head.uri.path() == "/headers" => (reply, format!("{:?}", head.headers).into()),
        None => {
            let key = head.headers.get("key").map(|key| key.to_str().unwrap());
            let text = format!("{label} {}", key.unwrap_or_default());
            (reply, text.trim().to_owned().into())
        }
    };
    Ok(reply.body(body.into()).unwrap())
}

pub struct Launch {
    pub client: ProxyClient,
    pub key: String,
    pub faults: Arc<Mutex<Vec<Error>>>,
}

impl Launch {
    /// What `script` prints. Its clients use the proxy for every host, since there is no jail to
    /// keep them from the machine's own network.
    pub async fn sh(&self, script: &str) -> String {
        let mut command = Command::new("sh");
        command.args(["-c", &format!("exec 2>&1; {script}")]);
        command.env_clear().envs(self.client.variables());
        command.env_remove("no_proxy").env_remove("NO_PROXY");
        command.env("PATH", std::env::var_os("PATH").unwrap());
        command.env("KEY", &self.key).kill_on_drop(true);
        let output = soon(command.output()).await.unwrap();
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    pub async fn curl(&self, arguments: &str) -> String {
        self.sh(&format!("curl -qsS {arguments}")).await
    }

    pub fn variable(&self, name: &str) -> String {
        let mut variables = self.client.variables().into_iter();
        variables.find(|(known, _)| known == name).unwrap().1
    }
}
