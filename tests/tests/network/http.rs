use cohab_tests::servers::{HttpServer, TcpServer};
use tokio::io::AsyncReadExt;
use tokio::sync::mpsc;

use crate::{Scene, allowing, limits, soon, text};

#[tokio::test]
async fn a_request_arrives_with_the_checked_host_and_is_recorded_without_its_path() {
    let server = HttpServer::start().await;
    let authority = format!("localhost:{}", server.address().port());
    let mut scene = Scene::new(allowing([&authority])).await;
    let url = format!("http://{}/count?private", authority.to_uppercase());
    assert_eq!(
        scene
            .ok(format!("http POST {url} body=hello header=x-a:b"))
            .await,
        "200 5"
    );

    let [seen] = &server.seen()[..] else {
        panic!("one request")
    };
    assert_eq!(seen.target, "/count?private");
    assert_eq!(seen.headers["host"], authority);
    assert_eq!(seen.headers["x-a"], "b");
    let decisions = scene.decisions();
    let recorded = decisions
        .iter()
        .map(|event| (text(event, "action"), text(event, "destination")));
    let origin = format!("http://{authority}");
    assert_eq!(
        recorded.collect::<Vec<_>>(),
        [("request", &*origin), ("connect", &*origin)]
    );
}

#[tokio::test]
async fn a_guest_cannot_choose_another_host_header_or_open_a_tunnel() {
    let server = HttpServer::start().await;
    let (scene, url) = (Scene::new(allowing(["localhost"])).await, server.url("/"));
    scene
        .fails(
            format!("http GET {url} header=host:other.example"),
            "Forbidden",
        )
        .await;
    scene
        .fails(format!("http CONNECT {url}"), "HttpRequestMethodInvalid")
        .await;
    scene.ok(format!("http GET {url}")).await;
    assert_eq!(server.seen().len(), 1);
}

#[tokio::test]
async fn a_denied_request_never_reaches_the_server_and_its_event_gives_the_rule() {
    let server = HttpServer::start().await;
    let by_name = format!("http://localhost:{}", server.address().port());
    let mut mended = 0;
    for (rule, origin) in [
        ("*".to_owned(), server.url("")),
        ("*".to_owned(), by_name),
        (format!("https://{}", server.address()), server.url("")),
        ("127.0.0.1:1".to_owned(), server.url("")),
    ] {
        let message = format!("http POST {origin}/ body=hello");
        let mut scene = Scene::new(allowing([&rule])).await;
        scene.fails(&message, "HttpRequestDenied").await;
        let denial = scene.only_denial();
        assert_eq!(text(&denial, "rule"), origin);

        let scene = Scene::new(allowing([&rule, text(&denial, "rule")])).await;
        assert_eq!(scene.ok(message).await, "200 ok");
        mended += 1;
        assert_eq!(server.accepted(), mended);
    }
}

#[tokio::test]
async fn a_redirect_goes_back_to_the_guest() {
    let (server, elsewhere) = (HttpServer::start().await, HttpServer::start().await);
    let scene = Scene::new(allowing([server.url("")])).await;
    let url = server.url(&format!("/redirect?{}", elsewhere.url("/")));
    assert_eq!(scene.ok(format!("http GET {url}")).await, "302 ok");
    scene
        .fails(
            format!("http GET {}", elsewhere.url("/")),
            "HttpRequestDenied",
        )
        .await;
    assert_eq!(elsewhere.accepted(), 0);
}

#[tokio::test]
async fn two_agents_stream_at_once_while_a_third_is_stalled() {
    let (one, two) = (HttpServer::start().await, HttpServer::start().await);
    let scene = Scene::new(allowing(["localhost"])).await;
    assert!(scene.sandbox.policy().is_restricted());
    let (second, stalled) = (scene.another_agent().await, scene.another_agent().await);

    // Each acknowledges the other's stream, so neither can finish unless both are being read.
    let follow = |own: &HttpServer, other: &HttpServer| {
        format!(
            "follow {} {}",
            own.url("/events"),
            other.url("/acknowledge")
        )
    };
    let streams = async {
        one.until_accepted(1).await;
        tokio::try_join!(
            scene.agent.ask(follow(&one, &two)),
            second.ask(follow(&two, &one))
        )
    };
    let (first, second) = tokio::select! {
        outcome = stalled.ask(format!("http GET {}", one.url("/silent"))) => panic!("{outcome:?}"),
        streams = streams => streams.unwrap(),
    };
    assert_eq!(first, "data: 1\n\ndata: 2\n\ndata: 3\n\n");
    assert_eq!(second, first);
}

