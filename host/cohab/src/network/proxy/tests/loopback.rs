use std::io::ErrorKind;

use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use tokio::net::TcpStream;

use super::fixtures::{SECRET, Scene};
use crate::network::access::Access;
use crate::network::failure::Failure;
use crate::network::request::Timeouts;

/// Sends the guest's placeholder too, if it has one.
async fn get(guest: &Access, url: &str) -> Result<String, Failure> {
    let mut request = http::Request::get(url);
    if let Some(grant) = guest.grants.lock().first() {
        request = request.header("key", grant.placeholder());
    }
    let request = request.body(Empty::<Bytes>::new()).unwrap();
    let response = guest.send(request, Timeouts::default())?.await?;
    let body = response.into_body().collect().await?.to_bytes();
    Ok(String::from_utf8(body.into()).unwrap())
}

#[tokio::test]
async fn a_guests_listener_needs_no_rule_and_the_hosts_does() {
    let mut scene = Scene::new("", "").await;
    scene.serve_inside(8000).await;
    scene.serve_outside(9000, None).await;
    let (wasm, launch) = (scene.wasm_guest(), scene.launch("sh"));
    assert_eq!(get(&wasm, "http://localhost:8000").await.unwrap(), "inside");
    assert_eq!(wasm.look_up("localhost").unwrap().await.unwrap().len(), 2);
    let connect = |port| wasm.connect(([127, 0, 0, 1], port).into()).unwrap();
    connect(8000).await.unwrap();
    assert_eq!(launch.curl("-p http://localhost:8000").await, "inside");
    assert_eq!(
        scene.decisions(),
        [
            "wasm request http://localhost:8000",
            "wasm loopback http://localhost:8000",
            "wasm loopback 127.0.0.1:8000",
            "sh loopback localhost:8000"
        ]
    );

    for url in ["http://localhost:9000", "http://127.0.0.1:9000"] {
        assert!(matches!(
            get(&wasm, url).await,
            Err(Failure::NotListening(_))
        ));
        let answer = launch.curl(url).await;
        assert!(answer.ends_with(&format!("--allow '{url}'")), "{answer}");
    }
    assert!(matches!(connect(9000).await, Err(Failure::NotListening(_))));
    assert!(launch.variable("no_proxy").contains("localhost"));

    drop(scene.proxy);
    let after = get(&wasm, "http://localhost:8000").await;
    assert!(matches!(after, Err(Failure::Denied(_))));
}

#[tokio::test]
async fn a_guests_listener_comes_before_the_hosts_and_gets_no_secret() {
    let mut scene = Scene::new("localhost", "localhost").await;
    scene.serve_inside(8000).await;
    scene.serve_outside(8000, None).await;
    scene.serve_outside(9000, None).await;
    let (wasm, launch) = (scene.wasm_guest(), scene.launch("sh"));
    for (port, expected) in [(8000, "inside cohab-secret-"), (9000, "outside hunter2")] {
        let url = format!("http://localhost:{port}");
        for answer in [
            get(&wasm, &url).await.unwrap(),
            launch.curl(&format!("-H key:$KEY {url}")).await,
            launch.curl(&format!("-p -H key:$KEY {url}")).await,
        ] {
            assert!(answer.starts_with(expected), "{answer}");
        }
    }
    assert!(!launch.variable("no_proxy").contains("localhost"));
}

#[tokio::test]
async fn a_reserved_port_leads_to_the_host_even_past_the_proxy() {
    for (allow, secret_rule, scheme) in [
        ("localhost:8000", "", "http"),
        ("127.0.0.1:8000", "", "http"),
        ("* http://localhost:8000", "", "http"),
        ("localhost", "http://localhost:8000", "http"),
        ("https://localhost:8000", "localhost", "https"),
    ] {
        let mut scene = Scene::new(allow, secret_rule).await;
        let name = (scheme == "https").then_some("localhost");
        scene.serve_outside(8000, name).await;
        let (other, launch) = (scene.launch("other"), scene.launch("sh"));
        other.client.set_command(1);
        launch.client.set_command(2);
        let real = scene.inside.real(8000).unwrap();
        let direct = format!("--noproxy '*' --connect-to ::{real} {scheme}://localhost:8000");
        let direct = format!("-H \"key: $KEY\" {direct}");

        *scene.inside.caller.lock() = Some(2);
        let expected = format!(
            "outside {}",
            if secret_rule.is_empty() { "" } else { SECRET }
        );
        assert_eq!(launch.curl(&direct).await, expected.trim(), "{allow}");
        let decisions = scene.decisions();
        assert!(!decisions.is_empty() && decisions.iter().all(|line| line.starts_with("sh ")));

        launch.client.cut_off();
        assert!(launch.curl(&direct).await.starts_with("curl: "), "{allow}");
        *scene.inside.caller.lock() = Some(1);
        assert_eq!(other.curl(&direct).await, expected.trim(), "{allow}");
        assert!(scene.proxy.forward(8000).await.is_err());
    }
}

#[tokio::test]
async fn a_forwarded_port_leads_into_the_sandbox_until_it_is_dropped_and_gets_no_secret() {
    let mut scene = Scene::new("", "").await;
    scene.serve_inside(8000).await;
    let forward = scene.proxy.forward(8000).await.unwrap();
    let address = forward.address();

    let other = Scene::new("localhost", "localhost").await;
    other.outside.add(address.port(), address);
    let answer = get(&other.wasm_guest(), &format!("http://{address}")).await;
    assert!(answer.unwrap().starts_with("inside cohab-secret-"));

    drop(forward);
    let refused = TcpStream::connect(address).await.unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::ConnectionRefused);
}
