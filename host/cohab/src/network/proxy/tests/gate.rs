use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::fixtures::{Launch, SECRET, SHORTAGE_PORT, Scene, soon};
use crate::limits::Limits;
use crate::network::basic_auth;

/// Sends a `CONNECT`, and gives the answer's status line.
async fn connect(launch: &Launch, target: &str) -> (String, BufReader<TcpStream>) {
    let url = launch.variable("https_proxy");
    let (credentials, address) = url["http://".len()..].split_once('@').unwrap();
    let credentials = String::from_utf8(basic_auth::encode(credentials.as_bytes())).unwrap();
    let mut stream = BufReader::new(TcpStream::connect(address).await.unwrap());
    let request =
        format!("CONNECT {target} HTTP/1.1\r\nproxy-authorization: {credentials}\r\n\r\n");
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut head = String::new();
    while soon(stream.read_line(&mut head)).await.unwrap() > 2 {}
    (head.lines().next().unwrap().to_owned(), stream)
}

#[tokio::test]
async fn a_plain_request_passes_the_gate_under_its_launchs_name() {
    let mut scene = Scene::new("http://a.test", "").await;
    scene.serve_outside(80, None).await;
    let (first, second) = (scene.launch("first"), scene.launch("second"));
    assert_eq!(first.curl("http://a.test").await, "outside");
    let headers = "-H 'Host: b.test' -H 'Connection: x-hop' -H 'X-Hop: 1' -H 'X-End: 1'";
    let seen = second
        .curl(&format!("{headers} http://a.test/headers"))
        .await;
    assert!(seen.contains(r#""host": "a.test""#) && seen.contains("x-end"));
    assert!(!seen.contains("x-hop") && !seen.contains("proxy"), "{seen}");
    assert_eq!(
        scene.decisions(),
        [
            "first request http://a.test",
            "first connect http://a.test",
            "second request http://a.test"
        ]
    );
}

#[tokio::test]
async fn tls_is_opened_only_for_a_rule_with_a_scheme_or_a_secret() {
    let tunnelled = ["sh lookup a.test:443", "sh connect a.test:443"];
    let opened = ["sh request https://a.test", "sh connect https://a.test"];
    for (allow, secret_rule, expected) in [
        ("a.test", "", tunnelled),
        ("*", "b.test", tunnelled),
        ("https://a.test", "", opened),
        ("*", "a.test", opened),
    ] {
        let mut scene = Scene::new(allow, secret_rule).await;
        scene.serve_outside(443, Some("a.test")).await;
        assert_eq!(scene.launch("sh").curl("https://a.test").await, "outside");
        assert_eq!(scene.decisions(), expected, "{allow} {secret_rule}");
    }
}

#[tokio::test]
async fn large_bodies_cross_both_ways_with_or_without_a_length() {
    let mut scene = Scene::new("https://a.test http://a.test", "").await;
    scene.serve_outside(443, Some("a.test")).await;
    scene.serve_outside(80, None).await;
    let (launch, body) = (scene.launch("sh"), "seq 300000");
    let expected = launch.sh(&format!("{body} | cksum")).await;
    for options in [
        "--data-binary @- https://a.test/mirror",
        "-T - https://a.test/mirror",
        "-T - http://a.test/mirror",
        "--http1.0 --data-binary @- http://a.test/mirror",
        "--proxytunnel --data-binary @- http://a.test/mirror",
    ] {
        let script = format!("{body} | curl -qsS {options} | cksum");
        assert_eq!(launch.sh(&script).await, expected, "{options}");
    }
}

#[tokio::test]
async fn the_host_checks_the_certificate_of_a_server_whose_tls_it_opens() {
    let mut scene = Scene::new("https://a.test", "").await;
    scene.serve_outside(443, Some("b.test")).await;
    let answer = scene.launch("sh").curl("-ik https://a.test").await;
    assert!(
        answer.contains(" 502 ") && answer.contains("certificate"),
        "{answer}"
    );
}

#[tokio::test]
async fn a_denial_names_the_rule_that_would_allow_it() {
    let mut scene = Scene::new("https://a.test internal.test", "").await;
    let launch = scene.launch("sh");
    let answer = launch.curl("http://b.test:81").await;
    assert!(answer.ends_with("--allow 'http://b.test:81'"), "{answer}");
    let answer = launch.curl("--proxytunnel http://a.test:443").await;
    assert!(answer.ends_with("--allow 'http://a.test:443'"), "{answer}");
    for (target, rule) in [
        ("b.test:443", "https://b.test"),
        ("a.test:22", "a.test:22"),
        ("1.2.3.4:443", "1.2.3.4:443"),
        ("internal.test:443", "10.2.3.4:443"),
    ] {
        let (status, _) = connect(&launch, target).await;
        let names_it = status.ends_with(&format!("--allow '{rule}'"));
        assert!(status.starts_with("HTTP/1.1 403 ") && names_it, "{status}");
    }
    let denials = scene.decisions().into_iter();
    assert_eq!(denials.filter(|line| line.starts_with("!sh")).count(), 6);
}

#[tokio::test]
async fn malformed_requests_and_unknown_credentials_reach_nothing() {
    let mut scene = Scene::new("*", "").await;
    let (launch, ended) = (scene.launch("sh"), scene.launch("ended"));
    for target in ["a.test", "a.test:0", "0x7f.1:80", "user@a.test:80"] {
        let (status, _) = connect(&launch, target).await;
        assert!(status.starts_with("HTTP/1.1 400 "), "{target}: {status}");
    }
    let url = ended.variable("http_proxy");
    drop(ended);
    for proxy in [&url, url.split_once('@').unwrap().1] {
        let answer = launch.curl(&format!("-i -x {proxy} http://a.test")).await;
        assert!(answer.starts_with("HTTP/1.1 407 "), "{answer}");
    }
    assert_eq!(scene.decisions(), [""; 0]);
}

#[tokio::test]
async fn a_secret_works_for_its_own_launch_until_it_is_revoked() {
    let mut scene = Scene::new("*", "https://a.test").await;
    scene.serve_outside(443, Some("a.test")).await;
    let (owner, other) = (scene.launch("owner"), scene.launch("other"));
    let request = format!("-H 'key: {}' https://a.test", owner.key);
    let unreplaced = format!("outside {}", owner.key);
    assert_eq!(owner.curl(&request).await, format!("outside {SECRET}"));
    assert_eq!(other.curl(&request).await, unreplaced);
    owner.client.revoke_secrets();
    scene.decisions();
    assert_eq!(owner.curl(&request).await, unreplaced);
    assert_eq!(scene.decisions()[0], "owner lookup a.test:443");
}

#[tokio::test]
async fn git_clones_a_private_repository_with_a_placeholder_for_its_password() {
    let mut scene = Scene::new("https://git.test", "https://git.test").await;
    scene.serve_outside(443, Some("git.test")).await;
    let script = format!(
        "cd '{}' && git init -q source && cd source && echo cloned >file && git add file &&
        git -c user.name=a -c user.email=a@a.test commit -qm first && git update-server-info &&
        cd .. && git clone -q https://user:$KEY@git.test/files/source/.git copy &&
        cat copy/file && ! grep -r {SECRET} copy",
        scene.files.path().display()
    );
    assert_eq!(scene.launch("sh").sh(&script).await, "cloned");
}

#[tokio::test]
async fn a_launch_that_is_cut_off_loses_its_tunnels_and_gets_no_more() {
    let limits = Limits {
        connections: 1,
        ..Limits::default()
    };
    let mut scene = Scene::limited("a.test", "", &limits).await;
    let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
    scene.outside.add(22, server.local_addr().unwrap());
    let (job, next) = (scene.launch("job"), scene.launch("next"));
    let (_, mut tunnel) = connect(&job, "a.test:22").await;
    let mut far_end = server.accept().await.unwrap().0;
    far_end.write_u8(1).await.unwrap();
    assert_eq!(tunnel.read_u8().await.unwrap(), 1);
    let (status, _) = connect(&next, "a.test:22").await;
    assert!(status.contains("`connections` limit of 1"), "{status}");

    tunnel.write_u8(2).await.unwrap();
    job.client.cut_off();
    scene.decisions();
    assert!(soon(far_end.read_u8()).await.is_err());
    let (status, _) = connect(&job, "a.test:22").await;
    assert!(status.starts_with("HTTP/1.1 403 "), "{status}");
    assert_eq!(scene.decisions(), [""; 0]);
    assert_eq!(connect(&next, "a.test:22").await.0, "HTTP/1.1 200 OK");
}

#[tokio::test]
async fn a_shortage_is_reported_for_the_launch_that_met_it() {
    let scene = Scene::new("a.test", "").await;
    let (launch, other) = (scene.launch("sh"), scene.launch("other"));
    other.curl("http://a.test:1").await;
    launch.curl(&format!("http://a.test:{SHORTAGE_PORT}")).await;
    connect(&launch, &format!("a.test:{SHORTAGE_PORT}")).await;
    let faults = launch.faults.lock();
    assert!(faults.len() == 2 && faults.iter().all(|fault| fault.is_infrastructure()));
    assert!(other.faults.lock().is_empty());
}