#[tokio::test]
async fn a_request_goes_out_on_a_new_or_warm_connection_though_its_guest_never_polls() {
    let server = HttpServer::start().await;
    let scene = Scene::new(allowing(["localhost"])).await;
    let events = format!("download {}", server.url("/events"));
    let acknowledge = format!("hold-request {} /acknowledge -", server.address());
    scene.ok(&acknowledge).await;
    scene.ok(format!("repeat 2 {}", server.url("/"))).await;
    scene.ok(acknowledge).await;
    // The stream ends only after two acknowledgements.
    assert_eq!(scene.ok(events).await, "27");
}

#[tokio::test]
async fn a_length_without_a_body_is_refused() {
    let server = HttpServer::start().await;
    let scene = Scene::new(allowing(["localhost"])).await;
    let request = format!("hold-request {} / 5", server.address());
    scene.fails(request, "HttpRequestBodySize").await;
}

#[tokio::test]
async fn bodies_stream_both_ways_at_once() {
    let server = HttpServer::start().await;
    let scene = Scene::new(allowing(["localhost"])).await;
    assert_eq!(
        scene
            .ok(format!("converse {} a b c", server.address()))
            .await,
        "a b c"
    );
}

#[tokio::test]
async fn bodies_may_be_larger_than_a_buffer_or_the_guests_memory() {
    let server = HttpServer::start().await;
    let small = limits(|limits| limits.memory = 16 << 20);
    let scene = Scene::new(allowing(["localhost"]).limits(small)).await;
    let upload = format!("http PUT {} body-bytes=3000000", server.url("/count"));
    assert_eq!(scene.ok(upload).await, "200 3000000");
    assert_eq!(
        scene
            .ok(format!("download {}", server.url("/bytes?64000000")))
            .await,
        "64000000"
    );
}

#[tokio::test]
async fn connections_are_reused_within_a_sandbox_and_never_across() {
    let server = HttpServer::start().await;
    let scene = Scene::new(allowing(["localhost"])).await;
    let get = format!("repeat 3 {}", server.url("/"));
    scene.ok(&get).await;
    scene
        .ok(format!("repeat 3 {}", server.url("/bytes?10")))
        .await;
    scene
        .ok(format!("http POST {} body=hello", server.url("/")))
        .await;
    scene.ok(format!("http HEAD {}", server.url("/"))).await;
    scene.agent.stop().await;
    scene.another_agent().await.ask(&get).await.unwrap();
    assert_eq!(server.accepted(), 1);

    let fork = scene.sandbox.fork().await.unwrap();
    fork.view()
        .agent("net")
        .await
        .unwrap()
        .ask(&get)
        .await
        .unwrap();
    let other = Scene::new(allowing(["localhost"])).await;
    other.ok(get).await;
    assert_eq!(server.accepted(), 3);

    scene.sandbox.close().await.unwrap();
    soon(server.until_finished(1)).await;
}

#[tokio::test]
async fn a_guest_that_ends_closes_the_connections_it_was_using() {
    let server = HttpServer::start().await;
    let scene = Scene::new(allowing(["localhost"])).await;
    scene
        .ok(format!("hold-response {}", server.url("/stall")))
        .await;
    let waiting = scene
        .agent
        .ask(format!("http GET {}", server.url("/silent")));
    let stop = async {
        server.until_accepted(2).await;
        scene.agent.stop().await;
    };
    assert!(tokio::join!(waiting, stop).0.is_err());
    soon(server.until_finished(2)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_upload_that_its_guest_never_finished_does_not_look_complete() {
    let (report, mut reports) = mpsc::unbounded_channel();
    let server = TcpServer::start(move |mut stream| {
        let report = report.clone();
        async move {
            let mut got = Vec::new();
            while !got.ends_with(b"half\r\n") && stream.read_buf(&mut got).await.unwrap() > 0 {}
            report.send(got).unwrap();
            let mut rest = Vec::new();
            _ = stream.read_to_end(&mut rest).await;
            report.send(rest).unwrap();
        }
    })
    .await;
    for _ in 0..20 {
        let scene = Scene::new(allowing(["localhost"])).await;
        scene
            .ok(format!("hold-upload {} half", server.address()))
            .await;
        assert!(soon(reports.recv()).await.unwrap().ends_with(b"half\r\n"));
        scene.agent.stop().await;
        assert_eq!(soon(reports.recv()).await.unwrap(), b"");
    }
}
