use std::time::Duration;

use cohab_tests::servers::{Authority, HttpServer, TcpServer};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpSocket;

use crate::{Scene, allowing, soon};

const SHORT: &str = "HTTP/1.1 200 OK\r\ncontent-length: 10\r\n\r\nhalf";

async fn answer(stream: &mut (impl AsyncRead + AsyncWrite + Unpin), reply: &str) {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(stream.read_u8().await.unwrap());
    }
    _ = stream.write_all(reply.as_bytes()).await;
    _ = stream.flush().await;
}

/// Sends `reply` to any request, and then closes or resets the connection.
async fn scripted(reply: impl Into<String>, reset: bool) -> TcpServer {
    let reply = reply.into();
    TcpServer::start(move |mut stream| {
        let reply = reply.clone();
        async move {
            answer(&mut stream, &reply).await;
            if reset {
                rustix::net::sockopt::set_socket_linger(&stream, Some(Duration::ZERO)).unwrap();
            }
        }
    })
    .await
}

#[tokio::test]
async fn each_way_that_a_server_breaks_off_is_its_own_error() {
    let scene = Scene::new(allowing(["localhost"])).await;
    let chunked = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n4\r\nhalf\r\n";
    let huge = format!("HTTP/1.1 200 OK\r\nx: {}\r\n\r\n", "x".repeat(100_000));
    for (reply, reset, expected) in [
        ("", true, "ConnectionTerminated"),
        ("", false, "HttpResponseIncomplete"),
        (
            "HTTP/1.1 200 OK\r\ncontent-",
            false,
            "HttpResponseIncomplete",
        ),
        ("SSH-2.0\r\n\r\n", false, "HttpProtocolError"),
        (&huge, false, "HttpResponseHeaderSectionSize"),
        (SHORT, false, "incomplete HTTP response"),
        (chunked, false, "incomplete HTTP response"),
        ("HTTP/1.1 200 OK\r\n\r\nhalf", true, "connection terminated"),
    ] {
        let server = scripted(reply, reset).await;
        scene
            .fails(format!("http GET http://{}/", server.address()), expected)
            .await;
    }
}

#[tokio::test]
async fn a_broken_body_has_an_error_code() {
    let scene = Scene::new(allowing(["localhost"])).await;
    for (reset, expected) in [
        (false, "HttpResponseIncomplete"),
        (true, "ConnectionTerminated"),
    ] {
        let server = scripted(SHORT, reset).await;
        let code = scene.ok(format!("body-error {}", server.address())).await;
        assert!(code.contains(expected), "{code}");
    }
}

#[tokio::test]
async fn a_tls_body_without_a_length_is_complete_only_if_the_server_says_so() {
    let authority = Authority::generate();
    let scene = Scene::new(allowing(["localhost"]).ca_file(authority.file())).await;
    for says_so in [true, false] {
        let tls = authority.certify("127.0.0.1");
        let server = TcpServer::start(move |stream| {
            let handshake = tls.accept(stream);
            async move {
                let mut stream = handshake.await.unwrap();
                answer(&mut stream, "HTTP/1.1 200 OK\r\n\r\nall").await;
                if says_so {
                    stream.shutdown().await.unwrap();
                }
            }
        })
        .await;
        let get = format!("http GET https://{}/", server.address());
        if says_so {
            assert_eq!(scene.ok(get).await, "200 all");
        } else {
            scene.fails(get, "incomplete HTTP response").await;
        }
    }
}

#[tokio::test]
async fn a_closed_port_and_a_server_without_tls_are_told_apart() {
    let scene = Scene::new(allowing(["localhost"])).await;
    let unlistening = TcpSocket::new_v4().unwrap();
    unlistening.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let closed = unlistening.local_addr().unwrap();
    // The refusal races the guest's writing of the body, and must win either way.
    for _ in 0..50 {
        scene
            .fails(
                format!("http POST http://{closed}/ body=hello"),
                "ConnectionRefused",
            )
            .await;
    }
    scene
        .fails(format!("tcp {closed} hello"), "ConnectionRefused")
        .await;

    let plain = HttpServer::start().await;
    scene
        .fails(
            format!("http GET https://{}/", plain.address()),
            "TlsProtocolError",
        )
        .await;
}

#[tokio::test]
async fn the_handshake_and_each_silence_time_out_and_close_the_connection() {
    let scene = Scene::new(allowing(["localhost"])).await;
    let mute = TcpServer::start(|mut stream| async move {
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    })
    .await;
    let handshake = format!("http GET https://{}/ connect-ms=200", mute.address());
    scene.fails(handshake, "ConnectionTimeout").await;
    soon(mute.until_finished(1)).await;

    let server = HttpServer::start().await;
    let silent = format!("http GET {} first-byte-ms=50", server.url("/silent"));
    scene.fails(silent, "HttpResponseTimeout").await;
    let stalled = format!("http GET {} between-bytes-ms=50", server.url("/stall"));
    scene.fails(stalled, "connection read timeout").await;
    soon(server.until_finished(2)).await;
}

#[tokio::test]
async fn an_idle_connection_that_the_server_closed_is_not_used_again() {
    let server = scripted("HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok", false).await;
    let scene = Scene::new(allowing(["localhost"])).await;
    for round in 1..=20 {
        assert_eq!(
            scene
                .ok(format!("http GET http://{}/", server.address()))
                .await,
            "200 ok"
        );
        server.until_finished(round).await;
    }
}

#[tokio::test]
async fn only_a_get_is_repeated_when_a_reused_connection_closes_under_it() {
    let server = TcpServer::start(|mut stream| async move {
        answer(
            &mut stream,
            "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok",
        )
        .await;
        answer(&mut stream, "").await;
    })
    .await;
    let scene = Scene::new(allowing(["localhost"])).await;
    let url = format!("http://{}/", server.address());
    for _ in 0..2 {
        assert_eq!(scene.ok(format!("http GET {url}")).await, "200 ok");
    }
    scene
        .fails(
            format!("http POST {url} header=content-length:0"),
            "HttpResponseIncomplete",
        )
        .await;
    assert_eq!(server.accepted(), 2);
}
