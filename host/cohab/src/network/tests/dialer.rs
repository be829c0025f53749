use std::collections::VecDeque;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Empty, StreamBody};
use hyper::body::Frame;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::events::{EventLog, Recorder};
use crate::limits::{Allowance, Budget, Limits};
use crate::network::dialer::{Dialer, System};
use crate::network::{Access, Activity, Failure, Network, NetworkSettings, Timeouts, Upstream};

/// Answers lookups from a list, and dials nothing but its own server on loopback.
#[derive(Clone, Default)]
struct Script(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    answers: VecDeque<&'static str>,
    log: Vec<String>,
    server: Option<SocketAddr>,
    /// Lookups wait while a test holds this.
    delay: Arc<tokio::sync::Mutex<()>>,
}

/// Dialling this address never ends.
const UNROUTED: &str = "2600::dead";

#[async_trait::async_trait]
impl Dialer for Script {
    async fn resolve(&self, name: &str) -> Result<Vec<IpAddr>, Failure> {
        self.0.lock().log.push(format!("resolve {name}"));
        let delay = self.0.lock().delay.clone();
        drop(delay.lock().await);
        let answer = self.0.lock().answers.pop_front().unwrap_or_default();
        Ok(answer
            .split_whitespace()
            .map(|ip| ip.parse().unwrap())
            .collect())
    }

    async fn dial(&self, peer: SocketAddr) -> io::Result<TcpStream> {
        self.0.lock().log.push(format!("dial {peer}"));
        if peer.ip().to_string() == UNROUTED {
            std::future::pending::<()>().await;
        }
        let server = self
            .0
            .lock()
            .server
            .ok_or(io::ErrorKind::ConnectionRefused)?;
        TcpStream::connect(server).await
    }

    fn fork(&self) -> Box<dyn Dialer> {
        Box::new(self.clone())
    }
}

