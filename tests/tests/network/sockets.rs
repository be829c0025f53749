use cohab_tests::servers::TcpServer;
use tokio::io::AsyncWriteExt;
use tokio::net::UdpSocket;

use crate::{Scene, allowing, soon, text};

const DENIED: &str = "PermissionDenied";

#[tokio::test]
async fn an_address_a_range_or_localhost_opens_tcp() {
    let server = TcpServer::echo().await;
    let address = server.address().to_string();
    for rule in [&address, "127.0.0.1", "127.0.0.0/8", "localhost"] {
        let mut scene = Scene::new(allowing([rule])).await;
        assert_eq!(
            scene.ok(format!("tcp {address} hello")).await,
            "hello",
            "{rule}"
        );
        let [event] = &scene.decisions()[..] else {
            panic!("one decision")
        };
        assert_eq!(
            (event.guest(), text(event, "destination")),
            (Some("first"), &*address)
        );
        assert_eq!(event.field("allowed"), true);
    }
}

#[tokio::test]
async fn a_denied_connection_never_reaches_the_server_and_its_event_gives_the_rule() {
    let (server, other) = (TcpServer::echo().await, TcpServer::echo().await);
    let address = server.address();
    let message = format!("tcp {address} hello");
    for rules in [
        vec![],
        vec!["*".to_owned()],
        vec![other.address().to_string()],
        vec![format!("http://{address}")],
    ] {
        let mut scene = Scene::new(allowing(&rules)).await;
        scene.fails(&message, DENIED).await;
        assert_eq!(
            text(&scene.only_denial(), "rule"),
            address.to_string(),
            "{rules:?}"
        );
    }
    let mut blocked = Scene::new(allowing([address]).block("127.0.0.0/8")).await;
    blocked.fails(&message, DENIED).await;
    assert!(blocked.only_denial().field("rule").is_null());

    // The server accepts in order, so any earlier connection would have been counted by now.
    Scene::new(allowing([address])).await.ok(message).await;
    assert_eq!(server.accepted(), 1);
}

#[tokio::test]
async fn only_allowed_names_are_looked_up() {
    let server = TcpServer::echo().await;
    let name = format!("localhost:{}", server.address().port());
    let scene = Scene::new(allowing([&name])).await;
    assert_eq!(scene.ok("lookup LOCALHOST").await, "127.0.0.1 ::1");
    assert_eq!(scene.ok(format!("tcp {name} hello")).await, "hello");

    for rule in ["127.0.0.1", "other.invalid"] {
        let mut scene = Scene::new(allowing([rule])).await;
        // The private loopback's name needs no rule, and no name server hears of it.
        assert_eq!(scene.ok("lookup localhost").await, "127.0.0.1 ::1");
        scene.fails("lookup name.invalid", DENIED).await;
        let denial = scene.only_denial();
        assert_eq!(
            (text(&denial, "action"), text(&denial, "rule")),
            ("lookup", "name.invalid")
        );
    }
}

#[tokio::test]
async fn more_than_the_system_buffers_arrives_whole_before_the_end_of_the_stream() {
    let server = TcpServer::start(|mut stream| async move {
        let bytes = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await?;
        stream.write_all(bytes.to_string().as_bytes()).await
    })
    .await;
    let scene = Scene::new(allowing(["localhost"])).await;
    assert_eq!(
        scene
            .ok(format!("tcp-send {} 30000000", server.address()))
            .await,
        "30000000"
    );
}

#[tokio::test]
async fn guests_listen_only_for_tcp_and_never_on_the_host() {
    let taken = TcpServer::echo().await;
    let mut scene = Scene::new(allowing(["localhost"])).await;
    scene.ok(format!("hold-listener {}", taken.address())).await;
    scene.ok(format!("hold-tcp {}", taken.address())).await;
    assert_eq!(taken.accepted(), 0);
    let decisions = scene.decisions();
    let actions = decisions.iter().map(|event| text(event, "action"));
    assert_eq!(Vec::from_iter(actions), ["listen", "loopback"]);

    scene.fails("hold-udp 127.0.0.1:5353", DENIED).await;
    assert_eq!(text(&scene.only_denial(), "action"), "listen");
}

#[tokio::test]
async fn a_listener_counts_as_a_connection() {
    let limits = crate::limits(|limits| limits.connections = 1);
    let scene = Scene::new(allowing(["localhost"]).limits(limits)).await;
    scene.ok("hold-listener 127.0.0.1:0").await;
    let second = scene.agent.ask("hold-listener 127.0.0.1:0").await;
    assert!(matches!(second, Err(cohab::Error::Failed(_))), "{second:?}");
}

#[tokio::test]
async fn udp_reaches_allowed_peers_and_hears_from_no_other() {
    let server = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let stranger = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let (allowed, denied) = (server.local_addr().unwrap(), stranger.local_addr().unwrap());
    let mut scene = Scene::new(allowing([allowed])).await;

    for command in ["udp", "udp-connected"] {
        scene
            .fails(format!("{command} {denied} hello"), DENIED)
            .await;
        assert_eq!(text(&scene.only_denial(), "rule"), denied.to_string());

        let serve = async {
            let mut buffer = [0; 16];
            let (length, guest) = server.recv_from(&mut buffer).await.unwrap();
            stranger.send_to(b"uninvited", guest).await.unwrap();
            server.send_to(&buffer[..length], guest).await.unwrap();
        };
        let (reply, ()) = tokio::join!(scene.ok(format!("{command} {allowed} hello")), serve);
        assert_eq!(reply, "hello");
    }
    assert!(stranger.into_std().unwrap().recv(&mut [0; 16]).is_err());
}

#[tokio::test]
async fn a_guest_that_ends_closes_its_sockets() {
    let server = TcpServer::start(|mut stream| async move {
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    })
    .await;
    let scene = Scene::new(allowing(["localhost"])).await;
    scene.ok(format!("hold-tcp {}", server.address())).await;
    scene.agent.stop().await;
    soon(server.until_finished(1)).await;
}

#[tokio::test]
async fn what_a_native_client_sends_before_closing_at_once_arrives() {
    let server = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = server.local_addr().unwrap().port();
    let sandbox = allowing([format!("localhost:{port}")]).image("host");
    let sandbox = sandbox.create().await.unwrap();
    let script = format!("echo sent >/dev/tcp/127.0.0.1/{port}");
    for _ in 0..5 {
        sandbox.view().exec("bash", ["-c", &script]).await.unwrap();
        let (mut client, _) = crate::soon(server.accept()).await.unwrap();
        let mut received = Vec::new();
        tokio::io::copy(&mut client, &mut received).await.unwrap();
        assert_eq!(received, b"sent\n");
    }
}
