use cohab::{Error, Limit};
use cohab_tests::servers::{HttpServer, TcpServer};

use crate::{Scene, allowing, limits, text};

#[tokio::test]
async fn a_connection_over_the_limit_fails_at_once_until_another_closes() {
    let (http, tcp) = (HttpServer::start().await, TcpServer::echo().await);
    let two = limits(|limits| limits.connections = 2);
    let mut scene = Scene::new(allowing(["localhost"]).limits(two)).await;
    let holder = scene.another_agent().await;
    holder
        .ask(format!("hold-tcp {}", tcp.address()))
        .await
        .unwrap();
    holder
        .ask(format!("hold-response {}", http.url("/stall")))
        .await
        .unwrap();

    let get = format!("http GET {}", http.url("/"));
    scene.fails(&get, "ConnectionLimitReached").await;
    assert!(text(&scene.only_denial(), "reason").contains("--limit connections="));
    scene
        .fails(format!("tcp {} hello", tcp.address()), "os error")
        .await;
    assert!(text(&scene.only_denial(), "reason").contains("`connections` limit of 2"));

    holder.stop().await;
    assert_eq!(scene.ok(get).await, "200 ok");
    assert_eq!(
        scene.ok(format!("tcp {} hello", tcp.address())).await,
        "hello"
    );
    assert_eq!((http.accepted(), tcp.accepted()), (2, 2));
}

#[tokio::test]
async fn an_idle_connection_makes_way_for_a_new_one() {
    let servers = [HttpServer::start().await, HttpServer::start().await];
    let one = limits(|limits| limits.connections = 1);
    let scene = Scene::new(allowing(["localhost"]).limits(one)).await;
    for server in servers.iter().chain(&servers) {
        assert_eq!(
            scene.ok(format!("http GET {}", server.url("/"))).await,
            "200 ok"
        );
    }
}

#[tokio::test]
async fn the_request_limit_is_shared_by_the_sandbox_and_denials_are_free() {
    let server = HttpServer::start().await;
    let three = limits(|limits| limits.requests = 3);
    let scene = Scene::new(allowing([server.url("")]).limits(three)).await;
    let get = format!("http GET {}", server.url("/"));
    scene
        .fails(
            format!("tcp {} hello", server.address()),
            "PermissionDenied",
        )
        .await;
    scene.ok(format!("repeat 2 {}", server.url("/"))).await;
    scene.another_agent().await.ask(&get).await.unwrap();
    scene.fails(get, "`requests` limit of 3").await;
    assert_eq!(server.seen().len(), 3);
}

#[tokio::test]
async fn sockets_and_requests_count_as_handles_of_their_own_guest() {
    let server = HttpServer::start().await;
    let few = limits(|limits| limits.handles = 8);
    let scene = Scene::new(allowing(["localhost"]).limits(few)).await;
    let mut held = 0;
    while scene.agent.ask("hold-udp 127.0.0.1:0").await.is_ok() {
        held += 1;
        assert!(held <= 8);
    }
    let get = format!("http GET {}", server.url("/"));
    scene.fails(&get, "`handles` limit of 8").await;
    assert_eq!(
        scene.another_agent().await.ask(&get).await.unwrap(),
        "200 ok"
    );
    assert_eq!(scene.ok("release").await, held.to_string());
    assert_eq!(scene.ok(get).await, "200 ok");
}

#[tokio::test]
async fn headers_that_the_host_holds_count_as_the_guests_memory() {
    let small = limits(|limits| limits.memory = 8 << 20);
    let scene = Scene::new(allowing([""; 0]).limits(small)).await;
    let neighbour = scene.another_agent().await;
    let error = scene.agent.ask("make-fields 500 keep").await.unwrap_err();
    assert!(
        matches!(
            error,
            Error::Limit {
                limit: Some(Limit::Memory),
                ..
            }
        ),
        "{error}"
    );
    assert_eq!(neighbour.ask("make-fields 500 drop").await.unwrap(), "made");
}

#[tokio::test]
async fn finished_and_failed_requests_give_back_all_that_they_took() {
    let server = HttpServer::start().await;
    let tight = limits(|limits| (limits.memory, limits.handles) = (8 << 20, 8));
    let scene = Scene::new(allowing([server.url("")]).limits(tight)).await;
    let post = format!("http POST {} body=hello connect-ms=60000", server.url("/"));
    let denied = format!("http GET https://{}/", server.address());
    for _ in 0..200 {
        assert_eq!(scene.ok(&post).await, "200 ok");
        scene.fails(&denied, "HttpRequestDenied").await;
    }
}