impl Script {
    fn answering(answers: &[&'static str]) -> Self {
        let script = Self::default();
        script.0.lock().answers.extend(answers);
        script
    }

    fn network(&self, allow: &str) -> Arc<Network> {
        let mut settings = NetworkSettings::default();
        settings.allow = allow.split_whitespace().map(str::to_owned).collect();
        Network::with_dialer(&settings, &Limits::default(), self.fork()).unwrap()
    }

    fn log(&self) -> Vec<String> {
        self.0.lock().log.clone()
    }
}

fn guest(network: Arc<Network>) -> Access {
    recorded_guest(network, EventLog::new("test".into()).recorder(None))
}

fn recorded_guest(network: Arc<Network>, recorder: Recorder) -> Access {
    let plenty = Budget::capacity(u64::MAX, "", None);
    let allowance = Allowance {
        memory: plenty.clone(),
        handles: plenty,
    };
    let grants = network.grant("KEY").into_iter().collect();
    Access::new(network, recorder, allowance, grants, Activity::default())
}

fn placeholder(guest: &Access) -> String {
    let grants = guest.grants.lock();
    grants
        .first()
        .map_or("", |grant| grant.placeholder())
        .into()
}

async fn get(guest: &Access, url: &str, timeouts: Timeouts) -> Result<(), Failure> {
    let key = placeholder(guest);
    let request = http::Request::get(url)
        .header("key", key)
        .body(Empty::<Bytes>::new());
    guest.send(request.unwrap(), timeouts)?.await.map(drop)
}

async fn failure(guest: &Access, url: &str) -> Failure {
    get(guest, url, Timeouts::default()).await.unwrap_err()
}

fn may_connect(guest: &Access, peer: &str) -> bool {
    guest.connect(peer.parse().unwrap()).is_ok()
}

#[tokio::test]
async fn a_denied_name_is_never_resolved() {
    let script = Script::answering(&["1.2.3.4"]);
    let guest = guest(script.network("example.com"));
    assert!(matches!(
        failure(&guest, "https://leak.example").await,
        Failure::Denied(_)
    ));
    assert!(matches!(
        guest.look_up("leak.example"),
        Err(Failure::Denied(_))
    ));
    assert_eq!(script.log(), [""; 0]);
}

#[tokio::test]
async fn each_answer_is_checked_and_only_the_checked_address_is_dialled() {
    let script = Script::answering(&["1.2.3.4", "169.254.169.254", "::ffff:10.0.0.1 1.2.3.5"]);
    let guest = guest(script.network("example.com"));
    assert!(matches!(
        failure(&guest, "http://example.com").await,
        Failure::Io(_)
    ));
    assert!(matches!(
        failure(&guest, "http://example.com").await,
        Failure::Denied(_)
    ));
    assert!(matches!(
        failure(&guest, "http://example.com").await,
        Failure::Io(_)
    ));
    assert!(matches!(
        failure(&guest, "http://example.com").await,
        Failure::Unresolved(_)
    ));
    let resolve = "resolve example.com";
    let expected = [
        resolve,
        "dial 1.2.3.4:80",
        resolve,
        resolve,
        "dial 1.2.3.5:80",
        resolve,
    ];
    assert_eq!(script.log(), expected);
}

#[tokio::test]
async fn a_name_rule_opens_the_addresses_that_this_sandbox_resolved() {
    let script = Script::answering(&["1.2.3.4 10.0.0.1", "127.0.0.1"]);
    let network = script.network("example.com:443");
    let (first, second) = (guest(network.clone()), guest(network.clone()));
    assert!(!may_connect(&second, "1.2.3.4:443"));

    let answer = first.look_up("Example.COM.").unwrap().await.unwrap();
    assert_eq!(answer, [IpAddr::from([1, 2, 3, 4])]);
    assert!(may_connect(&second, "1.2.3.4:443"));
    assert!(!may_connect(&second, "1.2.3.4:22"));
    assert!(!may_connect(&second, "10.0.0.1:443"));
    assert!(!may_connect(&guest(network.fork()), "1.2.3.4:443"));

    let rebound = first.look_up("example.com").unwrap().await;
    assert!(matches!(rebound, Err(Failure::Denied(_))));
    assert!(!may_connect(&first, "127.0.0.1:443"));
}

#[tokio::test]
async fn a_dial_that_hangs_times_out() {
    let guest = guest(Script::answering(&[UNROUTED]).network("*"));
    let timeouts = Timeouts {
        connect: Some(Duration::from_millis(10)),
        ..Timeouts::default()
    };
    let result = get(&guest, "http://example.com", timeouts).await;
    assert!(matches!(result, Err(Failure::ConnectTimedOut)));
}

/// Lets every task on the test's one thread run until it waits.
async fn settle() {
    for _ in 0..100 {
        tokio::task::yield_now().await;
    }
}

#[tokio::test]
async fn a_suspended_guest_neither_dials_nor_logs() {
    let script = Script::answering(&["1.2.3.4", "10.0.0.1"]);
    let server = serve_once(&script).await;
    let delay = script.0.lock().delay.clone();
    let held = delay.lock().await;
    let log = EventLog::new("test".into());
    let guest = recorded_guest(script.network("*"), log.recorder(None));
    let request = http::Request::get("http://a.example").body(Empty::<Bytes>::new());
    let response = guest.send(request.unwrap(), Timeouts::default()).unwrap();
    let lookup = guest.look_up("b.example").unwrap();
    settle().await;

    guest.activity.suspend();
    let mut events = log.subscribe();
    drop(held);
    settle().await;
    assert!(matches!(
        guest.look_up("c.example"),
        Err(Failure::Suspended)
    ));
    assert!(!may_connect(&guest, "1.2.3.4:80"));
    assert_eq!(script.log(), ["resolve a.example", "resolve b.example"]);
    assert!(events.try_next().is_none());

    guest.activity.resume();
    response.await.unwrap();
    server.await.unwrap();
    assert!(matches!(lookup.await, Err(Failure::Denied(_))));
    assert!(events.try_next().is_some());
}

#[test]
fn ending_waits_for_a_step_on_another_thread_and_is_final() {
    let activity = Activity::default();
    let step = activity.step().unwrap();
    std::thread::scope(|scope| {
        let ending = scope.spawn(|| activity.end());
        while activity.step().is_ok() {
            std::thread::yield_now();
        }
        std::thread::sleep(Duration::from_millis(20));
        assert!(!ending.is_finished());
        drop(step);
    });
    activity.resume();
    assert!(activity.step().is_err());
}

/// Answers one request, and gives its head.
async fn serve_once(script: &Script) -> tokio::task::JoinHandle<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    script.0.lock().server = listener.local_addr().ok();
    tokio::spawn(async move {
        let mut stream = BufReader::new(listener.accept().await.unwrap().0);
        let mut head = String::new();
        while stream.read_line(&mut head).await.unwrap() > "\r\n".len() {}
        stream
            .write_all(b"HTTP/1.1 204 No Content\r\n\r\n")
            .await
            .unwrap();
        head
    })
}

#[tokio::test]
async fn a_broken_route_for_one_family_falls_back_to_the_other() {
    let script = Script::answering(&["2600::dead 2600::2 1.2.3.4"]);
    let server = serve_once(&script).await;
    let guest = guest(script.network("*"));
    get(&guest, "http://Example.com.:80/a?b", Timeouts::default())
        .await
        .unwrap();
    assert_eq!(
        script.log()[1..],
        ["dial [2600::dead]:80", "dial 1.2.3.4:80"]
    );
    let head = server.await.unwrap();
    assert!(head.starts_with("GET /a?b HTTP/1.1\r\n"), "{head}");
    assert!(head.contains("host: example.com\r\n"), "{head}");
}

#[tokio::test]
async fn a_secret_never_travels_in_the_clear_beyond_loopback() {
    let script = Script::answering(&["1.2.3.4"]);
    let server = serve_once(&script).await;
    let mut settings = NetworkSettings::default();
    settings.allow.push("example.com".to_owned());
    settings.add_secret(
        "KEY".to_owned(),
        "hunter2".to_owned(),
        settings.allow.clone(),
    );
    let guest = guest(Network::with_dialer(&settings, &Limits::default(), script.fork()).unwrap());
    get(&guest, "http://example.com", Timeouts::default())
        .await
        .unwrap();
    let head = server.await.unwrap();
    assert!(
        head.contains("key: cohab-secret-") && !head.contains("hunter2"),
        "{head}"
    );
    assert!(!format!("{settings:?} {guest:?}").contains("hunter2"));
}

#[tokio::test]
async fn a_placeholder_in_the_hosts_name_is_not_replaced() {
    let script = Script::answering(&["127.0.0.1"]);
    let server = serve_once(&script).await;
    let mut settings = NetworkSettings::default();
    settings.allow = vec!["*.example.com".to_owned(), "localhost".to_owned()];
    let rules = settings.allow.clone();
    settings.add_secret("KEY".to_owned(), "hunter2".to_owned(), rules);
    let guest = guest(Network::with_dialer(&settings, &Limits::default(), script.fork()).unwrap());
    let name = format!("{}.example.com", placeholder(&guest));
    get(&guest, &format!("http://{name}"), Timeouts::default())
        .await
        .unwrap();
    let head = server.await.unwrap();
    assert!(head.contains("key: hunter2\r\n"), "{head}");
    assert!(head.contains(&format!("host: {name}\r\n")), "{head}");
}

#[tokio::test]
async fn an_accepted_upload_that_stalls_is_no_success() {
    let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let script = Script::default();
    script.0.lock().server = server.local_addr().ok();
    let guest = guest(script.network("127.0.0.1"));
    let stalled = StreamBody::new(futures::stream::pending::<io::Result<Frame<Bytes>>>());
    let request = http::Request::post("http://127.0.0.1").body(stalled);
    let timeouts = Timeouts {
        between_bytes: Some(Duration::from_millis(10)),
        ..Timeouts::default()
    };
    let response = guest.send(request.unwrap(), timeouts).unwrap();

    let mut stream = BufReader::new(server.accept().await.unwrap().0);
    stream.read_line(&mut String::new()).await.unwrap();
    let accepted = b"HTTP/1.1 204 No Content\r\n\r\n";
    stream.write_all(accepted).await.unwrap();
    let body = response.await.unwrap().into_body().collect().await;
    assert!(matches!(body, Err(Failure::Stalled)));
}

#[tokio::test]
async fn more_system_lookups_than_may_run_at_once_all_finish() {
    let system = System::default();
    // An address resolves to itself, so no name server is asked.
    let lookups = (0..40).map(|_| system.resolve("127.0.0.1"));
    let answers = futures::future::try_join_all(lookups).await.unwrap();
    assert_eq!(answers, vec![[IpAddr::from([127, 0, 0, 1])]; 40]);
}

fn behind_a_proxy(script: &Script, allow: &str, variables: &[(&str, &str)]) -> Access {
    let variable = |name: &str| Some(variables.iter().find(|(key, _)| *key == name)?.1.into());
    let mut settings = NetworkSettings::default();
    settings.allow = allow.split_whitespace().map(str::to_owned).collect();
    settings.upstream = Upstream::with_variables(Some("env"), variable).unwrap();
    guest(Network::with_dialer(&settings, &Limits::default(), script.fork()).unwrap())
}

#[tokio::test]
async fn only_what_the_proxy_does_not_carry_is_resolved_by_the_host() {
    let script = Script::answering(&["10.0.0.1", "1.2.3.4", "1.2.3.5"]);
    let variables = [
        ("HTTPS_PROXY", "proxy.example:3128"),
        ("no_proxy", ".b.example"),
    ];
    let guest = behind_a_proxy(&script, "*", &variables);
    for url in [
        "https://a.example",
        "https://www.b.example",
        "http://a.example",
    ] {
        failure(&guest, url).await;
    }
    let private = failure(&guest, "https://10.0.0.2").await;
    assert!(matches!(private, Failure::Denied(_)));
    let expected = [
        "resolve proxy.example",
        "dial 10.0.0.1:3128",
        "resolve www.b.example",
        "dial 1.2.3.4:443",
        "resolve a.example",
        "dial 1.2.3.5:80",
    ];
    assert_eq!(script.log(), expected);
}

#[tokio::test]
async fn a_socket_through_the_proxy_hears_a_server_that_speaks_first() {
    let (script, proxy) = (
        Script::default(),
        TcpListener::bind("127.0.0.1:0").await.unwrap(),
    );
    script.0.lock().server = Some(proxy.local_addr().unwrap());
    let guest = behind_a_proxy(&script, "*", &[("ALL_PROXY", "http://10.0.0.1:3128")]);
    let peer: SocketAddr = "1.2.3.4:22".parse().unwrap();
    let answer = async {
        let mut stream = BufReader::new(proxy.accept().await.unwrap().0);
        let mut line = String::new();
        stream.read_line(&mut line).await.unwrap();
        stream
            .write_all(b"HTTP/1.0 200 OK\r\n\r\nSSH-2.0")
            .await
            .unwrap();
        (line, stream)
    };
    let (connection, (line, _open)) = tokio::join!(guest.connect(peer).unwrap(), answer);
    let connection = connection.unwrap();
    assert_eq!(line, "CONNECT 1.2.3.4:22 HTTP/1.1\r\n");
    assert_eq!(connection.peer_addr().unwrap(), peer);
    connection.readable().await;
    assert_eq!(connection.read(99).unwrap().unwrap(), "SSH-2.0");
}

#[tokio::test]
async fn no_proxy_is_read_as_curl_reads_it() {
    for no_proxy in ["*", "a.example 1.2.3.4", "a.example, 1.2.0.0/16"] {
        let script = Script::default();
        let variables = [("HTTPS_PROXY", "10.0.0.1:3128"), ("NO_PROXY", no_proxy)];
        failure(&behind_a_proxy(&script, "*", &variables), "https://1.2.3.4").await;
        assert_eq!(script.log(), ["dial 1.2.3.4:443"], "{no_proxy}");
    }
}
